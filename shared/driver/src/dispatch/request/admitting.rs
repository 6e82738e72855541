//! `stackhook apply` on an open request: whether it is allowed, and the holds that it takes.

use std::collections::BTreeSet;

use stackhook_domain::ids::Identity;
use stackhook_domain::policy;
use stackhook_domain::report::answer::{Answer, Refusal};
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::rules::ApplyWhen;

use super::commands::Judged;
use super::entry::{Early, Entry, State};
use super::waves::Turn;
use super::{Finding, RequestRecord, Run, View};
use crate::dispatch::access::{Access, approvers};
use crate::dispatch::conversation::Instruction;
use crate::dispatch::holds;
use crate::error::Result;
use crate::history::{Kind, Trail};
use crate::instance::{InstanceRecord, Instances, Origin};
use crate::record::Leased;

impl Run<'_> {
    pub(super) async fn apply(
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
