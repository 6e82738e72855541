//! A request's review environment: its own copies of the stacks that it changes.
//!
//! It is a record apart from the request's, because it outlives the merge. Each reads the other's
//! saved state when it is told to, so the order of notices does not matter.

mod choice;
mod seats;
mod secrets;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::report::review::{Replica, Review};
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::time::Timestamp;

use super::context::{Context, Timers};
use super::crew::Crew;
use super::{Dispatcher, request};
use crate::error::Result;
use crate::names::RunId;
use crate::operation::{Ending, Signal};
use crate::record::{Leased, Next, Record, Stepper, notify, peek};

/// How long the record is kept once nothing is deployed. It outlasts the request's own.
const KEPT: Duration = Duration::from_secs(91 * 24 * 60 * 60);
const RETRY_DELETION: Duration = Duration::from_secs(60 * 60);

/// The head of an open request that is not a fork's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Wish {
    pub head: Sha,
    pub merge_base: Sha,
    /// When the head was first seen.
    pub since: Timestamp,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Environment {
    /// Whether the request's record has to be read.
    look: bool,
    wish: Option<Wish>,
    generation: u64,
    expires: Option<Timestamp>,
    expired: bool,
    problem: Option<String>,
    copies: BTreeMap<Identity, Member>,
    /// The targets where it has a seat or waits for one, or may: this is saved before it asks.
    seats: BTreeMap<String, Seat>,
    crew: Crew,
    /// What the request is to show, and whether it has yet to be told.
    shown: Review,
    untold: bool,
    failures: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Seat {
    limit: u32,
    taken: bool,
}

/// One stack's copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Member {
    instance: InstanceId,
    position: usize,
    upstreams: Vec<Identity>,
    /// Whether it is to be deleted.
    leaving: bool,
    state: State,
    url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// It has to be applied or deleted, and meanwhile stands like this.
    Due(Stage),
    Working,
    Live,
    /// A deletion is tried again an hour after this time; an apply, on the next push.
    Failed(String, Timestamp),
}

impl State {
    const QUEUED: Self = Self::Due(Stage::Waiting(Wait::Turn));
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Notice {
    Look,
}

impl Record for Environment {
    type Notice = Notice;

    fn blank() -> Option<Self> {
        Some(Self::default())
    }

    fn absorb(&mut self, Notice::Look: Notice) {
        self.look = true;
    }
}

pub(super) struct Run<'a> {
    cx: Context<'a>,
    number: u64,
}

impl<'a> Run<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, repo: Repo, number: u64) -> Self {
        Self { cx: Context::new(dispatcher, RunId::Review(repo, number)), number }
    }
}

impl<'a> AsRef<Context<'a>> for Run<'a> {
    fn as_ref(&self) -> &Context<'a> {
        &self.cx
    }
}

#[async_trait]
impl Stepper for Run<'_> {
    type Record = Environment;

    async fn pass(&self, record: &mut Leased<Environment>) -> Result<Next> {
        let (cx, mut timers) = (&self.cx, Timers::default());
        for (identity, ending) in record.state.crew.collect(cx).await? {
            record.state.conclude(&identity, ending, cx.now());
        }
        if record.state.look {
            let wish = request::wish(cx, self.number).await?;
            if wish != record.state.wish {
                self.follow(&mut record.state, wish).await?;
            }
            record.state.look = false;
        }
        if record.state.expires.is_some_and(|time| time <= cx.now()) {
            record.state.replace(BTreeMap::new());
            (record.state.expires, record.state.expired) = (None, true);
        }
        if record.state.seats.values().any(|seat| !seat.taken) {
            record.save().await?;
            self.take_seats(&mut record.state, &mut timers).await?;
        }
        self.work(&mut record.state, &mut timers).await?;
        let shown = record.state.report();
        record.state.untold |= record.state.shown != shown;
        record.state.shown = shown;
        if record.state.untold || record.state.crew.has_news() {
            record.save().await?;
        }

        let state = &mut record.state;
        state.crew.launch(cx).await?;
        self.leave_seats(state).await?;
        if state.untold {
            request::show_review(cx, self.number).await?;
            state.untold = false;
        }
        timers.at(state.expires);
        timers.expect_message(!state.crew.is_idle());
        Ok(timers
            .next(cx.now(), if state.copies.is_empty() { Next::Over(KEPT) } else { Next::Idle }))
    }

    fn failures(state: &mut Environment) -> &mut u32 {
        &mut state.failures
    }
}

impl Environment {
    /// Wants `wanted` from now on. Every other copy is to be deleted.
    fn replace(&mut self, wanted: BTreeMap<Identity, Member>) {
        self.generation += 1;
        for (identity, copy) in &mut self.copies {
            if !copy.leaving || wanted.contains_key(identity) {
                self.crew.signal(identity, Signal::Supersede);
                (copy.leaving, copy.state) = (true, State::QUEUED);
            }
        }
        self.copies.extend(wanted);
    }

    fn conclude(&mut self, identity: &Identity, ending: Ending, now: Timestamp) {
        // One that is not `Working` was superseded, and is due again whatever came of it.
        let Some(copy) = self.copies.get_mut(identity).filter(|it| it.state == State::Working)
        else {
            return;
        };
        copy.state = match ending {
            Ending::Failed { cause, .. } => State::Failed(cause, now),
            Ending::Applied { .. } | Ending::UpToDate | Ending::Outdated => State::QUEUED,
            Ending::Unconfirmed { .. } => State::Failed(
                format!(
                    "{} exists, and is not this request's. Delete or rename it.",
                    identity.name()
                ),
                now,
            ),
            _ => State::Failed("It was stopped.".to_owned(), now),
        };
    }

    fn targets(&self) -> BTreeSet<&str> {
        self.copies.values().map(|copy| copy.instance.target()).collect()
    }

    fn report(&self) -> Review {
        let mut copies: Vec<_> = self.copies.iter().collect();
        copies.sort_by_key(|(_, copy)| copy.position);
        let shown = |(identity, copy): (&Identity, &Member)| Replica {
            instance: copy.instance.clone(),
            name: identity.name().to_owned(),
            stage: match &copy.state {
                State::Due(stage) => stage.clone(),
                State::Working => self.crew.stage(identity),
                State::Live => Stage::Applied,
                State::Failed(cause, _) => Stage::Failed(cause.clone()),
            },
            leaving: copy.leaving,
            url: copy.url.clone(),
        };
        Review {
            commit: self.wish.as_ref().map(|wish| wish.head.clone()),
            copies: copies.into_iter().map(shown).collect(),
            expires: self.expires,
            expired: self.expired,
            problem: self.problem.clone(),
        }
    }
}

fn key(cx: &Context<'_>, number: u64) -> crate::ports::store::Key {
    RunId::Review(cx.repo().clone(), number).key()
}

/// Has the request's review environment read the request's saved record.
pub(super) async fn reconsider(cx: &Context<'_>, number: u64) -> Result<()> {
    notify::<Environment>(cx.platform, &key(cx, number), Notice::Look).await
}

/// What there is to show of the request's review environment.
pub(super) async fn shown(cx: &Context<'_>, number: u64) -> Result<Review> {
    let environment = peek::<Environment>(cx.platform, &key(cx, number)).await?;
    Ok(environment.map(|environment| environment.shown).unwrap_or_default())
}
