//! The commands on a merged request or on the branch's issue, and the buttons on its page.

use std::collections::BTreeSet;

use stackhook_domain::command::Verb;
use stackhook_domain::ids::{Identity, InstanceId, Sha, Thread};
use stackhook_domain::report::answer::{Answer, Refusal};
use stackhook_domain::report::{Gate, Stage};
use stackhook_domain::risk::Shown;

use super::entry::{Consent, Entry, Outcome, State};
use super::gates::Gatekeeper;
use super::{Branch, Run};
use crate::dispatch::access::Access;
use crate::dispatch::atlantis::Scope;
use crate::dispatch::conversation::{Instruction, vet};
use crate::error::Result;
use crate::history::Kind;
use crate::operation::Signal;
use crate::ports::forge::ForgeError;

const INSTRUCTIONS_KEPT: usize = 100;

pub(super) type Judged<T> = std::result::Result<T, Refusal>;

impl Run<'_> {
    /// Carries out the commands that are new, and says whether there were any.
    pub(super) async fn obey(&self, state: &mut Branch) -> Result<bool> {
        let cx = &self.cx;
        if let Some(thread) = state.issue.id.filter(|_| state.listener.due).map(Thread::Issue) {
            for comment in state.listener.unheard(cx, thread).await? {
                let scope = Scope { branch: Some(&self.name), proposed: None };
                match vet(cx, thread, &comment, scope).await? {
                    Some(Ok(instruction)) => state.instructions.push(instruction),
                    Some(Err((cue, answer))) => state.replies.push(cx, cue, &answer),
                    None => {}
                }
                state.listener.mark_heard(&comment);
            }
        }
        state.listener.due = false;
        // A command may be about a merge that the head does not show yet.
        let lags = state.lagging > 0 || (state.uncharted.is_some() && !state.arrivals.is_empty());
        if state.instructions.is_empty() || lags {
            return Ok(false);
        }
        while let Some(instruction) = state.instructions.first().cloned() {
            if !state.obeyed.contains(&instruction.cue) {
                let answer = self.carry_out(state, &instruction).await?;
                state.replies.push(cx, instruction.cue, &answer.unwrap_or_else(Answer::Refused));
                state.obeyed.push_back(instruction.cue);
                state.obeyed.drain(..state.obeyed.len().saturating_sub(INSTRUCTIONS_KEPT));
            }
            state.instructions.remove(0);
        }
        Ok(true)
    }

    async fn carry_out(
        &self,
        state: &mut Branch,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        let verb = instruction.command.verb;
        let chosen = match verb {
            Verb::Rollback | Verb::Redeploy => return self.take_errand(state, instruction).await,
            Verb::Waive => return self.waive(state, instruction).await,
            Verb::Apply if !state.broken.is_empty() => {
                state.select(instruction, Entry::is_rolling_back).or(Err(Refusal::Broken))
            }
            Verb::Apply => state.select(instruction, |entry| !entry.is_live()),
            Verb::Cancel => {
                state.select(instruction, |entry| !entry.is_live() && !entry.has_failed())
            }
            Verb::Plan | Verb::Unlock | Verb::Help => Err(Refusal::Merged),
        };
        let chosen = match chosen {
            Ok(chosen) => chosen,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (mut access, user) = (Access::default(), &instruction.user);
        let entries = chosen.iter().filter_map(|identity| state.entries.get(identity));
        let entries: Vec<_> = entries.collect();
        for entry in &entries {
            if !access.includes(&self.cx, &entry.rules.appliers, user).await? {
                return Ok(Err(Refusal::NotAnApplier(user.login.clone(), entry.instance.clone())));
            }
        }
        let names: Vec<InstanceId> = entries.iter().map(|entry| entry.instance.clone()).collect();
        if verb == Verb::Cancel {
            chosen.iter().for_each(|identity| state.cancel(identity));
            return Ok(Ok(Answer::Cancelling(names)));
        }
        let consents = match self.consents(state, &chosen, instruction, &mut access).await? {
            Ok(consents) => consents,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (mut keeper, mut wait) = (Gatekeeper::default(), None);
        for entry in entries.iter().filter(|_| instruction.command.emergency.is_none()) {
            wait = wait.or(keeper.restraint(self, entry).await?);
        }
        for (identity, consent) in chosen.iter().zip(consents) {
            state
                .entries
                .entry(identity.clone())
                .and_modify(|entry| entry.allow(consent, instruction));
        }
        if let Some(number) = instruction.cue.request() {
            let now = self.cx.now();
            state.audiences.entry(number).and_modify(|audience| audience.merged.board.restart(now));
        }
        Ok(Ok(match wait {
            Some(wait) => Answer::Deferred(names, wait),
            None => Answer::Applying(names),
        }))
    }

    /// What the writer's `stackhook apply` amounts to for each of `chosen`.
    async fn consents(
        &self,
        state: &Branch,
        chosen: &[Identity],
        instruction: &Instruction,
        access: &mut Access,
    ) -> Result<Judged<Vec<Consent>>> {
        let Instruction { cue, user, .. } = instruction;
        // Whoever writes on a request after its merge knows of that merge, even if stackhook did not.
        let audience = cue.request().and_then(|number| state.audiences.get(&number));
        let known_merge = audience.map(|audience| &audience.merged);
        let known_merge =
            known_merge.filter(|merged| merged.merged_at.is_some_and(|at| cue.follows(at)));
        let known_merge = known_merge.map(|merged| &merged.commit);
        let (mut consents, mut cleared) = (Vec::new(), BTreeSet::new());
        for identity in chosen {
            let Some(entry) = state.entries.get(identity) else { continue };
            if !cue.follows(entry.change.since) && known_merge != Some(&entry.change.commit) {
                return Ok(Err(Refusal::ChangedSince));
            }
            let countersigns = entry.rules.approvals.is_some_and(|needed| needed > 0)
                && access.includes(&self.cx, &entry.rules.approvers, user).await?
                && !self.is_author(state, identity, entry, &user.login, &mut cleared).await?;
            if !countersigns
                && matches!(entry.state, State::Resting(Stage::Gated(Gate::Approvals(_))))
            {
                return Ok(Err(Refusal::NotAnApprover(user.login.clone(), entry.instance.clone())));
            }
            consents.push(if countersigns { Consent::Countersigned } else { Consent::Given });
        }
        Ok(Ok(consents))
    }

    /// Whether `login` opened one of the requests behind the change, or made one of its pushes.
    /// `cleared` are the commits that are known not to be theirs.
    async fn is_author(
        &self,
        state: &Branch,
        identity: &Identity,
        entry: &Entry,
        login: &str,
        cleared: &mut BTreeSet<Sha>,
    ) -> Result<bool> {
        let is_them = |other: &str| other.eq_ignore_ascii_case(login);
        let mut audiences =
            state.audiences.values().filter(|audience| audience.open.contains_key(identity));
        if audiences.any(|audience| is_them(&audience.merged.author.login)) {
            return Ok(true);
        }
        let is_merge = |commit: &Sha| {
            state.audiences.values().any(|audience| audience.merged.commit == *commit)
        };
        for landed in &state.recent {
            let concerns =
                entry.change.generations.contains(&landed.generation) && !is_merge(&landed.commit);
            if !concerns || cleared.contains(&landed.commit) {
                continue;
            }
            let people = match self.cx.forge.commit_people(self.cx.repo(), &landed.commit).await {
                Err(ForgeError::NotFound(_)) => Vec::new(),
                people => people?,
            };
            if people.iter().chain(&landed.pusher).any(|person| is_them(person)) {
                return Ok(true);
            }
            cleared.insert(landed.commit.clone());
        }
        Ok(false)
    }
}

impl Branch {
    /// The entries that the command names, among those that its thread or its page shows.
    pub(super) fn select(
        &self,
        instruction: &Instruction,
        eligible: impl Fn(&Entry) -> bool,
    ) -> Judged<Vec<Identity>> {
        let marked = instruction.marked(|| self.lines())?.unwrap_or_default();
        let shown_there = |identity: &Identity| match instruction.cue.thread {
            None => marked.contains(identity),
            Some(Thread::Request(number)) => {
                self.audiences.get(&number).is_some_and(|a| a.open.contains_key(identity))
            }
            Some(Thread::Issue(_)) => !self.has_audience(identity),
        };
        let candidates = self
            .ordered()
            .into_iter()
            .filter(|(identity, entry)| shown_there(identity) && eligible(entry));
        let candidates: Vec<_> =
            candidates.map(|(identity, entry)| (&entry.instance, identity.clone())).collect();
        if candidates.is_empty() {
            return Err(Refusal::NothingTo(instruction.command.verb.word()));
        }
        instruction.command.pick(candidates).map_err(Refusal::NoSuchStack)
    }

    fn cancel(&mut self, identity: &Identity) {
        let Some(entry) = self.entries.get_mut(identity) else { return };
        self.crew.signal(identity, Signal::Cancel);
        entry.last = Some((entry.asked, Outcome::Cancelled));
        entry.intent.end_emergency();
        // An operation says itself how it ended.
        if entry.state != State::Running {
            entry.state = State::Resting(Stage::Cancelled);
        }
    }
}

impl Entry {
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.state, State::Resting(Stage::Failed(_) | Stage::Cancelled))
    }

    /// Passes the gates, confirms the plan that the writer could read, and tries again.
    fn allow(&mut self, consent: Consent, instruction: &Instruction) {
        self.consent = self.consent.max(consent);
        if self.rests_on_pin() {
            // Only a pin over a failure can be chosen, and this tries the branch's change again.
            self.pin = None;
        }
        if !self.intent.restores && !self.intent.redeploy {
            self.intent.trail.asked_by = Some(instruction.user.login.clone());
        }
        if let Some(reason) = &instruction.command.emergency {
            let trail = &mut self.intent.trail;
            (trail.asked_by, trail.reason) =
                (Some(instruction.user.login.clone()), Some(reason.clone()));
            trail.kind = if self.intent.restores { Kind::Rollback } else { Kind::Emergency };
            self.intent.emergency = true;
        } else if self.state != State::Running {
            // It may have been skipped in an emergency that is over.
            self.intent.end_emergency();
        }
        let cue = instruction.cue;
        self.confirm_wave(cue);
        self.stopped_by = None;
        // A button is only about lines whose plan is still the one on its page.
        let was_read = instruction.page.is_some()
            || self.displayed.iter().any(|&(at, time)| Some(at) == cue.thread && cue.follows(time));
        if let Some(plan) = self.plan.as_ref().filter(|_| was_read) {
            // The plan may tell of a waiver that a commit has ended since.
            let mut seen = Shown::of(plan);
            seen.end_waivers();
            self.shown.extend(seen);
        }
        if self.state != State::Running {
            (self.last, self.state) = (None, State::Undecided);
        }
    }
}
