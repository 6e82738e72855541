//! Applying before the merge: the order of the applies, and what becomes of the holds.

use std::collections::BTreeSet;
use std::time::Duration;

use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::report::answer::Answer;
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::risk::Shown;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::{Instance, Workspace};

use super::entry::{Cause, Early, Entry, State};
use super::{Finding, Life, RequestRecord, Run, View};
use crate::dispatch::access::approvers;
use crate::dispatch::branch::{self, Handover};
use crate::dispatch::checks::{Checks, Clearance};
use crate::dispatch::context::{Timers, look_again};
use crate::dispatch::crew::{Assignment, Subject};
use crate::dispatch::sequence::{Progress, Waves, blocked_by, blocked_targets};
use crate::dispatch::{holds, inputs};
use crate::error::{Error, Result};
use crate::history::{Kind, Trail};
use crate::instance::{Instances, Origin};
use crate::operation::{Permit, Task, Terms};
use crate::ports::forge::ForgeError;

/// How often a merge that the forge is not ready for is tried.
const MERGE_ATTEMPTS: u32 = 10;

impl Run<'_> {
    pub(super) async fn decide_applies(
        &self,
        state: &mut RequestRecord,
        workspace: &Workspace,
        timers: &mut Timers,
    ) -> Result<()> {
        let Some(view) = state.view.clone() else { return Ok(()) };
        let (mut seen, mut checks) = (BTreeSet::new(), Checks::default());
        loop {
            let (free, skipped_some) = state.sort_out_queued();
            let free: Vec<_> = free.into_iter().filter(|(id, _)| !seen.contains(id)).collect();
            if free.is_empty() && !skipped_some {
                return Ok(());
            }
            let entries =
                free.iter().filter_map(|(identity, _)| state.entries.get_key_value(identity));
            let read =
                entries.flat_map(|(identity, entry)| entry.upstreams.iter().chain([identity]));
            let records = Instances::read(self.cx.platform, read.cloned().collect()).await?;
            for (identity, since) in free {
                let (Some(entry), Some(instance)) =
                    (state.entries.get_mut(&identity), workspace.by_identity(&identity))
                else {
                    seen.insert(identity);
                    continue;
                };
                let output = |upstream: &_, key: &_| {
                    inputs::deployed(&records, self.cx.repo(), upstream, key)
                };
                let values =
                    inputs::values(workspace, instance, &view.head, Some(self.number), output);
                let input = inputs::digest(workspace, instance, &values);
                let record = records.get(&identity);
                let early = if let Some(cause) = inputs::missing(&values) {
                    Early::Ended(Stage::Failed(cause))
                } else if record.applied == Some(input) && record.queue.is_empty() {
                    Early::Ended(Stage::UpToDate)
                } else {
                    let (wait_for, now) = (instance.wait_for.as_ref(), self.cx.now());
                    match checks.clearance(&self.cx, wait_for, &view.head, now.since(since)).await?
                    {
                        Clearance::Denied(cause) => Early::Ended(Stage::Failed(cause)),
                        Clearance::Awaiting(names) => {
                            timers.at(look_again(now, since));
                            let stage = Stage::Waiting(Wait::Checks(names));
                            Early::Queued { stage, first: Vec::new(), since }
                        }
                        Clearance::Clear => Early::Ready(Assignment {
                            task: Task::Change(Box::new(
                                self.permit(&view, entry, instance, input),
                            )),
                            subject: Subject::Wanted { commit: view.head.clone(), values },
                        }),
                    }
                };
                entry.state = State::Early(early);
                seen.insert(identity);
            }
        }
    }

    fn permit(
        &self,
        view: &View,
        entry: &Entry,
        instance: &Instance,
        input: stackhook_domain::digest::Digest,
    ) -> Permit {
        Permit {
            trail: Trail { request: Some(self.number), ..entry.trail.clone() },
            owner: self.owner(view, entry),
            origin: Origin::Request { number: self.number },
            input: Some(input),
            baseline: entry.answer.as_ref().and_then(|answer| answer.question.baseline),
            confirm: entry.rules.confirm,
            shown: entry.plan().map(Shown::of).unwrap_or_default(),
            adopt: entry.plan().is_some_and(|plan| plan.effect.alters_existing()),
            gate: None,
            terms: Terms {
                windows: entry.rules.windows.clone(),
                urgent: entry.trail.kind == Kind::Emergency,
                watch: instance.watch_in_wave(),
                ..Terms::default()
            },
        }
    }

    /// Ends the holds that are given up, then has their branch converge those instances.
    pub(super) async fn release(&self, state: &mut RequestRecord) -> Result<()> {
        while let Some((name, identities)) = state.releases.first_key_value() {
            holds::release(&self.cx, self.number, identities, 0).await?;
            branch::recheck(&self.cx, name, identities).await?;
            state.releases.pop_first();
        }
        Ok(())
    }

    /// Gives a merged request's holds, plans and comment to its branch.
    pub(super) async fn hand_over(&self, state: &mut RequestRecord) -> Result<()> {
        let (Life::Merged { commit, at }, Some(view)) = (&state.life, &state.view) else {
            return Ok(());
        };
        let was_shown = |identity: &Identity| {
            let answer = state.entries.get(identity).and_then(|entry| entry.answer.as_ref());
            answer.is_some_and(|answer| answer.shown.is_some())
        };
        let planned = state.rows().into_iter().map(|(identity, mut row)| {
            row.plan = row.plan.filter(|_| was_shown(&identity));
            (identity, row)
        });
        let merge_base = self.base_before_merge(state, view, commit).await?;
        let is_planned = merge_base.is_some() && matches!(state.finding, Finding::Changes { .. });
        let changes_nothing = state.entries.is_empty()
            && merge_base.is_some()
            && matches!(state.finding, Finding::Changes { .. } | Finding::Silent);
        let handover = Handover {
            approvers: if changes_nothing {
                Vec::new()
            } else {
                self.approvals_on_record(view).await?
            },
            number: self.number,
            author: view.author.clone(),
            head: view.head.clone(),
            head_seen: view.head_seen,
            merge_base,
            planned: is_planned,
            commit: commit.clone(),
            merged_at: *at,
            holds: state.holds.clone(),
            rows: planned.collect(),
            board: state.board.clone(),
            commented: state.commented,
        };
        branch::hand_over(&self.cx, &view.branch, &handover).await?;
        state.end_statuses("Merged");
        state.entries.clear();
        state.holds.clear();
        state.life = Life::HandedOver;
        Ok(())
    }

    /// The merge base of its last look. `None` if that look came after the merge `commit`, which a
    /// forge puts on the branch before it calls the request merged.
    async fn base_before_merge(
        &self,
        state: &RequestRecord,
        view: &View,
        commit: &Sha,
    ) -> Result<Option<Sha>> {
        let Some((base, tip)) = &view.base_and_tip else { return Ok(None) };
        let suspect = base != tip && !state.changes_something();
        let too_late = tip == commit
            || (suspect && self.cx.forge.contains(self.cx.repo(), tip, commit).await?);
        Ok((!too_late).then(|| base.clone()))
    }

    /// Who approved the request. They are only recorded, so a forge that will not say stops nothing.
    async fn approvals_on_record(&self, view: &View) -> Result<Vec<String>> {
        let cx = &self.cx;
        let ask = async {
            approvers(cx, &cx.forge.request(cx.repo(), self.number).await?, view.head_seen).await
        };
        match ask.await {
            Ok(users) => Ok(users.into_iter().map(|user| user.login).collect()),
            Err(later @ Error::Forge(ForgeError::Later { .. })) => Err(later),
            Err(error) => {
                tracing::warn!(%error, "the history will not say who approved");
                Ok(Vec::new())
            }
        }
    }

    /// The rule `automerge`.
    pub(super) async fn merge_if_applied(
        &self,
        state: &mut RequestRecord,
        timers: &mut Timers,
    ) -> Result<()> {
        let (Some((cue, attempts)), Some(view)) = (state.last_apply, &state.view) else {
            return Ok(());
        };
        let shown = || state.entries.values().filter(|entry| entry.state != State::Unaffected);
        if !state.is_all_applied() || !shown().all(|entry| entry.rules.automerge) {
            return Ok(());
        }
        match self.cx.forge.merge(self.cx.repo(), self.number, &view.head).await {
            Ok(()) => (state.last_apply, state.look) = (None, true),
            Err(ForgeError::Later { .. }) if attempts < MERGE_ATTEMPTS => {
                state.last_apply = Some((cue, attempts + 1));
                timers.at(self.cx.now() + Duration::from_secs(1 << attempts));
                return Ok(());
            }
            Err(error) => {
                state.last_apply = None;
                state.replies.push(&self.cx, cue, &Answer::NotMerged(error.to_string()));
            }
        }
        timers.at(self.cx.now());
        Ok(())
    }
}

impl RequestRecord {
    /// Whether it has applied something, and nothing is left for `stackhook apply` to do.
    pub(super) fn is_all_applied(&self) -> bool {
        self.entries.values().any(Entry::is_applied)
            && !self.entries.values().any(|entry| entry.awaits_apply() || entry.is_applying())
    }

    /// Says what each queued apply waits for. Returns those that wait for no other, with the time
    /// of their command, and whether some were skipped for good.
    fn sort_out_queued(&mut self) -> (Vec<(Identity, Timestamp)>, bool) {
        let Finding::Changes { charter, .. } = &self.finding else { return (Vec::new(), false) };
        let progress = |identity: &Identity| {
            let entry = self.entries.get(identity)?;
            let progress = match &entry.state {
                State::Early(Early::Ended(stage)) if stage.is_good() => Progress::Live,
                State::Early(Early::Ended(stage @ Stage::Skipped(_))) => {
                    Progress::of(&entry.instance, stage)
                }
                _ if entry.is_applying() => Progress::Underway,
                _ => Progress::Stopped(entry.instance.label().to_owned()),
            };
            Some((&entry.instance, progress))
        };
        let early = self.entries.iter().filter(|(_, entry)| matches!(entry.state, State::Early(_)));
        let targets =
            blocked_targets(charter, early.filter_map(|(identity, _)| progress(identity)));
        let mut waves = Waves::default();
        for (identity, entry) in &self.entries {
            if let Some(wave) = entry.wave().filter(|_| entry.is_applying() || entry.awaits_apply())
                && let Some((instance, progress)) = progress(identity)
            {
                waves.add(wave, instance, progress);
            }
        }
        let mut verdicts = Vec::new();
        for (identity, entry) in &self.entries {
            if let State::Early(Early::Queued { first, since, .. }) = &entry.state {
                let blocked = blocked_by(first.iter().filter_map(progress));
                let blocked = blocked.or_else(|| targets.get(entry.instance.target()).cloned());
                let blocked = blocked.or_else(|| waves.blocking(entry.wave()?));
                let busy = self.crew.has(identity).then_some(Stage::Waiting(Wait::Turn));
                verdicts.push((identity.clone(), *since, blocked.or(busy)));
            }
        }
        let (mut free, mut skipped) = (Vec::new(), false);
        for (identity, since, blocked) in verdicts {
            match (blocked, self.entries.get_mut(&identity).map(|entry| &mut entry.state)) {
                (Some(stage @ Stage::Skipped(_)), Some(state)) => {
                    (*state, skipped) = (State::Early(Early::Ended(stage)), true);
                }
                (Some(now), Some(State::Early(Early::Queued { stage, .. }))) => *stage = now,
                _ => free.push((identity, since)),
            }
        }
        (free, skipped)
    }

    /// A change that was taken back loses its hold once people have seen what that does.
    pub(super) fn give_up_taken_back(&mut self) {
        let seen =
            self.entries.iter().filter(|(_, e)| e.cause == Cause::TakenBack && e.is_decided());
        self.give_up(seen.map(|(identity, _)| identity.clone()).collect::<Vec<_>>());
    }
}
