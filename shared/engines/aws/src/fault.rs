//! Sorts what can go wrong into what passes and what does not.

use std::error::Error;

use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use stackhook_driver::ports::engine::Retry;

/// Error codes that AWS sends with a 4xx status, although a later attempt may succeed.
const PASSING_CODES: &[&str] = &[
    "ConditionalRequestConflict",
    "ExpiredToken",
    "ExpiredTokenException",
    "OperationAborted",
    "PriorRequestNotComplete",
    "RequestExpired",
    "RequestLimitExceeded",
    "RequestTimeout",
    "RequestTimeoutException",
    "SlowDown",
    "TooManyRequestsException",
];

/// Why something could not be done. Its text may quote a secret: mask it before it is shown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The same attempt may succeed later. A call that ended so may still have been carried out.
    #[error("{0}")]
    Passing(String),
    /// It fails until someone changes something.
    #[error("{text}")]
    Permanent {
        /// AWS's error code. Empty when AWS was not the one to refuse.
        code: String,
        /// What happened.
        text: String,
    },
}

impl Fault {
    /// A refusal of stackhook's own.
    pub fn permanent(text: impl Into<String>) -> Self {
        Self::Permanent { code: String::new(), text: text.into() }
    }

    /// Whether AWS refused with this error code.
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Permanent { code, .. } if code == wanted)
    }

    /// Whether it is a refusal that contains `phrase`. Some have no code of their own.
    pub fn says(&self, phrase: &str) -> bool {
        matches!(self, Self::Permanent { text, .. } if text.contains(phrase))
    }

    /// The same fault in other words.
    #[must_use]
    pub fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        match self {
            Self::Passing(text) => Self::Passing(reword(&text)),
            Self::Permanent { code, text } => Self::Permanent { code, text: reword(&text) },
        }
    }

    /// The same fault, to be tried again whatever it is.
    #[must_use]
    pub fn into_passing(self) -> Self {
        Self::Passing(self.to_string())
    }

    fn answered(action: &str, status: u16, code: Option<&str>, message: Option<&str>) -> Self {
        let code = code.map_or_else(|| format!("HTTP {status}"), str::to_owned);
        let message = message.unwrap_or("no reason given");
        let passes = status >= 500
            || status == 429
            || code.contains("Throttl")
            || PASSING_CODES.contains(&code.as_str());
        if passes {
            Self::Passing(format!("{action} failed for now ({code}): {message}"))
        } else {
            Self::Permanent { text: format!("AWS refused {action} ({code}): {message}"), code }
        }
    }
}

impl From<Retry> for Fault {
    fn from(retry: Retry) -> Self {
        Self::Passing(retry.0)
    }
}

/// Turns the result of an SDK call into one with a [`Fault`].
pub trait Sorted<T> {
    /// `action` names the call, such as `CreateChangeSet`.
    fn sorted(self, action: &str) -> Result<T, Fault>;
}

impl<T, E> Sorted<T> for Result<T, SdkError<E, HttpResponse>>
where
    E: Error + ProvideErrorMetadata + 'static,
{
    fn sorted(self, action: &str) -> Result<T, Fault> {
        self.map_err(|error| match &error {
            SdkError::ServiceError(answer) => {
                let status = answer.raw().status().as_u16();
                if (200..300).contains(&status) {
                    return Fault::Passing(format!("The answer to {action} could not be read."));
                }
                Fault::answered(action, status, answer.err().code(), answer.err().message())
            }
            SdkError::ConstructionFailure(_) => {
                Fault::permanent(format!("{action} could not be sent: {}", causes(&error)))
            }
            _ => Fault::Passing(format!("{action} got no answer: {}", causes(&error))),
        })
    }
}

/// An error and its sources. Its `Debug` form is avoided, since that holds whole responses.
fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttling_and_server_errors_pass_and_refusals_do_not() {
        for (status, code, passes) in [
            (400, Some("Throttling"), true),
            (400, Some("ThrottlingException"), true),
            (403, Some("ExpiredToken"), true),
            (429, None, true),
            (503, Some("Unheard"), true),
            (400, Some("ValidationError"), false),
            (400, Some("LimitExceededException"), false),
            (403, None, false),
        ] {
            let fault = Fault::answered("Call", status, code, Some("why"));
            assert_eq!(matches!(fault, Fault::Passing(_)), passes, "{fault}");
        }
    }

    #[test]
    fn a_refusal_names_the_call_and_keeps_its_code() {
        let fault = Fault::answered("DeleteStack", 403, Some("AccessDenied"), Some("not yours"));
        assert_eq!(fault.to_string(), "AWS refused DeleteStack (AccessDenied): not yours");
        assert!(fault.reworded(str::to_uppercase).is("AccessDenied"));
    }
}
