//! A drift scan of one repository, and the issue that shows its result.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::report::drift::{self, Finding};
use stackhook_domain::rules::DriftRule;

use super::Dispatcher;
use super::board::{Board, Place};
use super::branch;
use super::context::{Context, Timers};
use super::crew::{Assignment, Crew, Subject};
use crate::error::Result;
use crate::instance::Instances;
use crate::names::{OperationId, RunId};
use crate::operation::{Ending, Task};
use crate::ports::engine::Purpose;
use crate::record::{Leased, Next, Record, Stepper};

const TICKETS_KEPT: usize = 50;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scan {
    /// Whether another scan is wanted, and by which callers.
    requested: Option<Vec<u64>>,
    pub current: Option<Round>,
    /// The callers whose scans have ended.
    pub served: VecDeque<u64>,
    /// How many instances the last scan checked.
    pub checked: usize,
    /// What is known of the instances that are not simply in order.
    pub findings: BTreeMap<Identity, Finding>,
    issue: Board,
    /// Whether the issue may be open.
    announced: bool,
    crew: Crew,
    failures: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Round {
    tickets: Vec<u64>,
    pub waiting: BTreeMap<Identity, InstanceId>,
    /// With the apply that each is compared with.
    pub checking: BTreeMap<Identity, (InstanceId, OperationId)>,
    /// Results whose instances have yet to be read again.
    returned: Vec<(Identity, Ending)>,
    pub checked: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    /// Scan. A caller that waits for the result gives a number to know it by.
    Start { ticket: Option<u64> },
}

impl Record for Scan {
    type Notice = Notice;

    fn blank() -> Option<Self> {
        Some(Self::default())
    }

    fn absorb(&mut self, Notice::Start { ticket }: Notice) {
        self.requested.get_or_insert_default().extend(ticket);
    }
}

pub(super) struct Run<'a>(Context<'a>);

impl<'a> Run<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, repo: Repo) -> Self {
        Self(Context::new(dispatcher, RunId::Scan(repo)))
    }
}

impl<'a> AsRef<Context<'a>> for Run<'a> {
    fn as_ref(&self) -> &Context<'a> {
        &self.0
    }
}

#[async_trait]
impl Stepper for Run<'_> {
    type Record = Scan;

    async fn pass(&self, record: &mut Leased<Scan>) -> Result<Next> {
        let cx = &self.0;
        record.state.begin(cx).await?;
        record.state.collect(cx).await?;
        record.state.assign(cx).await?;
        if record.state.crew.has_news() {
            record.save().await?;
            record.state.crew.launch(cx).await?;
        }
        let scan = &mut record.state;
        if scan.current.as_ref().is_some_and(|r| r.waiting.is_empty() && r.checking.is_empty()) {
            if !scan.announced && scan.findings.values().any(Finding::needs_attention) {
                scan.announced = true;
                record.save().await?;
            }
            record.state.end(cx).await?;
        }
        let mut timers = Timers::default();
        timers.expect_message(record.state.current.is_some());
        if record.state.current.is_none() && record.state.requested.is_some() {
            timers.at(cx.now());
        }
        Ok(timers.next(cx.now(), Next::Idle))
    }

    fn failures(state: &mut Scan) -> &mut u32 {
        &mut state.failures
    }
}

impl Scan {
    async fn begin(&mut self, cx: &Context<'_>) -> Result<()> {
        if self.current.is_some() || self.requested.is_none() {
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
        let tickets = self.requested.take().unwrap_or_default();
        let (checking, returned) = (BTreeMap::new(), Vec::new());
        self.current = Some(Round { tickets, waiting, checking, returned, checked: 0 });
        Ok(())
    }

    async fn collect(&mut self, cx: &Context<'_>) -> Result<()> {
        let Some(round) = &mut self.current else { return Ok(()) };
        round.returned.extend(self.crew.collect(cx).await?);
        let identities = round.returned.iter().map(|(identity, _)| identity.clone()).collect();
        let records = Instances::read(cx.platform, identities).await?;
        for (identity, ending) in round.returned.drain(..) {
            let Some((instance, against)) = round.checking.remove(&identity) else { continue };
            let record = records.get(&identity);
            let undisturbed = record.queue.is_empty()
                && record.deployment.as_ref().is_some_and(|d| d.operation == against);
            // What an apply did meanwhile is no drift.
            let result = match ending {
                Ending::Checked(drift) if undisturbed => Ok(drift),
                Ending::Failed { cause, .. } if undisturbed => Err(cause),
                _ => continue,
            };
            round.checked += 1;
            if result == Ok(Default::default()) {
                self.findings.remove(&identity);
            } else {
                self.findings.insert(identity, Finding { instance, result });
            }
        }
        Ok(())
    }

    async fn assign(&mut self, cx: &Context<'_>) -> Result<()> {
        let Some(round) = &mut self.current else { return Ok(()) };
        let page = cx.settings.max_plans.max(1);
        let mut ready = BTreeMap::new();
        while ready.is_empty() && !round.waiting.is_empty() {
            let next: BTreeSet<_> = round.waiting.keys().take(page).cloned().collect();
            let records = Instances::read(cx.platform, next.clone()).await?;
            for identity in next {
                let record = records.get(&identity);
                let ours = record.owner.as_ref().is_some_and(|owner| owner.repo == *cx.repo());
                let deployment = record.deployment.as_ref().filter(|_| ours);
                let Some(deployment) = deployment.filter(|_| record.queue.is_empty()) else {
                    round.waiting.remove(&identity);
                    self.findings.retain(|found, _| *found != identity || deployment.is_some());
                    continue;
                };
                let memo = Some(deployment.memo.clone());
                let task =
                    Task::Read { purpose: Purpose::CheckDrift, memo, upstream_pending: false };
                let subject = Subject::Deployed(deployment.version.clone());
                ready.insert(identity, (Assignment { task, subject }, deployment.operation));
            }
        }
        let assignments = ready.iter().map(|(identity, (assignment, _))| (identity, assignment));
        let assignments = assignments.collect();
        for (identity, _) in self.crew.assign(cx, None, assignments).await? {
            let started = round.waiting.remove(&identity).zip(ready.get(&identity).map(|r| r.1));
            round.checking.extend(started.map(|started| (identity, started)));
        }
        Ok(())
    }

    async fn end(&mut self, cx: &Context<'_>) -> Result<()> {
        let findings: Vec<_> = self.findings.values().collect();
        let open = findings.iter().any(|finding| finding.needs_attention());
        let place = Place::Issue { marker: drift::MARKER, title: drift::TITLE, open };
        if open || (self.announced && self.issue.exists(cx, place).await?) {
            // Someone may have closed it while the drift is still there.
            self.issue.invalidate();
            let text = drift::issue(&findings, cx.forge.dialect().comment_limit);
            self.issue.write(cx, place, &text).await?;
        }
        self.announced = open;
        if let Some(round) = self.current.take() {
            self.checked = round.checked;
            self.served.extend(round.tickets);
            self.served.drain(..self.served.len().saturating_sub(TICKETS_KEPT));
        }
        Ok(())
    }
}
