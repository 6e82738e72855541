//! The short answer that each command gets.

use super::text::{code, count, some_of};
use crate::command::{Mistake, NoSuchStack};
use crate::ids::{InstanceId, Sha};

/// What became of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The list of commands.
    Help,
    /// These are planned again.
    Planning(Vec<InstanceId>),
    /// These are applied.
    Applying(Vec<InstanceId>),
    /// These are stopped.
    Cancelling(Vec<InstanceId>),
    /// The holds on these are given up.
    Unlocked(Vec<InstanceId>),
    /// The apply stopped, because the branch changed this instance after it was planned.
    Outdated(InstanceId),
    /// The request could not be merged after its apply; the forge said this.
    NotMerged(String),
    /// Nothing was done.
    Refused(Refusal),
}

/// Why a command was not carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is no command.
    Mistake(Mistake),
    /// It names a stack that the run does not have.
    NoSuchStack(NoSuchStack),
    /// The comment was changed after it was written.
    Edited,
    /// Its writer cannot push to the repository.
    NoWriteAccess(String),
    /// Its writer is not among the instance's `appliers`.
    NotAnApplier(String, InstanceId),
    /// Its writer made the change, or is not among the instance's `approvers`.
    NotAnApprover(String, InstanceId),
    /// The head has too few approvals.
    Approvals {
        /// The instance whose rules ask for them.
        instance: InstanceId,
        /// How many they ask for.
        needed: u32,
        /// How many count.
        given: u32,
        /// The head that they must be for.
        head: Sha,
    },
    /// The rules do not let this instance be applied before the merge.
    OnlyAfterMerge(InstanceId),
    /// This instance has no good plan.
    NotPlanned(InstanceId),
    /// What would be done is not what the writer could see.
    ChangedSince,
    /// The first instance needs the second, which the command leaves out.
    NeedsFirst(InstanceId, InstanceId),
    /// Another request holds this instance.
    Held(InstanceId, u64),
    /// The request is a fork's, and nobody has asked for its plan.
    Uninvited,
    /// The config has errors.
    Broken,
    /// The request is closed.
    Closed,
    /// The command is for open requests.
    Merged,
    /// There is nothing that the verb could act on.
    NothingTo(&'static str),
}

const HELP: &str = "\
| Comment | Does |
| --- | --- |
| `stackhook plan [STACK…]` | plans again |
| `stackhook apply [STACK…]` | applies before the merge; afterwards, confirms what waits or retries what failed |
| `stackhook cancel [STACK…]` | stops a run as safely as its engine allows |
| `stackhook unlock [STACK…]` | gives up this request's holds |
| `stackhook help` | lists these |

`STACK` is a name, `name@target` or a glob.";

impl Answer {
    /// The answer as Markdown. `sigil` precedes a request's number.
    pub fn markdown(&self, sigil: char) -> String {
        let names = |ids: &[InstanceId]| some_of(ids.iter().map(InstanceId::label), 5);
        match self {
            Self::Help => HELP.to_owned(),
            Self::Planning(ids) => format!("Planning {}.", names(ids)),
            Self::Applying(ids) => format!("Applying {}.", names(ids)),
            Self::Cancelling(ids) => format!("Cancelling {}.", names(ids)),
            Self::Unlocked(ids) => {
                format!(
                    "Unlocked {}. What was applied goes back to the branch's state.",
                    names(ids)
                )
            }
            Self::Outdated(id) => format!(
                "Stopped: the branch changed {} after it was planned. Read the new plan, then ask \
                 again.",
                code(id.label())
            ),
            Self::NotMerged(cause) => {
                format!(
                    "All is applied, but the merge was refused: {}. Merge it by hand.",
                    code(cause)
                )
            }
            Self::Refused(refusal) => refusal.markdown(sigil),
        }
    }
}

impl Refusal {
    fn markdown(&self, sigil: char) -> String {
        let name = |id: &InstanceId| code(id.label());
        let hint = |nearest: &Option<String>| {
            nearest.as_deref().map(|n| format!(" Did you mean {}?", code(n))).unwrap_or_default()
        };
        let reason = match self {
            Self::NothingTo(verb) => return format!("There is nothing to {verb}."),
            Self::Mistake(Mistake::UnknownVerb { word, nearest }) => format!(
                "{} is an unknown command.{} `stackhook help` lists them.",
                code(word),
                hint(nearest)
            ),
            Self::Mistake(Mistake::UnknownOption(option)) => {
                format!("{} is an unknown option. Name the stacks after the command.", code(option))
            }
            Self::Mistake(Mistake::TooLong) => "the command is too long. Use a glob.".into(),
            Self::NoSuchStack(NoSuchStack { pattern, nearest }) => {
                format!("no stack in this run matches {}.{}", code(pattern), hint(nearest))
            }
            Self::Edited => "the comment was edited. Write the command in a new one.".into(),
            Self::NoWriteAccess(user) => {
                format!("commands need write access, and {} lacks that permission.", code(user))
            }
            Self::NotAnApplier(user, id) => {
                format!("{} is not among the `appliers` of {}.", code(user), name(id))
            }
            Self::NotAnApprover(user, id) => format!(
                "the change to {} lacks approvals, so it needs the command of someone other than \
                 its author whose approval would count. {} is not such a person.",
                name(id),
                code(user)
            ),
            Self::Approvals { instance, needed, given, head } => format!(
                "{} needs {} of {} from someone other than the author, and has {given}. Only \
                 `approvers` with write access count.",
                name(instance),
                count(*needed as usize, "approval"),
                code(head.short())
            ),
            Self::OnlyAfterMerge(id) => {
                format!("the rules let {} be applied only after the merge.", name(id))
            }
            Self::NotPlanned(id) => format!(
                "{} has no finished plan. Ask again when the plan comment shows one.",
                name(id)
            ),
            Self::ChangedSince => {
                "the commit or its plan changed after you wrote this. Read it, then ask again."
                    .into()
            }
            Self::NeedsFirst(id, first) => {
                format!("{} comes after {}. Apply both.", name(id), name(first))
            }
            Self::Held(id, number) => format!(
                "{} is held by {sigil}{number}, which applied it before merging. The hold ends when \
                 that request is merged, closed or unlocked.",
                name(id)
            ),
            Self::Uninvited => "a fork's request needs a `stackhook plan` first.".into(),
            Self::Broken => "the config has errors. Fix them first.".into(),
            Self::Closed => "this request is closed.".into(),
            Self::Merged => "this change is merged. Only `apply` and `cancel` work now.".into(),
        };
        format!("Refused: {reason}")
    }
}
