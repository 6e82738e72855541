//! How every step begins and ends, whatever its engine.

use stackhook_driver::ports::engine::{Opaque, Outcome, Retry, Step};

use crate::Fault;

/// What `read` makes of the `stored` state. `None` at the first step.
pub fn resume<S>(
    stored: Option<&Opaque>,
    read: fn(&Opaque) -> Option<S>,
) -> Result<Option<S>, Retry> {
    // During an upgrade, the next worker may be one that can read it.
    let unreadable = || Retry("another version of stackhook began this".to_owned());
    stored.map(|stored| read(stored).ok_or_else(unreadable)).transpose()
}

/// Ends the operation on a permanent fault, and has the step repeated on a passing one.
///
/// While a deployment `may_be_running`, no refusal is a reason to let go of it.
pub fn settle(stepped: Result<Step, Fault>, may_be_running: bool) -> Result<Step, Retry> {
    match stepped {
        Ok(step) => Ok(step),
        Err(Fault::Permanent { text, .. }) if !may_be_running => Ok(failed(text)),
        Err(fault) => Err(Retry(fault.to_string())),
    }
}

/// A failure with no log.
pub fn failed(cause: String) -> Step {
    Step::Ended(Outcome::Failed { cause, log: Vec::new() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_with_nothing_running_ends_the_operation() {
        let refusal = || Err(Fault::permanent("no"));
        assert_eq!(settle(refusal(), false).ok(), Some(failed("no".to_owned())));
        assert!(settle(refusal(), true).is_err());
        assert!(settle(Err(Fault::Passing("later".to_owned())), false).is_err());
    }

    #[test]
    fn an_unreadable_state_is_not_taken_for_the_start() {
        assert_eq!(resume(None, Opaque::as_u64).ok(), Some(None));
        assert_eq!(resume(Some(&Opaque::from(7_u64)), Opaque::as_u64).ok(), Some(Some(7)));
        assert!(resume(Some(&Opaque::Null), Opaque::as_u64).is_err());
    }
}
