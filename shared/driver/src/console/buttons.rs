//! Storing what a button asks for, and reading what became of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{InstanceId, Repo};
use stackhook_domain::time::Timestamp;

use super::RunName;
use crate::Platform;
use crate::dispatch::button::Press;
use crate::error::Result;
use crate::names::RunId;
use crate::ports::forge::User;
use crate::record::{created, peek};

/// With no more marks than this a wish fits in its item, and the console writes no object.
pub const MOST_MARKS: usize = 500;

/// What a button asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wish {
    /// What `stackhook apply` does, for lines that must still be as the page showed them.
    Confirm {
        /// Their run.
        run: RunName,
        /// Their [`confirm`](super::Line::confirm) marks.
        marks: BTreeSet<Digest>,
        /// When the page was made.
        seen: Timestamp,
    },
    /// What `stackhook cancel` does.
    Cancel {
        /// The run.
        run: RunName,
        /// The [`cancel`](super::Line::cancel) marks of its lines.
        marks: BTreeSet<Digest>,
    },
    /// Plan a rollback, which changes nothing.
    PlanRollback {
        /// Of this instance.
        instance: InstanceId,
        /// To what this run deployed; otherwise to what it was before its last change.
        to: Option<Digest>,
    },
    /// Carry out a rollback that was planned.
    RollBack {
        /// [`Pressed::preview`].
        preview: u64,
    },
    /// Stop applies and heals.
    Freeze {
        /// A name or a glob; `None` is every stack.
        stacks: Option<String>,
        /// Why.
        reason: String,
    },
    /// Lift a freeze that was set in the console.
    Thaw {
        /// As the freeze was given.
        stacks: Option<String>,
    },
    /// Scan for drift.
    Scan,
}

/// One answer to a wish.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Said {
    /// As a comment would have it: names are in backticks.
    pub text: String,
    /// Whether nothing was done.
    pub refused: bool,
    /// The instance, if it concerns just one.
    pub instance: Option<InstanceId>,
}

/// A wish, and what has come of it so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pressed {
    /// Whose it is.
    pub user: User,
    /// What it asks for.
    pub wish: Wish,
    /// When it was stored.
    pub at: Timestamp,
    /// Oldest first. A rollback that began has a second one, once it has come to rest.
    pub answers: Vec<Said>,
    /// For a planned rollback: the number for [`rollback_plans`](crate::operator::rollback_plans).
    pub preview: Option<u64>,
    /// Why the last attempt to judge it failed. Another follows, unless it is too old by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setback: Option<String>,
}

/// Stores the wish of `user`, who the forge has just said they are. Returns its number.
pub async fn press(platform: &Platform, repo: &Repo, user: User, wish: Wish) -> Result<u64> {
    let number = platform.clock.random();
    let key = RunId::Command(repo.clone(), number).key();
    let pressed = Pressed {
        user,
        wish,
        at: platform.now(),
        answers: Vec::new(),
        preview: None,
        setback: None,
    };
    // No other record has this number, so the write meets no conflict.
    _ = platform.table.write(&[created(platform, &key, &Press::new(pressed)).await?]).await?;
    // It is stored with a due time, so it will be carried out, and must not read as a failure.
    if let Err(error) = platform.wake([key]).await {
        tracing::warn!(%error, "the command is left to the scheduler");
    }
    Ok(number)
}

/// The wish with this number, unless it has expired.
pub async fn pressed(platform: &Platform, repo: &Repo, number: u64) -> Result<Option<Pressed>> {
    let key = RunId::Command(repo.clone(), number).key();
    Ok(peek::<Press>(platform, &key).await?.map(|press| press.pressed))
}
