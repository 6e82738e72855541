//! A branch's discovered targets and placed stacks, which can change with no commit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stackhook_domain::fleet::{Fleet, Roster};
use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::problem::Problem;
use stackhook_domain::report::Stage;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::{Input, Instance};

use super::candidates::Move;
use super::entry::{Goal, State};
use super::{Branch, Run};
use crate::dispatch::charter::Charter;
use crate::dispatch::fleet::{Charted, Course, Trust};
use crate::dispatch::library::Reading;
use crate::dispatch::request;
use crate::error::Result;

/// How long the roles may take to reach an account that has just joined.
const SETTLING_IN: Duration = Duration::from_secs(60 * 60);
const PROBLEMS_KEPT: usize = 5;

impl Run<'_> {
    /// Takes in what surveys have found, and lists again if the scheduler has asked for that.
    pub(super) async fn survey(&self, state: &mut Branch) -> Result<()> {
        if state.surveys.collect(&self.cx).await? {
            (state.look, state.surveyed) = (true, true);
        }
        if let Some(head) = state.head.as_ref().filter(|_| state.relist) {
            let fleet = state.basis.as_ref().map(|basis| &basis.fleet);
            state.surveys.list_again(&self.cx, fleet, head).await?;
            state.retry_newcomers(self.cx.now());
        }
        state.relist = false;
        Ok(())
    }

    /// What `head` wants; `None` while surveys are awaited. `known` is the head as it reads with
    /// the basis's fleet, and `merged` the request whose merge it is.
    pub(super) async fn chart(
        &self,
        state: &mut Branch,
        head: &Sha,
        authority: Option<&Charter>,
        known: Charted,
        merged: Option<u64>,
    ) -> Result<Option<Charted>> {
        let cx = &self.cx;
        if known.fleet.is_empty() && !known.reading.has_fleet() {
            state.surveys.keep_for(&[]);
            state.surveyed = false;
            return Ok(Some(known));
        }
        let mut requests = Vec::from_iter(merged);
        for arrival in &state.arrivals {
            requests.push(arrival.load(cx.platform).await?.number);
        }
        let mut precedents = Vec::new();
        for number in requests {
            precedents.push(request::choices(cx, number).await?);
        }
        let (commits, branch, precedents) = ([head; 3], self.name.as_str(), precedents.as_slice());
        let course = Course { commits, branch, authority, precedents, trust: Trust::Branch };

        // A commit is taken in by itself where it can be, so that what it removes is told from
        // what a listing does. A listing that would break the config is not taken in at all.
        let is_commit = state.basis.as_ref().is_none_or(|basis| basis.commit != *head);
        let (known, latest) = (&known.fleet, state.surveys.relisted(&known.fleet));
        let (first, second) = if is_commit { (known, &latest) } else { (&latest, known) };
        let Some(mut charted) = state.surveys.chart(cx, course, first.clone()).await? else {
            return Ok(None);
        };
        let mut rejected = Vec::new();
        if let Reading::Invalid(problems) = &charted.reading
            && first != second
        {
            let errors = problems.iter().filter(|problem| problem.is_error());
            let errors: Vec<Problem> = errors.take(PROBLEMS_KEPT).cloned().collect();
            let Some(other) = state.surveys.chart(cx, course, second.clone()).await? else {
                return Ok(None);
            };
            if let Reading::Workspace(_) = other.reading {
                (charted, rejected) = (other, if is_commit { Vec::new() } else { errors });
            }
        }
        state.surveys.keep_for(&[known, &charted.fleet]);
        state.rejected = rejected;
        Ok(Some(charted))
    }
}

/// What a change that brings no commit owes to the rule `approvals`.
pub(super) struct Twins<'a> {
    by_stack: BTreeMap<&'a str, Vec<(&'a Instance, Debt)>>,
}

/// The changes that an instance is not live with yet, and the generations that brought them.
#[derive(Clone, Default)]
pub(super) struct Debt {
    pub inputs: BTreeSet<Input>,
    generations: BTreeSet<u64>,
}

impl<'a> Twins<'a> {
    /// There are none unless `step` stays on its commit.
    pub(super) fn of(branch: &Branch, step: &Move<'a>) -> Self {
        let mut by_stack = BTreeMap::<_, Vec<_>>::new();
        let old = step.old_workspace.filter(|_| !step.is_commit).map(|it| it.instances());
        for instance in old.unwrap_or_default() {
            let entry = branch.entries.get(&instance.identity);
            if step.before.0.contains_key(&instance.identity)
                && entry.is_none_or(|entry| entry.pin.is_none())
            {
                let debt = entry.map(|entry| Debt {
                    inputs: entry.change.inputs.clone(),
                    generations: entry.change.generations.clone(),
                });
                let twins: &mut Vec<_> = by_stack.entry(instance.id.stack()).or_default();
                twins.push((instance, debt.unwrap_or_default()));
            }
        }
        Self { by_stack }
    }

    /// An instance that is made from the same as `new`, under the same rule. What has been approved
    /// for the one has been for the other.
    pub(super) fn find(&self, new: &Instance) -> Option<(&Identity, &Debt)> {
        let is_like = |(old, _): &&(&Instance, Debt)| {
            old.inputs == new.inputs
                && (old.rules.approvals, &old.rules.approvers)
                    == (new.rules.approvals, &new.rules.approvers)
        };
        let like = self.by_stack.get(new.id.stack())?.iter().filter(is_like);
        like.min_by_key(|(_, debt)| debt.inputs.len()).map(|(old, debt)| (&old.identity, debt))
    }
}

impl Branch {
    /// Has the requests and pushes that stand behind `twin` stand behind `new` too.
    pub(super) fn share_debt(&mut self, new: &Identity, twin: &Identity, debt: &Debt) {
        if let Some(entry) = self.entries.get_mut(new) {
            entry.change.generations.extend(&debt.generations);
        }
        for audience in self.audiences.values_mut().filter(|it| it.open.contains_key(twin)) {
            audience.open.entry(new.clone()).or_default();
        }
    }

    /// Whether listings or measurements are kept, which the scheduler then has renewed.
    pub(in crate::dispatch) fn discovers(&self) -> bool {
        !self.surveys.is_empty()
    }

    /// Whether the listings give other targets than `fleet` has.
    pub(super) fn is_behind(&self, fleet: &Fleet) -> bool {
        self.surveys.relisted(fleet) != *fleet
    }

    /// What is wrong with discovery, a sentence each. With `ever`, only the entries that have never
    /// been listed.
    pub(super) fn discovery_failures(&self, ever: bool) -> Vec<String> {
        let rosters = self.basis.iter().flat_map(|basis| &basis.fleet.rosters);
        let failure = |(entry, roster): (&String, &Roster)| {
            let listing = self.surveys.listing(&roster.query)?;
            let cause = listing.failure.as_ref().filter(|_| !ever || listing.last.is_none())?;
            Some(format!("The targets of {entry} cannot be listed. {cause}"))
        };
        let rejected = self.rejected.first().filter(|_| !ever).map(|problem| {
            format!("What was last listed is not taken on, since it breaks the config: {problem}")
        });
        rosters.filter_map(failure).chain(rejected).collect()
    }

    /// An account is listed before a StackSet has given it the roles. So on a target that has just
    /// joined, what failed before it had a plan is tried again.
    fn retry_newcomers(&mut self, now: Timestamp) {
        let mut new = BTreeSet::new();
        for (entry, roster) in self.basis.iter().flat_map(|basis| &basis.fleet.rosters) {
            let first = self.surveys.listing(&roster.query).and_then(|listing| listing.first);
            let members = roster.members.iter().filter(|(_, member)| {
                Some(member.since) > first && now.since(member.since) < SETTLING_IN
            });
            new.extend(members.map(|(key, _)| Roster::target(entry, key)));
        }
        for entry in self.entries.values_mut() {
            if matches!(entry.state, State::Resting(Stage::Failed(_)))
                && entry.plan.is_none()
                && entry.goal == Goal::Present
                && new.contains(entry.instance.target())
            {
                (entry.last, entry.state) = (None, State::Undecided);
            }
        }
    }
}
