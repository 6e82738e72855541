//! A repository's outbox. It keeps notifications until each channel has taken them, so a channel
//! that is down delays no run.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Repo;
use stackhook_domain::time::Timestamp;

use super::{Matter, Notification};
use crate::Platform;
use crate::error::Result;
use crate::names::{self, RunId};
use crate::ports::channel::{Channel, Undelivered};
use crate::record::{Leased, Next, Record, Stepper, Stowed, notify};

/// Within this time, the same news is a repeat.
const MEMORY: Duration = Duration::from_secs(60 * 60);
/// How long a channel is tried.
const PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
const LONGEST_BACKLOG: usize = 1000;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(10 * 60);
/// With this many failures in a row, the operator is alerted.
const ALERT_AFTER: u32 = 6;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Herald {
    arrivals: Vec<Arrival>,
    /// When each piece of recent news came.
    heard: BTreeMap<Digest, Timestamp>,
    /// By channel.
    backlogs: BTreeMap<String, Backlog>,
    failures: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Arrival {
    /// The applier may write no object that dispatch reads, so this is never stowed.
    One(Box<Notification>),
    Many(Stowed<Vec<Notification>>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Backlog {
    waiting: Vec<Notification>,
    /// Failures in a row, and the time of the next try.
    failures: u32,
    retry: Timestamp,
}

impl Record for Herald {
    type Notice = Arrival;

    fn blank() -> Option<Self> {
        Some(Self::default())
    }

    fn absorb(&mut self, arrival: Arrival) {
        self.arrivals.push(arrival);
    }
}

/// Has `news` delivered to every channel.
pub(crate) async fn announce(
    platform: &Platform,
    repo: &Repo,
    news: Vec<Notification>,
) -> Result<()> {
    let arrival = match news.as_slice() {
        [] => return Ok(()),
        [one] => Arrival::One(Box::new(one.clone())),
        _ => Arrival::Many(Stowed::new(platform, &news, |d| names::notice(repo, d)).await?),
    };
    notify::<Herald>(platform, &RunId::Herald(repo.clone()).key(), arrival).await
}

/// Steps an outbox.
pub(crate) struct Delivery<'a> {
    pub platform: &'a Platform,
    pub channels: &'a [Box<dyn Channel>],
}

#[async_trait]
impl Stepper for Delivery<'_> {
    type Record = Herald;

    async fn pass(&self, record: &mut Leased<Herald>) -> Result<Next> {
        while let Some(arrival) = record.state.arrivals.first() {
            let news = match arrival {
                Arrival::One(one) => vec![Notification::clone(one)],
                Arrival::Many(many) => many.load(self.platform).await?,
            };
            record.state.arrivals.remove(0);
            self.take_in(&mut record.state, news);
        }
        for channel in self.channels {
            while self.deliver(&mut record.state, channel.as_ref()).await {
                record.save().await?;
            }
        }
        let backlogs = &mut record.state.backlogs;
        backlogs.retain(|name, backlog| {
            !backlog.waiting.is_empty() && self.channels.iter().any(|it| it.name() == name)
        });
        let retry = backlogs.values().map(|backlog| backlog.retry).min();
        Ok(retry.map_or(Next::Over(MEMORY), Next::At))
    }

    fn failures(state: &mut Herald) -> &mut u32 {
        &mut state.failures
    }
}

impl Delivery<'_> {
    fn take_in(&self, herald: &mut Herald, mut news: Vec<Notification>) {
        let now = self.platform.now();
        herald.heard.retain(|_, at| now.since(*at) < MEMORY);
        news.retain(|news| !herald.heard.contains_key(&news.id));
        for Notification { id, matter, instance, detail, .. } in &news {
            herald.heard.insert(*id, now);
            let (event, instance) = (matter.word(), instance.as_ref().map(|id| id.as_str()));
            let metric = (*matter == Matter::Drift).then_some("Drifted");
            tracing::info!(metric, event, instance, detail, "people are told");
        }
        for channel in self.channels {
            let backlog = herald.backlogs.entry(channel.name().to_owned()).or_default();
            backlog.waiting.extend_from_slice(&news);
            let excess = backlog.waiting.len().saturating_sub(LONGEST_BACKLOG);
            backlog.give_up(channel.name(), excess, "too many are waiting");
        }
    }

    /// Offers `channel` one batch, and says whether that is off its backlog.
    async fn deliver(&self, herald: &mut Herald, channel: &dyn Channel) -> bool {
        let (name, now) = (channel.name(), self.platform.now());
        let Some(backlog) = herald.backlogs.get_mut(name) else { return false };
        let batch = backlog.waiting.chunks(channel.batch().max(1)).next();
        let Some(batch) = batch.filter(|_| backlog.retry <= now) else { return false };
        let count = batch.len();
        match channel.send(batch).await {
            Ok(()) => drop(backlog.waiting.drain(..count)),
            Err(Undelivered::Refused(cause)) => backlog.give_up(name, count, &cause),
            Err(Undelivered::Later { cause, after }) => {
                let wait = self.platform.backoff(FIRST_RETRY, backlog.failures, LONGEST_RETRY);
                backlog.retry = now + wait.max(after.unwrap_or_default().min(LONGEST_RETRY));
                backlog.failures = backlog.failures.saturating_add(1);
                let metric = (backlog.failures >= ALERT_AFTER).then_some("NotDelivered");
                tracing::warn!(metric, channel = name, cause, "notifications will be sent again");
                let old = backlog.waiting.iter().take_while(|it| now.since(it.at) > PATIENCE);
                backlog.give_up(name, old.count(), &cause);
                return false;
            }
        }
        backlog.failures = 0;
        true
    }
}

impl Backlog {
    /// Drops the oldest `count`.
    fn give_up(&mut self, channel: &str, count: usize, cause: &str) {
        if count > 0 {
            self.waiting.drain(..count.min(self.waiting.len()));
            tracing::error!(
                metric = "NotDelivered",
                channel,
                count,
                cause,
                "notifications are lost"
            );
        }
    }
}
