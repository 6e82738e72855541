//! Every instance of a repository, from a few records. Only those that are held are read one by one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackhook_domain::command::Selection;
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::plan::Outputs;
use stackhook_domain::policy::{self, Ruling, Standing};
use stackhook_domain::report::Stage;
use stackhook_domain::report::drift::Finding;
use stackhook_domain::rules::Freeze;
use stackhook_domain::time::Timestamp;

use crate::Platform;
use crate::dispatch::branch::{self, Branch};
use crate::dispatch::scan::Scan;
use crate::dispatch::{repo, request};
use crate::error::Result;
use crate::instance::Instances;
use crate::names::RunId;
use crate::operator::Pinned;
use crate::record::peek;

/// A repository at a glance.
#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// The branches that have had a config.
    pub branches: Vec<BranchBrief>,
    /// Their instances, by stack and then by target.
    pub instances: Vec<Brief>,
    /// The freezes that are in force.
    pub freezes: Vec<Freeze>,
    /// The drift scans.
    pub scan: ScanBrief,
}

/// A branch that targets follow.
#[derive(Clone, Debug)]
pub struct BranchBrief {
    /// Its name.
    pub name: Arc<str>,
    /// Its head, as last seen.
    pub head: Option<Sha>,
    /// How many errors that head has.
    pub errors: usize,
}

/// A repository's drift scans.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanBrief {
    /// When the last one ended.
    pub ended: Option<Timestamp>,
    /// While one runs: the instances done, and those to go.
    pub progress: Option<(usize, usize)>,
}

/// One instance.
#[derive(Clone, Debug)]
pub struct Brief {
    /// Its name in the config.
    pub instance: InstanceId,
    /// Where it lives.
    pub identity: Identity,
    /// The branch that its target follows.
    pub branch: Arc<str>,
    /// Where it stands in that branch's run. [`Stage::Applied`] if nothing is left to do.
    pub stage: Stage,
    /// Where those live that it comes after.
    pub upstreams: Vec<Identity>,
    /// What the last drift scan found, if it is not simply in order.
    pub drift: Option<Box<Finding>>,
    /// The request that holds it.
    pub held_by: Option<u64>,
    /// What stands in for the branch's sources.
    pub pin: Option<Box<Pinned>>,
    /// Whether a freeze covers it.
    pub frozen: bool,
    /// The worst that a policy said of its last apply, unless all found it compliant.
    pub breach: Option<Standing>,
}

/// What only an instance's own record says.
#[derive(Clone, Debug, Default)]
pub struct Detail {
    /// Its last successful apply.
    pub live: Option<Live>,
    /// The operation that has its lock.
    pub running: Option<Digest>,
    /// The commit that a rollback would put back.
    pub fallback: Option<Sha>,
}

/// A successful apply.
#[derive(Clone, Debug)]
pub struct Live {
    /// The commit that it applied.
    pub commit: Sha,
    /// When it ended.
    pub at: Timestamp,
    /// Its operation.
    pub operation: Digest,
    /// The instance's outputs.
    pub outputs: Outputs,
    /// What the policies said of its plan.
    pub rulings: Vec<Ruling>,
}

/// The repositories that have had a config.
pub async fn repositories(platform: &Platform) -> Result<BTreeSet<Repo>> {
    repo::all_known(platform).await
}

/// All that `repo` deploys.
pub async fn overview(platform: &Platform, repo: &Repo) -> Result<Overview> {
    let scan = RunId::Scan(repo.clone()).key();
    let ((branches, mut instances), scan, freezes, held) = futures::try_join!(
        branches(platform, repo),
        peek::<Scan>(platform, &scan),
        platform.freezes(repo),
        held(platform, repo),
    )?;
    let mut scan = scan.unwrap_or_default();
    for brief in &mut instances {
        brief.drift = scan.findings.remove(&brief.identity).map(Box::new);
        if let Some((request, breach)) = held.get(&brief.identity) {
            (brief.held_by, brief.breach) = (Some(*request), *breach);
        }
    }
    for freeze in &freezes.0 {
        // Picking compiles the glob once, and not once for each instance.
        let all = instances.iter_mut().map(|brief| (&brief.instance, &mut brief.frozen));
        let covered = Selection(Vec::from_iter(freeze.stacks.clone())).pick(all);
        covered.into_iter().flatten().for_each(|frozen| *frozen = true);
    }
    instances.sort_by(|a, b| order(a).cmp(&order(b)));
    let progress = scan.current.map(|round| (round.checked, round.left()));
    let scan = ScanBrief { ended: scan.ended, progress };
    Ok(Overview { branches, instances, freezes: freezes.0, scan })
}

fn order(brief: &Brief) -> (&str, &str) {
    (brief.instance.stack(), brief.instance.target())
}

async fn branches(platform: &Platform, repo: &Repo) -> Result<(Vec<BranchBrief>, Vec<Brief>)> {
    let (mut branches, mut instances) = (Vec::new(), Vec::new());
    for (name, branch) in branch::all(platform, repo).await? {
        if branch.basis.is_some() || !branch.broken.is_empty() {
            let name = Arc::<str>::from(name);
            instances.extend(briefs(platform, &name, &branch).await?);
            branches.push(BranchBrief { name, head: branch.head, errors: branch.broken.len() });
        }
    }
    Ok((branches, instances))
}

async fn briefs(platform: &Platform, name: &Arc<str>, branch: &Branch) -> Result<Vec<Brief>> {
    let Some(basis) = &branch.basis else { return Ok(Vec::new()) };
    let ledger = basis.ledger.load(platform).await?.0;
    let leaving = branch.entries.iter().filter(|(identity, entry)| {
        let stays = entry.pin.is_some() || !entry.stage(identity, &branch.crew).is_good();
        stays && !ledger.contains_key(*identity)
    });
    let leaving: Vec<_> =
        leaving.map(|(identity, it)| (identity.clone(), it.instance.clone(), Vec::new())).collect();
    let wanted = ledger.into_iter().map(|(identity, it)| (identity, it.instance, it.upstreams));
    let brief = |(identity, instance, upstreams): (Identity, InstanceId, Vec<Identity>)| {
        let entry = branch.entries.get(&identity);
        let stage = entry.map(|entry| entry.stage(&identity, &branch.crew));
        let denied = entry.and_then(|entry| policy::breach(entry.rulings_of_failure()?));
        let pin = entry.and_then(|entry| entry.pin.as_ref()).map(|pin| Pinned {
            commit: pin.version.commit.clone(),
            since: pin.since,
            trail: pin.trail.clone(),
        });
        Brief {
            stage: stage.filter(|stage| !stage.is_good()).unwrap_or(Stage::Applied),
            breach: denied.or_else(|| branch.breaches.get(&identity).copied()),
            pin: pin.map(Box::new),
            branch: name.clone(),
            drift: None,
            held_by: None,
            frozen: false,
            instance,
            identity,
            upstreams,
        }
    };
    Ok(wanted.chain(leaving).map(brief).collect())
}

/// A request knows what it may hold, and an instance's record who does.
async fn held(
    platform: &Platform,
    repo: &Repo,
) -> Result<BTreeMap<Identity, (u64, Option<Standing>)>> {
    let requests = request::open(platform, repo).await?;
    let claimed: BTreeSet<_> = requests.iter().flat_map(|(_, it)| it.holds()).cloned().collect();
    let records = Instances::read(platform, claimed.clone()).await?;
    let hold = |identity: Identity| {
        let record = records.get(&identity);
        Some((identity, (record.held_by(repo)?, record.breach())))
    };
    Ok(claimed.into_iter().filter_map(hold).collect())
}

/// The record of `identity`, if that is `repo`'s.
pub async fn detail(platform: &Platform, repo: &Repo, identity: &Identity) -> Result<Detail> {
    let records = Instances::read(platform, [identity.clone()].into()).await?;
    let record = records.get(identity);
    if record.owner.as_ref().is_none_or(|owner| owner.repo != *repo) {
        return Ok(Detail::default());
    }
    let live = record.deployment.as_ref().map(|deployment| Live {
        commit: deployment.version.commit.clone(),
        at: deployment.at,
        operation: deployment.operation.token(),
        outputs: deployment.outputs.clone(),
        rulings: deployment.rulings.clone(),
    });
    let running = record.lock_holder().map(|claim| claim.operation.token());
    Ok(Detail { live, running, fallback: record.fallback().map(|it| it.commit.clone()) })
}
