//! The commands on a request.

use std::collections::BTreeSet;

use stackhook_domain::command::Verb;
use stackhook_domain::ids::{Identity, InstanceId, Thread};
use stackhook_domain::report::Stage;
use stackhook_domain::report::answer::{Answer, Refusal};

use super::entry::{Early, Entry, State};
use super::{Finding, Life, RequestRecord, Run, View};
use crate::dispatch::access::Access;
use crate::dispatch::atlantis::Scope;
use crate::dispatch::branch;
use crate::dispatch::context::Timers;
use crate::dispatch::conversation::{Instruction, vet};
use crate::error::Result;
use crate::operation::Signal;
use crate::record::Leased;

const BUTTONS_KEPT: usize = 20;

pub(super) type Judged<T> = std::result::Result<T, Refusal>;

impl Run<'_> {
    /// Carries out the commands that are new.
    pub(super) async fn obey(&self, record: &mut Leased<RequestRecord>) -> Result<()> {
        let (cx, thread) = (&self.cx, Thread::Request(self.number));
        while let Some(instruction) = record.state.instructions.first().cloned() {
            if !record.state.obeyed.contains(&instruction.cue) {
                let answer = self.carry_out(record, &instruction).await?;
                let RequestRecord { replies, obeyed, .. } = &mut record.state;
                answer.inspect(|answer| replies.push(cx, instruction.cue, answer));
                obeyed.push_back(instruction.cue);
                obeyed.drain(..obeyed.len().saturating_sub(BUTTONS_KEPT));
            }
            record.state.instructions.remove(0);
        }
        if !record.state.listener.due {
            return Ok(());
        }
        for comment in record.state.listener.unheard(cx, thread).await? {
            let state = &record.state;
            // A repository without a config is left in silence; a fork's request in one with is not.
            let in_use = state.finding != Finding::Silent || self.is_in_use(state).await?;
            // A fork's config counts only once a member has asked for its plan.
            let proposed =
                state.commits().filter(|_| matches!(state.finding, Finding::Changes { .. }));
            let branch = state.view.as_ref().map(|view| view.branch.as_str());
            let scope = Scope {
                branch,
                proposed: proposed.as_ref().map(|commits| (commits, &state.fleet)),
            };
            let vetted = if in_use { vet(cx, thread, &comment, scope).await? } else { None };
            let answered = match vetted {
                Some(Ok(instruction)) => {
                    let answer = self.carry_out(record, &instruction).await?;
                    answer.map(|answer| (instruction.cue, answer))
                }
                Some(Err(answered)) => Some(answered),
                None => None,
            };
            if let Some((cue, answer)) = answered {
                record.state.replies.push(cx, cue, &answer);
            }
            record.state.listener.mark_heard(&comment);
        }
        record.state.listener.due = false;
        Ok(())
    }

    async fn is_in_use(&self, state: &RequestRecord) -> Result<bool> {
        let Some(view) = &state.view else { return Ok(false) };
        Ok(branch::basis(self.cx.platform, self.cx.repo(), &view.branch).await?.is_some())
    }

    /// The answer; `None` if the branch will give it.
    async fn carry_out(
        &self,
        record: &mut Leased<RequestRecord>,
        instruction: &Instruction,
    ) -> Result<Option<Answer>> {
        let Some(view) = record.state.view.clone() else {
            // Whoever pressed a button waits for an answer.
            return Ok(instruction.page.as_ref().map(|_| Answer::Refused(Refusal::PageChanged)));
        };
        let state = &mut record.state;
        let judged = match (&state.life, instruction.command.verb) {
            (Life::Merged { .. } | Life::HandedOver, _) => {
                return branch::instruct(&self.cx, &view.branch, instruction).await.map(|()| None);
            }
            (Life::Closed, _) => Err(Refusal::Closed),
            (_, Verb::Help) => Ok(Answer::Help),
            (_, Verb::Plan) => self.plan(state, &view, instruction).await?,
            (_, Verb::Apply) => self.apply(record, &view, instruction).await?,
            (_, Verb::Waive) => self.waive(state, instruction).await?,
            (_, Verb::Cancel) => self.cancel(state, instruction).await?,
            (_, Verb::Unlock) => self.unlock(state, instruction).await?,
            (_, verb @ (Verb::Rollback | Verb::Redeploy)) => {
                Err(Refusal::NotMergedYet(verb.word()))
            }
        };
        if judged.is_ok() {
            record.state.board.restart(self.cx.now());
        }
        Ok(Some(judged.unwrap_or_else(Answer::Refused)))
    }

    async fn plan(
        &self,
        state: &mut RequestRecord,
        view: &View,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        if let Finding::Uninvited(noted) = state.finding {
            if !noted.is_some_and(|noted| instruction.cue.follows(noted)) {
                return Ok(Err(Refusal::ChangedSince));
            }
            (state.invited, state.look) = (Some(view.head.clone()), true);
            self.look(state, &mut Timers::default()).await?;
        }
        if !state.surveys.is_empty() || !state.fleet.is_empty() {
            if state.holds.is_empty() {
                state.surveys.keep_for(&[]);
            }
            state.forget_choices();
            state.look = true;
            state.view.iter_mut().for_each(|view| view.base_and_tip = None);
            self.look(state, &mut Timers::default()).await?;
        }
        if state.finding == Finding::Surveying {
            return Ok(Ok(Answer::Surveying));
        }
        let replanned = state.select(instruction, "plan", |entry| {
            !entry.is_applying() && !matches!(entry.state, State::Barred(_) | State::Unaffected)
        });
        Ok(replanned.map(|identities| {
            let names = state.change(&identities, |entry| {
                (entry.asked, entry.answer, entry.state) = (None, None, State::Undecided);
            });
            state.entries.values_mut().for_each(Entry::reconsider);
            Answer::Planning(names)
        }))
    }

    async fn cancel(
        &self,
        state: &mut RequestRecord,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        let running = |entry: &Entry| entry.is_applying() || !entry.is_decided();
        let chosen = match state.select(instruction, "cancel", running) {
            Ok(chosen) => chosen,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let applying =
            chosen.iter().filter(|id| state.entries.get(*id).is_some_and(Entry::is_applying));
        if let Some(refusal) =
            self.outsider(state, &applying.cloned().collect(), instruction).await?
        {
            return Ok(Err(refusal));
        }
        chosen.iter().for_each(|identity| state.crew.signal(identity, Signal::Cancel));
        Ok(Ok(Answer::Cancelling(state.change(&chosen, |entry| match entry.state {
            // Its operation says how it ended.
            State::Early(Early::Applying) => {}
            State::Early(_) => entry.state = State::Early(Early::Ended(Stage::Cancelled)),
            _ => (entry.asked, entry.state) = (None, State::Settled(Stage::Cancelled)),
        }))))
    }

    async fn unlock(
        &self,
        state: &mut RequestRecord,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        // A head with errors has no entries, and its holds go by their physical names.
        let name = |held: &Identity| match state.entries.get(held) {
            Some(entry) => entry.instance.clone(),
            None => InstanceId::of(held.name(), InstanceId::DEFAULT_TARGET),
        };
        let held: Vec<_> = state.holds.iter().map(|held| (name(held), held.clone())).collect();
        if held.is_empty() {
            return Ok(Err(Refusal::NothingTo("unlock")));
        }
        let candidates = held.iter().map(|(name, held)| (name, (name.clone(), held.clone())));
        let (names, chosen): (_, BTreeSet<_>) = match instruction.command.pick(candidates) {
            Ok(picked) => picked.into_iter().unzip(),
            Err(unknown) => return Ok(Err(Refusal::NoSuchStack(unknown))),
        };
        if let Some(refusal) = self.outsider(state, &chosen, instruction).await? {
            return Ok(Err(refusal));
        }
        state.let_go(chosen);
        Ok(Ok(Answer::Unlocked(names)))
    }

    /// The refusal, if the command's writer is not among the `appliers` of all of `chosen`.
    pub(super) async fn outsider(
        &self,
        state: &RequestRecord,
        chosen: &BTreeSet<Identity>,
        instruction: &Instruction,
    ) -> Result<Option<Refusal>> {
        let (mut access, user) = (Access::default(), &instruction.user);
        for entry in state.chosen(chosen) {
            if !access.includes(&self.cx, &entry.rules.appliers, user).await? {
                return Ok(Some(Refusal::NotAnApplier(user.login.clone(), entry.instance.clone())));
            }
        }
        Ok(None)
    }
}

impl RequestRecord {
    /// Stops applying `held`, and gives up their holds.
    pub(super) fn let_go(&mut self, held: BTreeSet<Identity>) {
        held.iter().for_each(|identity| self.crew.signal(identity, Signal::Supersede));
        self.change(&held, |entry| (entry.asked, entry.state) = (None, State::Undecided));
        self.give_up(held);
        self.last_apply = None;
    }

    /// The entries that `command` names and that are `eligible` for `verb`.
    pub(super) fn select(
        &self,
        instruction: &Instruction,
        verb: &'static str,
        eligible: impl Fn(&Entry) -> bool,
    ) -> Judged<BTreeSet<Identity>> {
        match self.finding {
            Finding::Broken(_) => return Err(Refusal::Broken),
            Finding::Surveying => return Err(Refusal::Surveying),
            _ => {}
        }
        let candidates = self.entries.iter().map(|pair| (&pair.1.instance, pair));
        let picked = instruction.command.pick(candidates).map_err(Refusal::NoSuchStack)?;
        let marked = instruction.marked(|| self.lines())?;
        let picked = picked.into_iter().filter(|(identity, entry)| {
            eligible(entry) && marked.as_ref().is_none_or(|marked| marked.contains(*identity))
        });
        let chosen: BTreeSet<_> = picked.map(|(identity, _)| identity.clone()).collect();
        if chosen.is_empty() { Err(Refusal::NothingTo(verb)) } else { Ok(chosen) }
    }

    pub(super) fn chosen<'a>(&'a self, chosen: &BTreeSet<Identity>) -> Vec<&'a Entry> {
        chosen.iter().filter_map(|identity| self.entries.get(identity)).collect()
    }

    /// Changes the chosen entries, in their order, and returns their names.
    pub(super) fn change(
        &mut self,
        chosen: &BTreeSet<Identity>,
        mut change: impl FnMut(&mut Entry),
    ) -> Vec<InstanceId> {
        let entries = self.entries.iter_mut().filter(|(identity, _)| chosen.contains(*identity));
        let mut names = Vec::new();
        for (_, entry) in entries {
            change(entry);
            names.push((entry.position, entry.instance.clone()));
        }
        names.sort();
        names.into_iter().map(|(_, name)| name).collect()
    }
}
