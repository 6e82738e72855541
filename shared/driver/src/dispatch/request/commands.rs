//! The commands on a request.

use std::collections::BTreeSet;

use stackhook_domain::command::Verb;
use stackhook_domain::ids::{Identity, InstanceId, Thread};
use stackhook_domain::policy;
use stackhook_domain::report::answer::{Answer, Refusal};
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::rules::ApplyWhen;

use super::entry::{Early, Entry, State};
use super::waves::Turn;
use super::{Finding, Life, RequestRecord, Run, View};
use crate::dispatch::access::{Access, approvers};
use crate::dispatch::atlantis::Scope;
use crate::dispatch::context::Timers;
use crate::dispatch::conversation::{Instruction, vet};
use crate::dispatch::{branch, holds};
use crate::error::Result;
use crate::history::{Kind, Trail};
use crate::instance::{InstanceRecord, Instances, Origin};
use crate::operation::Signal;
use crate::record::Leased;

const BUTTONS_KEPT: usize = 20;

type Judged<T> = std::result::Result<T, Refusal>;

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

    async fn apply(
        &self,
        record: &mut Leased<RequestRecord>,
        view: &View,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        let reason = instruction.command.emergency.clone();
        let chosen = match record.state.choose_to_apply(instruction) {
            Ok(chosen) => chosen,
            // Another request's apply has outdated the plan, and waiting for a new one is no use.
            Err(refusal @ Refusal::NotPlanned(_)) if reason.is_none() => {
                return Ok(Err(self
                    .rival_hold(&record.state, instruction)
                    .await?
                    .unwrap_or(refusal)));
            }
            Err(refusal) => return Ok(Err(refusal)),
        };
        if let Some(refusal) = self.outsider(&record.state, &chosen, instruction).await? {
            return Ok(Err(refusal));
        }
        let approved_by = match self.approvals(&record.state, view, &chosen).await? {
            Ok(logins) => logins,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if reason.is_none()
            && let Some(refusal) = self.deferred(&record.state, &chosen).await?
        {
            return Ok(Err(refusal));
        }
        if let Err(refusal) = self.take_holds(record, view, &chosen, reason.is_some()).await? {
            return Ok(Err(refusal));
        }
        let kind = if reason.is_some() { Kind::Emergency } else { Kind::Apply };
        let asked_by = Some(instruction.user.login.clone());
        let trail = Trail { kind, asked_by, approved_by, reason, ..Trail::default() };
        let (state, since) = (&mut record.state, self.cx.now());
        let orders: Vec<_> =
            chosen.iter().map(|identity| state.to_apply_before(identity, &chosen)).collect();
        let mut orders = orders.into_iter();
        let names = state.change(&chosen, |entry| {
            let (stage, first) = (Stage::Waiting(Wait::Turn), orders.next().unwrap_or_default());
            entry.state = State::Early(Early::Queued { stage, first, since });
            entry.trail = trail.clone();
        });
        state.stand_by_choices();
        state.apply_status.open(&view.head);
        state.unfinished.extend(chosen);
        state.last_apply = Some((instruction.cue, 0));
        Ok(Ok(Answer::Applying(names)))
    }

    /// The refusal, if a freeze or a window stands in the way. Waiting would keep holds for long.
    async fn deferred(
        &self,
        state: &RequestRecord,
        chosen: &BTreeSet<Identity>,
    ) -> Result<Option<Refusal>> {
        let freezes = self.cx.platform.freezes(self.cx.repo()).await?;
        Ok(state.chosen(chosen).into_iter().find_map(|Entry { instance, rules, .. }| {
            let wait = freezes.restraint(instance, &rules.windows, self.cx.now())?;
            Some(Refusal::Deferred(instance.clone(), wait))
        }))
    }

    /// The refusal, if another request holds something that the command would apply.
    async fn rival_hold(
        &self,
        state: &RequestRecord,
        instruction: &Instruction,
    ) -> Result<Option<Refusal>> {
        let chosen = state.select(instruction, "apply", Entry::awaits_apply);
        let chosen = chosen.unwrap_or_default();
        let records = Instances::read(self.cx.platform, chosen.clone()).await?;
        Ok(chosen.iter().find_map(|identity| {
            let other =
                records.get(identity).held_by(self.cx.repo()).filter(|&n| n != self.number)?;
            Some(Refusal::Held(state.entries.get(identity)?.instance.clone(), other))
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
    async fn outsider(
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

    /// The logins of those who approve, if they are enough for all of `chosen`.
    async fn approvals(
        &self,
        state: &RequestRecord,
        view: &View,
        chosen: &BTreeSet<Identity>,
    ) -> Result<Judged<Vec<String>>> {
        let cx = &self.cx;
        let request = cx.forge.request(cx.repo(), self.number).await?;
        if request.head != view.head || request.base_branch != view.branch {
            return Ok(Err(Refusal::ChangedSince));
        }
        let (mut access, approvers) =
            (Access::default(), approvers(cx, &request, view.head_seen).await?);
        for Entry { instance, rules, .. } in state.chosen(chosen) {
            let needed = rules.approvals.unwrap_or(1);
            let given = access.count(cx, &rules.approvers, &approvers).await?;
            if given < needed {
                let (instance, head) = (instance.clone(), view.head.clone());
                return Ok(Err(Refusal::Approvals { instance, needed, given, head }));
            }
        }
        Ok(Ok(approvers.into_iter().map(|user| user.login).collect()))
    }

    /// Takes all the holds, or none. An emergency takes them from other requests.
    async fn take_holds(
        &self,
        record: &mut Leased<RequestRecord>,
        view: &View,
        chosen: &BTreeSet<Identity>,
        emergency: bool,
    ) -> Result<Judged<()>> {
        // An earlier release must not end the holds that are taken now.
        self.release(&mut record.state).await?;
        record.state.holds.extend(chosen.iter().cloned());
        record.save().await?;
        let entries = &record.state.entries;
        let take = |identity: &Identity, instance: &mut InstanceRecord| {
            let Some(entry) = entries.get(identity) else { return Ok(()) };
            let owner = self.owner(view, entry);
            match instance.held_by(&owner.repo) {
                Some(other) if other != self.number && !emergency => {
                    Err(Refusal::Held(entry.instance.clone(), other))
                }
                _ if instance.refusal(identity, &owner).is_some() => Err(Refusal::ChangedSince),
                _ => {
                    instance.hold_for(&owner, self.number);
                    Ok(())
                }
            }
        };
        let taken = holds::change_all(&self.cx, chosen, take).await?;
        if taken.is_err() {
            // Holds under which this request has applied something stay; all others go.
            let records = Instances::read(self.cx.platform, chosen.clone()).await?;
            let ours = Some(Origin::Request { number: self.number });
            let unused = chosen.iter().filter(|id| records.get(id).changed_by != ours).cloned();
            record.state.give_up(unused);
        }
        Ok(taken)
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
    fn select(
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

    fn chosen<'a>(&'a self, chosen: &BTreeSet<Identity>) -> Vec<&'a Entry> {
        chosen.iter().filter_map(|identity| self.entries.get(identity)).collect()
    }

    /// Changes the chosen entries, in their order, and returns their names.
    fn change(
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

    /// What `stackhook apply` would apply, if the rules and the plans allow it.
    fn choose_to_apply(&self, instruction: &Instruction) -> Judged<BTreeSet<Identity>> {
        if matches!(self.finding, Finding::Uninvited(_)) {
            return Err(Refusal::Uninvited);
        }
        let chosen = self.select(instruction, "apply", Entry::awaits_apply)?;
        let Finding::Changes { charter, .. } = &self.finding else { return Err(Refusal::Broken) };
        let left_out =
            self.entries.iter().filter(|(id, e)| e.awaits_apply() && !chosen.contains(*id));
        let left_out: Vec<_> = left_out.collect();
        for (identity, entry) in
            self.entries.iter().filter(|(identity, _)| chosen.contains(*identity))
        {
            let name = || entry.instance.clone();
            if entry.rules.apply != ApplyWhen::Both {
                return Err(Refusal::OnlyAfterMerge(name()));
            }
            if entry.turn == Turn::AfterMerge {
                return Err(Refusal::InWaves(name()));
            }
            if entry.plan().is_some_and(|plan| policy::refusal(&plan.rulings).is_some()) {
                return Err(Refusal::Denied(name()));
            }
            let shown = entry.plan().and(entry.answer.as_ref()).and_then(|answer| answer.shown);
            // A button is only about lines whose plan is still the one on its page.
            if instruction.page.is_none()
                && !instruction.cue.follows(shown.ok_or_else(|| Refusal::NotPlanned(name()))?)
            {
                return Err(Refusal::ChangedSince);
            }
            let (upstream, earlier) =
                (self.ancestors(identity), charter.before(entry.instance.target()));
            let first = left_out.iter().find(|(id, e)| {
                upstream.contains(id)
                    || earlier.contains(e.instance.target())
                    || e.is_in_wave_before(entry)
            });
            if let Some((_, first)) = first {
                return Err(Refusal::NeedsFirst(name(), first.instance.clone()));
            }
        }
        Ok(chosen)
    }

    /// The upstream entries of `identity`, direct or not, that are chosen or being applied.
    fn to_apply_before(&self, identity: &Identity, chosen: &BTreeSet<Identity>) -> Vec<Identity> {
        let applying = |id: &&Identity| self.entries.get(*id).is_some_and(Entry::is_applying);
        self.ancestors(identity)
            .into_iter()
            .filter(|id| chosen.contains(*id) || applying(id))
            .cloned()
            .collect()
    }

    fn ancestors<'a>(&'a self, identity: &'a Identity) -> BTreeSet<&'a Identity> {
        let (mut found, mut open) = (BTreeSet::new(), vec![identity]);
        while let Some(identity) = open.pop() {
            let upstreams =
                self.entries.get(identity).into_iter().flat_map(|entry| &entry.upstreams);
            open.extend(upstreams.filter(|upstream| found.insert(*upstream)));
        }
        found
    }
}
