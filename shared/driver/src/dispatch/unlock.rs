//! `stackhook unlock` on the command line: ends holds and locks from outside, and on record.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::command::{NoSuchStack, Selection};
use stackhook_domain::digest::Hasher;
use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::name::Name;
use stackhook_domain::problem::quoted;

use super::branch::{self, Branch};
use super::request::{self, RequestRecord};
use crate::error::Result;
use crate::history::{self, Event, Found, Kind, Trail};
use crate::instance::{InstanceRecord, Instances};
use crate::names::{self, RunId};
use crate::operation::eviction::evict;
use crate::record::{Stowed, notify, update};
use crate::{Platform, operator};

/// An operator's wish to free instances.
#[derive(Clone, Debug)]
pub struct Unlock {
    /// Their names. One that no branch has goes by its identity, `ACCOUNT/REGION/ENGINE/NAME`.
    pub stacks: Selection,
    /// Whether to abandon an apply that has the lock.
    pub force: bool,
    /// What the installation is called in comments.
    pub installation: Name,
    /// Who asks.
    pub by: String,
    /// Why.
    pub reason: String,
}

/// Ends the holds and locks that `wish` names, and says what it did to each instance.
/// A refusal changes nothing.
pub async fn unlock(
    platform: &Platform,
    repo: &Repo,
    wish: &Unlock,
) -> Result<Found<Vec<(InstanceId, String)>>> {
    let chosen = match choose(platform, repo, &wish.stacks).await? {
        Ok(chosen) => chosen,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let records = Instances::read(platform, chosen.keys().cloned().collect()).await?;
    let mut taken = Vec::new();
    for (identity, instance) in &chosen {
        let record = records.get(identity);
        if record.owner.as_ref().is_some_and(|owner| owner.repo != *repo) {
            continue;
        }
        if let Some(claim) = record.lock_holder().filter(|_| !wish.force) {
            return Ok(Err(format!(
                "the run {} is applying {}. The comment `{} cancel` stops it safely; \
                 --force abandons it, and what it started goes on unwatched",
                claim.operation.token(),
                instance.label(),
                wish.installation
            )));
        }
        if record.lock_holder().is_some() || record.held_by(repo).is_some() {
            taken.push((identity, instance, record));
        }
    }
    let mut done = Vec::new();
    for (identity, instance, record) in taken {
        let what = free(platform, repo, wish, (identity, instance), record).await?;
        done.push((instance.clone(), what));
    }
    Ok(Ok(done))
}

async fn choose(
    platform: &Platform,
    repo: &Repo,
    stacks: &Selection,
) -> Result<Found<BTreeMap<Identity, InstanceId>>> {
    let branches = operator::status(platform, repo).await?;
    let known: Vec<_> = branches.iter().flat_map(|branch| &branch.instances).collect();
    let mut chosen = BTreeMap::new();
    for pattern in &stacks.0 {
        let candidates =
            known.iter().map(|it| (&it.instance, (it.identity.clone(), it.instance.clone())));
        let NoSuchStack { nearest, .. } = match Selection(vec![pattern.clone()]).pick(candidates) {
            Ok(picked) => {
                chosen.extend(picked);
                continue;
            }
            Err(unknown) => unknown,
        };
        let identity = Identity::new(pattern.as_str());
        let records = Instances::read(platform, [identity.clone()].into()).await?;
        let record = records.get(&identity);
        let Some(owner) = record.owner.as_ref().filter(|owner| owner.repo == *repo) else {
            let advice = match nearest {
                Some(nearest) => format!("did you mean {}?", quoted(&nearest)),
                None => "name one that only a request has as ACCOUNT/REGION/ENGINE/NAME".to_owned(),
            };
            return Ok(Err(format!("no branch has a stack {}; {advice}", quoted(pattern))));
        };
        let unnamed = || InstanceId::of(identity.name(), &owner.target);
        let instance = record.last_version().map_or_else(unnamed, |it| it.instance.clone());
        chosen.insert(identity, instance);
    }
    Ok(Ok(chosen))
}

async fn free(
    platform: &Platform,
    repo: &Repo,
    Unlock { by, reason, .. }: &Unlock,
    (identity, instance): (&Identity, &InstanceId),
    record: &InstanceRecord,
) -> Result<String> {
    let (request, lock) = (record.held_by(repo), record.lock_holder().map(|it| it.operation));
    let deeds = [
        lock.map(|id| format!("took the lock from the run {}", id.token())),
        request.map(|number| format!("ended the hold of request {number}")),
    ];
    let detail = deeds.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    let id = Hasher::new("unlock").field(platform.clock.random().to_be_bytes()).finish();
    let (asked_by, why) = (Some(by.clone()), Some(reason.clone()));
    let trail = Trail { kind: Kind::Unlock, request, asked_by, reason: why, ..Trail::default() };
    let (repo, instance) = (repo.clone(), Some(instance.clone()));
    let event = Event { id, repo, instance, detail, trail };
    // On record first, so that nothing is ever forced off the record.
    history::note(platform, &event).await?;
    if let Some(id) = lock {
        let cause = format!(
            "{by} took its lock by force: {reason}. It may still be deploying; the next apply \
             waits for it to settle."
        );
        evict(platform, identity, id, cause).await?;
    }
    if let Some((number, owner)) = request.zip(record.owner.as_ref()) {
        end_hold(platform, &owner.repo, &owner.branch, number, identity).await?;
    }
    Ok(event.detail)
}

/// The request is told first, so it finishes the work should the command die. It is not relied
/// on, because it may be stuck.
async fn end_hold(
    platform: &Platform,
    repo: &Repo,
    branch: &str,
    number: u64,
    identity: &Identity,
) -> Result<()> {
    let (key, notice) = (RunId::Request(repo.clone(), number).key(), identity.clone());
    notify::<RequestRecord>(platform, &key, request::Notice::Unlocked(notice)).await?;
    let release = |record: &mut InstanceRecord| record.release(repo, number);
    update(platform, &names::instance(identity), release).await?;
    let identities = BTreeSet::from([identity.clone()]);
    let stowed = Stowed::new(platform, &identities, |d| names::notice(repo, d)).await?;
    let key = RunId::Branch(repo.clone(), branch.to_owned()).key();
    notify::<Branch>(platform, &key, branch::Notice::Recheck(stowed)).await
}
