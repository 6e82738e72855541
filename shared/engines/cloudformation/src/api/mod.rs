//! CloudFormation's calls, paged to the end and turned into the plain types of [`crate::decide`].

mod change_sets;
mod drift;
mod patience;
mod stacks;

use std::sync::Arc;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::primitives::DateTime;
use stackhook_aws::{Fault, Target};

pub(crate) use change_sets::{Deletion, Proposal};
pub(crate) use drift::Detection;
pub(crate) use stacks::Stage;

/// CloudFormation in one account and region.
pub(crate) struct Api(pub(crate) Arc<Target>);

impl Api {
    fn client(&self) -> &Client {
        self.0.cloudformation()
    }
}

/// Whether the stack or change set that a call named is not there.
fn is_absent(fault: &Fault) -> bool {
    fault.is("ChangeSetNotFound") || fault.is("ValidationError") && fault.says("does not exist")
}

/// Whether a call was refused because the stack's status does not allow it at present.
pub(crate) fn is_wrong_status(fault: &Fault) -> bool {
    fault.is("ValidationError") && (fault.says("_IN_PROGRESS") || fault.says(" state and can"))
        || fault.says("from current stack status")
}

/// A call whose token is known was carried out by an earlier attempt.
fn once<T>(result: Result<T, Fault>) -> Result<(), Fault> {
    match result {
        Err(fault) if fault.is("TokenAlreadyExistsException") => Ok(()),
        other => other.map(drop),
    }
}

fn or_absent<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(fault) if is_absent(&fault) => Ok(None),
        other => other.map(Some),
    }
}

/// An SDK enum as AWS spells it, so that values newer than the SDK come through.
fn word(value: Option<impl AsRef<str>>) -> String {
    value.map(|value| value.as_ref().to_owned()).unwrap_or_default()
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn millis(time: Option<DateTime>) -> Option<i64> {
    time.and_then(|time| time.to_millis().ok())
}
