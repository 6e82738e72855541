//! Why a call to a cluster failed, and what that means.

use std::fmt::Display;
use std::time::Duration;

use crate::tool::Error;

/// How the server says that a manifest does not fit its kind's schema, whatever the code.
const MALFORMED: [&str; 3] = ["typed patch object", "strict decoding error", "cannot unmarshal"];
/// How it says that a field cannot change.
const FIXED: [&str; 5] =
    ["immutable", "may not change", "cannot change", "are forbidden", "may not be changed"];
/// Refusals that end by themselves.
const NOT_YET: [&str; 3] =
    ["being terminated", "is terminating", "error looking up service account"];

/// A call that failed.
#[derive(Debug)]
pub(super) enum Fault {
    /// The server answered with this.
    Refused { code: u16, message: String },
    /// It did not answer.
    Unreachable { server: String, cause: String },
    /// The call could not be put into words.
    Unsendable(String),
    /// The job is told to stop.
    Interrupted,
}

impl Fault {
    pub(super) fn of(error: kube::Error, server: &str) -> Self {
        if let kube::Error::Api(status) = error {
            return Self::Refused { code: status.code, message: status.message };
        }
        let error: &dyn std::error::Error = &error;
        let root = std::iter::successors(Some(error), |&error| error.source()).last();
        Self::Unreachable { server: server.to_owned(), cause: root.unwrap_or(error).to_string() }
    }

    pub(super) fn silence(server: &str, limit: Duration) -> Self {
        let cause = format!("no answer in {} seconds", limit.as_secs());
        Self::Unreachable { server: server.to_owned(), cause }
    }

    pub(super) fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    fn says(&self, phrases: &[&str]) -> bool {
        matches!(self, Self::Refused { message, .. } if phrases.iter().any(|it| message.contains(it)))
    }

    /// Whether the cluster is busy or away, so that the same call may work in a moment.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { code: 429 | 502..=504, .. })
    }

    /// Whether a write may work once something else in the cluster is ready, such as a webhook.
    pub(super) fn is_premature(&self) -> bool {
        match self.code() {
            Some(404) => !self.says(&["namespaces \""]),
            Some(409 | 500) => !self.says(&MALFORMED),
            _ => self.says(&NOT_YET),
        }
    }

    /// Whether the manifest is wrong, whatever else is in the cluster.
    pub(super) fn is_invalid(&self) -> bool {
        self.says(&MALFORMED) || (self.code() == Some(422) && !self.says(&["denied", "allocated"]))
    }

    /// Whether the object would have to be made anew.
    pub(super) fn is_immutable(&self) -> bool {
        self.code() == Some(422) && self.says(&FIXED)
    }

    /// Whether the job's account lacks the right to make the call.
    pub(super) fn is_unauthorized(&self) -> bool {
        self.code() == Some(403) && self.says(&["\" cannot "])
    }

    /// The job's failure. `action` reads on from "Could not".
    pub(super) fn doing(self, action: impl Display) -> Error {
        Error::Failed(match self {
            Self::Interrupted => return Error::Interrupted,
            Self::Unreachable { server, cause } => format!(
                "The cluster at {server} cannot be reached: {cause}. Check the target's `cluster`. \
                 A private cluster needs a `network`."
            ),
            Self::Refused { code: 401, .. } => {
                "The cluster does not accept the job's credentials. \
                 Check the `token` and `plan_token` of the target's `cluster`. On EKS, the plan \
                 and apply roles each need an access entry."
                    .to_owned()
            }
            Self::Refused { message, .. } | Self::Unsendable(message) => {
                format!("Could not {action}: {message}")
            }
        })
    }
}
