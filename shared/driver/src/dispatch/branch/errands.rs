//! Rollbacks and redeploys, asked for in a comment, in the console or by an operator.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::command::Verb;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::report::answer::{Answer, Refusal};
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::risk::Shown;
use stackhook_domain::workspace::{Instance, Workspace};

use super::commands::Judged;
use super::entry::{Consent, Intent};
use super::pins::Restoration;
use super::{Branch, Run, charter};
use crate::dispatch::access::Access;
use crate::dispatch::context::Timers;
use crate::dispatch::conversation::{Cue, Instruction, Page};
use crate::dispatch::preview::{Draft, Preview};
use crate::error::Result;
use crate::history::{Kind, Trail};
use crate::instance::Instances;
use crate::names::RunId;
use crate::record::peek;

const RECEIPTS_KEPT: usize = 10;

/// What an operator asks of a branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Errand {
    /// The number that its receipt will have.
    pub ticket: u64,
    pub trail: Trail,
    pub work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Redeploy(BTreeSet<Identity>),
    RollBack(BTreeMap<Identity, Restoration>),
}

/// Where an errand's instances came to rest, or why it was refused.
pub(crate) type Receipt = std::result::Result<Vec<(InstanceId, Stage)>, String>;

/// Someone who waits to hear how these instances end.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Awaited {
    asker: Asker,
    instances: BTreeMap<Identity, InstanceId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Asker {
    Comment(Cue),
    Ticket(u64),
}

impl Run<'_> {
    /// Takes up what operators have asked for.
    pub(super) async fn run_errands(&self, state: &mut Branch, timers: &mut Timers) -> Result<()> {
        while let (Some(stowed), Some(basis)) = (state.errands.first(), state.basis.clone()) {
            let Errand { ticket, trail, work } = stowed.load(self.cx.platform).await?;
            let Some(workspace) = self.workspace(state, &basis, timers).await? else { break };
            let begun = self.begin(state, &workspace, work, trail, Asker::Ticket(ticket)).await?;
            if let Err(refusal) = begun {
                state.give_receipt(ticket, Err(refusal.markdown(&self.cx.voice())));
            }
            state.errands.remove(0);
        }
        Ok(())
    }

    /// The comments `stackhook rollback` and `stackhook redeploy`.
    pub(super) async fn take_errand(
        &self,
        state: &mut Branch,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        let Instruction { cue, user, command, page } = instruction;
        let workspace = match &state.basis {
            Some(basis) => self.workspace_of(basis).await?,
            None => None,
        };
        let Some(workspace) = workspace else { return Ok(Err(Refusal::Broken)) };
        let ours = workspace.instances().iter().filter(|it| state.follows(it.id.target()));
        let mut chosen = match command.pick(ours.map(|instance| (&instance.id, instance))) {
            Ok(chosen) => chosen,
            Err(unknown) => return Ok(Err(Refusal::NoSuchStack(unknown))),
        };
        let request = cue.request();
        let (kind, work) = if command.verb == Verb::Redeploy {
            (Kind::Redeploy, Work::Redeploy(chosen.iter().map(|it| it.identity.clone()).collect()))
        } else {
            let versions = match page {
                Some(Page::Preview(number)) => self.what_was_previewed(*number).await?,
                _ => self.what_was_before(request, &chosen).await?,
            };
            match versions {
                Ok(versions) => {
                    chosen.retain(|instance| versions.contains_key(&instance.identity));
                    (Kind::Rollback, Work::RollBack(versions))
                }
                Err(refusal) => return Ok(Err(refusal)),
            }
        };
        if let Some(refusal) = self.outsider(state, &chosen, instruction).await? {
            return Ok(Err(refusal));
        }
        let trail = Trail { kind, request, asked_by: Some(user.login.clone()), ..Trail::default() };
        let names = chosen.iter().map(|instance| instance.id.clone()).collect();
        let answer = if kind == Kind::Redeploy { Answer::Redeploying } else { Answer::RollingBack };
        let begun = self.begin(state, &workspace, work, trail, Asker::Comment(*cue)).await?;
        Ok(begun.map(|()| answer(names)))
    }

    /// The versions in a rollback's plans, with what those show.
    async fn what_was_previewed(
        &self,
        number: u64,
    ) -> Result<Judged<BTreeMap<Identity, Restoration>>> {
        let key = RunId::Preview(self.cx.repo().clone(), number).key();
        let Some(preview) = peek::<Preview>(self.cx.platform, &key).await? else {
            return Ok(Err(Refusal::PageChanged));
        };
        let restore = |(identity, Draft { version, plan, .. }): (Identity, Draft)| match plan {
            Some(Ok(plan)) => Ok((identity, Restoration { version, shown: Shown::of(&plan) })),
            _ => Err(Refusal::NotPlanned(version.instance)),
        };
        Ok(preview.drafts.into_iter().map(restore).collect())
    }

    /// The earlier versions of those of `chosen` that `request` changed last.
    async fn what_was_before(
        &self,
        request: Option<u64>,
        chosen: &[&Instance],
    ) -> Result<Judged<BTreeMap<Identity, Restoration>>> {
        let identities = chosen.iter().map(|instance| instance.identity.clone()).collect();
        let records = Instances::read(self.cx.platform, identities).await?;
        let (mut versions, mut refusal) = (BTreeMap::new(), Refusal::NotLatest);
        for Instance { id, identity, .. } in chosen {
            let record = records.get(identity);
            if request.is_none() || record.brought_by != request {
                continue;
            }
            match record.fallback().cloned() {
                Some(version) => {
                    versions
                        .insert(identity.clone(), Restoration { version, shown: Shown::default() });
                }
                None => refusal = Refusal::NothingBefore(id.clone()),
            }
        }
        Ok(if versions.is_empty() { Err(refusal) } else { Ok(versions) })
    }

    /// The refusal, if the command's writer is not among the `appliers` of all of `chosen`.
    async fn outsider(
        &self,
        state: &Branch,
        chosen: &[&Instance],
        Instruction { user, .. }: &Instruction,
    ) -> Result<Option<Refusal>> {
        let (cx, mut access) = (&self.cx, Access::default());
        let authority = match state.is_default() {
            true => None,
            false => {
                let default = cx.forge.default_branch(cx.repo()).await?;
                Some(charter(cx.platform, cx.repo(), &default).await?)
            }
        };
        for instance in chosen {
            let entry = state.entries.get(&instance.identity).filter(|entry| !entry.is_live());
            let own = entry.map_or(&instance.rules, |entry| &entry.rules);
            let rules = authority.as_ref().map_or(own.clone(), |it| it.bind(own, instance, None));
            if !access.includes(cx, &rules.appliers, user).await? {
                return Ok(Some(Refusal::NotAnApplier(user.login.clone(), instance.id.clone())));
            }
        }
        Ok(None)
    }

    /// It reads first and changes the state last, so that a failure or a refusal changes nothing.
    async fn begin(
        &self,
        state: &mut Branch,
        workspace: &Workspace,
        work: Work,
        trail: Trail,
        asker: Asker,
    ) -> Result<Judged<()>> {
        let identities: BTreeSet<_> = match &work {
            Work::Redeploy(identities) => identities.clone(),
            Work::RollBack(versions) => versions.keys().cloned().collect(),
        };
        let records = Instances::read(self.cx.platform, identities.clone()).await?;
        let mut pins = BTreeMap::new();
        for identity in &identities {
            let instance =
                workspace.by_identity(identity).filter(|it| state.follows(it.id.target()));
            let (Some(instance), record) = (instance, records.get(identity)) else {
                return Ok(Err(Refusal::ChangedSince));
            };
            let name = || instance.id.clone();
            if let Some(request) = record.held_by(self.cx.repo()) {
                return Ok(Err(Refusal::Held(name(), request)));
            }
            match &work {
                Work::RollBack(versions) => {
                    let ours = record.is_owned_by(self.cx.repo(), &self.name);
                    let Some(Restoration { version, shown }) =
                        versions.get(identity).filter(|_| ours)
                    else {
                        return Ok(Err(Refusal::NothingBefore(name())));
                    };
                    let pin = self.pin_of(state, (instance, record), version, &trail).await?;
                    pins.insert(identity.clone(), (pin, shown.clone()));
                }
                Work::Redeploy(_) if !state.broken.is_empty() => return Ok(Err(Refusal::Broken)),
                Work::Redeploy(_) if !state.may_redeploy(identity) => {
                    return Ok(Err(Refusal::NotLive(name())));
                }
                Work::Redeploy(_) => {}
            }
        }
        let concerned = match work {
            Work::RollBack(_) => state.pin(workspace, pins, self.cx.now()),
            Work::Redeploy(_) => {
                state.reconsider(workspace, &identities, &identities, self.cx.now());
                identities.iter().for_each(|identity| state.redeploy(identity, &trail));
                identities
            }
        };
        let name = |identity: Identity| {
            let instance = workspace.by_identity(&identity)?.id.clone();
            Some((identity, instance))
        };
        let instances = concerned.into_iter().filter_map(name).collect();
        state.awaited.push(Awaited { asker, instances });
        Ok(Ok(()))
    }

    /// Tells those whose errands have come to rest.
    pub(super) fn report_errands(&self, state: &mut Branch) {
        for awaited in std::mem::take(&mut state.awaited) {
            match (state.stages_at_rest(&awaited), awaited.asker) {
                (None, _) => state.awaited.push(awaited),
                (Some(stages), Asker::Ticket(ticket)) => state.give_receipt(ticket, Ok(stages)),
                (Some(stages), Asker::Comment(cue)) => {
                    state.replies.push(&self.cx, cue, &Answer::Ended(stages));
                }
            }
        }
    }
}

impl Branch {
    /// A redeploy passes the rule `apply: manual`, so it must not carry a change along.
    fn may_redeploy(&self, identity: &Identity) -> bool {
        let entry = self.entries.get(identity);
        entry.is_none_or(|entry| entry.is_live() || (entry.intent.redeploy && entry.has_failed()))
    }

    fn redeploy(&mut self, identity: &Identity, trail: &Trail) {
        if let Some(entry) = self.entries.get_mut(identity) {
            entry.intent = Intent { redeploy: true, trail: trail.clone(), ..Intent::default() };
            (entry.consent, entry.last) = (entry.consent.max(Consent::Given), None);
        }
    }

    fn stages_at_rest(&self, awaited: &Awaited) -> Option<Vec<(InstanceId, Stage)>> {
        let mut stages = Vec::new();
        for (identity, instance) in &awaited.instances {
            let stage = match self.entries.get(identity) {
                // A later commit has found it live.
                None => Stage::Applied,
                Some(entry) => match entry.pin.as_ref().filter(|_| entry.rests_on_pin()) {
                    Some(pin) if pin.is_work_tree() => Stage::WorkTree(pin.version.commit.clone()),
                    Some(pin) => Stage::Pinned(pin.version.commit.clone()),
                    None => self.row(identity, entry).stage,
                },
            };
            let in_line = matches!(stage, Stage::Waiting(Wait::Instance(_) | Wait::Target(_)));
            if stage.is_moving() || (in_line && !self.crew.is_idle()) {
                return None;
            }
            stages.push((instance.clone(), stage));
        }
        Some(stages)
    }

    pub(super) fn give_receipt(&mut self, ticket: u64, receipt: Receipt) {
        self.receipts.push_back((ticket, receipt));
        self.receipts.drain(..self.receipts.len().saturating_sub(RECEIPTS_KEPT));
    }
}
