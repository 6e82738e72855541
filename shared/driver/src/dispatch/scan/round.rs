//! One scan: which instances it checks when, and what becomes of each result.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::drift::Drift;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::report::drift::{Finding, Healing};
use stackhook_domain::rules::DriftRule;
use stackhook_domain::time::Timestamp;

use super::Scan;
use super::healing::{Heal, Policy};
use crate::dispatch::branch;
use crate::dispatch::context::Context;
use crate::dispatch::crew::{Assignment, Subject};
use crate::error::Result;
use crate::instance::{InstanceRecord, Instances};
use crate::names::OperationId;
use crate::operation::{Ending, Task};
use crate::ports::engine::Purpose;

/// A longer pause between two scans means that the schedule was off.
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Round {
    pub(super) tickets: Vec<u64>,
    /// Whether it checks only some instances again.
    pub(super) partial: bool,
    pub(super) pace: Option<Pace>,
    waiting: BTreeMap<Identity, InstanceId>,
    /// With the apply that each is compared with.
    checking: BTreeMap<Identity, (InstanceId, OperationId)>,
    /// Results whose instances have yet to be read again.
    returned: Vec<(Identity, Ending)>,
    pub(super) heals: BTreeMap<Identity, Heal>,
    pub checked: usize,
    pub(super) healed: Vec<InstanceId>,
}

/// Lets a scheduled scan go in even batches, over three quarters of the schedule's interval.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Pace {
    start: Timestamp,
    gap: Duration,
    batch: usize,
    total: usize,
}

impl Pace {
    fn new(start: Timestamp, interval: Duration, batch: usize, total: usize) -> Option<Self> {
        let batches = u32::try_from(total.div_ceil(batch)).ok().filter(|batches| *batches > 1)?;
        let gap = interval.min(LONGEST_INTERVAL) * 3 / 4 / batches;
        (gap >= Duration::from_secs(1)).then_some(Self { start, gap, batch, total })
    }

    fn batches_due(self, now: Timestamp) -> u32 {
        let gaps = now.since(self.start).as_millis().checked_div(self.gap.as_millis());
        gaps.and_then(|gaps| u32::try_from(gaps + 1).ok()).unwrap_or(u32::MAX)
    }

    /// How many instances are not yet due.
    fn held_back(self, now: Timestamp) -> usize {
        self.total.saturating_sub(self.batch.saturating_mul(self.batches_due(now) as usize))
    }
}

impl Round {
    /// How many instances it has yet to check or heal.
    pub(crate) fn left(&self) -> usize {
        self.waiting.len() + self.checking.len() + self.heals.len()
    }

    pub(super) fn is_over(&self) -> bool {
        self.left() == 0
    }

    fn due(&self, now: Timestamp) -> usize {
        self.waiting.len().saturating_sub(self.pace.map_or(0, |pace| pace.held_back(now)))
    }

    pub(super) fn next_batch(&self, now: Timestamp) -> Timestamp {
        match self.pace.filter(|_| self.due(now) == 0) {
            Some(pace) => pace.start + pace.gap.saturating_mul(pace.batches_due(now)),
            None => now,
        }
    }
}

impl Scan {
    pub(super) async fn begin(&mut self, cx: &Context<'_>) -> Result<()> {
        if self.current.is_some() {
            return Ok(());
        } else if self.requested.is_none() {
            let partial = || Round { partial: true, ..Round::default() };
            self.current = (!self.again.is_empty()).then(partial);
            return Ok(());
        }
        let mut waiting = BTreeMap::new();
        for (_, branch) in branch::all(cx.platform, cx.repo()).await? {
            let Some(basis) = branch.basis else { continue };
            let lines = basis.ledger.load(cx.platform).await?.0.into_iter();
            let instances = lines.map(|(identity, line)| (identity, line.instance));
            waiting.extend(
                instances.filter(|(_, id)| basis.charter.rules_for(id).drift != DriftRule::Off),
            );
        }
        self.findings.retain(|identity, _| waiting.contains_key(identity));
        let (tickets, now) = (self.requested.take().unwrap_or_default(), cx.now());
        self.healer.forget_old(now, &self.findings);
        let last = if tickets.is_empty() { self.scheduled.replace(now) } else { None };
        let pace = last.and_then(|last| Pace::new(now, now.since(last), page(cx), waiting.len()));
        self.current = Some(Round { tickets, waiting, pace, ..Round::default() });
        Ok(())
    }

    pub(super) async fn collect(&mut self, cx: &Context<'_>) -> Result<()> {
        let Some(round) = &mut self.current else { return Ok(()) };
        round.returned.extend(self.crew.collect(cx).await?);
        let identities = round.returned.iter().map(|(identity, _)| identity.clone()).collect();
        let records = Instances::read(cx.platform, identities).await?;
        let has_drift = |ending: &Ending| matches!(ending, Ending::Checked(drift) if !drift.resources.is_empty());
        let policy = match round.returned.iter().any(|(_, ending)| has_drift(ending)) {
            true => Policy::read(cx).await?,
            false => Policy::default(),
        };
        for (identity, ending) in std::mem::take(&mut round.returned) {
            let record = records.get(&identity);
            let check = self.current.as_mut().and_then(|round| round.checking.remove(&identity));
            let Some((instance, against)) = check else {
                self.conclude_heal(identity, ending, cx.now());
                continue;
            };
            let undisturbed = record.queue.is_empty()
                && record.deployment.as_ref().is_some_and(|d| d.operation == against);
            // What an apply did meanwhile is no drift.
            let result = match ending {
                Ending::Checked(drift) if undisturbed => Ok(drift),
                Ending::Failed { cause, .. } if undisturbed => Err(cause),
                _ => continue,
            };
            self.take_in(cx, identity, Finding { instance, result, heal: None }, record, &policy);
        }
        Ok(())
    }

    fn take_in(
        &mut self,
        cx: &Context<'_>,
        identity: Identity,
        mut finding: Finding,
        record: &InstanceRecord,
        policy: &Policy,
    ) {
        let Some(round) = &mut self.current else { return };
        let before = self.findings.remove(&identity).and_then(|finding| finding.heal);
        let verifies = before == Some(Healing::Underway);
        round.checked += usize::from(!verifies);
        if let Ok(drift) = &mut finding.result {
            let rules = policy.rules(record, &finding.instance);
            let spared = drift.ignore(&rules.ignore_drift);
            if drift.resources.is_empty() {
                round.healed.extend(verifies.then(|| finding.instance.clone()));
            } else if verifies {
                finding.heal = Some(Healing::Ineffective);
            } else if rules.drift == DriftRule::Heal {
                let (identity, instance, paths) = (&identity, &finding.instance, drift.paths());
                let case =
                    super::healing::Case { identity, instance, record, rules, paths, spared };
                finding.heal = Some(match self.healer.decide(cx, case, before, policy) {
                    Ok(heal) => {
                        round.heals.insert(identity.clone(), heal);
                        Healing::Underway
                    }
                    Err(why_not) => why_not,
                });
            }
        }
        if finding.result != Ok(Drift::default()) {
            self.findings.insert(identity, finding);
        }
    }

    pub(super) async fn assign(&mut self, cx: &Context<'_>) -> Result<()> {
        let checks = self.next_checks(cx).await?;
        let Some(round) = &mut self.current else { return Ok(()) };
        let heals = round.heals.iter().filter_map(|(id, heal)| Some((id, heal.unsent.as_ref()?)));
        let ready = checks.iter().map(|(identity, check)| (identity, &check.assignment));
        let ready = ready.chain(heals).collect();
        for (identity, _) in self.crew.assign(cx, None, ready).await? {
            if let Some(heal) = round.heals.get_mut(&identity) {
                heal.unsent = None;
            } else if let Some(Check { instance, against, .. }) = checks.get(&identity) {
                round.waiting.remove(&identity);
                self.again.remove(&identity);
                round.checking.insert(identity, (instance.clone(), *against));
            }
        }
        Ok(())
    }

    /// A page of the checks that are due. Instances that cannot be checked now are dropped.
    async fn next_checks(&mut self, cx: &Context<'_>) -> Result<BTreeMap<Identity, Check>> {
        let mut ready = BTreeMap::new();
        while let Some(round) = self.current.as_mut().filter(|_| ready.is_empty()) {
            let due = self.again.iter().chain(round.waiting.iter().take(round.due(cx.now())));
            let free = due.filter(|(id, _)| !self.crew.has(id) && !round.heals.contains_key(*id));
            let next: BTreeMap<_, _> =
                free.take(page(cx)).map(|(id, instance)| (id.clone(), instance.clone())).collect();
            if next.is_empty() {
                break;
            }
            let records = Instances::read(cx.platform, next.keys().cloned().collect()).await?;
            for (identity, instance) in next {
                let record = records.get(&identity);
                let ours = record.owner.as_ref().is_some_and(|owner| owner.repo == *cx.repo());
                let deployment = record.deployment.as_ref().filter(|_| ours);
                let Some(deployment) = deployment.filter(|_| record.queue.is_empty()) else {
                    round.waiting.remove(&identity);
                    self.again.remove(&identity);
                    self.findings.retain(|found, _| *found != identity || deployment.is_some());
                    continue;
                };
                let memo = Some(deployment.memo.clone());
                let task =
                    Task::Read { purpose: Purpose::CheckDrift, memo, upstream_pending: false };
                let assignment =
                    Assignment { task, subject: Subject::Deployed(deployment.version.clone()) };
                let check = Check { instance, against: deployment.operation, assignment };
                ready.insert(identity, check);
            }
        }
        Ok(ready)
    }
}

/// A drift check that waits for a slot.
struct Check {
    instance: InstanceId,
    against: OperationId,
    assignment: Assignment,
}

fn page(cx: &Context<'_>) -> usize {
    cx.settings.max_plans.max(1)
}
