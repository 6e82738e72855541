//! A change set, as CloudFormation describes it.

use std::collections::{BTreeMap, BTreeSet};

use super::stack::Parameter;
use crate::model::Template;

#[derive(Clone, Debug)]
pub(crate) struct ChangeSet {
    pub(crate) id: String,
    pub(crate) stack_id: String,
    pub(crate) description: String,
    pub(crate) progress: Progress,
    pub(crate) parameters: BTreeMap<String, Parameter>,
    pub(crate) changes: Vec<Change>,
    /// Whether it was described with property values.
    pub(crate) is_valued: bool,
}

impl ChangeSet {
    /// Whether it adds every resource that `template` can have, so that none was dropped.
    pub(crate) fn adds_all_of(&self, template: &Template) -> bool {
        let added = self.changes.iter().filter(|change| change.action == "Add");
        let added: BTreeSet<_> = added.map(|change| &change.name).collect();
        !template.is_transformed() && template.resources.keys().all(|id| added.contains(id))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Pending,
    /// It can be executed. It may list no change, as when only outputs differ.
    Available,
    /// The stack is as proposed already.
    Empty,
    Failed(String),
    /// Its execution has begun, and may be over.
    Executed,
    /// It is being deleted, or the stack has changed under it.
    Void,
}

impl Progress {
    pub(crate) fn of(status: &str, execution: &str, reason: &str) -> Self {
        let is_empty = ["didn't contain changes", "No updates are to be performed"]
            .iter()
            .any(|phrase| reason.contains(phrase));
        match (status, execution) {
            ("CREATE_PENDING" | "CREATE_IN_PROGRESS", _) => Self::Pending,
            ("FAILED", _) if is_empty => Self::Empty,
            ("FAILED", _) => Self::Failed(reason.to_owned()),
            (_, executed) if executed.starts_with("EXECUTE_") => Self::Executed,
            ("CREATE_COMPLETE", "AVAILABLE") => Self::Available,
            _ => Self::Void,
        }
    }
}

/// What happens to one resource.
#[derive(Clone, Debug, Default)]
pub(crate) struct Change {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) action: String,
    pub(crate) replacement: String,
    pub(crate) policy: String,
    /// `MODIFIED`, `DELETED` and so on. Only a drift-aware change set has it.
    pub(crate) drift: String,
    pub(crate) details: Vec<Detail>,
    /// The ARN of a nested stack's own change set.
    pub(crate) nested: Option<String>,
    /// The resource after the change, as JSON.
    pub(crate) after: Option<String>,
}

/// One reason for a change.
#[derive(Clone, Debug, Default)]
pub(crate) struct Detail {
    /// `Properties`, `Tags`, `DeletionPolicy` and so on.
    pub(crate) attribute: String,
    pub(crate) property: Option<String>,
    /// Such as `/Properties/Tags/0/Value`.
    pub(crate) pointer: Option<String>,
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
    pub(crate) replaces: bool,
    /// A drift-aware change set also lists what it only takes note of.
    pub(crate) is_untouched: bool,
    /// CloudFormation lists every nested stack so, whether or not it changes.
    pub(crate) automatic: bool,
}

/// Both descriptions of a change set, since the one with values can drop whole resources.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    pub(crate) plain: Vec<Change>,
    pub(crate) valued: Vec<Change>,
    /// Those of nested stacks, by logical name.
    pub(crate) nested: BTreeMap<String, Changes>,
    /// Whether it was made without looking into nested stacks.
    pub(crate) sealed: bool,
}

/// A JSON pointer into a resource, in the form that plans and drift reports use.
pub(crate) fn dotted(pointer: &str) -> String {
    let inside = pointer.strip_prefix("/Properties/").unwrap_or(pointer).trim_start_matches('/');
    inside.replace('/', ".").replace("~1", "/").replace("~0", "~")
}

/// Whether a change set failed for want of something that another stack may yet make.
pub(crate) fn lacks_upstream(reason: &str) -> bool {
    ["No export named", "Unable to fetch parameters"].iter().any(|phrase| reason.contains(phrase))
}

/// Whether a change set failed over a value made from the name of its `stack`. That the stack's
/// own ARN is quoted, as in a refusal by IAM, is no such thing.
pub(crate) fn blames_name(reason: &str, stack: &str) -> bool {
    reason.split_whitespace().any(|word| word.contains(stack) && !word.contains(":cloudformation:"))
}

/// The nested change set that a failure's `reason` blames.
pub(crate) fn blamed(reason: &str) -> Option<&str> {
    let words = reason.split_whitespace().map(|word| word.trim_end_matches(['.', ',', ':']));
    words.into_iter().find(|word| word.starts_with("arn:") && word.contains(":changeSet/"))
}

/// Why there is no plan, and what to do.
pub(crate) fn explain_failure(reason: &str, objections: &[String]) -> String {
    let why = if objections.is_empty() { reason.to_owned() } else { objections.join("; ") };
    let help = if why.contains("already exist") {
        " Choose another name, or take the resource over with `import_existing: true` and \
         `DeletionPolicy: Retain`."
    } else if why.contains("No export named") {
        " The stack that exports it has to be deployed first."
    } else {
        ""
    };
    format!("CloudFormation rejected the change: {}.{help}", why.trim_end_matches('.'))
}
