//! The loop around every step of a record that dispatch owns.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::{Either, select};
use stackhook_domain::time::Timestamp;

use super::{Leased, Next, Record};
use crate::error::{Error, Result};
use crate::ports::forge::ForgeError;
use crate::ports::store::Key;
use crate::{Platform, names};

/// A pass is not started with less than this left before the function is killed.
const PASS_TIME: Duration = Duration::from_secs(60);

/// A pass is cut short this long before the function is killed.
const SAVING_TIME: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const DAY_OF_FAILURES: u32 = 400;

/// Advances one kind of record.
#[async_trait]
pub(crate) trait Stepper: Sync {
    type Record: Record;

    /// Does what can be done now. Whenever it awaits, the state is fit to be saved.
    async fn pass(&self, record: &mut Leased<Self::Record>) -> Result<Next>;

    /// The count of passes in a row that failed, which lives in the state.
    fn failures(state: &mut Self::Record) -> &mut u32;
}

/// Gives the record its notices, and passes for as long as new ones arrive.
///
/// A pass that fails is tried again later, however often, so an outage delays work and loses none.
pub(crate) async fn step<S: Stepper>(
    stepper: &S,
    platform: &Platform,
    key: &Key,
    notices: &[<S::Record as Record>::Notice],
    deadline: Timestamp,
) -> Result<()> {
    let Some(mut record) = Leased::claim(platform, key, notices, deadline).await? else {
        return Ok(());
    };
    loop {
        let time_left = platform.clock.sleep((deadline - SAVING_TIME).since(platform.now()));
        let passed = match select(stepper.pass(&mut record), time_left).await {
            Either::Left((passed, _)) => passed,
            // What it got done is kept, and the next worker need not wait for the lease to end.
            Either::Right(_) => Err(Error::OutOfTime),
        };
        let next = match passed {
            Ok(next) => {
                *S::failures(&mut record.state) = 0;
                next
            }
            Err(lost @ Error::LeaseLost(_)) => return Err(lost),
            // The repository is gone. Should it come back, the next hint takes the work up again.
            Err(Error::Forge(ForgeError::NotFound(_)))
                if *S::failures(&mut record.state) >= DAY_OF_FAILURES =>
            {
                Next::Idle
            }
            Err(error) => {
                let failures = S::failures(&mut record.state);
                let wait = retry_in(platform, key, &error, *failures);
                *failures = failures.saturating_add(1);
                Next::At(platform.now() + wait)
            }
        };
        if !record.finish(next, platform.now() + PASS_TIME < deadline).await? {
            return Ok(());
        }
    }
}

fn retry_in(platform: &Platform, key: &Key, error: &Error, failures: u32) -> Duration {
    let record = names::show(key);
    match error {
        // Each try counts, so that the alarm goes off once and stays on until it is mended.
        Error::Forge(ForgeError::Refused(_)) => {
            tracing::error!(metric = "ForgeRefused", record, %error, "the forge refuses the token");
        }
        // A forge answers so for a repository that the token may not see.
        Error::Forge(ForgeError::NotFound(_)) if failures == 5 => {
            tracing::error!(metric = "ForgeRefused", record, %error, "the token may lack access");
        }
        Error::Unreadable { .. } => {
            tracing::error!(metric = "Unreadable", record, %error, "a record cannot go on");
        }
        _ => tracing::warn!(record, %error, failures, "a step will be tried again"),
    }
    let backoff = platform.backoff(Duration::from_secs(1), failures, LONGEST_BACKOFF);
    match error {
        Error::Forge(ForgeError::Later { after: Some(after), .. }) => backoff.max(*after),
        _ => backoff,
    }
}
