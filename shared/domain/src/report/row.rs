//! Where one instance stands in a run.

use serde::{Deserialize, Serialize};

use super::Voice;
use super::text::minute;
use crate::ids::{InstanceId, Sha};
use crate::plan::Plan;
use crate::time::Timestamp;

/// One instance, as a report shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// Its name.
    pub instance: InstanceId,
    /// Where it stands.
    pub stage: Stage,
    /// What will be done to it, or was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// The instances that it comes after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<InstanceId>,
}

/// Where an instance stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It failed, for this cause.
    Failed(String),
    /// Both the request and its base branch changed these inputs.
    Behind(Vec<String>),
    /// It waits for `stackhook apply`.
    Gated(Gate),
    /// Someone cancelled it.
    Cancelled,
    /// It was left out, because this instance or target did not succeed.
    Skipped(String),
    /// It goes on by itself when this is over.
    Waiting(Wait),
    /// It is being planned; perhaps with a word from the engine.
    Planning(Option<String>),
    /// It is being applied; perhaps with a word from the engine.
    Applying(Option<String>),
    /// Its plan is ready.
    Planned,
    /// It left the config, and stays as it is with no owner.
    Kept,
    /// It was applied and seen to be live, or gone if it was to be deleted.
    Applied,
    /// Its inputs are those that are applied already.
    UpToDate,
    /// A rollback put back what this commit deployed, until another commit changes it.
    Pinned(Sha),
    /// It is as a work tree on this commit had it, until a commit changes it.
    WorkTree(Sha),
}

/// Why an apply waits for a command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// The rule `apply: manual`.
    Manual,
    /// The change came with fewer than this many approvals.
    Approvals(u32),
    /// These risky actions were shown on no request; none if it is the plan as a whole.
    Unshown(Vec<String>),
    /// It exists, stackhook does not own it, and the apply would change it.
    Adoption,
    /// The `for_each` or the selector that made it matches nothing any more, or has let go of it
    /// with no commit. Or a `discover` that may stand for its target has never been listed.
    Vanished,
    /// A heal would also undo these, which `ignore_drift` covers.
    Ignored(Vec<String>),
    /// An earlier wave of its rollout has `confirm`.
    Wave,
    /// Its target was discovered, and its `discover` no longer stands for it.
    Unlisted,
}

/// What an instance waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// The end of this request's hold on it, or on an upstream.
    Hold(u64),
    /// The end of the freeze that has this reason.
    Freeze(String),
    /// Its window, which opens at this time. `None` if its windows are never open together.
    Window(Option<Timestamp>),
    /// The end, at this time, of the pause after an earlier wave.
    Pause(Timestamp),
    /// A commit that fixes the errors of the branch's head.
    Repair,
    /// An upstream that another branch has yet to deploy.
    OtherBranch(InstanceId),
    /// An apply by this request.
    RequestAhead(u64),
    /// An apply from this branch.
    BranchAhead(String),
    /// A heal.
    HealAhead,
    /// These checks on its commit.
    Checks(Vec<String>),
    /// Another instance of the run.
    Instance(InstanceId),
    /// Every instance on this target.
    Target(String),
    /// The end of another request's review environment, as its target has this many.
    ReviewLimit(u32),
    /// An approval of the request, without which its copy may not have these secrets.
    Approval(Vec<String>),
    /// Its turn.
    Turn,
}

impl Stage {
    /// Whether it is over, and as it should be.
    pub fn is_good(&self) -> bool {
        matches!(
            self,
            Self::Planned
                | Self::Kept
                | Self::Applied
                | Self::UpToDate
                | Self::Pinned(_)
                | Self::WorkTree(_)
        )
    }

    /// Whether it is over, and not as it should be.
    pub fn is_bad(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Behind(_) | Self::Cancelled | Self::Skipped(_))
    }

    /// Whether it waits for something that may take days.
    pub fn is_parked(&self) -> bool {
        self.is_deferred()
            || matches!(
                self,
                Self::Gated(_)
                    | Self::Waiting(
                        Wait::Hold(_) | Wait::Approval(_) | Wait::Repair | Wait::OtherBranch(_)
                    )
            )
    }

    /// Whether it waits for a freeze or a pause to end, or a window to open.
    pub fn is_deferred(&self) -> bool {
        matches!(self, Self::Waiting(Wait::Freeze(_) | Wait::Window(_) | Wait::Pause(_)))
    }

    /// Whether something is being done about it right now.
    pub fn is_moving(&self) -> bool {
        match self {
            Self::Planning(_) | Self::Applying(_) => true,
            // These two move only if what they wait for does, and that has a row of its own.
            Self::Waiting(Wait::Instance(_) | Wait::Target(_)) => false,
            Self::Waiting(_) => !self.is_parked(),
            _ => false,
        }
    }

    /// A few words. `quote` makes a name safe for where they go.
    pub fn describe(&self, quote: fn(&str) -> String, voice: &Voice) -> String {
        match self {
            Self::Failed(_) => "failed".into(),
            Self::Behind(_) => "behind: update the branch".into(),
            Self::Gated(gate) => {
                format!("waits for {}: {gate}", quote(&format!("{} apply", voice.name)))
            }
            Self::Cancelled => "cancelled".into(),
            Self::Skipped(cause) => format!("skipped: {} did not succeed", quote(cause)),
            Self::Waiting(wait) => wait.describe(quote, voice.sigil),
            Self::Planning(None) => "planning".into(),
            Self::Applying(None) => "applying".into(),
            Self::Planning(Some(note)) => format!("planning: {}", quote(note)),
            Self::Applying(Some(note)) => format!("applying: {}", quote(note)),
            Self::Planned => "planned".into(),
            Self::Kept => "removed from the config: kept as it is, and no longer managed".into(),
            Self::Applied => "applied".into(),
            Self::UpToDate => "up to date".into(),
            Self::WorkTree(commit) => format!("pinned to a work tree on {}", quote(commit.short())),
            Self::Pinned(commit) => format!("rolled back, and pinned to {}", quote(commit.short())),
        }
    }
}

impl std::fmt::Display for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Manual => f.write_str("the rules make it manual"),
            Self::Approvals(needed) => {
                let approvals = super::text::count(*needed as usize, "approval");
                write!(f, "it lacks {approvals}, so someone other than its author must confirm")
            }
            Self::Unshown(_) => f.write_str("no request showed this, so confirm it"),
            Self::Adoption => f.write_str("it exists already, and adopting it would change it"),
            Self::Vanished => {
                f.write_str("its for_each or selector no longer matches, or a listing failed, so confirm the removal")
            }
            Self::Unlisted => {
                f.write_str("its target is no longer listed, or discover leaves it out, so confirm giving it up")
            }
            Self::Wave => f.write_str("an earlier wave is live, so confirm the next"),
            Self::Ignored(_) => f.write_str("it would also undo what ignore_drift covers"),
        }
    }
}

impl Wait {
    /// A few words, as for [`Stage::describe`]. `sigil` precedes a request's number.
    pub fn describe(&self, quote: fn(&str) -> String, sigil: char) -> String {
        match self {
            Self::Hold(number) => format!("waits for the hold of {sigil}{number} to end"),
            Self::Freeze(reason) => format!("waits for the freeze to end: {}", quote(reason)),
            Self::Window(Some(opens)) => {
                format!("waits for its window at {}", minute(*opens).unwrap_or_default())
            }
            Self::Window(None) => "waits for its window: the last two commits' never meet".into(),
            Self::Pause(end) => {
                let end = minute(*end).unwrap_or_default();
                format!("waits for the pause after an earlier wave, until {end}")
            }
            Self::HealAhead => "queued behind a heal".into(),
            Self::Repair => "waits for the branch's errors to be fixed".into(),
            Self::OtherBranch(upstream) => {
                format!("waits for {}, which follows another branch", quote(upstream.label()))
            }
            Self::RequestAhead(number) => format!("queued behind the apply of {sigil}{number}"),
            Self::BranchAhead(branch) => format!("queued behind an apply from {}", quote(branch)),
            Self::Checks(names) => format!("waits for the checks {}", quote(&names.join(", "))),
            Self::Instance(upstream) => format!("waits for {}", quote(upstream.label())),
            Self::Target(target) => format!("waits for the target {}", quote(target)),
            Self::ReviewLimit(limit) => {
                format!("waits: the limit of {limit} review environments is reached")
            }
            Self::Approval(secrets) => {
                format!("waits for an approval, since it needs {}", quote(&secrets.join(", ")))
            }
            Self::Turn => "queued".into(),
        }
    }
}
