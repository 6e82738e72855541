//! Applies from a work tree. The branch's run carries them out beside its own.
//!
//! While an instance is in a shipment, its entry waits and stays as it is. Only an apply that has
//! succeeded leaves a pin. One that has failed half-way has the instance converged again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::reference::Values;
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::risk::Shown;
use stackhook_domain::rules::Rules;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Verify;

use super::vetting::vet;
use super::{Branch, Run};
use crate::dispatch::context::Timers;
use crate::dispatch::crew::{Assignment, Subject};
use crate::dispatch::inputs;
use crate::dispatch::work_tree::lineup::{Lineup, Place, outcome};
use crate::error::Result;
use crate::history::Trail;
use crate::instance::{InstanceRecord, Instances, Origin, Owner, Version};
use crate::operation::{Ending, Permit, Signal, Task, Terms};

/// Whoever sent an older one has given up on it, and would not expect it to start.
const FRESH: Duration = Duration::from_secs(15 * 60);
const OVERTAKEN: &str = "A commit or a rollback changed it meanwhile, and has the last word.";

/// One `stackhook apply`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shipment {
    /// The number that its receipt will have.
    pub ticket: u64,
    pub sent: Timestamp,
    pub trail: Trail,
    pub lineup: Lineup,
    /// Those of the lineup whose operations have yet to end.
    pub parcels: BTreeMap<Identity, Parcel>,
}

/// One instance as a work tree has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub version: Version,
    /// As it was planned. Outputs are read anew when its turn comes.
    pub values: Values,
    /// Where its upstreams live. The branch may know them by other names, or not at all.
    pub upstreams: BTreeMap<InstanceId, Identity>,
    /// The branch's source digest when it was planned; `None` if the branch lacks it.
    pub over: Option<Digest>,
    pub rules: Rules,
    pub shown: Shown,
    pub adopt: bool,
    /// Whether its plan may change an output.
    pub moves_outputs: bool,
    pub watch: Option<Verify>,
    /// The source digest that was deployed when its turn came.
    pub replaces: Option<Digest>,
    /// Whether a commit or a rollback has changed the instance since.
    pub overtaken: bool,
}

impl Run<'_> {
    /// Takes up the shipments that have come, and stops those that are recalled.
    pub(super) async fn take_shipments(&self, state: &mut Branch) -> Result<()> {
        let (cx, name) = (&self.cx, &self.name);
        while let Some(stowed) = state.offers.first() {
            let mut shipment = stowed.load(cx.platform).await?;
            let verdict = match shipment.parcels.keys().find_map(|it| cx.forbids(it)) {
                Some(refusal) => Err(refusal),
                None if cx.now().since(shipment.sent) > FRESH => {
                    Err("the installation took too long to start it; apply again".to_owned())
                }
                None => vet(cx.platform, cx.repo(), name, state, &mut shipment).await?,
            };
            state.offers.remove(0);
            match verdict {
                Ok(()) => state.shipments.push(shipment),
                Err(refusal) => state.give_receipt(shipment.ticket, Err(refusal)),
            }
        }
        let recalls = std::mem::take(&mut state.recalls);
        for Shipment { lineup, .. } in
            state.shipments.iter_mut().filter(|it| recalls.contains(&it.ticket))
        {
            lineup.end_waiting(&Stage::Cancelled);
            let running = lineup.0.iter().filter(|(_, place)| place.is_running());
            running.for_each(|(identity, _)| state.crew.signal(identity, Signal::Cancel));
        }
        Ok(())
    }

    /// Brings in the instances that a parcel began to change, and did not leave live.
    pub(super) async fn undo_parcels(&self, state: &mut Branch, timers: &mut Timers) -> Result<()> {
        let Some(basis) = state.basis.clone().filter(|_| !state.disturbed.is_empty()) else {
            return Ok(());
        };
        let Some(workspace) = self.workspace(state, &basis, timers).await? else { return Ok(()) };
        let (mut roots, records) =
            (state.disturbed.clone(), Instances::read(self.cx.platform, state.disturbed.clone()));
        let records = records.await?;
        roots.retain(|identity| records.get(identity).applied.is_none());
        self.bring_in(state, &workspace, &roots).await?;
        state.disturbed.clear();
        Ok(())
    }

    /// The applies of the parcels whose turn it is.
    pub(super) async fn ready_parcels(
        &self,
        state: &mut Branch,
    ) -> Result<Vec<(Identity, Assignment)>> {
        let Branch { basis: Some(basis), shipments, crew, generation, .. } = state else {
            return Ok(Vec::new());
        };
        let mut ready = Vec::new();
        for Shipment { trail, lineup, parcels, .. } in shipments {
            loop {
                let (busy, mut free): (Vec<_>, Vec<_>) =
                    lineup.free(&basis.charter).into_iter().partition(|it| crew.has(it));
                let ahead = || Stage::Waiting(Wait::BranchAhead(self.name.clone()));
                busy.iter().for_each(|identity| lineup.set(identity, ahead()));
                // The others would find no slot, and be read again at the next pass.
                free.truncate(self.cx.settings.max_applies.max(1));
                let turns = free.iter().filter_map(|identity| parcels.get_key_value(identity));
                let read = turns.flat_map(|(own, parcel)| parcel.upstreams.values().chain([own]));
                let read: BTreeSet<_> = read.cloned().collect();
                let records = Instances::read(self.cx.platform, read).await?;
                let (mut assignments, mut settled) = (Vec::new(), false);
                for identity in free {
                    let turn = parcels.get_mut(&identity).ok_or(Stage::Cancelled);
                    match turn
                        .and_then(|it| self.assign(&identity, it, &records, trail, *generation))
                    {
                        Ok(assignment) => assignments.push((identity, assignment)),
                        Err(stage) => {
                            lineup.set(&identity, stage);
                            settled = true;
                        }
                    }
                }
                if !settled {
                    ready.extend(assignments);
                    break;
                }
            }
        }
        Ok(ready)
    }

    /// A parcel's apply; or where it stands without one.
    fn assign(
        &self,
        identity: &Identity,
        parcel: &mut Parcel,
        records: &Instances,
        trail: &Trail,
        generation: u64,
    ) -> std::result::Result<Assignment, Stage> {
        let (repo, record) = (self.cx.repo(), records.get(identity));
        let ours =
            |record: &&InstanceRecord| record.owner.as_ref().is_some_and(|it| it.repo == *repo);
        let values = inputs::restated(&parcel.values, |id, key| {
            Some(records.get(parcel.upstreams.get(id)?)).filter(ours)?.output(key).cloned()
        });
        if let Some(cause) = inputs::missing(&values) {
            return Err(Stage::Failed(cause));
        }
        let input =
            inputs::digest_at(parcel.version.source, &values, |id| parcel.upstreams.get(id));
        if record.applied == Some(input) && record.is_at_rest() {
            return Err(Stage::UpToDate);
        }
        parcel.values = values.clone();
        parcel.replaces = record.deployment.as_ref().map(|deployment| deployment.version.source);
        let Parcel { version, rules, shown, adopt, watch, .. } = parcel.clone();
        let target = version.instance.target().to_owned();
        let permit = Permit {
            trail: trail.clone(),
            owner: Owner { repo: repo.clone(), branch: self.name.clone(), target },
            origin: Origin::Branch { generation },
            input: Some(input),
            baseline: None,
            confirm: rules.confirm,
            shown,
            adopt,
            gate: None,
            terms: Terms { windows: rules.windows, watch, ..Terms::default() },
        };
        let subject = Subject::Offered { version, values };
        Ok(Assignment { task: Task::Change(Box::new(permit)), subject })
    }
}

impl Branch {
    /// The shipment that has yet to finish with `identity`.
    fn shipment_with(&mut self, identity: &Identity) -> Option<&mut Shipment> {
        self.shipments
            .iter_mut()
            .find(|it| it.lineup.0.get(identity).is_some_and(|it| !it.is_over()))
    }

    fn places<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = &'a Place> {
        self.shipments.iter().filter_map(|shipment| shipment.lineup.0.get(identity))
    }

    /// Whether a shipment has yet to finish with `identity`.
    pub(super) fn is_awaited(&self, identity: &Identity) -> bool {
        self.places(identity).any(|place| !place.is_over())
    }

    /// Whether the operation on `identity` is a parcel's.
    pub(super) fn is_shipping(&self, identity: &Identity) -> bool {
        self.places(identity).any(Place::is_running)
    }

    /// Notes that a parcel's assignment has become an operation, or never can. False if `identity`
    /// is no parcel.
    pub(super) fn start_parcel(&mut self, identity: &Identity, failure: Option<&String>) -> bool {
        let Some(Shipment { lineup, .. }) = self.shipment_with(identity) else { return false };
        match failure {
            Some(cause) => lineup.set(identity, Stage::Failed(cause.clone())),
            None => lineup.start(identity),
        }
        true
    }

    /// A newer generation wins over a work tree, as over any other apply.
    pub(super) fn overtake_parcel(&mut self, identity: &Identity) {
        let running = self.is_shipping(identity);
        let Some(Shipment { lineup, parcels, .. }) = self.shipment_with(identity) else { return };
        parcels.entry(identity.clone()).and_modify(|parcel| parcel.overtaken = true);
        if !running {
            lineup.set(identity, Stage::Failed(OVERTAKEN.to_owned()));
        }
    }

    /// Takes in how a parcel's operation ended.
    pub(super) fn conclude_parcel(&mut self, identity: &Identity, ending: Ending, now: Timestamp) {
        let Some(shipment) = self.shipment_with(identity) else { return };
        let applied = if let Ending::Applied { outputs_changed, .. } = ending {
            Some(outputs_changed)
        } else {
            None
        };
        let parcel = shipment.parcels.remove(identity).filter(|parcel| !parcel.overtaken);
        let stage = match outcome(ending).0 {
            stage if parcel.is_none() && !matches!(stage, Stage::Failed(_)) => {
                Stage::Failed(OVERTAKEN.to_owned())
            }
            stage => stage,
        };
        shipment.lineup.set(identity, stage);
        let trail = shipment.trail.clone();
        self.applied.add_instance(identity);
        if applied == Some(true) {
            self.applied.add_outputs_of(identity);
            self.new_outputs.insert(identity.clone());
        }
        match parcel.filter(|_| applied.is_some()) {
            Some(parcel) => self.pin_parcel(identity, parcel, trail, now),
            None => _ = self.disturbed.insert(identity.clone()),
        }
    }

    /// Gives the receipts of the shipments that are over.
    pub(super) fn report_shipments(&mut self) {
        let is_over = |shipment: &mut Shipment| shipment.lineup.0.values().all(Place::is_over);
        for Shipment { ticket, lineup, .. } in
            Vec::from_iter(self.shipments.extract_if(.., is_over))
        {
            let stages = lineup.0.into_values().map(|place| (place.instance, place.stage));
            self.give_receipt(ticket, Ok(stages.collect()));
        }
    }

    /// Where the instances of a shipment stand that is under way.
    pub(crate) fn stages_of_shipment(&self, ticket: u64) -> Vec<(InstanceId, Stage)> {
        let shipments = self.shipments.iter().filter(|shipment| shipment.ticket == ticket);
        let stage = |(identity, place): (&Identity, &Place)| {
            let running = place.is_running().then(|| self.crew.stage(identity));
            (place.instance.clone(), running.unwrap_or_else(|| place.stage.clone()))
        };
        shipments.flat_map(|shipment| &shipment.lineup.0).map(stage).collect()
    }
}
