//! The rule `drift: heal`: whether drift is put back, and what came of it.
//!
//! A heal applies the version that was last applied, a pinned one included. It leaves the applied
//! digest alone, so the branch need not know of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::drift::Spared;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::plan::Plan;
use stackhook_domain::report::drift::{Finding, Healing};
use stackhook_domain::report::{Gate, Wait};
use stackhook_domain::risk::Shown;
use stackhook_domain::rules::{Freezes, Rules};
use stackhook_domain::time::Timestamp;

use super::Scan;
use crate::dispatch::branch;
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Context;
use crate::dispatch::crew::{Assignment, Subject};
use crate::error::Result;
use crate::history::{self, Event, Kind, Trail};
use crate::instance::{InstanceRecord, Instances, Origin};
use crate::operation::{Ending, Permit, Task, Terms};
use crate::ports::engine::Mode;

/// So many heals of one property within [`DAY`] are a fight.
const MOST_HEALS: usize = 3;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// What heals remember from one scan to the next.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Healer {
    /// The heals of the last day: when, and of which properties.
    past: BTreeMap<Identity, Vec<(Timestamp, BTreeSet<String>)>>,
    /// The plans that wait on the issue for a command.
    pub displayed: BTreeMap<Identity, Proposal>,
    /// Those that someone has confirmed, and who.
    pub confirmed: BTreeMap<Identity, (Proposal, String)>,
    /// Fights that are not on record yet.
    fights: Vec<(Digest, InstanceId, String)>,
}

/// A heal's plan, as the issue shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Proposal {
    gate: Gate,
    plan: Plan,
    /// Since when, by the forge's clock.
    pub since: Timestamp,
}

/// A heal that is decided on.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Heal {
    /// Until it has a slot.
    pub unsent: Option<Assignment>,
    branch: String,
    paths: BTreeSet<String>,
}

/// An instance that has drifted under `drift: heal`.
pub(super) struct Case<'a> {
    pub identity: &'a Identity,
    pub instance: &'a InstanceId,
    pub record: &'a InstanceRecord,
    pub rules: Rules,
    pub paths: BTreeSet<String>,
    pub spared: Spared,
}

/// The repository's rules and freezes as they are now.
#[derive(Default)]
pub(super) struct Policy {
    charters: BTreeMap<String, Charter>,
    default: Charter,
    freezes: Freezes,
}

impl Policy {
    pub(super) async fn read(cx: &Context<'_>) -> Result<Self> {
        let mut policy = Self { freezes: cx.platform.freezes(cx.repo()).await?, ..Self::default() };
        for (name, branch) in branch::all(cx.platform, cx.repo()).await? {
            let is_default = branch.is_default();
            let Some(basis) = branch.basis else { continue };
            if is_default {
                policy.default = basis.charter.clone();
            }
            policy.charters.insert(name, basis.charter);
        }
        Ok(policy)
    }

    /// Its branch says what counts as drift, and cannot loosen what the default branch demands.
    pub(super) fn rules(&self, record: &InstanceRecord, instance: &InstanceId) -> Rules {
        let charter = record.owner.as_ref().and_then(|owner| self.charters.get(&owner.branch));
        let own = charter.map(|charter| charter.rules_for(instance)).unwrap_or_default();
        let bound = own.strictest(&self.default.rules_for(instance));
        Rules { drift: own.drift, ignore_drift: own.ignore_drift, ..bound }
    }
}

impl Healer {
    /// The heal, or why there is none. `before` is what the last scan said.
    #[expect(
        clippy::result_large_err,
        reason = "it is no error, and the finding keeps it as it is"
    )]
    pub(super) fn decide(
        &mut self,
        cx: &Context<'_>,
        case: Case<'_>,
        before: Option<Healing>,
        policy: &Policy,
    ) -> std::result::Result<Heal, Healing> {
        let Case { identity, instance, record, rules, paths, spared } = case;
        if let Some(request) = record.held_by(cx.repo()) {
            return Err(Healing::Waiting(Wait::Hold(request)));
        }
        let (Some(owner), Some(deployment), Some(_)) =
            (&record.owner, &record.deployment, record.applied)
        else {
            return Err(Healing::Unsettled);
        };
        self.refuse_to_fight(identity, instance, &paths, before)?;
        if let Some(wait) = policy.freezes.restraint(instance, &rules.windows, cx.now()) {
            // Leave to undo ignored drift was given for what had drifted then, not for what follows.
            self.confirmed.retain(|it, (proposal, _)| {
                it != identity || !matches!(proposal.gate, Gate::Ignored(_))
            });
            return Err(Healing::Waiting(wait));
        }
        let (proposal, asked_by) = self.confirmed.remove(identity).unzip();
        let waived = proposal.as_ref().is_some_and(|it| matches!(it.gate, Gate::Ignored(_)));
        let permit = Permit {
            trail: Trail { kind: Kind::Heal, asked_by, ..Trail::default() },
            owner: owner.clone(),
            origin: Origin::Heal { of: deployment.operation },
            input: record.applied,
            baseline: None,
            confirm: rules.confirm,
            shown: proposal.map(|proposal| Shown::of(&proposal.plan)).unwrap_or_default(),
            adopt: false,
            gate: None,
            terms: Terms {
                mode: Mode::Heal,
                windows: rules.windows,
                spared: if waived { Spared::default() } else { spared },
                ..Terms::default()
            },
        };
        let version = deployment.version.renamed(instance);
        let (task, subject) = (Task::Change(Box::new(permit)), Subject::Deployed(version));
        Ok(Heal { unsent: Some(Assignment { task, subject }), branch: owner.branch.clone(), paths })
    }

    #[expect(
        clippy::result_large_err,
        reason = "it is no error, and the finding keeps it as it is"
    )]
    fn refuse_to_fight(
        &mut self,
        identity: &Identity,
        instance: &InstanceId,
        paths: &BTreeSet<String>,
        before: Option<Healing>,
    ) -> std::result::Result<(), Healing> {
        let past = self.past.get(identity).map_or(&[][..], Vec::as_slice);
        let heals = |path: &String| past.iter().filter(|(_, healed)| healed.contains(path)).count();
        let contested: Vec<_> =
            paths.iter().filter(|path| heals(path) >= MOST_HEALS).cloned().collect();
        let Some((last, _)) = past.last().filter(|_| !contested.is_empty()) else { return Ok(()) };
        let fight = Healing::Fight(contested);
        match before {
            Some(failed @ Healing::Failed(_)) => return Err(failed),
            Some(Healing::Fight(_)) => {}
            _ => {
                let id = Hasher::new("fight").field(identity.as_str()).field(last.0.to_be_bytes());
                let detail = fight.describe(str::to_owned, &Default::default());
                self.fights.push((id.finish(), instance.clone(), detail));
            }
        }
        Err(fight)
    }

    pub(super) fn forget_old(&mut self, now: Timestamp, findings: &BTreeMap<Identity, Finding>) {
        self.past.values_mut().for_each(|heals| heals.retain(|(at, _)| now.since(*at) < DAY));
        self.past.retain(|_, heals| !heals.is_empty());
        self.confirmed.retain(|identity, _| findings.contains_key(identity));
    }

    /// Notes which plans people can read on the issue, as it was `posted`.
    pub(super) fn mark_displayed(
        &mut self,
        findings: &BTreeMap<Identity, Finding>,
        posted: Option<Timestamp>,
        is_shown: impl Fn(&Finding) -> bool,
    ) {
        let mut before = std::mem::take(&mut self.displayed);
        for (identity, finding) in findings {
            if let (Some(Healing::Gated { gate, plan }), Some(since)) = (&finding.heal, posted)
                && is_shown(finding)
            {
                let same =
                    before.remove(identity).filter(|it| it.plan == *plan && it.gate == *gate);
                let new = || Proposal { gate: gate.clone(), plan: plan.clone(), since };
                self.displayed.insert(identity.clone(), same.unwrap_or_else(new));
            }
        }
    }
}

impl Scan {
    /// Takes in how a heal ended. One that ran is checked again.
    pub(super) fn conclude_heal(&mut self, identity: Identity, ending: Ending, now: Timestamp) {
        let heal = self.current.as_mut().and_then(|round| round.heals.remove(&identity));
        let (Some(heal), Some(finding)) = (heal, self.findings.get_mut(&identity)) else { return };
        finding.heal = match ending {
            Ending::Applied { outputs_changed, .. } => {
                if outputs_changed {
                    self.new_outputs.entry(heal.branch).or_default().insert(identity.clone());
                }
                self.again.insert(identity.clone(), finding.instance.clone());
                Some(Healing::Underway)
            }
            Ending::Failed { cause, .. } | Ending::Unhealthy { cause, .. } => {
                Some(Healing::Failed(cause))
            }
            Ending::Unconfirmed { plan, gate } => Some(Healing::Gated { gate, plan }),
            Ending::Deferred(wait) => Some(Healing::Waiting(wait)),
            // An apply came between. The next scan sees what it has left.
            _ => None,
        };
        if matches!(finding.heal, Some(Healing::Underway | Healing::Failed(_))) {
            self.healer.past.entry(identity).or_default().push((now, heal.paths));
        }
    }

    /// An apply came before these heals' results could be checked.
    pub(super) fn forget_interrupted_heals(&mut self) {
        for finding in self.findings.values_mut() {
            finding.heal.take_if(|heal| *heal == Healing::Underway);
        }
    }

    /// The heals that wait for a freeze or a window.
    pub(super) fn deferred_heals(&self) -> impl Iterator<Item = (&Identity, &InstanceId, &Wait)> {
        self.findings.iter().filter_map(|(identity, finding)| match &finding.heal {
            Some(Healing::Waiting(wait @ (Wait::Freeze(_) | Wait::Window(_)))) => {
                Some((identity, &finding.instance, wait))
            }
            _ => None,
        })
    }

    /// Has the instances whose wait is over checked again, since their drift may be gone.
    pub(super) async fn resume_heals(&mut self, cx: &Context<'_>) -> Result<()> {
        let deferred: BTreeSet<_> = self.deferred_heals().map(|(id, ..)| id.clone()).collect();
        if deferred.is_empty() {
            return Ok(());
        }
        let policy = Policy::read(cx).await?;
        let records = Instances::read(cx.platform, deferred.clone()).await?;
        for (identity, finding) in self.findings.iter_mut().filter(|(id, _)| deferred.contains(*id))
        {
            let windows = policy.rules(records.get(identity), &finding.instance).windows;
            let wait = policy.freezes.restraint(&finding.instance, &windows, cx.now());
            finding.heal = wait.map(Healing::Waiting);
            if finding.heal.is_none() && !self.crew.has(identity) {
                self.again.insert(identity.clone(), finding.instance.clone());
            }
        }
        Ok(())
    }

    /// Passes on what concerns others: changed outputs, and fights.
    pub(super) async fn tell_of_heals(&mut self, cx: &Context<'_>) -> Result<()> {
        while let Some((name, identities)) = self.new_outputs.first_key_value() {
            branch::recheck(cx, name, identities).await?;
            self.new_outputs.pop_first();
        }
        while let Some((id, instance, detail)) = self.healer.fights.last().cloned() {
            let trail = Trail { kind: Kind::Fight, ..Trail::default() };
            let (repo, instance) = (cx.repo().clone(), Some(instance));
            history::note(cx.platform, &Event { id, repo, instance, detail, trail }).await?;
            self.healer.fights.pop();
        }
        Ok(())
    }
}
