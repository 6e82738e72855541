//! The commands on the drift issue: `apply` confirms a heal, and `redeploy` goes to the branch.

use std::collections::BTreeSet;

use stackhook_domain::command::Verb;
use stackhook_domain::ids::Thread;
use stackhook_domain::report::answer::{Answer, Refusal};

use super::Scan;
use super::healing::Policy;
use crate::dispatch::access::Access;
use crate::dispatch::atlantis::Scope;
use crate::dispatch::branch;
use crate::dispatch::context::Context;
use crate::dispatch::conversation::{Instruction, vet};
use crate::error::Result;
use crate::instance::Instances;

impl Scan {
    /// Carries out the commands that are new.
    pub(super) async fn obey(&mut self, cx: &Context<'_>) -> Result<()> {
        if let Some(thread) = self.issue.id.filter(|_| self.listener.due).map(Thread::Issue) {
            for comment in self.listener.unheard(cx, thread).await? {
                let answered = match vet(cx, thread, &comment, Scope::default()).await? {
                    Some(Ok(instruction)) => {
                        let answer = self.carry_out(cx, &instruction).await?;
                        answer.map(|answer| (instruction.cue, answer))
                    }
                    Some(Err(answered)) => Some(answered),
                    None => None,
                };
                if let Some((cue, answer)) = answered {
                    self.replies.push(cx, cue, &answer);
                }
                self.listener.mark_heard(&comment);
            }
        }
        self.listener.due = false;
        Ok(())
    }

    /// The answer; `None` if the branch will give it.
    async fn carry_out(
        &mut self,
        cx: &Context<'_>,
        instruction: &Instruction,
    ) -> Result<Option<Answer>> {
        Ok(match instruction.command.verb {
            Verb::Apply => Some(self.confirm(cx, instruction).await?),
            Verb::Redeploy => pass_on(cx, instruction).await?.map(Answer::Refused),
            verb => Some(Answer::Refused(Refusal::NothingTo(verb.word()))),
        })
    }

    async fn confirm(&mut self, cx: &Context<'_>, instruction: &Instruction) -> Result<Answer> {
        let Instruction { cue, user, command, .. } = instruction;
        let waiting = self.findings.iter().filter_map(|(identity, finding)| {
            let (instance, proposal) = (&finding.instance, self.healer.displayed.get(identity)?);
            Some((instance, (identity.clone(), instance.clone(), proposal.clone())))
        });
        let chosen = match command.pick(waiting) {
            Ok(chosen) if !chosen.is_empty() => chosen,
            Ok(_) => return Ok(Answer::Refused(Refusal::NothingTo("apply"))),
            Err(unknown) => return Ok(Answer::Refused(Refusal::NoSuchStack(unknown))),
        };
        let identities = chosen.iter().map(|(identity, ..)| identity.clone()).collect();
        let records = Instances::read(cx.platform, identities).await?;
        let (policy, mut access) = (Policy::read(cx).await?, Access::default());
        for (identity, instance, proposal) in &chosen {
            let appliers = policy.rules(records.get(identity), instance).appliers;
            if !access.includes(cx, &appliers, user).await? {
                let refusal = Refusal::NotAnApplier(user.login.clone(), instance.clone());
                return Ok(Answer::Refused(refusal));
            } else if !cue.follows(proposal.since) {
                return Ok(Answer::Refused(Refusal::ChangedSince));
            }
        }
        let mut names = Vec::new();
        for (identity, instance, proposal) in chosen {
            self.healer.displayed.remove(&identity);
            self.healer.confirmed.insert(identity.clone(), (proposal, user.login.clone()));
            self.again.insert(identity, instance.clone());
            names.push(instance);
        }
        Ok(Answer::Healing(names))
    }
}

/// Gives a command to the one branch that has the stacks that it names.
async fn pass_on(cx: &Context<'_>, instruction: &Instruction) -> Result<Option<Refusal>> {
    let mut instances = Vec::new();
    for (name, branch) in branch::all(cx.platform, cx.repo()).await? {
        let Some(basis) = branch.basis else { continue };
        let lines = basis.ledger.load(cx.platform).await?.0.into_values();
        instances.extend(lines.map(|line| (line.instance, name.clone())));
    }
    let picked = instruction.command.pick(instances.iter().map(|(id, name)| (id, name)));
    let branches: BTreeSet<_> = match picked {
        Ok(branches) => branches.into_iter().collect(),
        Err(unknown) => return Ok(Some(Refusal::NoSuchStack(unknown))),
    };
    match branches.first().filter(|_| branches.len() == 1) {
        Some(name) => branch::instruct(cx, name, instruction).await.map(|()| None),
        None => Ok(Some(Refusal::SeveralBranches)),
    }
}
