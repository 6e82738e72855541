//! What people are told without asking: failures, drift, waits, and acts out of the ordinary.

pub(crate) mod herald;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::drift::{Change, Drift};
use stackhook_domain::ids::{InstanceId, Repo, Sha};
use stackhook_domain::report::drift::Finding;
use stackhook_domain::report::text::{cut, one_line};
use stackhook_domain::time::Timestamp;

pub(crate) use self::herald::{Delivery, announce};
use crate::Platform;
use crate::error::Result;
use crate::history::{Entry, Kind, Verdict};

const LONGEST_DETAIL: usize = 600;
/// More news at once than this is summed up.
const MOST_AT_ONCE: usize = 100;

/// What a notification is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matter {
    /// An apply, a branch's config or a drift check failed.
    Failure,
    /// An instance waits for a person, or for something that may take days.
    Wait,
    /// An instance is not as it was applied.
    Drift,
    /// This was done.
    Done(Kind),
}

impl Matter {
    /// Its name in what is published.
    pub fn word(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Wait => "wait",
            Self::Drift => "drift",
            Self::Done(kind) => kind.word(),
        }
    }
}

/// One piece of news. It holds no secret, but it does hold users' text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    /// The same for the same news.
    pub id: Digest,
    /// What it is about.
    pub matter: Matter,
    /// When it became known.
    pub at: Timestamp,
    /// Its repository.
    pub repo: Repo,
    /// The instance, if it concerns just one.
    pub instance: Option<InstanceId>,
    /// The commit behind it.
    pub commit: Option<Sha>,
    /// The request behind it.
    pub request: Option<u64>,
    /// Its entry in the history.
    pub run: Option<Digest>,
    /// Who asked for it.
    pub by: Option<String>,
    /// What happened, on one line.
    pub detail: String,
}

impl Notification {
    /// News that is the same wherever all of these but the time are.
    pub(crate) fn new(
        matter: Matter,
        repo: &Repo,
        instance: Option<&InstanceId>,
        commit: Option<&Sha>,
        detail: &str,
        at: Timestamp,
    ) -> Self {
        let id = Hasher::new("notification").field(matter.word()).field(repo.as_str());
        let id = id.field(instance.map_or("", InstanceId::as_str));
        let id = id.field(commit.map_or("", Sha::as_str)).field(detail).finish();
        let (repo, instance, commit) = (repo.clone(), instance.cloned(), commit.cloned());
        let detail = one_line(&cut(detail, LONGEST_DETAIL));
        Self { id, matter, at, repo, instance, commit, request: None, run: None, by: None, detail }
    }

    /// The news in `entry`. An ordinary apply that succeeded is none.
    pub(crate) fn of_entry(repo: &Repo, entry: &Entry) -> Option<Self> {
        let Entry { id, trail, instance, verdict, detail, operation, ended, .. } = entry;
        let (matter, detail) = match (verdict, trail.kind) {
            (Verdict::Failed, _) => (Matter::Failure, detail.clone().unwrap_or_default()),
            (_, Kind::Apply | Kind::Delete) => return None,
            (_, kind) => {
                let what = detail.as_deref().unwrap_or(verdict.word());
                let reason = trail.reason.as_ref().map(|reason| format!(" (reason: {reason})"));
                (Matter::Done(kind), format!("{what}{}", reason.unwrap_or_default()))
            }
        };
        let commit = operation.as_ref().map(|deed| deed.commit());
        let news = Self::new(matter, repo, instance.as_ref(), commit, &detail, *ended);
        // The branch tells of a failure too, and knows no run.
        let same = if matter == Matter::Failure { news.id } else { *id };
        Some(Self {
            id: same,
            request: trail.request,
            run: Some(*id),
            by: trail.asked_by.clone(),
            ..news
        })
    }
}

/// The news in a scan's findings. It names properties, and leaves their values out.
pub fn of_drift<'a>(
    repo: &Repo,
    findings: impl IntoIterator<Item = &'a Finding>,
    now: Timestamp,
) -> Vec<Notification> {
    let news = |Finding { instance, result, .. }: &Finding| {
        let new = |matter, detail: &str| {
            Notification::new(matter, repo, Some(instance), None, detail, now)
        };
        match result {
            Ok(drift) => new(Matter::Drift, &differences(drift)),
            // The cause may read differently at each scan.
            Err(cause) => Notification {
                id: new(Matter::Failure, "").id,
                ..new(Matter::Failure, &format!("It could not be checked for drift: {cause}"))
            },
        }
    };
    findings.into_iter().filter(|finding| finding.needs_attention()).map(news).collect()
}

fn differences(drift: &Drift) -> String {
    let mut all = BTreeSet::new();
    for resource in &drift.resources {
        let name = &resource.name;
        match &resource.change {
            Change::Deleted => all.extend([format!("{name} was deleted")]),
            Change::Modified(properties) if properties.is_empty() => {
                all.extend([format!("{name} differs")]);
            }
            Change::Modified(properties) => {
                all.extend(properties.iter().map(|it| format!("{name}.{} differs", it.path)));
            }
        }
    }
    Vec::from_iter(all).join(", ")
}

/// What a run has announced of a state that lasts, so that each thing is told once.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Told(BTreeSet<Digest>);

impl Told {
    /// Announces what is new in `current`, and forgets what is over. With no news it calls nothing.
    pub(crate) async fn tell(
        &mut self,
        platform: &Platform,
        repo: &Repo,
        mut current: Vec<Notification>,
    ) -> Result<()> {
        let ids = current.iter().map(|news| news.id).collect();
        current.retain(|news| !self.0.contains(&news.id));
        announce(platform, repo, summed_up(current)).await?;
        self.0 = ids;
        Ok(())
    }
}

fn summed_up(mut news: Vec<Notification>) -> Vec<Notification> {
    news.sort_by_key(|news| news.matter != Matter::Failure);
    let rest = news.split_off(MOST_AT_ONCE.min(news.len()));
    news.extend(rest.first().map(|first| Notification {
        instance: None,
        request: None,
        detail: format!("{} more need attention; `stackhook status` lists them.", rest.len()),
        ..first.clone()
    }));
    news
}
