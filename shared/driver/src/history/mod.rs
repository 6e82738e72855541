//! What was done to a repository's instances, by whom, and with what result.
//!
//! Each entry is one object that is written once. The table cannot hold them: a role that may
//! create an item may also replace it.

mod index;
mod log;
mod pages;
mod reading;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::plan::{Outputs, Plan};
use stackhook_domain::time::Timestamp;

pub(crate) use self::log::Account;
pub use self::log::{Log, LogState, Run, locate, log};
pub use self::pages::{Page, Transcript, page, transcript};
pub(crate) use self::reading::deployed;
pub use self::reading::{Query, entries, entry};
use crate::Platform;
use crate::error::Result;
use crate::instance::Version;
use crate::notification::{self, Notification};
use crate::record::encode;

/// What was looked for, or a sentence for whoever asked for it.
pub type Found<T> = std::result::Result<T, String>;

/// What was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An instance was deployed as Git has it.
    #[default]
    Apply,
    /// An instance that left the config was deleted.
    Delete,
    /// Drift was undone.
    Heal,
    /// An earlier version was deployed.
    Rollback,
    /// An instance was deployed although nothing in Git changed.
    Redeploy,
    /// An instance was deployed as someone's work tree has it.
    WorkTree,
    /// An apply passed a freeze, a window or a hold.
    Emergency,
    /// Applies were stopped.
    Freeze,
    /// A freeze was ended.
    Thaw,
    /// Healing was given up, because something keeps undoing it.
    Fight,
    /// A hold or a lock was ended by force.
    Unlock,
    /// A policy was waived.
    Waiver,
    /// An apply was asked for in the console.
    Confirm,
    /// A run was cancelled in the console.
    Cancel,
    /// A drift scan was started in the console.
    Scan,
}

impl Kind {
    /// Its name in JSON and for people.
    pub fn word(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Delete => "delete",
            Self::Heal => "heal",
            Self::Rollback => "rollback",
            Self::Redeploy => "redeploy",
            Self::WorkTree => "work_tree",
            Self::Emergency => "emergency",
            Self::Freeze => "freeze",
            Self::Thaw => "thaw",
            Self::Fight => "fight",
            Self::Unlock => "unlock",
            Self::Waiver => "waiver",
            Self::Confirm => "confirm",
            Self::Cancel => "cancel",
            Self::Scan => "scan",
        }
    }
}

/// Why something is done, and on whose word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    /// What it is.
    pub kind: Kind,
    /// The request that it comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<u64>,
    /// A login on the forge or, from the command line, an AWS principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_by: Option<String>,
    /// The logins of those who approved it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<String>,
    /// The reason that they gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// How it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It was done.
    Succeeded,
    /// It was not, or not wholly.
    Failed,
    /// A person stopped it while it deployed.
    Cancelled,
}

impl Verdict {
    /// Its name in JSON and for people.
    pub fn word(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// One thing that was done. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// For an operation, its token, which its role sessions are named after.
    pub id: Digest,
    /// What it was, and who stands behind it.
    pub trail: Trail,
    /// The instance, if it concerns just one.
    pub instance: Option<InstanceId>,
    /// When it began; for an operation, when it got the lock.
    pub started: Timestamp,
    /// When it ended.
    pub ended: Timestamp,
    /// How it ended.
    pub verdict: Verdict,
    /// A failure's cause, or what an event was.
    pub detail: Option<String>,
    /// What an operation did.
    pub operation: Option<Deed>,
}

/// What an operation did to its instance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deed {
    /// Where the instance lives.
    pub identity: Identity,
    /// The branch that its target follows.
    pub branch: String,
    /// Its whole plan, if it came as far.
    pub plan: Option<Plan>,
    /// The outputs that it left.
    pub outputs: Option<Outputs>,
    /// The engine's events, oldest first.
    pub log: Vec<String>,
    pub(crate) version: Version,
    /// The input digest; `None` for a deletion.
    pub(crate) input: Option<Digest>,
}

impl Deed {
    /// The commit that it deployed.
    pub fn commit(&self) -> &Sha {
        &self.version.commit
    }
}

/// Something that happened with no operation of its own.
#[derive(Clone, Debug)]
pub struct Event {
    /// The same each time that this event is noted.
    pub id: Digest,
    /// Its repository.
    pub repo: Repo,
    /// The instance, if it concerns just one.
    pub instance: Option<InstanceId>,
    /// One plain sentence.
    pub detail: String,
    /// What it was, and who stands behind it.
    pub trail: Trail,
}

/// Puts `event` on record and announces it. Noted twice, it is listed and announced once.
pub async fn note(platform: &Platform, event: &Event) -> Result<()> {
    let Event { id, repo, instance, detail, trail } = event.clone();
    let (now, verdict, detail) = (platform.now(), Verdict::Succeeded, Some(detail));
    let entry =
        Entry { id, trail, instance, started: now, ended: now, verdict, detail, operation: None };
    write(platform, &repo, &entry).await?;
    let news = Notification::of_entry(&repo, &entry).into_iter().collect();
    notification::announce(platform, &repo, news).await
}

/// Stores `entry`, and gives its object's name.
pub(crate) async fn write(platform: &Platform, repo: &Repo, entry: &Entry) -> Result<String> {
    let name = index::name(repo, entry);
    platform.objects.create(&name, encode(&name, entry)?.into_bytes().into()).await?;
    Ok(name)
}
