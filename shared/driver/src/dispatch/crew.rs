//! A run's operations in flight: at most one per instance, and no more than its slots allow.
//!
//! An order is saved with the run before its operation is created, so none is ever unaccounted for.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::reference::Values;
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::workspace::Workspace;

use super::context::Context;
use super::policies;
use super::slots::{LAPSE, Pool, Share};
use crate::error::Result;
use crate::instance::Version;
use crate::names::{self, OperationId, RunId};
use crate::operation::{self, Ending, Operation, Order, Signal, Task};
use crate::ports::engine::{Desired, Mode, Purpose};
use crate::ports::store::Written;
use crate::record::{Stowed, created, notify, state_of, update};

/// Operations created in one transaction.
const PAGE: usize = 25;
/// From this many operations in one pool on, they look at their targets less often.
pub(super) const CROWD: usize = 10;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Crew {
    members: BTreeMap<Identity, Member>,
    /// What the run last declared, by pool.
    declared: BTreeMap<String, Share>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Member {
    id: OperationId,
    pool: String,
    /// Until the operation is known to exist.
    unsent: Option<Order>,
    /// Until the operation is known to have it.
    untold: Option<Signal>,
    told: Option<Signal>,
    stage: Stage,
}

/// Work that is decided on, and waits for a slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub task: Task,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    /// The instance as the workspace has it, with these values.
    Wanted { commit: Sha, values: Values },
    /// The instance as it was deployed.
    Deployed(Version),
    /// The sources that were once deployed, with these values.
    Restored { version: Version, values: Values },
    /// A work tree's sources, with these values.
    Offered { version: Version, values: Values },
}

/// Where the instances of [`Subject::Wanted`] come from.
pub(super) struct Origin<'a> {
    pub workspace: &'a Workspace,
    /// Each file is in one of these.
    pub commits: &'a [Sha],
}

impl Crew {
    pub(super) fn has(&self, identity: &Identity) -> bool {
        self.members.contains_key(identity)
    }

    /// Whether it has neither operations nor slots, and wants none.
    pub(super) fn is_idle(&self) -> bool {
        self.members.is_empty() && self.declared.is_empty()
    }

    pub(super) fn has_news(&self) -> bool {
        self.members.values().any(|member| member.unsent.is_some() || member.untold.is_some())
    }

    /// Where the operation on `identity` was last seen.
    pub(crate) fn stage(&self, identity: &Identity) -> Stage {
        self.members.get(identity).map_or(Stage::Waiting(Wait::Turn), |m| m.stage.clone())
    }

    /// The token of the operation on `identity`.
    pub(super) fn operation(&self, identity: &Identity) -> Option<Digest> {
        self.members.get(identity).map(|member| member.id.token())
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = (&Identity, Digest)> {
        self.members.iter().map(|(identity, member)| (identity, member.id.token()))
    }

    pub(super) fn signal(&mut self, identity: &Identity, signal: Signal) {
        if let Some(member) = self.members.get_mut(identity).filter(|m| m.told < Some(signal)) {
            member.untold = member.untold.max(Some(signal));
        }
    }

    /// Reads the operations, and lets go of those that have ended.
    pub(super) async fn collect(&mut self, cx: &Context<'_>) -> Result<Vec<(Identity, Ending)>> {
        let sent = self.members.iter().filter(|(_, member)| member.unsent.is_none());
        let (identities, keys): (Vec<_>, Vec<_>) =
            sent.map(|(i, m)| (i.clone(), m.id.key())).unzip();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let items = cx.platform.table.get(&keys).await?;
        let operations =
            try_join_all(keys.iter().zip(&items).map(async |(key, item)| match item {
                Some(item) => state_of::<Operation>(cx.platform, key, item).await,
                None => Ok(None),
            }))
            .await?;
        let mut ended = Vec::new();
        for (identity, operation) in identities.into_iter().zip(operations) {
            match (operation, self.members.get_mut(&identity)) {
                (Some(Operation::Open(work)), Some(member)) => member.see(&work.stage),
                (Some(Operation::Ended(ending)), _) => ended.push((identity, *ending)),
                _ => ended.push((identity, Ending::Outdated)),
            }
        }
        for (identity, _) in &ended {
            self.members.remove(identity);
        }
        Ok(ended)
    }

    /// Declares the run's slots, and makes orders of as many of `ready` as it may start.
    ///
    /// Returns those, each with the reason if it can never start. It changes nothing on an error.
    pub(super) async fn assign(
        &mut self,
        cx: &Context<'_>,
        origin: Option<Origin<'_>>,
        ready: Vec<(&Identity, &Assignment)>,
    ) -> Result<Vec<(Identity, std::result::Result<(), String>)>> {
        let pools: Vec<_> = ready.iter().map(|(identity, a)| pool(identity, &a.task)).collect();
        let mut free = self.declare(cx, &pools).await?;
        let (mut orders, mut sizes) = (Vec::new(), BTreeMap::<String, usize>::new());
        for pool in self.members.values().map(|member| &member.pool).chain(&pools) {
            *sizes.entry(pool.clone()).or_default() += 1;
        }
        let judged = ready.iter().any(|(_, assignment)| assignment.is_judged());
        let laws = match judged && free.values().any(|free| *free > 0) {
            true => policies::binding(cx).await?,
            false => Vec::new(),
        };
        for ((identity, assignment), pool) in ready.into_iter().zip(pools) {
            if let Some(free) = free.get_mut(&pool).filter(|free| **free > 0) {
                *free -= 1;
                let mut order = order(cx, origin.as_ref(), identity, assignment).await?;
                if let Ok(order) = &mut order {
                    order.crowded = sizes.get(&pool).is_some_and(|size| *size >= CROWD);
                }
                if let Some(order) = order.as_mut().ok().filter(|_| assignment.is_judged()) {
                    order.charge = policies::charge(
                        &laws,
                        order,
                        origin.as_ref().map(|origin| origin.workspace),
                    );
                }
                orders.push((identity, pool, order));
            }
        }
        let enlist = |(identity, pool, order): (&Identity, _, std::result::Result<Order, _>)| {
            let enlisted = order.map(|order| {
                self.members.insert(identity.clone(), Member::new(order, pool));
            });
            (identity.clone(), enlisted)
        };
        Ok(orders.into_iter().map(enlist).collect())
    }

    /// Says how many slots the run uses and wants in each pool; returns how many more it has.
    async fn declare(
        &mut self,
        cx: &Context<'_>,
        wants: &[String],
    ) -> Result<BTreeMap<String, usize>> {
        let running = self.members.values().map(|member| &member.pool);
        let pools: BTreeSet<_> =
            running.chain(wants).chain(self.declared.keys()).cloned().collect();
        let mut free = BTreeMap::new();
        for name in pools {
            let running = self.members.values().filter(|member| member.pool == name).count();
            let wanted = wants.iter().filter(|pool| **pool == name).count();
            let now = cx.now();
            let stands = |had: &Share| {
                (had.running, had.wanted, wanted) == (running, 0, 0) && had.until > now + LAPSE / 2
            };
            if running > 0 && self.declared.get(&name).is_some_and(stands) {
                continue;
            }
            let cap = cap(cx, &name);
            // Should the write's answer be lost, the next pass still declares again.
            self.declared.insert(name.clone(), Share::default());
            let declare = |pool: &mut Pool| pool.declare(&cx.run, (running, wanted), cap, now);
            let grant = update(cx.platform, &names::budget(&name), declare).await?;
            match grant.share.running + grant.share.wanted {
                0 => self.declared.remove(&name),
                _ => self.declared.insert(name.clone(), grant.share),
            };
            cx.platform.wake(grant.wake.iter().map(RunId::key)).await?;
            free.insert(name, grant.more);
        }
        Ok(free)
    }

    /// Creates the operations and passes on the signals. The run must have been saved.
    pub(super) async fn launch(&mut self, cx: &Context<'_>) -> Result<()> {
        let mut writes = Vec::new();
        for order in
            self.members.values().filter_map(|member| member.unsent.clone()).collect::<Vec<_>>()
        {
            writes.push(created(cx.platform, &order.id.key(), &Operation::new(order)).await?);
        }
        let table = &cx.platform.table;
        try_join_all(writes.chunks(PAGE).map(async |page| {
            // A conflict means that an earlier attempt created some of them.
            if table.write(page).await? == Written::Conflict && page.len() > 1 {
                try_join_all(page.chunks(1).map(|one| table.write(one))).await?;
            }
            cx.platform.wake(page.iter().map(|write| write.key.clone()).collect::<Vec<_>>()).await
        }))
        .await?;
        for member in self.members.values_mut() {
            member.unsent = None;
        }
        try_join_all(self.members.values_mut().map(async |member| {
            if let Some(signal) = member.untold {
                notify::<Operation>(cx.platform, &member.id.key(), signal).await?;
                member.told = member.untold.take();
            }
            Ok(())
        }))
        .await
        .map(|_: Vec<()>| ())
    }
}

impl Assignment {
    /// Whether policies bind it. A heal or a rollback puts back what they have allowed before.
    fn is_judged(&self) -> bool {
        match (&self.task, &self.subject) {
            (Task::Change(permit), _) if permit.terms.mode == Mode::Redeploy => {
                !permit.terms.pinned
            }
            (Task::Read { purpose: Purpose::CheckDrift | Purpose::Survey, .. }, _)
            | (_, Subject::Restored { .. }) => false,
            (Task::Change(permit), _) => permit.terms.mode != Mode::Heal,
            (Task::Read { .. }, _) => true,
        }
    }
}

impl Member {
    fn new(order: Order, pool: String) -> Self {
        let id = order.id;
        Self { id, pool, unsent: Some(order), untold: None, told: None, stage: working(id, None) }
    }

    fn see(&mut self, stage: &operation::Stage) {
        self.stage = match stage {
            operation::Stage::Queued(Some(ahead)) => Stage::Waiting(ahead.clone()),
            operation::Stage::Queued(None) => working(self.id, None),
            operation::Stage::Running(progress) => working(self.id, progress.note.clone()),
        };
    }
}

fn working(id: OperationId, note: Option<String>) -> Stage {
    match id {
        OperationId::Plan(_) => Stage::Planning(note),
        OperationId::Apply(_) => Stage::Applying(note),
    }
}

/// Each kind of operation has slots of its own, so that none delays another.
fn pool(identity: &Identity, task: &Task) -> String {
    let kind = match task {
        Task::Change(permit) if permit.terms.mode == Mode::Heal => "heals",
        Task::Change(_) => "applies",
        Task::Read { purpose: Purpose::CheckDrift, .. } => "scans",
        Task::Read { purpose: Purpose::Survey, .. } => "surveys",
        Task::Read { .. } => "plans",
    };
    format!("{kind}/{}/{}", identity.account(), identity.region())
}

fn cap(cx: &Context<'_>, pool: &str) -> usize {
    let cap = match pool.split('/').next() {
        Some("applies") => cx.settings.max_applies,
        Some("heals") => cx.settings.max_applies / 4,
        Some("scans") => cx.settings.max_plans / 2,
        _ => cx.settings.max_plans,
    };
    cap.max(1)
}

async fn order(
    cx: &Context<'_>,
    origin: Option<&Origin<'_>>,
    identity: &Identity,
    assignment: &Assignment,
) -> Result<std::result::Result<Order, String>> {
    let version = match &assignment.subject {
        Subject::Deployed(version) => version.clone(),
        Subject::Restored { version, values } | Subject::Offered { version, values } => {
            let desired =
                Desired { values: values.clone(), ..version.desired.load(cx.platform).await? };
            let desired =
                Stowed::new(cx.platform, &desired, |d| names::desired(cx.repo(), d)).await?;
            Version { desired, ..version.clone() }
        }
        Subject::Wanted { commit, values } => {
            let found = origin.and_then(|o| Some((o.workspace.by_identity(identity)?, o.commits)));
            let Some((instance, commits)) = found else {
                return Ok(Err("It is no longer in the config.".to_owned()));
            };
            if let Err(cause) = cx.library.stage(cx.repo(), commits, &instance.files).await? {
                return Ok(Err(cause));
            }
            let (spec, files) = (instance.spec.unpack(), instance.files.clone());
            let desired =
                Desired { spec, files, values: values.clone(), verify: instance.verify.clone() };
            let desired =
                Stowed::new(cx.platform, &desired, |d| names::desired(cx.repo(), d)).await?;
            let (instance, source) = (instance.id.clone(), instance.source);
            Version { instance, commit: commit.clone(), source, desired }
        }
    };
    let random = || cx.platform.clock.random().to_be_bytes();
    let token = Hasher::new("operation").field(identity.as_str()).field(random()).field(random());
    let (id, mode) = match &assignment.task {
        Task::Read { .. } => (OperationId::Plan(token.finish()), Mode::Change),
        Task::Change(permit) => (OperationId::Apply(token.finish()), permit.terms.mode),
    };
    let (run, identity, task) = (cx.run.clone(), identity.clone(), assignment.task.clone());
    Ok(Ok(Order { id, run, identity, version, task, mode, charge: None, crowded: false }))
}
