//! The short answer that each command gets.

use super::Voice;
use super::row::{Stage, Wait};
use super::text::{code, count, cut, quoted, some_of};
use crate::command::atlantis::Fault;
use crate::command::{Mistake, NoSuchStack};
use crate::ids::{InstanceId, Sha};
use crate::name::Name;

/// What became of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The list of commands.
    Help,
    /// These are planned again.
    Planning(Vec<InstanceId>),
    /// Targets are listed or measured, and the plan follows.
    Surveying,
    /// These are applied.
    Applying(Vec<InstanceId>),
    /// These are confirmed, and wait for this.
    Deferred(Vec<InstanceId>, Wait),
    /// These go back to what they were, and are pinned there.
    RollingBack(Vec<InstanceId>),
    /// These are deployed again.
    Redeploying(Vec<InstanceId>),
    /// The drift of these is put back.
    Healing(Vec<InstanceId>),
    /// A rollback or a redeploy has come to rest like this.
    Ended(Vec<(InstanceId, Stage)>),
    /// What this policy denies in these may pass.
    Waived(String, Vec<InstanceId>),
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
    /// This instance's `rollout` cannot be kept to before the merge.
    InWaves(InstanceId),
    /// This instance has no good plan.
    NotPlanned(InstanceId),
    /// What would be done is not what the writer could see.
    ChangedSince,
    /// What would be done is not what the console's page showed.
    PageChanged,
    /// The first instance needs the second, which the command leaves out.
    NeedsFirst(InstanceId, InstanceId),
    /// Another request holds this instance.
    Held(InstanceId, u64),
    /// The request is a fork's, and nobody has asked for its plan.
    Uninvited,
    /// The config has errors.
    Broken,
    /// Its targets are still being listed or measured.
    Surveying,
    /// The request is closed.
    Closed,
    /// The command is for open requests.
    Merged,
    /// A freeze or a window keeps this instance from being applied before the merge.
    Deferred(InstanceId, Wait),
    /// This verb is not for an open request.
    NotMergedYet(&'static str),
    /// The last change to the instances did not come from this thread.
    NotLatest,
    /// No earlier deployment of this instance is known.
    NothingBefore(InstanceId),
    /// This instance is not as its branch says.
    NotLive(InstanceId),
    /// The stacks that it names follow different branches.
    SeveralBranches,
    /// A policy denies the plan of this instance.
    Denied(InstanceId),
    /// No policy of this name denies a plan here.
    NotDenied(String),
    /// Its writer is not among the `owners` of this policy.
    NotAnOwner(String, String),
    /// There is nothing that the verb could act on.
    NothingTo(&'static str),
}

fn help(name: &Name) -> String {
    format!(
        "\
| Comment | Does |
| --- | --- |
| `{name} plan [STACK…]` | plans again |
| `{name} apply [STACK…]` | applies before the merge; afterwards, confirms what waits or retries what failed. `--emergency REASON` passes a freeze, window or hold, on record |
| `{name} cancel [STACK…]` | stops a run as safely as its engine allows |
| `{name} unlock [STACK…]` | gives up this request's holds |
| `{name} rollback [STACK…]` | on a merged request whose apply is the latest: applies what was there before, and pins it |
| `{name} redeploy STACK…` | deploys again although nothing in Git changed |
| `{name} waive POLICY REASON` | for the policy's owners: lets what it denies here pass, on record |
| `{name} help` | lists these |

`STACK` is a name, `name@target` or a glob."
    )
}

impl Answer {
    /// The instances that it confirms, cancels or rolls back.
    pub fn instances(&self) -> &[InstanceId] {
        match self {
            Self::Applying(ids)
            | Self::Deferred(ids, _)
            | Self::Cancelling(ids)
            | Self::RollingBack(ids) => ids,
            _ => &[],
        }
    }

    /// The answer as Markdown.
    pub fn markdown(&self, voice: &Voice) -> String {
        let names = |ids: &[InstanceId]| some_of(ids.iter().map(InstanceId::label), 5);
        match self {
            Self::Help => help(&voice.name),
            Self::Planning(ids) => format!("Planning {}.", names(ids)),
            Self::Surveying => "Looking at the targets. The plan follows.".to_owned(),
            Self::Applying(ids) => format!("Applying {}.", names(ids)),
            Self::Deferred(ids, wait) => {
                format!("Confirmed {}. The apply {}.", names(ids), wait.describe(code, voice.sigil))
            }
            Self::RollingBack(ids) => format!(
                "Rolling back {}. The pin lasts until a commit changes the stack.",
                names(ids)
            ),
            Self::Redeploying(ids) => format!("Redeploying {}.", names(ids)),
            Self::Healing(ids) => format!("Healing {}.", names(ids)),
            Self::Waived(policy, ids) => format!("Waived {} for {}.", code(policy), names(ids)),
            Self::Ended(stages) => ended(stages, voice),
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
            Self::Refused(refusal) => refusal.markdown(voice),
        }
    }
}

/// The worst first, and the cause of the first failure.
fn ended(stages: &[(InstanceId, Stage)], voice: &Voice) -> String {
    const LINES: usize = 20;
    let mut stages: Vec<_> = stages.iter().collect();
    stages.sort_by_key(|(_, stage)| stage);
    let line = |(id, stage): &&(InstanceId, Stage)| {
        format!("- {}: {}", code(id.label()), stage.describe(code, voice))
    };
    let mut lines: Vec<_> = stages.iter().take(LINES).map(line).collect();
    lines.extend((stages.len() > LINES).then(|| format!("- and {} more", stages.len() - LINES)));
    if let Some((_, Stage::Failed(cause))) = stages.first() {
        lines.push(format!("\n{}", quoted(&cut(cause, 1000))));
    }
    if stages.iter().any(|(_, stage)| matches!(stage, Stage::Gated(_))) {
        let place =
            "The plan is in stackhook's comment above or on the branch's issue. Confirm it there.";
        lines.push(format!("\n{place}"));
    }
    lines.join("\n")
}

impl Refusal {
    /// The refusal as Markdown.
    pub fn markdown(&self, voice: &Voice) -> String {
        let (own, sigil) = (&voice.name, voice.sigil);
        let name = |id: &InstanceId| code(id.label());
        let hint = |nearest: &Option<String>| {
            nearest.as_deref().map(|n| format!(" Did you mean {}?", code(n))).unwrap_or_default()
        };
        let reason = match self {
            Self::NothingTo(verb) => return format!("There is nothing to {verb}."),
            Self::Mistake(Mistake::UnknownVerb { word, nearest }) => format!(
                "{} is an unknown command.{} `{own} help` lists them.",
                code(word),
                hint(nearest)
            ),
            Self::Mistake(Mistake::UnknownOption(option)) => {
                format!("{} is an unknown option. Name the stacks after the command.", code(option))
            }
            Self::Mistake(Mistake::TooLong) => "the command is too long. Use a glob.".into(),
            Self::Mistake(Mistake::NoReason) => "write the reason after `--emergency`.".into(),
            Self::Mistake(Mistake::NoStack) => "name the stacks to redeploy.".into(),
            Self::Mistake(Mistake::NoWaiver) => format!("write `{own} waive POLICY REASON`."),
            Self::Mistake(Mistake::Atlantis(fault)) => atlantis(fault, own),
            Self::Denied(id) => format!("a policy denies the plan of {}.", name(id)),
            Self::NotDenied(policy) => {
                format!("no policy named {} denies a plan here.", code(policy))
            }
            Self::NotAnOwner(user, policy) => {
                format!("{} is not among the `owners` of the policy {}.", code(user), code(policy))
            }
            Self::Deferred(id, wait) => format!(
                "{} {}. Ask again then, or pass a hotfix with `--emergency REASON`.",
                name(id),
                wait.describe(code, sigil)
            ),
            Self::NotMergedYet(verb) => format!(
                "`{verb}` is for merged requests. `unlock` takes back what this one has applied."
            ),
            Self::NotLatest => format!(
                "no stack was last changed by a request merged here. Comment on the request that \
                 changed it last, or run `{}` from the command line.",
                own.command_line("rollback STACK")
            ),
            Self::NothingBefore(id) => {
                format!("no earlier deployment of {} is known. Revert the change.", name(id))
            }
            Self::NotLive(id) => format!(
                "{} is not as its branch says. Let its apply end, or retry it with `{own} \
                 apply` where it is shown.",
                name(id)
            ),
            Self::SeveralBranches => {
                "these stacks follow different branches. Name one target at a time.".into()
            }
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
            Self::InWaves(id) => format!(
                "{} has a `rollout` that pauses, asks for a confirmation, or is changed by this \
                 request. Merge the request to apply it.",
                name(id)
            ),
            Self::NotPlanned(id) => format!(
                "{} has no finished plan. Ask again when the plan comment shows one.",
                name(id)
            ),
            Self::ChangedSince => {
                "the commit or its plan changed after you wrote this. Read it, then ask again."
                    .into()
            }
            Self::PageChanged => {
                "the run has changed since the page showed it. Read it, then confirm again.".into()
            }
            Self::NeedsFirst(id, first) => {
                format!("{} comes after {}. Apply both.", name(id), name(first))
            }
            Self::Held(id, number) => format!(
                "{} is held by {sigil}{number}, which applied it before merging. The hold ends when \
                 that request is merged, closed or unlocked.",
                name(id)
            ),
            Self::Uninvited => format!("a fork's request needs a `{own} plan` first."),
            Self::Broken => "the config has errors. Fix them first.".into(),
            Self::Surveying => "its targets are still being looked at. Wait for the plan.".into(),
            Self::Closed => "this request is closed.".into(),
            Self::Merged => format!("this is for open requests. `{own} help` lists the rest."),
        };
        format!("Refused: {reason}")
    }
}

fn atlantis(fault: &Fault, own: &Name) -> String {
    match fault {
        Fault::Verb => format!(
            "of Atlantis's commands, `plan` and `apply` work here. `{own} help` lists the rest."
        ),
        Fault::Unsupported(word) => format!(
            "{} cannot be honoured. Use `-p STACK`, or `-d DIR` and `-w WORKSPACE`, on the first \
             line.",
            code(word)
        ),
        Fault::NeedsOneValue(flag) => format!("give {} once, with one value.", code(flag)),
        Fault::Mixed => "`-p` does not go with `-d` or `-w`. Use one or the other.".into(),
        Fault::NoMatch(flags) => format!(
            "no Terraform stack matches {}. A folder counts from the repository's root.",
            code(flags)
        ),
        Fault::Ambiguous(flags, ids) => format!(
            "{} matches {}. Choose with `-p STACK`, or name them after `{own} plan` or `{own} \
             apply`.",
            code(flags),
            some_of(ids.iter().map(InstanceId::label), 5)
        ),
    }
}
