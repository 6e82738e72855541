//! An operation's log, while it runs and afterwards.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stackhook_domain::command::Selection;
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::plan::Outputs;
use stackhook_domain::problem::quoted;
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::time::Timestamp;

use super::index::Index;
use super::reading::{digits, entry, select};
use super::{Entry, Found, Verdict};
use crate::error::Result;
use crate::instance::Instances;
use crate::names::OperationId;
use crate::operation::{self, Ending, Operation};
use crate::record::{get_object, peek};
use crate::{Platform, operator};

/// An operation that [`locate`] has found.
#[derive(Clone, Copy, Debug)]
pub struct Run(pub(super) OperationId);

impl Run {
    /// Its token.
    pub fn id(self) -> Digest {
        self.0.token()
    }
}

/// What an operation has said so far.
#[derive(Clone, Debug)]
pub struct Log {
    /// Its instance, if that is still known.
    pub instance: Option<InstanceId>,
    /// Where it stands.
    pub state: LogState,
    /// The engine's events, oldest first. They are stored when it ends.
    pub events: Vec<String>,
    /// What its tool has printed, with the tool's own control codes. Empty if it runs none.
    pub tool: Arc<[u8]>,
}

/// Where an operation stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogState {
    /// It is at this stage.
    Running(Stage),
    /// It is over, with a failure's cause or another remark.
    Ended(Verdict, Option<String>),
}

/// What is kept of an operation that has no entry in the history.
#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    pub instance: InstanceId,
    pub identity: Identity,
    pub commit: Sha,
    pub ended: Timestamp,
    pub result: Ending,
    pub outputs: Option<Outputs>,
    pub log: Vec<String>,
}

/// The operation that `subject` names: a run, or an instance, for its present or last apply.
pub async fn locate(platform: &Platform, repo: &Repo, subject: &str) -> Result<Found<Run>> {
    let Some(digits) = digits(subject) else { return latest(platform, repo, subject).await };
    if let Some(token) = whole(&digits) {
        for id in [OperationId::Apply(token), OperationId::Plan(token)] {
            let is_open = |operation: Operation| match operation {
                Operation::Open(work) => work.order.run.repo() == repo,
                Operation::Ended(_) => false,
            };
            if peek(platform, &id.key()).await?.is_some_and(is_open)
                || platform.objects.get(&id.result(repo)).await?.is_some()
            {
                return Ok(Ok(Run(id)));
            }
        }
    }
    Ok(match entry(platform, repo, subject).await? {
        Ok(Entry { id, operation: Some(_), .. }) => Ok(Run(OperationId::Apply(id))),
        Ok(Entry { id, trail, .. }) => Err(format!(
            "{id} ({}) ran nothing, so it has no log; `stackhook history --run {id}` shows it",
            trail.kind.word()
        )),
        // A stack may be called `facade`.
        Err(unknown) => latest(platform, repo, subject).await?.map_err(|_| unknown),
    })
}

fn whole(digits: &str) -> Option<Digest> {
    let digest: Digest = serde_json::from_value(digits.into()).ok()?;
    (digest.to_string() == digits).then_some(digest)
}

async fn latest(platform: &Platform, repo: &Repo, stack: &str) -> Result<Found<Run>> {
    let stacks = Selection(vec![stack.to_owned()]);
    let branches = operator::status(platform, repo).await?;
    let known: Vec<_> = branches.iter().flat_map(|branch| &branch.instances).collect();
    let chosen = select(&stacks, known.iter().map(|status| &status.instance));
    if let [first, second, ..] = Vec::from_iter(&chosen).as_slice() {
        let count = chosen.len();
        return Ok(Err(format!(
            "{} names {count} instances, such as {first} and {second}; choose one",
            quoted(stack)
        )));
    }
    // Under a new physical name, an instance has two identities for a while.
    let locked = known.iter().filter(|status| status.locked && chosen.contains(&status.instance));
    let locked = Instances::read(platform, locked.map(|it| it.identity.clone()).collect()).await?;
    let mut records = locked.into_snapshots().into_values();
    if let Some(id) = records.find_map(|record| Some(record.value.lock_holder()?.operation)) {
        return Ok(Ok(Run(id)));
    }
    let mut index = Index::of(platform, repo);
    while let Some(lines) = index.next_page().await? {
        let chosen = select(&stacks, lines.iter().filter_map(|line| line.instance.as_ref()));
        for line in &lines {
            if line.instance.as_ref().is_some_and(|id| chosen.contains(id))
                && let Some(Entry { id, operation: Some(_), .. }) =
                    get_object(platform, &line.object).await?
            {
                return Ok(Ok(Run(OperationId::Apply(id))));
            }
        }
    }
    Ok(Err(format!(
        "the history of {repo} has no apply of {}; `stackhook history` lists those it has",
        quoted(stack)
    )))
}

/// The log of `run` as it is now.
pub async fn log(platform: &Platform, repo: &Repo, Run(id): Run) -> Result<Log> {
    let (instance, state, events) = match peek(platform, &id.key()).await? {
        Some(Operation::Open(work)) => {
            let stage = match (work.stage, id) {
                (operation::Stage::Queued(Some(ahead)), _) => Stage::Waiting(ahead),
                (operation::Stage::Running(at), OperationId::Plan(_)) => Stage::Planning(at.note),
                (operation::Stage::Running(at), OperationId::Apply(_)) => Stage::Applying(at.note),
                (operation::Stage::Queued(None), _) => Stage::Waiting(Wait::Turn),
            };
            (Some(work.order.version.instance), LogState::Running(stage), Vec::new())
        }
        Some(Operation::Ended(ending)) => afterwards(platform, repo, id, Some(*ending)).await?,
        None => afterwards(platform, repo, id, None).await?,
    };
    // Read last, so that the log of an operation that has ended is whole.
    let tool = platform.objects.get(&id.log(repo)).await?.unwrap_or_default();
    Ok(Log { instance, state, events, tool })
}

async fn afterwards(
    platform: &Platform,
    repo: &Repo,
    id: OperationId,
    ending: Option<Ending>,
) -> Result<(Option<InstanceId>, LogState, Vec<String>)> {
    if let Some(Account { instance, result, log, .. }) =
        get_object(platform, &id.result(repo)).await?
    {
        return Ok((Some(instance), ended(Some(result)), log));
    }
    Ok(match entry(platform, repo, &id.token().to_string()).await? {
        Ok(Entry { instance, verdict, detail, operation, .. }) => {
            let events = operation.map(|deed| deed.log).unwrap_or_default();
            (instance, LogState::Ended(verdict, detail), events)
        }
        Err(_) => (None, ended(ending), Vec::new()),
    })
}

pub(super) fn ended(ending: Option<Ending>) -> LogState {
    let unchanged = |why: String| LogState::Ended(Verdict::Cancelled, Some(why));
    match ending {
        Some(Ending::Failed { cause, .. } | Ending::Unhealthy { cause, .. }) => {
            LogState::Ended(Verdict::Failed, Some(cause))
        }
        Some(
            Ending::Planned(_) | Ending::Checked(_) | Ending::Surveyed(_) | Ending::Applied { .. },
        ) => LogState::Ended(Verdict::Succeeded, None),
        Some(Ending::UpToDate) => {
            LogState::Ended(Verdict::Succeeded, Some("It was applied already.".to_owned()))
        }
        Some(Ending::Unconfirmed { gate, .. }) => {
            unchanged(format!("It changed nothing, and waits for a command: {gate}."))
        }
        _ => unchanged("It ended before it changed anything.".to_owned()),
    }
}
