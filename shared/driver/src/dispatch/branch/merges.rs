//! What requests give to their branch: a merge, or instances whose holds have ended.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::message::Message;
use stackhook_domain::plan::Plan;
use stackhook_domain::policy::Standing;
use stackhook_domain::report::{Row, Stage};
use stackhook_domain::risk::Shown;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Workspace;

use super::entry::{Goal, State};
use super::{Branch, Run};
use crate::dispatch::board::Board;
use crate::dispatch::context::Timers;
use crate::dispatch::{holds, inputs};
use crate::error::Result;
use crate::instance::{InstanceRecord, Instances};
use crate::ports::forge::User;

const MERGES_KEPT: usize = 200;
const REVERTED: &str = "A later commit took this change back, so it is not live.";

/// All that a merged request leaves to its branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub number: u64,
    pub author: User,
    /// The logins of those who had approved its head, for the history.
    #[serde(default)]
    pub approvers: Vec<String>,
    pub head: Sha,
    pub head_seen: Timestamp,
    /// `None` if it was merged before that head was looked at.
    pub merge_base: Option<Sha>,
    /// Whether `rows` are all that it affects. A fork's or a broken head has none.
    pub planned: bool,
    /// The branch's head right after the merge.
    pub commit: Sha,
    pub merged_at: Option<Timestamp>,
    pub holds: BTreeSet<Identity>,
    /// The instances that it affects. A row has a plan only if the comment showed it.
    pub rows: Vec<(Identity, Row)>,
    pub board: Board,
    /// Whether it may have a comment.
    pub commented: bool,
}

/// A merged request, for as long as its comment follows the run.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Audience {
    /// Its `rows` have moved to the fields below.
    pub merged: Handover,
    /// The branch's valid head before the merge.
    pub merged_onto: Option<Sha>,
    /// Its instances that are not live yet, with the plans that it showed.
    pub open: BTreeMap<Identity, Option<Row>>,
    /// How the others ended.
    pub results: Vec<Row>,
}

impl Run<'_> {
    /// Takes over from the requests that have merged. The head was read after they said so.
    pub(super) async fn receive_merges(
        &self,
        state: &mut Branch,
        timers: &mut Timers,
    ) -> Result<()> {
        let mut waiting = 0;
        while let Some(arrival) = state.arrivals.get(waiting).filter(|_| state.uncharted.is_none())
        {
            let handover = arrival.load(self.cx.platform).await?;
            if self.receive(state, handover, timers).await? {
                state.arrivals.remove(waiting);
            } else {
                waiting += 1;
            }
        }
        let now = self.cx.now();
        state.expected.take_if(|(number, until)| state.merged.contains(number) || *until <= now);
        state.expected.take_if(|_| !state.broken.is_empty() || state.basis.is_none());
        if let Some((number, until)) = state.expected {
            // Its own hook may be late, or lost.
            let repo = self.cx.repo().clone();
            self.cx.platform.hint([Message::Request { repo, number, head: None }]).await?;
            timers.at(until);
        }
        Ok(())
    }

    /// Returns whether the handover is dealt with.
    async fn receive(
        &self,
        state: &mut Branch,
        mut merged: Handover,
        timers: &mut Timers,
    ) -> Result<bool> {
        let (cx, number) = (&self.cx, merged.number);
        if state.merged.contains(&number) {
            return Ok(true);
        }
        let landed =
            |state: &Branch| state.recent.iter().any(|landed| landed.commit == merged.commit);
        if let Some(head) = state.head.clone().filter(|_| !landed(state)) {
            if self.contains(&head, &merged.commit).await? {
                state.land(&merged.commit, None);
            } else if state.lagging < 3 && state.broken.is_empty() {
                // Ending the holds under an older head would undo what the request applied.
                (state.lagging, state.look) = (state.lagging + 1, true);
                timers.at(cx.now() + Duration::from_secs(1));
                return Ok(false);
            }
        }
        state.lagging = 0;
        self.catch_up_with(state, &merged.holds).await?;
        holds::release(cx, number, &merged.holds, state.generation).await?;
        let Some(basis) = state.basis.clone() else { return Ok(state.broken.is_empty()) };
        if !state.broken.is_empty() {
            return Ok(false);
        }
        let Some(workspace) = self.workspace(state, &basis, timers).await? else {
            return Ok(false);
        };
        let endorse = |identity: &Identity, record: &mut InstanceRecord| {
            let merged = workspace.by_identity(identity).map(|instance| instance.source);
            record.unmerged &= record.deployment.as_ref().map(|it| it.version.source) != merged;
            Ok::<_, std::convert::Infallible>(())
        };
        let Ok(()) = holds::change_all(cx, &merged.holds, endorse).await?;
        let rows: BTreeMap<_, _> = std::mem::take(&mut merged.rows).into_iter().collect();
        let holds = std::mem::take(&mut merged.holds);
        // An instance that is in the run already goes on as it is, unless it waited for the hold.
        let absent = rows.keys().filter(|identity| !state.entries.contains_key(*identity));
        let roots: BTreeSet<_> = absent.chain(&holds).cloned().collect();
        self.bring_in(state, &workspace, &roots).await?;
        state.attach(merged, rows, &roots, basis.previous, cx.now());
        Ok(true)
    }

    /// A pass that died may have ended `holds` at a generation that it never saved. If the head has
    /// gone back since, nothing else reaches that generation, and every apply would be outdated.
    async fn catch_up_with(&self, state: &mut Branch, holds: &BTreeSet<Identity>) -> Result<()> {
        let records = Instances::read(self.cx.platform, holds.clone()).await?;
        let records = holds.iter().map(|identity| records.get(identity));
        let ours = records.filter(|record| record.is_owned_by(self.cx.repo(), &self.name));
        state.generation = ours.map(|record| record.generation).fold(state.generation, u64::max);
        Ok(())
    }

    /// Brings in the instances whose holds have ended, and the dependents of changed outputs.
    pub(super) async fn recheck(&self, state: &mut Branch, timers: &mut Timers) -> Result<()> {
        if (state.rechecks.is_empty() && state.new_outputs.is_empty()) || !state.broken.is_empty() {
            return Ok(());
        }
        let Some(basis) = state.basis.clone() else {
            state.rechecks.clear();
            return Ok(());
        };
        let Some(workspace) = self.workspace(state, &basis, timers).await? else { return Ok(()) };
        let mut roots = BTreeSet::new();
        for stowed in &state.rechecks {
            roots.extend(stowed.load(self.cx.platform).await?);
        }
        self.bring_in(state, &workspace, &roots).await?;
        state.rechecks.clear();

        let changed = state.new_outputs.clone();
        self.tell_neighbours(state, &workspace, &changed).await?;
        let upstreams = changed.iter().filter_map(|identity| workspace.by_identity(identity));
        let users = upstreams.flat_map(|upstream| {
            let dependents = workspace.dependents(&upstream.id);
            dependents.filter(|user| inputs::referred(user).any(|id| *id == upstream.id))
        });
        let users = users.map(|user| user.identity.clone()).collect();
        state.reconsider(&workspace, &users, &users, self.cx.now());
        state.new_outputs.clear();
        Ok(())
    }

    /// Has other branches recheck what they have downstream of `roots`.
    async fn tell_neighbours(
        &self,
        state: &mut Branch,
        workspace: &Workspace,
        roots: &BTreeSet<Identity>,
    ) -> Result<()> {
        let mut open: Vec<_> =
            roots.iter().filter_map(|root| workspace.by_identity(root)).collect();
        let mut seen = BTreeSet::new();
        while let Some(upstream) = open.pop() {
            for dependent in workspace.dependents(&upstream.id).filter(|d| seen.insert(&d.id)) {
                let target = dependent.id.target();
                if state.follows(target) {
                    open.push(dependent);
                    continue;
                }
                let branch = match workspace.targets.get(target).and_then(|t| t.branch.clone()) {
                    Some(branch) => branch,
                    None => self.cx.forge.default_branch(self.cx.repo()).await?,
                };
                if branch != self.name {
                    state.neighbours.entry(branch).or_default().insert(dependent.identity.clone());
                }
            }
        }
        Ok(())
    }

    pub(super) async fn bring_in(
        &self,
        state: &mut Branch,
        workspace: &Workspace,
        roots: &BTreeSet<Identity>,
    ) -> Result<()> {
        if roots.is_empty() {
            return Ok(());
        }
        let strays = roots.iter().filter(|identity| workspace.by_identity(identity).is_none());
        let strays: BTreeSet<_> = strays.cloned().collect();
        let records = Instances::read(self.cx.platform, strays.clone()).await?;
        self.tell_neighbours(state, workspace, roots).await?;
        let now = self.cx.now();
        state.reconsider(workspace, roots, &BTreeSet::new(), now);
        // The request's graph is gone. It applied upstreams first, so the later ones go first.
        let applied_at =
            |identity: &Identity| records.get(identity).deployment.as_ref().map_or(now, |d| d.at);
        let mut strays: Vec<_> = strays.iter().collect();
        strays.sort_by_key(|identity| std::cmp::Reverse(applied_at(identity)));
        let mut first: Vec<_> =
            roots.iter().filter(|root| workspace.by_identity(root).is_some()).cloned().collect();
        for identity in strays {
            match records.get(identity).last_version() {
                Some(version) => {
                    let first = std::mem::replace(&mut first, vec![identity.clone()]);
                    state.reconsider_stray(identity, &version.instance, first, now);
                }
                None => state.unsettle(identity, false),
            }
        }
        Ok(())
    }
}

impl Branch {
    /// Lets a merged request's comment follow its instances and all downstream of them.
    fn attach(
        &mut self,
        mut merged: Handover,
        mut rows: BTreeMap<Identity, Row>,
        brought_in: &BTreeSet<Identity>,
        merged_onto: Option<Sha>,
        now: Timestamp,
    ) {
        let unplanned = !merged.planned;
        let mut open = BTreeMap::new();
        let order: Vec<_> =
            self.ordered().into_iter().map(|(identity, _)| identity.clone()).collect();
        for identity in order {
            let Some(entry) = self.entries.get_mut(&identity) else { continue };
            let row = rows.remove(&identity);
            let downstream =
                entry.goal == Goal::Present && entry.first.iter().any(|up| open.contains_key(up));
            let its_own = brought_in.contains(&identity)
                || (unplanned && entry.change.commit == merged.commit);
            if let Some(plan) =
                row.as_ref().and_then(|row| row.plan.as_ref()).filter(|_| !entry.is_live())
            {
                entry.shown.extend(Shown::of(plan));
            }
            // What it showed, or its approvals, may open a gate. A decision made without them is void.
            let decided = matches!(entry.state, State::Resting(Stage::Gated(_)) | State::Ready(_));
            if decided {
                entry.state = State::Undecided;
            }
            if row.is_some() || downstream || its_own {
                open.insert(identity, row);
            }
        }
        self.merged.push_back(merged.number);
        self.merged.drain(..self.merged.len().saturating_sub(MERGES_KEPT));
        merged.board.restart(now);
        let kept = rows.into_values().filter(|row| row.stage == Stage::Kept);
        self.audiences
            .insert(merged.number, Audience { merged, merged_onto, open, results: kept.collect() });
    }

    /// The request that merged last, of those that show `identity`.
    pub(super) fn request_behind(&self, identity: &Identity) -> Option<u64> {
        let shows = |number: &&u64| {
            self.audiences.get(number).is_some_and(|it| it.open.contains_key(identity))
        };
        self.merged.iter().rfind(shows).copied()
    }

    /// Tells the audiences how their instances that are live have ended.
    pub(super) fn record_results(&mut self) {
        let mut audiences = std::mem::take(&mut self.audiences);
        for audience in audiences.values_mut() {
            audience.open.retain(|identity, planned| {
                let Some(entry) = self.entries.get(identity) else { return false };
                if entry.is_live() {
                    let mut row = self.row(identity, entry);
                    let early = planned.as_ref().is_some_and(|it| it.stage == Stage::Applied);
                    if !early && self.has_reverted(entry, &audience.merged.commit) {
                        (row.stage, row.plan) = (Stage::Failed(REVERTED.to_owned()), None);
                    }
                    audience.results.extend(with_planned(row, planned.as_ref()));
                }
                !entry.is_live()
            });
        }
        self.audiences = audiences;
    }
}

/// A row as its request shows it: with the request's plan, until the run has one of its own.
/// `None` for an instance that it did not plan and that turned out to be up to date.
pub(super) fn with_planned(row: Row, planned: Option<&Row>) -> Option<Row> {
    let mut planned_plan = planned.and_then(|planned| planned.plan.clone());
    // The run judges its own plans, so what denied the request's no longer says anything.
    if let Some(plan) = &mut planned_plan {
        plan.rulings.retain(|ruling| ruling.standing != Standing::Denied);
    }
    match row.stage {
        // The request applied it early, or the run did before it heard of the request.
        Stage::UpToDate if planned.is_some_and(was_to_change) => {
            Some(Row { stage: Stage::Applied, plan: planned_plan, ..row })
        }
        Stage::UpToDate if planned.is_some_and(|planned| planned.stage == Stage::Kept) => {
            planned.cloned()
        }
        Stage::UpToDate => planned.map(|_| row),
        _ => Some(Row { plan: row.plan.or(planned_plan), ..row }),
    }
}

/// Whether a request's row says for certain that its instance changes.
fn was_to_change(planned: &Row) -> bool {
    let changes = planned.plan.as_ref().is_some_and(Plan::changes);
    planned.stage == Stage::Applied || (changes && planned.upstreams.is_empty())
}
