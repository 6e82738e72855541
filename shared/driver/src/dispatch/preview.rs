//! The plans of a rollback or a work tree that someone has yet to confirm. They change nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_domain::ids::Identity;
use stackhook_domain::plan::Plan;
use stackhook_domain::reference::Values;
use stackhook_domain::report::Stage;

use super::Dispatcher;
use super::context::{Context, Timers};
use super::crew::{Assignment, Crew, Subject};
use crate::error::Result;
use crate::instance::Version;
use crate::names::RunId;
use crate::operation::{Ending, Signal, Task};
use crate::ports::engine::{Opaque, Purpose};
use crate::record::{Leased, Next, Record, Stepper};

const KEPT: Duration = Duration::from_secs(24 * 60 * 60);
const STOPPED: &str = "Its plan was stopped.";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Preview {
    pub drafts: BTreeMap<Identity, Draft>,
    crew: Crew,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    cancelled: bool,
    failures: u32,
}

/// Nobody waits for the plans any more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cancel;

/// One instance, as a rollback or a work tree would leave it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Draft {
    pub branch: String,
    pub version: Version,
    /// The version's values, with today's outputs.
    pub values: Values,
    pub memo: Option<Opaque>,
    /// `None` until it is made.
    pub plan: Option<std::result::Result<Plan, String>>,
    /// Whether it is a work tree's, which no policy has judged yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offered: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub upstream_pending: bool,
}

impl Preview {
    pub(crate) fn new(drafts: BTreeMap<Identity, Draft>) -> Self {
        Self { drafts, crew: Crew::default(), cancelled: false, failures: 0 }
    }

    /// Where a plan that is not made yet stands.
    pub(crate) fn stage(&self, identity: &Identity) -> Stage {
        self.crew.stage(identity)
    }
}

impl Record for Preview {
    type Notice = Cancel;

    fn blank() -> Option<Self> {
        None
    }

    fn absorb(&mut self, Cancel: Cancel) {
        self.cancelled = true;
    }
}

pub(super) struct Run<'a>(Context<'a>);

impl<'a> Run<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, run: RunId) -> Self {
        Self(Context::new(dispatcher, run))
    }
}

impl<'a> AsRef<Context<'a>> for Run<'a> {
    fn as_ref(&self) -> &Context<'a> {
        &self.0
    }
}

#[async_trait]
impl Stepper for Run<'_> {
    type Record = Preview;

    async fn pass(&self, record: &mut Leased<Preview>) -> Result<Next> {
        let (cx, Preview { drafts, crew, cancelled, .. }) = (&self.0, &mut record.state);
        for (identity, ending) in crew.collect(cx).await? {
            let plan = match ending {
                Ending::Planned(plan) => Ok(plan),
                Ending::Failed { cause, .. } => Err(cause),
                _ => Err(STOPPED.to_owned()),
            };
            drafts.entry(identity).and_modify(|draft| draft.plan = Some(plan));
        }
        for (identity, draft) in drafts.iter_mut().filter(|(_, draft)| draft.plan.is_none()) {
            match crew.has(identity) {
                true if *cancelled => crew.signal(identity, Signal::Cancel),
                true => {}
                false if *cancelled => draft.plan = Some(Err(STOPPED.to_owned())),
                false => draft.plan = cx.forbids(identity).map(Err),
            }
        }
        let open = drafts.iter().filter(|(id, draft)| draft.plan.is_none() && !crew.has(id));
        let ready: Vec<_> = open.map(|(identity, draft)| (identity, draft.assignment())).collect();
        let ready = ready.iter().map(|(identity, assignment)| (*identity, assignment)).collect();
        crew.assign(cx, None, ready).await?;
        if crew.has_news() {
            record.save().await?;
            record.state.crew.launch(cx).await?;
        }
        let mut timers = Timers::default();
        timers.expect_message(!record.state.crew.is_idle());
        Ok(timers.next(cx.now(), Next::Over(KEPT)))
    }

    fn failures(state: &mut Preview) -> &mut u32 {
        &mut state.failures
    }
}

impl Draft {
    fn assignment(&self) -> Assignment {
        let (version, values, memo) =
            (self.version.clone(), self.values.clone(), self.memo.clone());
        let upstream_pending = self.upstream_pending;
        Assignment {
            task: Task::Read { purpose: Purpose::Plan, memo, upstream_pending },
            subject: match self.offered {
                true => Subject::Offered { version, values },
                false => Subject::Restored { version, values },
            },
        }
    }
}
