//! How other runs read a branch's record, and leave it notices.

use std::collections::BTreeSet;

use stackhook_domain::ids::{Identity, Repo};

use super::{Basis, Branch, Handover, Notice};
use crate::Platform;
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Context;
use crate::dispatch::conversation::Instruction;
use crate::error::Result;
use crate::names::{self, RunId};
use crate::record::{Stowed, notify, peek, state_of};

/// A branch's last valid head.
pub(in crate::dispatch) async fn basis(
    platform: &Platform,
    repo: &Repo,
    name: &str,
) -> Result<Option<Basis>> {
    let key = RunId::Branch(repo.clone(), name.to_owned()).key();
    Ok(peek::<Branch>(platform, &key).await?.and_then(|branch| branch.basis))
}

/// The charter of a branch's last valid head; an empty one if it has had none.
pub(in crate::dispatch) async fn charter(
    platform: &Platform,
    repo: &Repo,
    name: &str,
) -> Result<Charter> {
    Ok(basis(platform, repo, name).await?.map(|basis| basis.charter).unwrap_or_default())
}

/// The instances that a branch has pinned.
pub(in crate::dispatch) async fn pinned(
    cx: &Context<'_>,
    name: &str,
) -> Result<BTreeSet<Identity>> {
    let key = RunId::Branch(cx.repo().clone(), name.to_owned()).key();
    let entries = peek::<Branch>(cx.platform, &key).await?.unwrap_or_default().entries.into_iter();
    Ok(entries.filter(|(_, entry)| entry.pin.is_some()).map(|(identity, _)| identity).collect())
}

/// Every branch of `repo` that has a record, by name.
pub(crate) async fn all(platform: &Platform, repo: &Repo) -> Result<Vec<(String, Branch)>> {
    let mut branches = Vec::new();
    for (key, item) in platform.table.list(&names::branches(repo)).await? {
        branches.extend(state_of(platform, &key, &item).await?.map(|branch| (key.name, branch)));
    }
    Ok(branches)
}

/// Has the branch `name` converge `identities`.
pub(in crate::dispatch) async fn recheck(
    cx: &Context<'_>,
    name: &str,
    identities: &BTreeSet<Identity>,
) -> Result<()> {
    let stowed = Stowed::new(cx.platform, identities, |d| names::notice(cx.repo(), d)).await?;
    tell(cx, name, Notice::Recheck(stowed)).await
}

pub(in crate::dispatch) async fn hand_over(
    cx: &Context<'_>,
    name: &str,
    handover: &Handover,
) -> Result<()> {
    let stowed = Stowed::new(cx.platform, handover, |d| names::notice(cx.repo(), d)).await?;
    tell(cx, name, Notice::Merged(stowed)).await
}

pub(in crate::dispatch) async fn instruct(
    cx: &Context<'_>,
    name: &str,
    instruction: &Instruction,
) -> Result<()> {
    tell(cx, name, Notice::Instruction(instruction.clone())).await
}

async fn tell(cx: &Context<'_>, name: &str, notice: Notice) -> Result<()> {
    let key = RunId::Branch(cx.repo().clone(), name.to_owned()).key();
    notify::<Branch>(cx.platform, &key, notice).await
}
