//! Whether an operation on a stack is over, how it ended, and what to do about it.

use super::stack::{Mark, Status};
use super::trail::Trail;

/// How often a stack at rest may disagree with its events before its word is taken.
const PATIENCE: u32 = 5;

/// What stackhook can set going on a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Execute,
    Delete,
    ContinueRollback,
}

impl Operation {
    /// Its part of a token.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Execute => "execute",
            Self::Delete => "delete",
            Self::ContinueRollback => "continue",
        }
    }

    /// The statuses with which it can begin.
    pub(crate) fn starts(self) -> &'static [&'static str] {
        match self {
            Self::Execute => &["CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS", "IMPORT_IN_PROGRESS"],
            Self::Delete => &["DELETE_IN_PROGRESS"],
            Self::ContinueRollback => &["UPDATE_ROLLBACK_IN_PROGRESS"],
        }
    }

    fn succeeds_in(self, status: &Status) -> bool {
        match self {
            Self::Execute => {
                ["CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE"].contains(&status.as_str())
            }
            Self::Delete => status.is(Status::DELETED),
            Self::ContinueRollback => status.is("UPDATE_ROLLBACK_COMPLETE"),
        }
    }
}

/// What one look at a stack at rest comes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The answers are stale, or do not agree yet.
    LookAgain,
    Succeeded,
    /// It ended in this status.
    Failed(Status),
    /// The stack's present state is someone else's work.
    Overtaken,
}

/// Judges `operation` from the stack `before` it and `now`, and its `trail` if that was found.
/// `looks` counts the earlier verdicts to look again.
pub(crate) fn judge(
    operation: Operation,
    before: &Mark,
    now: &Mark,
    trail: Option<&Trail>,
    looks: u32,
) -> Verdict {
    // A deleted stack and a finished rollback are what they are, whoever did it.
    if operation != Operation::Execute && operation.succeeds_in(&now.status) {
        return Verdict::Succeeded;
    }
    let is_fresh = now != before && now.updated >= before.updated;
    let is_settled = is_fresh && looks >= PATIENCE;
    let Some(trail) = trail else {
        return if is_settled { Verdict::Overtaken } else { Verdict::LookAgain };
    };
    match trail.end.as_ref().or(is_settled.then_some(&now.status)) {
        None => Verdict::LookAgain,
        Some(end) if !operation.succeeds_in(end) => Verdict::Failed(end.clone()),
        Some(_) if trail.overtaken => Verdict::Overtaken,
        Some(end) if is_fresh && *end == now.status => Verdict::Succeeded,
        Some(_) => Verdict::LookAgain,
    }
}

/// Where a failure has left the stack `name`, and the way forward from there.
pub(crate) fn way_forward(end: &Status, name: &str) -> String {
    match end.as_str() {
        "UPDATE_ROLLBACK_COMPLETE" | "IMPORT_ROLLBACK_COMPLETE" => {
            "The stack was rolled back to what it was before.".to_owned()
        }
        "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" => format!(
            "The stack was not created ({end}). The next apply deletes what is left and creates \
             it again."
        ),
        "UPDATE_ROLLBACK_FAILED" => format!(
            "The stack could not be rolled back ({end}). Remove the cause and apply again, which \
             continues the rollback. To give up on a resource instead, run `aws cloudformation \
             continue-update-rollback --stack-name {name} --resources-to-skip NAME`."
        ),
        "CREATE_FAILED" | "UPDATE_FAILED" => format!(
            "The stack is {end}, with rollback turned off. Apply a fix, or run `aws \
             cloudformation rollback-stack --stack-name {name}`."
        ),
        "DELETE_FAILED" => format!(
            "The stack is {end}. Remove the cause and apply again. To leave a resource behind \
             instead, run `aws cloudformation delete-stack --stack-name {name} --retain-resources \
             NAME`."
        ),
        Status::DELETED => "The stack is deleted. The next apply creates it again.".to_owned(),
        "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "IMPORT_COMPLETE" => {
            "The stack is as it was before.".to_owned()
        }
        _ => format!(
            "The stack `{name}` is {end}, from which stackhook knows no safe way on. Repair or \
             delete it in the CloudFormation console, and try again."
        ),
    }
}
