//! A repository's own record: it catches up on what no hook told of, and answers merge queues.

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::message::Message;

use super::Dispatcher;
use super::branch::{self, Branch};
use super::context::Context;
use super::library::Reading;
use super::request::{self, RequestRecord};
use super::scan::{self, Scan};
use super::statuses::{Address, Statuses, Verdict};
use crate::Platform;
use crate::error::Result;
use crate::names::{self, RunId};
use crate::ports::forge::{Activity, ForgeError, State};
use crate::record::{Leased, Next, Record, Stepper, notify, peek};

const NOTICES_AT_ONCE: usize = 25;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Repository {
    catch_up: bool,
    cursor: Option<String>,
    /// Commits of a merge queue that wait for their status.
    queued: Vec<Sha>,
    failures: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Notice {
    /// It has a config, so the schedules should know of it.
    Register,
    CatchUp,
    MergeQueue(Sha),
}

impl Record for Repository {
    type Notice = Notice;

    fn blank() -> Option<Self> {
        Some(Self::default())
    }

    fn absorb(&mut self, notice: Notice) {
        match notice {
            Notice::Register => {}
            Notice::CatchUp => self.catch_up = true,
            Notice::MergeQueue(commit) => self.queued.push(commit),
        }
    }
}

pub(super) struct Run<'a>(Context<'a>);

impl<'a> Run<'a> {
    pub(super) fn new(dispatcher: &'a Dispatcher, repo: Repo) -> Self {
        Self(Context::new(dispatcher, RunId::Repo(repo)))
    }
}

impl<'a> AsRef<Context<'a>> for Run<'a> {
    fn as_ref(&self) -> &Context<'a> {
        &self.0
    }
}

#[async_trait]
impl Stepper for Run<'_> {
    type Record = Repository;

    async fn pass(&self, record: &mut Leased<Repository>) -> Result<Next> {
        let (cx, state) = (&self.0, &mut record.state);
        while let Some(commit) = state.queued.last() {
            answer_merge_queue(cx, commit).await?;
            state.queued.pop();
        }
        if state.catch_up {
            let (hints, mut activity) = futures::try_join!(moved_branches(cx), async {
                Ok(cx.forge.activity(cx.repo(), state.cursor.as_deref()).await?)
            })?;
            cx.platform.hint(hints).await?;
            if state.cursor.is_none() {
                // The forge lists only what is open now, and a known request may have ended since.
                let known = cx.platform.table.list(&names::requests(cx.repo())).await?;
                activity
                    .requests
                    .extend(known.iter().filter_map(|(key, _)| key.name.parse::<u64>().ok()));
                activity.requests.sort_unstable();
                activity.requests.dedup();
            }
            pass_on(cx, &activity).await?;
            (state.catch_up, state.cursor) = (false, Some(activity.cursor));
        }
        Ok(Next::Idle)
    }

    fn failures(state: &mut Repository) -> &mut u32 {
        &mut state.failures
    }
}

/// Leaves notices, not hints: the cursor moves on, so nothing would make up for a lost message.
async fn pass_on(cx: &Context<'_>, activity: &Activity) -> Result<()> {
    let (platform, repo) = (cx.platform, cx.repo());
    let request = |number| RunId::Request(repo.clone(), number).key();
    for numbers in activity.requests.chunks(NOTICES_AT_ONCE) {
        try_join_all(numbers.iter().map(async |&number| {
            notify::<RequestRecord>(
                platform,
                &request(number),
                request::Notice::Look { head: None },
            )
            .await
        }))
        .await?;
    }
    for &thread in &activity.commented {
        match thread {
            Thread::Request(number) => {
                notify::<RequestRecord>(platform, &request(number), request::Notice::Comment)
                    .await?;
            }
            Thread::Issue(issue) => {
                for (key, _) in platform.table.list(&names::branches(repo)).await? {
                    notify::<Branch>(platform, &key, branch::Notice::Comment { issue }).await?;
                }
                let key = RunId::Scan(repo.clone()).key();
                notify::<Scan>(platform, &key, scan::Notice::Comment { issue }).await?;
            }
        }
    }
    Ok(())
}

/// It also has the branches list their targets again.
async fn moved_branches(cx: &Context<'_>) -> Result<Vec<Message>> {
    let (platform, repo) = (cx.platform, cx.repo());
    let default = cx.forge.default_branch(repo).await?;
    let charter = branch::charter(platform, repo, &default).await?;
    let followed: BTreeSet<_> = charter.branches().chain([&*default]).map(str::to_owned).collect();
    let mut hints = Vec::new();
    for branch in followed {
        let Some(commit) = cx.forge.branch_head(repo, &branch).await? else { continue };
        let key = RunId::Branch(repo.clone(), branch.clone()).key();
        let known = peek::<Branch>(platform, &key).await?;
        if known.as_ref().is_some_and(Branch::discovers) {
            notify::<Branch>(platform, &key, branch::Notice::Relist).await?;
        }
        if known.is_none_or(|known| known.head.as_ref() != Some(&commit)) {
            hints.push(Message::Push { repo: repo.clone(), branch, commit, pusher: None });
        }
    }
    Ok(hints)
}

/// The queue's requests were each planned as they would merge. What is left to check is that
/// together they make a valid config.
async fn answer_merge_queue(cx: &Context<'_>, commit: &Sha) -> Result<()> {
    let verdict = match cx.library.at(cx.repo(), commit).await {
        Ok(Reading::NoConfig) | Err(crate::Error::Forge(ForgeError::NotFound(_))) => return Ok(()),
        Ok(Reading::Invalid(problems)) => Verdict::broken(&problems),
        Ok(Reading::Workspace(_)) => Verdict::new(
            State::Success,
            "The merged config is valid; the plans are on the requests",
        ),
        Err(error) => return Err(error),
    };
    let branch = cx.forge.default_branch(cx.repo()).await?;
    let mut status = Statuses::default();
    status.open(commit);
    status.end(&verdict);
    status
        .post(cx, Address { name: &cx.name().plan_status(), request: None, branch: &branch })
        .await
}

/// The repositories that have a record.
pub(crate) async fn all_known(platform: &Platform) -> Result<BTreeSet<Repo>> {
    let records = platform.table.list(names::REPOS).await?;
    Ok(records.into_iter().map(|(key, _)| Repo::new(key.name)).collect())
}

/// The served repositories that the forge lists; those that are known while it cannot.
pub(super) async fn all_served(dispatcher: &Dispatcher) -> Result<BTreeSet<Repo>> {
    let mut repos = match dispatcher.forge.repositories().await {
        Ok(repos) => repos.into_iter().collect(),
        Err(error) => {
            if let ForgeError::Refused(_) = error {
                tracing::error!(metric = "ForgeRefused", %error, "the forge refuses the token");
            } else {
                tracing::warn!(%error, "the forge does not list its repositories");
            }
            all_known(&dispatcher.platform).await?
        }
    };
    repos.retain(|repo| dispatcher.settings.served.includes(repo));
    Ok(repos)
}
