//! A repository's drift scans, the heals that follow them, and the issue that shows the result.

mod commands;
mod healing;
mod round;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::report::drift::{self, Finding};
use stackhook_domain::time::Timestamp;

use self::healing::Healer;
use self::round::Round;
use super::Dispatcher;
use super::board::{Board, Place};
use super::context::{Context, Timers};
use super::conversation::{Listener, Replies};
use super::crew::Crew;
use crate::error::Result;
use crate::names::RunId;
use crate::notification::{self, Told};
use crate::record::{Leased, Next, Record, Stepper};

const TICKETS_KEPT: usize = 50;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Scan {
    /// Whether another scan is wanted, and by which callers.
    requested: Option<Vec<u64>>,
    pub current: Option<Round>,
    /// The callers whose scans have ended.
    pub served: VecDeque<u64>,
    /// How many instances the last scan checked.
    pub checked: usize,
    /// When it ended.
    pub ended: Option<Timestamp>,
    /// Those that it healed.
    pub healed: Vec<InstanceId>,
    /// What is known of the instances that are not simply in order.
    pub findings: BTreeMap<Identity, Finding>,
    /// Instances to check at once, before or without a scan of all.
    again: BTreeMap<Identity, InstanceId>,
    /// When the schedule last started a scan, which tells its interval.
    scheduled: Option<Timestamp>,
    healer: Healer,
    /// Instances whose outputs a heal changed, by the branch that has yet to hear of it.
    new_outputs: BTreeMap<String, BTreeSet<Identity>>,
    issue: Board,
    /// Whether the issue may be open.
    announced: bool,
    listener: Listener,
    replies: Replies,
    told: Told,
    crew: Crew,
    failures: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    /// Scan. A caller that waits for the result gives a number to know it by.
    Start { ticket: Option<u64> },
    /// Someone wrote what may be a command.
    Comment { issue: u64 },
}

impl Record for Scan {
    type Notice = Notice;

    fn blank() -> Option<Self> {
        Some(Self::default())
    }

    fn absorb(&mut self, notice: Notice) {
        let paced = self.current.as_ref().is_some_and(|round| round.pace.is_some());
        match notice {
            // A paced scan ends within its interval, so this message came twice.
            Notice::Start { ticket: None } if paced => {}
            Notice::Start { ticket } => {
                self.requested.get_or_insert_default().extend(ticket);
                self.current.iter_mut().for_each(|round| round.pace = None);
            }
            Notice::Comment { issue } => self.listener.due |= self.issue.id == Some(issue),
        }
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
        let (cx, mut timers) = (&self.0, Timers::default());
        let scan = &mut record.state;
        scan.obey(cx).await?;
        scan.resume_heals(cx).await?;
        scan.begin(cx).await?;
        scan.collect(cx).await?;
        scan.assign(cx).await?;
        let resting = scan.current.is_some() && scan.crew.is_idle();
        let opens_issue =
            resting && !scan.announced && scan.findings.values().any(Finding::needs_attention);
        scan.announced |= opens_issue;
        if opens_issue || scan.crew.has_news() || !scan.replies.is_empty() {
            record.save().await?;
        }
        let scan = &mut record.state;
        scan.crew.launch(cx).await?;
        scan.replies.post(cx).await?;
        scan.tell_of_heals(cx).await?;
        if resting {
            scan.publish(cx).await?;
        }
        scan.set_timers(cx.now(), &mut timers);
        Ok(timers.next(cx.now(), Next::Idle))
    }

    fn failures(state: &mut Scan) -> &mut u32 {
        &mut state.failures
    }
}

impl Scan {
    /// Shows what is known, and ends the round if nothing is left of it.
    async fn publish(&mut self, cx: &Context<'_>) -> Result<()> {
        let over = self.again.is_empty() && self.current.as_ref().is_some_and(Round::is_over);
        if over {
            self.forget_interrupted_heals();
            // Someone may have closed it while the drift is still there.
            self.issue.invalidate();
        }
        let findings: Vec<_> = self.findings.values().collect();
        let open = findings.iter().any(|finding| finding.needs_attention());
        let (marker, title) = (drift::marker(cx.name()), drift::title(cx.name()));
        let place = Place::Issue { marker: &marker, title: &title, open };
        if open || (self.announced && self.issue.exists(cx, place).await?) {
            self.listener.start(cx.now());
            let footer = cx.footer();
            let limit = cx.forge.dialect().comment_limit.saturating_sub(footer.len());
            let text = drift::issue(&findings, limit, &cx.voice()) + &footer;
            let posted = self.issue.write(cx, place, &text).await?.visible_since();
            let shown = |finding: &Finding| text.contains(&drift::section(finding, &cx.voice()));
            self.healer.mark_displayed(&self.findings, posted, shown);
        }
        self.announced = open;
        let news = notification::of_drift(cx.repo(), self.findings.values(), cx.now());
        self.told.tell(cx.platform, cx.repo(), news).await?;
        if let Some(round) = self.current.take_if(|_| over).filter(|round| !round.partial) {
            (self.checked, self.healed) = (round.checked, round.healed);
            self.ended = Some(cx.now());
            self.served.extend(round.tickets);
            self.served.drain(..self.served.len().saturating_sub(TICKETS_KEPT));
        }
        Ok(())
    }

    fn set_timers(&self, now: Timestamp, timers: &mut Timers) {
        timers.expect_message(!self.crew.is_idle());
        match &self.current {
            Some(round) if self.crew.is_idle() => timers.at(round.next_batch(now)),
            None if self.requested.is_some() => timers.at(now),
            _ => {}
        }
        self.deferred_heals().for_each(|(.., wait)| timers.await_end_of(wait, now));
    }
}
