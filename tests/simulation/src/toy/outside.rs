//! What surveys find: the accounts or clusters that there are, and their room.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize as _;
use stackhook_domain::fleet::{Listed, Query, Room, Survey};
use stackhook_driver::ports::engine::{Directive, Engine, Job, Opaque, Outcome, Retry, Step};

use crate::process::{Process, Role};
use crate::world::State;

#[derive(Default)]
pub(crate) struct Outside {
    /// What every query lists.
    pub listed: Listed,
    pub listing_fails: bool,
    /// Free CPUs, by target. One that is not here does not answer.
    pub rooms: BTreeMap<String, u64>,
    pub measurements: usize,
}

/// The engine that lists.
pub(crate) struct Lister(pub Arc<Process>);

#[async_trait]
impl Engine for Lister {
    fn key(&self) -> &'static str {
        Query::ENGINE
    }

    async fn step(
        &self,
        job: &Job<'_>,
        _: Option<&Opaque>,
        order: Directive,
    ) -> Result<Step, Retry> {
        survey(&self.0, job, order).await
    }
}

pub(super) async fn survey(
    process: &Process,
    job: &Job<'_>,
    order: Directive,
) -> Result<Step, Retry> {
    let step = |state: &mut State| {
        if process.role != Role::Planner {
            state.uphold(Err(format!("promise 1: the {:?} surveys", process.role)));
        }
        let outside = &mut state.cloud.outside;
        let found = if job.identity.engine() == Query::ENGINE {
            Query::deserialize(&job.desired.spec).expect("a query");
            (!outside.listing_fails).then(|| Survey::Listed(outside.listed.clone()))
        } else {
            outside.measurements += 1;
            let cpus = outside.rooms.get(job.desired.spec.as_str().expect("a target's name"));
            cpus.map(|cpus| Survey::Room(Room { millicpus: cpus * 1000, mebibytes: 1024 }))
        };
        Ok(Step::Ended(match found {
            _ if order == Directive::Stop => Outcome::Stopped,
            Some(survey) => Outcome::Surveyed(survey),
            None => Outcome::Failed { cause: "access is denied".to_owned(), log: Vec::new() },
        }))
    };
    process.call("engine.survey", Retry, step).await
}
