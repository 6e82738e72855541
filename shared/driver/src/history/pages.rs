//! The history and its operations, a page at a time.

use futures::future::try_join_all;
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{InstanceId, Repo, Sha};
use stackhook_domain::plan::Plan;
use stackhook_domain::time::Timestamp;

use super::index::{self, Index};
use super::log::{ended, log};
use super::{Account, Entry, Log, LogState, Run};
use crate::Platform;
use crate::error::Result;
use crate::names::{self, OperationId};
use crate::operation::{self, Ending, Operation, Phase};
use crate::record::{get_object, peek};

/// A page reads no more names than this, however rare its instance is.
const MOST_NAMES: usize = 10_000;

/// Some entries, newest first.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The entries.
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there may be one.
    pub older: Option<String>,
}

/// Up to `limit` entries from `start` on: all, or those of one instance.
pub async fn page(
    platform: &Platform,
    repo: &Repo,
    instance: Option<&InstanceId>,
    start: Option<&str>,
    limit: usize,
) -> Result<Page> {
    let (mut index, mut read) = (Index::of(platform, repo).after(start), 0);
    let (mut objects, mut older) = (Vec::new(), None);
    while older.is_none()
        && let Some(lines) = index.next_page().await?
    {
        read += lines.len();
        let last = lines.last().map(|line| line.object.clone());
        let ours =
            lines.into_iter().filter(|it| instance.is_none() || it.instance.as_ref() == instance);
        objects.extend(ours.map(|line| line.object));
        if objects.len() > limit {
            objects.truncate(limit);
            older = objects.last().cloned();
        } else if read >= MOST_NAMES {
            older = last;
        }
    }
    let reads: Vec<_> = objects.iter().map(|name| get_object::<Entry>(platform, name)).collect();
    let entries = try_join_all(reads).await?.into_iter().flatten().collect();
    let older = older.and_then(|name| Some(name.strip_prefix(&names::history(repo))?.to_owned()));
    Ok(Page { entries, older })
}

/// An operation with its whole plan and its log.
#[derive(Clone, Debug)]
pub struct Transcript {
    /// Whether it only plans.
    pub plans: bool,
    /// Its commit.
    pub commit: Sha,
    /// Its plan, once it has one.
    pub plan: Option<Plan>,
    /// What it has said.
    pub log: Log,
    /// Its entry in the history, without the plan and the events.
    pub entry: Option<Entry>,
}

/// The operation of `repo` that has this token. `end` is when it ended, if that is known: then
/// the history is not searched. `None` also for one that stood back before it had a plan.
pub async fn transcript(
    platform: &Platform,
    repo: &Repo,
    token: Digest,
    end: Option<Timestamp>,
) -> Result<Option<Transcript>> {
    let tool = |id: OperationId| async move {
        Result::Ok(platform.objects.get(&id.log(repo)).await?.unwrap_or_default())
    };
    for id in [OperationId::Apply(token), OperationId::Plan(token)] {
        let (plans, record) = (id == OperationId::Plan(token), peek(platform, &id.key()).await?);
        let exists = record.is_some();
        if let Some(Operation::Open(work)) = record {
            if work.order.run.repo() != repo {
                return Ok(None);
            }
            let plan = match work.stage {
                operation::Stage::Running(progress) => match progress.phase {
                    Phase::Executing(plan) | Phase::Cancelling(plan) => Some(plan),
                    Phase::Preparing | Phase::Withdrawing(_) => None,
                },
                operation::Stage::Queued(_) => None,
            };
            let (commit, log) = (work.order.version.commit, log(platform, repo, Run(id)).await?);
            return Ok(Some(Transcript { plans, commit, plan, log, entry: None }));
        }
        if let Some(Account { instance, commit, result, log: events, .. }) =
            get_object(platform, &id.result(repo)).await?
        {
            let (plan, state) = (plan_of(&result), ended(Some(result)));
            let log = Log { instance: Some(instance), state, events, tool: tool(id).await? };
            return Ok(Some(Transcript { plans, commit, plan, log, entry: None }));
        }
        if plans && exists {
            return Ok(None);
        }
    }
    let Some(mut entry) = find(platform, repo, token, end).await? else { return Ok(None) };
    let Some(deed) = &mut entry.operation else { return Ok(None) };
    let (commit, plan, events) =
        (deed.commit().clone(), deed.plan.take(), std::mem::take(&mut deed.log));
    let (instance, state) =
        (entry.instance.clone(), LogState::Ended(entry.verdict, entry.detail.clone()));
    let log = Log { instance, state, events, tool: tool(OperationId::Apply(token)).await? };
    Ok(Some(Transcript { plans: false, commit, plan, log, entry: Some(entry) }))
}

fn plan_of(ending: &Ending) -> Option<Plan> {
    match ending {
        Ending::Planned(plan)
        | Ending::Applied { plan, .. }
        | Ending::Unconfirmed { plan, .. }
        | Ending::Unhealthy { plan, .. }
        | Ending::Failed { plan: Some(plan), .. } => Some(plan.clone()),
        _ => None,
    }
}

async fn find(
    platform: &Platform,
    repo: &Repo,
    token: Digest,
    end: Option<Timestamp>,
) -> Result<Option<Entry>> {
    let (start, id) = (end.map(index::age), token.to_string());
    let mut index = Index::of(platform, repo).after(start.as_deref());
    while let Some(lines) = index.next_page().await? {
        if let Some(line) = lines.iter().find(|line| line.id == id) {
            return get_object(platform, &line.object).await;
        }
    }
    Ok(None)
}
