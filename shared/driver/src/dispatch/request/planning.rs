//! Decides which of a request's instances need a plan, and with which values.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::{Identity, Repo};
use stackhook_domain::plan::Effect;
use stackhook_domain::reference::{Supplied, Values};
use stackhook_domain::report::Stage;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::{Instance, Workspace};

use super::entry::{Cause, Entry, Question, State};
use super::{RequestRecord, Run, View};
use crate::dispatch::context::{Timers, look_again};
use crate::dispatch::crew::{Assignment, Subject};
use crate::dispatch::{branch, inputs};
use crate::error::Result;
use crate::instance::{Instances, Owner};
use crate::operation::{Signal, Task};
use crate::ports::engine::Purpose;

/// What is known while instances are decided on.
struct Facts<'a> {
    repo: &'a Repo,
    workspace: &'a Workspace,
    records: &'a Instances,
    entries: &'a BTreeMap<Identity, Entry>,
    pinned: &'a BTreeSet<Identity>,
    /// Those whose plans must do without their new secrets.
    distrusted: &'a BTreeSet<Identity>,
    view: &'a View,
    number: u64,
    now: Timestamp,
}

enum Decision {
    Become(State),
    Ask(Question, Assignment),
}

impl Run<'_> {
    pub(super) async fn decide_plans(
        &self,
        state: &mut RequestRecord,
        workspace: &Workspace,
        timers: &mut Timers,
    ) -> Result<()> {
        let Some(view) = state.view.clone() else { return Ok(()) };
        let mut seen = BTreeSet::new();
        loop {
            let decided = |upstream| state.entries.get(upstream).is_none_or(Entry::is_decided);
            let open = state.entries.iter().filter(|(identity, entry)| {
                matches!(entry.state, State::Undecided | State::Locked(..))
                    && !seen.contains(*identity)
                    && entry
                        .upstreams
                        .iter()
                        .chain(successor(workspace, identity, entry))
                        .all(decided)
            });
            let open: Vec<_> = open.collect();
            if open.is_empty() {
                return Ok(());
            }
            let read = open.iter().flat_map(|(identity, entry)| {
                entry
                    .upstreams
                    .iter()
                    .chain([*identity])
                    .chain(successor(workspace, identity, entry))
            });
            let records = Instances::read(self.cx.platform, read.cloned().collect()).await?;
            let pinned = &match open.iter().any(|(id, _)| records.get(id).may_be_pinned()) {
                true => branch::pinned(&self.cx, &view.branch).await?,
                false => BTreeSet::new(),
            };
            let distrusted = &self.distrusted(&view, &open).await?;
            let (entries, number, now) = (&state.entries, self.number, self.cx.now());
            let repo = self.cx.repo();
            let facts = Facts {
                repo,
                workspace,
                records: &records,
                entries,
                distrusted,
                pinned,
                view: &view,
                number,
                now,
            };
            let decide = |(identity, entry): (&Identity, &Entry)| {
                (identity.clone(), facts.decide(identity, entry, &self.owner(&view, entry)))
            };
            for (identity, decision) in open.into_iter().map(decide).collect::<Vec<_>>() {
                if let Decision::Become(State::Locked(_, since)) = decision {
                    timers.at(look_again(now, since));
                }
                state.enact(&identity, decision);
                seen.insert(identity);
            }
        }
    }

    pub(super) fn owner(&self, view: &View, entry: &Entry) -> Owner {
        let (repo, branch) = (self.cx.repo().clone(), view.branch.clone());
        Owner { repo, branch, target: entry.instance.target().to_owned() }
    }
}

/// The new physical name of an entry that is leaving `identity`.
fn successor<'w>(
    workspace: &'w Workspace,
    identity: &Identity,
    entry: &Entry,
) -> Option<&'w Identity> {
    let successor = &workspace.get(&entry.instance)?.identity;
    workspace.by_identity(identity).is_none().then_some(successor)
}

impl RequestRecord {
    fn enact(&mut self, identity: &Identity, decision: Decision) {
        let Some(entry) = self.entries.get_mut(identity) else { return };
        let busy = self.crew.has(identity);
        let (state, obsolete) = match decision {
            Decision::Become(state) => (state, true),
            Decision::Ask(question, _) if busy && entry.asked == Some(question) => {
                (State::Planning, false)
            }
            Decision::Ask(..) if busy => (State::Undecided, true),
            Decision::Ask(question, assignment) => {
                entry.asked = Some(question);
                (State::Ready(assignment), false)
            }
        };
        entry.state = state;
        if obsolete {
            entry.asked = None;
            self.crew.signal(identity, Signal::Supersede);
        }
    }
}

impl Facts<'_> {
    fn decide(&self, identity: &Identity, entry: &Entry, owner: &Owner) -> Decision {
        let settled = |stage| Decision::Become(State::Settled(stage));
        let record = self.records.get(identity);
        if let Some(refusal) = record.refusal(identity, owner) {
            return settled(Stage::Failed(refusal));
        }
        let withheld = self.distrusted.contains(identity);
        let (purpose, input, upstream_pending, subject) = match self.workspace.by_identity(identity)
        {
            Some(instance) => {
                let mut values = self.values(instance);
                let input = inputs::digest(self.workspace, instance, &values);
                if entry.cause == Cause::Upstream {
                    let used = || self.used_upstreams(instance);
                    if let Some(stuck) =
                        used().find(|up| up.plan().is_none() && up.state != State::Unaffected)
                    {
                        return settled(Stage::Skipped(stuck.instance.label().to_owned()));
                    }
                    let uncertain =
                        values.0.values().any(|value| !matches!(value, Supplied::Known(_)));
                    let outrun = used().any(Entry::is_applied) && record.applied != Some(input);
                    if !(uncertain || outrun || record.held_by(&owner.repo) == Some(self.number)) {
                        return Decision::Become(State::Unaffected);
                    }
                }
                let secrets = entry.new_secrets.iter().filter(|_| withheld);
                values.0.extend(secrets.map(|secret| (secret.clone(), Supplied::Unknown)));
                let subject = Subject::Wanted { commit: self.view.head.clone(), values };
                (Purpose::Plan, Some(input), self.upstream_pending(entry), subject)
            }
            None => match record
                .last_version()
                .filter(|_| record.is_owned_by(&owner.repo, &owner.branch))
            {
                Some(_)
                    if successor(self.workspace, identity, entry)
                        .is_some_and(|it| self.adopts(it)) =>
                {
                    return settled(Stage::Kept);
                }
                Some(version) => {
                    (Purpose::PlanDelete, None, false, Subject::Deployed(version.clone()))
                }
                None => return settled(Stage::UpToDate),
            },
        };
        if let Some(holder) = record.lock_holder() {
            let since = if let State::Locked(_, since) = entry.state { since } else { self.now };
            return Decision::Become(State::Locked(holder.seen_as.clone(), since));
        }
        let (baseline, managed) = (record.applied, record.is_managed());
        let pinned = self.pinned.contains(identity);
        let question = Question { input, baseline, upstream_pending, managed, withheld, pinned };
        if entry.answer.as_ref().is_some_and(|answer| answer.question == question) {
            return Decision::Become(State::Answered);
        }
        let memo = record.deployment.as_ref().map(|deployment| deployment.memo.clone());
        Decision::Ask(
            question,
            Assignment { task: Task::Read { purpose, memo, upstream_pending }, subject },
        )
    }

    /// Whether `identity` was there before stackhook came to it.
    fn adopts(&self, identity: &Identity) -> bool {
        let (record, plan) =
            (self.records.get(identity), self.entries.get(identity).and_then(Entry::plan));
        record.adopted
            || (!record.is_managed() && plan.is_some_and(|it| it.effect != Effect::Create))
    }

    /// Today's outputs, marked where the request's plans say that they may change.
    fn values(&self, instance: &Instance) -> Values {
        let output = |upstream: &Instance, key: &str| {
            let entry = self.entries.get(&upstream.identity);
            let pending =
                entry.filter(|entry| !entry.is_applied() && entry.state != State::Unaffected);
            let may_change =
                pending.is_some_and(|e| e.plan().is_none_or(|plan| plan.may_change_output(key)));
            match inputs::deployed(self.records, self.repo, upstream, key) {
                Supplied::Known(value) if may_change => Supplied::MayChange(value),
                Supplied::Unknown if !may_change => {
                    let adopted = pending.and_then(|it| it.plan()?.adopted_outputs.get(key));
                    adopted.cloned().map_or(Supplied::Unknown, Supplied::Known)
                }
                supplied => supplied,
            }
        };
        inputs::values(self.workspace, instance, &self.view.head, Some(self.number), output)
    }

    /// The request's entries whose outputs `instance` refers to.
    fn used_upstreams<'a>(&'a self, instance: &'a Instance) -> impl Iterator<Item = &'a Entry> {
        let named = inputs::referred(instance).filter_map(|id| self.workspace.get(id));
        named.filter_map(|upstream| self.entries.get(&upstream.identity))
    }

    fn upstream_pending(&self, entry: &Entry) -> bool {
        entry.upstreams.iter().any(|upstream| match self.entries.get(upstream) {
            Some(up) if up.is_applied() || up.state == State::Unaffected => false,
            Some(up) => up.plan().is_none_or(|plan| plan.changes()),
            None => self.records.get(upstream).applied.is_none(),
        })
    }
}
