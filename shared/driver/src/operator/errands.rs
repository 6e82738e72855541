//! Rollbacks and redeploys. Each call returns at once, with a ticket to ask about later.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::command::Selection;
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::plan::Plan;
use stackhook_domain::report::Stage;
use stackhook_domain::risk::Shown;

use super::{choose, status};
use crate::Platform;
use crate::dispatch::branch::{self, Branch, Errand, Restoration, Work};
use crate::dispatch::inputs;
use crate::dispatch::preview::{Draft, Preview};
use crate::error::Result;
use crate::history::{self, Found, Kind, Trail};
use crate::instance::Instances;
use crate::names::{self, RunId};
use crate::record::{Stowed, created, notify, peek};

/// What a rollback would do to one instance.
#[derive(Clone, Debug)]
pub struct RollbackPlan {
    /// The instance.
    pub instance: InstanceId,
    /// The commit whose stored sources it would get.
    pub commit: Sha,
    /// The plan, or why there is none.
    pub plan: std::result::Result<Plan, String>,
}

/// A rollback or redeploy that the branches were told of.
#[derive(Clone, Debug)]
pub struct Ticket {
    /// What its receipts go by.
    pub number: u64,
    /// The branches that have a part in it.
    pub branches: Vec<String>,
}

/// Has a rollback of `stacks` planned: to the run `to`, or to what each was before its last change.
/// Returns the number for [`rollback_plans`] and [`roll_back`].
pub async fn plan_rollback(
    platform: &Platform,
    repo: &Repo,
    stacks: &Selection,
    to: Option<&str>,
) -> Result<Found<u64>> {
    let drafts = match draft(platform, repo, stacks, to).await? {
        Ok(drafts) => drafts,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let number = platform.clock.random();
    let key = RunId::Preview(repo.clone(), number).key();
    // No other record has this number, so the write meets no conflict.
    _ = platform.table.write(&[created(platform, &key, &Preview::new(drafts)).await?]).await?;
    platform.wake([key]).await?;
    Ok(Ok(number))
}

async fn draft(
    platform: &Platform,
    repo: &Repo,
    stacks: &Selection,
    to: Option<&str>,
) -> Result<Found<BTreeMap<Identity, Draft>>> {
    let branches = status(platform, repo).await?;
    let mut chosen = match choose(&branches, stacks) {
        Ok(chosen) => chosen,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let past = match to {
        None => None,
        Some(run) => match history::deployed(platform, repo, run).await? {
            Ok(past) => Some(past),
            Err(refusal) => return Ok(Err(refusal)),
        },
    };
    if let Some(past) = &past {
        chosen.retain(|(_, it)| it.identity == past.identity);
        if chosen.is_empty() {
            let (run, other) = (past.run, past.version.instance.label());
            return Ok(Err(format!(
                "the run {run} deployed {other}; name that stack, or another run"
            )));
        }
    }
    let all = branches.iter().flat_map(|branch| &branch.instances);
    let outputs: BTreeMap<_, _> =
        all.filter_map(|it| Some((&it.instance, &it.deployed.as_ref()?.outputs))).collect();
    let identities = chosen.iter().map(|(_, it)| it.identity.clone()).collect();
    let (records, mut drafts) = (Instances::read(platform, identities).await?, BTreeMap::new());
    for (branch, it) in chosen {
        let (name, record) = (it.instance.label(), records.get(&it.identity));
        if let Some(request) = it.held_by {
            return Ok(Err(format!(
                "request {request} holds {name}; `stackhook unlock` returns it to its branch's state"
            )));
        }
        let version = past.as_ref().map(|past| &past.version).or(record.fallback());
        let Some(version) = version.filter(|_| record.is_owned_by(repo, branch)) else {
            return Ok(Err(format!(
                "no earlier deployment of {name} is known; choose a run from `stackhook history` \
                 with --to, or revert the change"
            )));
        };
        let stored = version.desired.load(platform).await?.values;
        let draft = Draft {
            branch: branch.to_owned(),
            version: version.renamed(&it.instance),
            values: inputs::restated(&stored, |id, key| outputs.get(id)?.get(key).cloned()),
            memo: record.deployment.as_ref().map(|deployment| deployment.memo.clone()),
            plan: None,
            offered: false,
            upstream_pending: false,
        };
        drafts.insert(it.identity.clone(), draft);
    }
    Ok(Ok(drafts))
}

async fn preview(platform: &Platform, repo: &Repo, number: u64) -> Result<Option<Preview>> {
    peek(platform, &RunId::Preview(repo.clone(), number).key()).await
}

/// The plans of a rollback, once they are all made.
pub async fn rollback_plans(
    platform: &Platform,
    repo: &Repo,
    number: u64,
) -> Result<Option<Vec<RollbackPlan>>> {
    let plan = |Draft { version, plan, .. }| {
        Some(RollbackPlan { instance: version.instance, commit: version.commit, plan: plan? })
    };
    let preview = preview(platform, repo, number).await?;
    Ok(preview.and_then(|preview| preview.drafts.into_values().map(plan).collect()))
}

/// Carries out a rollback whose plans `by` has read. It does nothing riskier than they show.
pub async fn roll_back(
    platform: &Platform,
    repo: &Repo,
    number: u64,
    by: &str,
    reason: Option<&str>,
) -> Result<Found<Ticket>> {
    let Some(preview) = preview(platform, repo, number).await? else {
        return Ok(Err("the rollback's plan has expired; ask for it again".to_owned()));
    };
    let mut by_branch = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (identity, Draft { branch, version, plan, .. }) in preview.drafts {
        let Some(Ok(plan)) = plan else {
            let name = version.instance.label();
            return Ok(Err(format!("{name} has no plan, so nothing was rolled back")));
        };
        let restoration = Restoration { version, shown: Shown::of(&plan) };
        by_branch.entry(branch).or_default().insert(identity, restoration);
    }
    let work = by_branch.into_iter().map(|(branch, versions)| (branch, Work::RollBack(versions)));
    send(platform, repo, trail(Kind::Rollback, by, reason), work.collect()).await.map(Ok)
}

/// Has `stacks` deployed again, although nothing in Git changed.
pub async fn redeploy(
    platform: &Platform,
    repo: &Repo,
    stacks: &Selection,
    by: &str,
    reason: Option<&str>,
) -> Result<Found<Ticket>> {
    let mut by_branch = BTreeMap::<_, BTreeSet<_>>::new();
    match choose(&status(platform, repo).await?, stacks) {
        Ok(chosen) => chosen.into_iter().for_each(|(branch, it)| {
            by_branch.entry(branch.to_owned()).or_default().insert(it.identity.clone());
        }),
        Err(refusal) => return Ok(Err(refusal)),
    }
    let work = by_branch.into_iter().map(|(branch, chosen)| (branch, Work::Redeploy(chosen)));
    send(platform, repo, trail(Kind::Redeploy, by, reason), work.collect()).await.map(Ok)
}

fn trail(kind: Kind, by: &str, reason: Option<&str>) -> Trail {
    let (asked_by, reason) = (Some(by.to_owned()), reason.map(str::to_owned));
    Trail { kind, asked_by, reason, ..Trail::default() }
}

async fn send(
    platform: &Platform,
    repo: &Repo,
    trail: Trail,
    work: Vec<(String, Work)>,
) -> Result<Ticket> {
    let mut ticket = Ticket { number: platform.clock.random(), branches: Vec::new() };
    for (name, work) in work {
        let errand = Errand { ticket: ticket.number, trail: trail.clone(), work };
        let stowed = Stowed::new(platform, &errand, |d| names::notice(repo, d)).await?;
        let key = RunId::Branch(repo.clone(), name.clone()).key();
        notify::<Branch>(platform, &key, branch::Notice::Errand(stowed)).await?;
        ticket.branches.push(name);
    }
    Ok(ticket)
}

/// Where a ticket's instances have come to rest, or why it was refused. `None` while any moves.
pub async fn receipt(
    platform: &Platform,
    repo: &Repo,
    ticket: &Ticket,
) -> Result<Option<Found<Vec<(InstanceId, Stage)>>>> {
    let mut receipts = Vec::new();
    for name in &ticket.branches {
        let key = RunId::Branch(repo.clone(), name.clone()).key();
        let branch = peek::<Branch>(platform, &key).await?.unwrap_or_default();
        match branch.receipts.into_iter().find(|(number, _)| *number == ticket.number) {
            Some((_, receipt)) => receipts.push(receipt),
            None => return Ok(None),
        }
    }
    Ok(Some(receipts.into_iter().collect::<Found<Vec<_>>>().map(|stages| stages.concat())))
}
