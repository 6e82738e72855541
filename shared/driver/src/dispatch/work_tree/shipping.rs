//! Hands a work tree's instances to their branch's run, and follows them there.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::InstanceId;
use stackhook_domain::report::{Row, Stage};
use stackhook_domain::risk::Shown;
use stackhook_domain::workspace::Instance;

use super::forecast::Forecast;
use super::lineup::Lineup;
use super::remote::{Followed, Remote, moves_outputs};
use super::{Terminal, WorkTree};
use crate::dispatch::branch::{self, Branch, Notice, Parcel, Shipment};
use crate::dispatch::inputs;
use crate::error::Result;
use crate::history::{Found, Kind, Trail};
use crate::instance::Instances;
use crate::names::{self, RunId};
use crate::record::{Stowed, notify, peek};

/// An apply that the installation's rules allow, as far as can be told before it is asked.
pub struct Offer {
    branch: String,
    shipment: Shipment,
    rows: Vec<Row>,
}

impl Remote {
    /// The apply of what `forecast` shows, on the word of `by`; or why it would be refused.
    pub async fn offer(
        &self,
        tree: &WorkTree<'_>,
        forecast: &Forecast,
        by: &str,
        reason: Option<&str>,
    ) -> Result<Found<Offer>> {
        let (Self { platform, repo, .. }, due) = (self, forecast.due(tree));
        let instances: Vec<_> = due.iter().map(|(instance, _)| *instance).collect();
        let (followed, lineup) = match self.line_up(tree, forecast, &instances).await? {
            Ok(found) => found,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut parcels = BTreeMap::new();
        for (instance, plan) in due {
            let values = forecast.values.get(&instance.identity).cloned().unwrap_or_default();
            let upstreams = instance.upstreams.iter().chain(inputs::referred(instance));
            let upstreams = upstreams.filter_map(|id| tree.workspace.get(id));
            // A plan made with an input that may change, or without a secret, need not show which
            // outputs follow it.
            let is_uncertain = inputs::missing(&values).is_some()
                || forecast.incomplete.contains(&instance.identity);
            let parcel = Parcel {
                version: tree.version(platform, repo, instance, values.clone()).await?,
                values,
                upstreams: upstreams.map(|it| (it.id.clone(), it.identity.clone())).collect(),
                over: followed.ledger.0.get(&instance.identity).map(|line| line.source),
                rules: instance.rules.clone(),
                shown: Shown::of(plan),
                adopt: plan.effect.alters_existing(),
                moves_outputs: is_uncertain || moves_outputs(plan),
                watch: instance.watch_in_wave(),
                replaces: None,
                overtaken: false,
            };
            parcels.insert(instance.identity.clone(), parcel);
        }
        let (asked_by, reason) = (Some(by.to_owned()), reason.map(str::to_owned));
        let trail = Trail { kind: Kind::WorkTree, asked_by, reason, ..Trail::default() };
        let (ticket, sent) = (platform.clock.random(), platform.now());
        let mut shipment = Shipment { ticket, sent, trail, lineup, parcels };
        // The plans may have waited for another apply.
        let name = &followed.name;
        let state =
            peek::<Branch>(platform, &RunId::Branch(repo.clone(), name.clone()).key()).await?;
        let state = state.as_ref().unwrap_or(&followed.state);
        if let Err(refusal) = branch::vet(platform, repo, name, state, &mut shipment).await? {
            return Ok(Err(refusal));
        }
        let rows = forecast.rows.iter().filter(|row| row.stage == Stage::Planned).cloned();
        Ok(Ok(Offer { branch: name.clone(), shipment, rows: rows.collect() }))
    }

    /// The branch of `due` and their order; or what only the work tree can tell against them.
    async fn line_up(
        &self,
        tree: &WorkTree<'_>,
        forecast: &Forecast,
        due: &[&Instance],
    ) -> Result<Found<(&Followed, Lineup)>> {
        let followed = due.first().map_or(&self.default, |first| self.branch_of(first));
        let mut earlier = earlier(tree, followed, due);
        // One whose plan is empty is never applied, so its record keeps the old sources.
        let settled = forecast.rows.iter().filter(|row| row.stage == Stage::UpToDate);
        let settled: BTreeSet<_> = settled.map(|row| &row.instance).collect();
        earlier.retain(|instance| !settled.contains(&instance.id));
        let identities = due.iter().chain(&earlier).map(|it| it.identity.clone()).collect();
        let records = Instances::read(&self.platform, identities).await?;
        let objection = due.iter().find_map(|instance| {
            let (name, Followed { name: branch, basis, .. }) =
                (instance.id.label(), self.branch_of(instance));
            if *branch != followed.name {
                return Some(format!(
                    "{name} follows {branch}, and others follow {}; name the stacks of one branch",
                    followed.name
                ));
            }
            self.is_behind(tree, instance, records.get(&instance.identity)).then(|| {
                format!(
                    "the work tree is behind {branch}, and could undo a change of {name}; merge or \
                     rebase onto {} first",
                    basis.commit.short()
                )
            })
        });
        let skipped = earlier.iter().find(|instance| {
            let deployment = records.get(&instance.identity).deployment.as_ref();
            deployment.is_none_or(|deployment| deployment.version.source != instance.source)
        });
        let skipped = skipped.map(|instance| {
            format!("{} must get this change first; name it too", instance.id.label())
        });
        Ok(match objection.or(skipped) {
            Some(refusal) => Err(refusal),
            None => Lineup::in_waves(tree.workspace, due).map(|lineup| (followed, lineup)),
        })
    }

    /// Has the installation carry `offer` out, and waits for that. Gives the rows that it is about.
    pub async fn apply(&self, offer: Offer, terminal: &dyn Terminal) -> Result<Found<Vec<Row>>> {
        let (Self { platform, repo, .. }, Offer { branch, mut shipment, mut rows }) = (self, offer);
        let (key, ticket) = (RunId::Branch(repo.clone(), branch).key(), shipment.ticket);
        shipment.sent = platform.now();
        let stowed = Stowed::new(platform, &shipment, |d| names::notice(repo, d)).await?;
        notify::<Branch>(platform, &key, Notice::Shipment(stowed)).await?;
        let (mut since, mut last, mut recalled) = (platform.now(), Vec::new(), false);
        loop {
            if !recalled && terminal.is_interrupted() {
                notify::<Branch>(platform, &key, Notice::Recall(ticket)).await?;
                (since, recalled) = (platform.now(), true);
            }
            self.pause(since).await;
            let state = peek::<Branch>(platform, &key).await?.unwrap_or_default();
            let receipt = state.receipts.iter().find(|(number, _)| *number == ticket);
            let stages = match receipt {
                Some((_, Ok(stages))) => stages.clone(),
                Some((_, Err(refusal))) => return Ok(Err(refusal.clone())),
                None => state.stages_of_shipment(ticket),
            };
            stages.iter().for_each(|(instance, stage)| terminal.show(instance, stage));
            if receipt.is_some() {
                let mut stages: BTreeMap<_, _> = stages.into_iter().collect();
                for row in &mut rows {
                    row.stage = stages.remove(&row.instance).unwrap_or(Stage::Cancelled);
                }
                return Ok(Ok(rows));
            }
            if stages.is_empty() && !last.is_empty() {
                let lost = "the apply has ended, and its result is no longer kept; see `stackhook history`";
                return Ok(Err(lost.to_owned()));
            }
            last = stages;
        }
    }
}

/// The instances that are not `due`, and that a change has to reach before one that is: the same
/// stack's on an earlier target, or in an earlier wave.
fn earlier<'a>(tree: &WorkTree<'a>, followed: &Followed, due: &[&Instance]) -> Vec<&'a Instance> {
    let (mut before, mut last_waves) = (BTreeSet::new(), BTreeMap::new());
    for Instance { id, wave, .. } in due {
        let targets = followed.basis.charter.before(id.target());
        before.extend(targets.into_iter().map(|target| InstanceId::of(id.stack(), target)));
        // The apply order has later waves last.
        last_waves.extend(wave.iter().map(|wave| (&wave.rollout, wave)));
    }
    let due: BTreeSet<_> = due.iter().map(|instance| &instance.id).collect();
    let others = tree.workspace.instances().iter().filter(|it| !due.contains(&it.id));
    let is_earlier = |Instance { id, wave, .. }: &&Instance| {
        let last = wave.as_ref().and_then(|wave| Some((wave, *last_waves.get(&wave.rollout)?)));
        before.contains(id) || last.is_some_and(|(wave, last)| wave.precedes(last))
    };
    others.filter(is_earlier).collect()
}
