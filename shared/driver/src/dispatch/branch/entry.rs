//! One instance that a branch has to converge.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId, Sha, Thread};
use stackhook_domain::plan::Plan;
use stackhook_domain::report::{Gate, Row, Stage, Wait};
use stackhook_domain::risk::Shown;
use stackhook_domain::rules::Rules;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::{Input, Wave};

use super::Branch;
use super::pins::Pin;
use super::reverts::Detour;
use super::waves::Halt;
use crate::dispatch::crew::{Assignment, Crew};
use crate::history::Trail;
use crate::operation::{Ending, Signal};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub instance: InstanceId,
    /// Its place in the apply order.
    pub(super) position: usize,
    /// What goes first: its upstreams, or for a removal what used to depend on it.
    pub(super) first: Vec<Identity>,
    pub(super) cause: Cause,
    pub(super) goal: Goal,
    /// Those of the basis, and of every commit since it was last live.
    pub(super) rules: Rules,
    pub(super) change: Change,
    pub(super) shown: Shown,
    pub(super) consent: Consent,
    /// The input digest that the operation in flight is about.
    pub(super) asked: Option<Digest>,
    /// How the last operation ended, and for which input digest.
    pub(super) last: Option<(Option<Digest>, Outcome)>,
    pub(super) plan: Option<Plan>,
    /// Where and since when people can read that plan, by the forge's clock.
    pub(super) displayed: Vec<(Thread, Timestamp)>,
    pub(super) state: State,
    /// While it has one, the entry stays also when it is live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<Box<Pin>>,
    #[serde(default, skip_serializing_if = "Intent::is_none")]
    pub(super) intent: Intent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) wave: Option<Wave>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) halt: Option<Halt>,
    /// The instance of an earlier wave that failed with its change, and has left that wave since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) stopped_by: Option<InstanceId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) detour: Option<Detour>,
    /// The token of its last operation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) operation: Option<Digest>,
}

/// What a command wants of its next apply. It ends when that is live, or a commit overtakes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Intent {
    /// It is rolled back, or follows an upstream that is.
    pub restores: bool,
    /// It is deployed even if its inputs are the applied ones.
    pub redeploy: bool,
    /// It passes a freeze, a window or a hold.
    pub emergency: bool,
    pub trail: Trail,
}

impl Intent {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it passes freezes and windows.
    pub(super) fn is_urgent(&self) -> bool {
        self.restores || self.emergency
    }

    /// An emergency is for one attempt.
    pub(super) fn end_emergency(&mut self) {
        if std::mem::take(&mut self.emergency) && !self.restores && !self.redeploy {
            self.trail = Trail::default();
        }
    }
}

/// Why it is in the run. Later variants weigh more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    /// It may well be as it should.
    Recheck,
    /// Its sources, or an output that it uses, changed.
    Changed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Goal {
    Present,
    /// It left the config.
    Absent {
        /// Whether its whole `for_each` did, its selector matches nothing, or a listing caused it.
        vanished: bool,
    },
    /// It is still in the config, under a target that is not the branch's and has another name.
    Elsewhere,
    /// Its target was discovered, and is no longer listed. It is never deleted.
    Unlisted,
}

/// What has happened to it in Git since it was last live.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Change {
    /// The head that changed it last, and when stackhook saw that.
    pub commit: Sha,
    pub since: Timestamp,
    /// The rest is kept only under the rule `approvals`. The inputs include its upstreams'.
    pub inputs: BTreeSet<Input>,
    pub generations: BTreeSet<u64>,
}

/// What commands have allowed since it last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Consent {
    #[default]
    None,
    Given,
    /// By someone whose approval of the change would count.
    Countersigned,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    /// Its plan was made, to be shown at a gate.
    Previewed,
    Unconfirmed(Gate),
    Applied,
    Failed(String),
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// Its record has to be read.
    Undecided,
    /// It waits for other instances of the run, or is skipped because of them.
    Blocked(Stage),
    /// It has waited since this time for something that sends no message.
    Polling(Wait, Timestamp),
    Ready(Assignment),
    Running,
    /// Nothing happens to it until a commit, a command or a hold's end has it decided anew.
    Resting(Stage),
}

impl Entry {
    pub(super) fn new(instance: InstanceId, commit: &Sha, now: Timestamp, rules: Rules) -> Self {
        let (inputs, generations) = Default::default();
        Self {
            instance,
            position: 0,
            first: Vec::new(),
            cause: Cause::Recheck,
            goal: Goal::Present,
            rules,
            change: Change { commit: commit.clone(), since: now, inputs, generations },
            shown: Shown::default(),
            consent: Consent::None,
            asked: None,
            last: None,
            plan: None,
            displayed: Vec::new(),
            state: State::Undecided,
            pin: None,
            intent: Intent::default(),
            wave: None,
            halt: None,
            stopped_by: None,
            detour: None,
            operation: None,
        }
    }

    /// Notes that it was seen to be live, and says where it stands then.
    pub(super) fn arrive(&mut self) -> Stage {
        (self.intent, self.stopped_by) = (Intent::default(), None);
        self.pin.take_if(|pin| pin.is_moot());
        match &mut self.pin {
            Some(pin) => {
                pin.settled = true;
                pin.stage()
            }
            None if matches!(self.last, Some((_, Outcome::Applied))) => Stage::Applied,
            None => Stage::UpToDate,
        }
    }

    pub(super) fn rests_on_pin(&self) -> bool {
        let stage = self.pin.as_ref().filter(|pin| pin.settled).map(|pin| pin.stage());
        stage.is_some_and(|stage| self.state == State::Resting(stage))
    }

    /// Whether a rollback is putting its pin in place.
    pub(super) fn is_rolling_back(&self) -> bool {
        self.pin.as_ref().is_some_and(|pin| !pin.settled)
    }

    /// Why its last operation failed.
    pub(super) fn failure(&self) -> Option<&str> {
        if let Some((_, Outcome::Failed(cause))) = &self.last { Some(cause) } else { None }
    }

    pub(crate) fn stage(&self, identity: &Identity, crew: &Crew) -> Stage {
        match &self.state {
            State::Undecided | State::Ready(_) => Stage::Waiting(Wait::Turn),
            State::Polling(wait, _) => Stage::Waiting(wait.clone()),
            State::Running => crew.stage(identity),
            State::Blocked(stage) | State::Resting(stage) => stage.clone(),
        }
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(&self.state, State::Resting(stage) if stage.is_good())
    }

    /// Whether only a person can get it going again.
    pub(super) fn is_stuck(&self) -> bool {
        match self.state {
            State::Resting(Stage::Failed(_) | Stage::Cancelled | Stage::Gated(_)) => true,
            State::Blocked(Stage::Skipped(_)) => self.stopped_by.is_some(),
            _ => false,
        }
    }

    pub(super) fn set_plan(&mut self, plan: Option<Plan>) {
        if self.plan != plan {
            (self.plan, self.displayed) = (plan, Vec::new());
        }
    }
}

impl Branch {
    /// Takes in how the operation on `identity` ended.
    pub(super) fn conclude(&mut self, identity: &Identity, ending: Ending) {
        let Some(entry) = self.entries.get_mut(identity) else { return };
        let current = entry.state == State::Running;
        let mut outputs_changed = false;
        let (outcome, plan) = match ending {
            Ending::Planned(plan) => (Some(Outcome::Previewed), Some(plan)),
            Ending::Unconfirmed { plan, gate } => (Some(Outcome::Unconfirmed(gate)), Some(plan)),
            Ending::Failed { cause, plan } => (Some(Outcome::Failed(cause)), plan),
            Ending::Unhealthy { cause, plan, roll_back } => {
                self.unhealthy.extend(roll_back.then(|| identity.clone()));
                (Some(Outcome::Failed(cause)), Some(plan))
            }
            Ending::Applied { plan, outputs_changed: changed } => {
                outputs_changed = changed;
                (Some(Outcome::Applied), Some(plan))
            }
            // A cancel is noted when it is given.
            _ => (None, None),
        };
        let applied = outcome == Some(Outcome::Applied);
        if let Some(outcome) = outcome {
            entry.last = Some((entry.asked, outcome));
            entry.set_plan(plan);
        }
        entry.intent.redeploy &= !applied;
        if current {
            entry.state = if applied { State::Resting(entry.arrive()) } else { State::Undecided };
        }
        self.applied.add_instance(identity);
        if outputs_changed {
            self.applied.add_outputs_of(identity);
            self.new_outputs.insert(identity.clone());
        }
    }

    /// Has `identity` decided anew. An operation on it goes on unless it is `superseded`.
    pub(super) fn unsettle(&mut self, identity: &Identity, superseded: bool) {
        if let Some(entry) = self.entries.get_mut(identity) {
            entry.state = State::Undecided;
        }
        if superseded {
            self.overtake_parcel(identity);
            self.crew.signal(identity, Signal::Supersede);
        }
    }

    pub(super) fn row(&self, identity: &Identity, entry: &Entry) -> Row {
        let first = entry.first.iter().filter_map(|first| self.entries.get(first));
        let mut stage = entry.stage(identity, &self.crew);
        if stage.is_moving()
            && !self.broken.is_empty()
            && !self.crew.has(identity)
            && !entry.intent.restores
        {
            stage = Stage::Waiting(Wait::Repair);
        }
        Row {
            instance: entry.instance.clone(),
            plan: entry.plan.clone().filter(|_| stage != Stage::UpToDate),
            stage,
            upstreams: first.map(|first| first.instance.clone()).collect(),
        }
    }

    /// The entries in apply order.
    pub(super) fn ordered(&self) -> Vec<(&Identity, &Entry)> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|(_, entry)| entry.position);
        entries
    }
}
