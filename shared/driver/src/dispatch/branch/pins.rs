//! Pins: stored sources that stand in for the branch's, until a commit changes the instance.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::reference::Values;
use stackhook_domain::report::Stage;
use stackhook_domain::risk::Shown;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::{Instance, Workspace};

use super::entry::{Cause, Entry, Intent, State};
use super::shipments::Parcel;
use super::{Branch, Run};
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Timers;
use crate::error::Result;
use crate::history::{Kind, Trail};
use crate::instance::{InstanceRecord, Instances, Version};

const NOT_LIVE: &str = "The branch's change was not live yet.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub version: Version,
    /// The version's own values. Outputs are read anew at each apply.
    pub(super) values: Values,
    /// Where a work tree's upstreams live. The branch may know them by other names, or not at all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) upstreams: BTreeMap<InstanceId, Identity>,
    /// The branch's source digest that it stands in for.
    over: Digest,
    /// Why that source never was live, if it was not. The branch's status then keeps failing.
    pub(super) failure: Option<String>,
    /// Whether it has been seen to be live.
    pub(super) settled: bool,
    pub trail: Trail,
    pub since: Timestamp,
}

/// A version to put in place of the branch's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Restoration {
    pub version: Version,
    /// What whoever asks has seen of its plan.
    pub shown: Shown,
}

impl Pin {
    /// Where its instance stands once it is live.
    pub(super) fn stage(&self) -> Stage {
        let commit = &self.version.commit;
        match &self.failure {
            None if self.is_work_tree() => Stage::WorkTree(commit.clone()),
            Some(cause) if self.is_work_tree() => Stage::Failed(format!(
                "Applied from a work tree, and pinned there until a commit changes it. {cause}"
            )),
            None => Stage::Pinned(commit.clone()),
            Some(cause) => Stage::Failed(format!(
                "Rolled back to {}, and pinned there until a commit changes it. {cause}",
                commit.short()
            )),
        }
    }

    pub(crate) fn is_work_tree(&self) -> bool {
        self.trail.kind == Kind::WorkTree
    }

    /// Whether the branch's change was taken back or never was live, and so must go no further.
    pub(super) fn withdraws(&self) -> bool {
        !self.is_work_tree() || self.failure.is_some()
    }

    /// Where the upstream lives that its values call `id`.
    pub(super) fn upstream<'a>(
        &'a self,
        workspace: &'a Workspace,
        id: &InstanceId,
    ) -> Option<&'a Identity> {
        self.upstreams.get(id).or_else(|| Some(&workspace.get(id)?.identity))
    }

    /// Whether it is what the branch says anyway.
    pub(super) fn is_moot(&self) -> bool {
        self.version.source == self.over
    }
}

impl Entry {
    pub(super) fn is_withdrawn(&self) -> bool {
        self.pin.as_ref().is_some_and(|pin| pin.withdraws())
    }
}

impl Run<'_> {
    /// The pin that would put `version` in place of `instance`.
    pub(super) async fn pin_of(
        &self,
        state: &Branch,
        (instance, record): (&Instance, &InstanceRecord),
        version: &Version,
        trail: &Trail,
    ) -> Result<Pin> {
        let entry = state.entries.get(&instance.identity);
        let live = record.deployment.as_ref().map(|deployment| deployment.version.source);
        let failure = match entry.map(|entry| (&entry.pin, entry.failure())) {
            _ if version.source == instance.source => None,
            Some((Some(pin), _)) => pin.failure.clone(),
            _ if live == Some(instance.source) => None,
            Some((None, Some(cause))) => Some(cause.to_owned()),
            _ => Some(NOT_LIVE.to_owned()),
        };
        Ok(Pin {
            version: version.renamed(&instance.id),
            values: version.desired.load(self.cx.platform).await?.values,
            upstreams: BTreeMap::new(),
            over: instance.source,
            failure,
            settled: false,
            trail: trail.clone(),
            since: self.cx.now(),
        })
    }

    /// Rolls back the applies that failed their `verify` and ask for that.
    pub(super) async fn undo_unhealthy(
        &self,
        state: &mut Branch,
        timers: &mut Timers,
    ) -> Result<()> {
        let Some(basis) = state.basis.clone().filter(|_| !state.unhealthy.is_empty()) else {
            return Ok(());
        };
        let Some(workspace) = self.workspace(state, &basis, timers).await? else { return Ok(()) };
        let records = Instances::read(self.cx.platform, state.unhealthy.clone()).await?;
        let reason = Some("it was not healthy after its apply".to_owned());
        let trail = Trail { kind: Kind::Rollback, reason, ..Trail::default() };
        let mut pins = BTreeMap::new();
        for instance in state.unhealthy.iter().filter_map(|id| workspace.by_identity(id)) {
            let (identity, record) = (&instance.identity, records.get(&instance.identity));
            // A later commit, another rollback or a request's apply has the last word.
            let stands = record.attempt.as_ref().is_some_and(|it| it.source == instance.source)
                && record.hold.is_none()
                && state.entries.get(identity).is_some_and(|entry| entry.pin.is_none());
            // Sources that were healthy last time are not the cause, and older ones no cure.
            let last = record.good_versions().next().filter(|it| it.source != instance.source);
            if let Some(version) = last.filter(|_| stands) {
                let pin = self.pin_of(state, (instance, record), version, &trail).await?;
                pins.insert(identity.clone(), (pin, Shown::default()));
            }
        }
        state.pin(&workspace, pins, self.cx.now());
        state.unhealthy.clear();
        Ok(())
    }
}

impl Branch {
    /// Starts a generation with these pins. Returns them, with the dependents that follow.
    pub(super) fn pin(
        &mut self,
        workspace: &Workspace,
        pins: BTreeMap<Identity, (Pin, Shown)>,
        now: Timestamp,
    ) -> BTreeSet<Identity> {
        if pins.is_empty() {
            return BTreeSet::new();
        }
        self.generation += 1;
        let pending = self.entries.iter().filter(|(_, entry)| !entry.is_live());
        let pending: BTreeSet<_> = pending.map(|(identity, _)| identity.clone()).collect();
        let mut restored: BTreeSet<_> = pins.keys().cloned().collect();
        self.reconsider(workspace, &restored, &restored, now);
        // Dependents with no change of their own take the old outputs as urgently.
        let trail = pins.values().next().map(|(pin, _)| pin.trail.clone()).unwrap_or_default();
        let intent = Intent { restores: true, trail, ..Intent::default() };
        for (identity, entry) in &mut self.entries {
            if !entry.is_live() && !pending.contains(identity) {
                entry.intent = intent.clone();
                restored.insert(identity.clone());
            }
        }
        for (identity, (pin, shown)) in pins {
            self.unsettle(&identity, true);
            let Some(entry) = self.entries.get_mut(&identity) else { continue };
            (entry.pin, entry.intent, entry.last) = (Some(Box::new(pin)), intent.clone(), None);
            entry.shown.extend(shown);
            entry.set_plan(None);
        }
        restored
    }

    /// Keeps what a work tree has just put in place.
    pub(super) fn pin_parcel(
        &mut self,
        identity: &Identity,
        parcel: Parcel,
        trail: Trail,
        now: Timestamp,
    ) {
        let Some(basis) = &self.basis else { return };
        let Parcel { version, values, upstreams, over, replaces, .. } = parcel;
        let (id, known) = (version.instance.clone(), self.entries.get(identity));
        let failure = known.filter(|_| over.is_some()).and_then(|entry| match &entry.pin {
            Some(pin) => pin.failure.clone(),
            None if replaces == over => None,
            None => Some(entry.failure().unwrap_or(NOT_LIVE).to_owned()),
        });
        let is_decided = known.is_none() || over.is_none();
        let over = over.unwrap_or_else(|| Digest::of("absent"));
        let pin =
            Pin { version, values, upstreams, over, failure, settled: true, trail, since: now };
        let fresh = || Entry::new(id.clone(), &basis.commit, now, basis.charter.rules_for(&id));
        let entry = self.entries.entry(identity.clone()).or_insert_with(fresh);
        (entry.pin, entry.last, entry.intent) = (Some(Box::new(pin)), None, Intent::default());
        entry.set_plan(None);
        let stage = entry.arrive();
        // An entry that was waiting may have had news of an upstream meanwhile.
        entry.state = if is_decided { State::Resting(stage) } else { State::Undecided };
        self.pins_moved = true;
    }

    /// A change that was rolled back on one target does not go on to those after it.
    pub(super) fn rolled_back_earlier(&self, charter: &Charter) -> BTreeMap<&Identity, Stage> {
        let pinned: Vec<_> = self.entries.values().filter(|entry| entry.is_withdrawn()).collect();
        let stage = |entry: &Entry| {
            let same = pinned.iter().filter(|it| it.instance.stack() == entry.instance.stack());
            let is_earlier = |target| charter.before(entry.instance.target()).contains(target);
            let earlier = same.into_iter().find(|it| is_earlier(it.instance.target()))?;
            Some(Stage::Skipped(earlier.instance.label().to_owned()))
        };
        let changed = self.entries.iter().filter(|(_, entry)| {
            entry.pin.is_none()
                && entry.cause == Cause::Changed
                && !entry.intent.redeploy
                && !matches!(entry.state, State::Resting(_))
        });
        changed.filter_map(|(identity, entry)| Some((identity, stage(entry)?))).collect()
    }
}
