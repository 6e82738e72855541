//! What the command line reads of an installation, and asks of it.

mod compliance;
mod discovery;
mod errands;
mod freeze;

use std::collections::BTreeMap;

use stackhook_domain::command::{NoSuchStack, Selection};
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::plan::Outputs;
use stackhook_domain::policy::Ruling;
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::report::Stage;
use stackhook_domain::report::drift::Finding;
use stackhook_domain::rules::Freeze;
use stackhook_domain::time::Timestamp;

pub use self::compliance::{Compliance, compliance};
pub use self::discovery::{Discovered, DiscoveryStatus, Presence};
pub use self::errands::{
    RollbackPlan, Ticket, plan_rollback, receipt, redeploy, roll_back, rollback_plans,
};
pub use self::freeze::{freeze, freezes, thaw};
pub(crate) use self::freeze::{freeze_from_console, thaw_from_console};
use crate::Platform;
use crate::dispatch::branch;
use crate::dispatch::scan::{self, Scan};
pub use crate::dispatch::unlock::{Unlock, unlock};
use crate::error::Error;
use crate::history::{Found, Trail};
use crate::instance::Instances;
use crate::names::RunId;
use crate::record::{notify, peek};

/// A branch that targets follow.
#[derive(Clone, Debug)]
pub struct BranchStatus {
    /// Its name.
    pub name: String,
    /// Its head, as last seen.
    pub head: Option<Sha>,
    /// That head's errors. While there are any, `instances` are those of the last valid head.
    pub problems: Vec<Problem>,
    /// Its instances by name, with those that are still to be removed.
    pub instances: Vec<InstanceStatus>,
    /// Its entries with `discover`.
    pub discoveries: Vec<DiscoveryStatus>,
    /// The errors that the latest listings would give its config. While there are any, its targets
    /// stay as they were.
    pub rejected: Vec<Problem>,
}

/// One instance of a branch.
#[derive(Clone, Debug)]
pub struct InstanceStatus {
    /// Its name in the config.
    pub instance: InstanceId,
    /// Where it lives.
    pub identity: Identity,
    /// Where it stands in the branch's run. [`Stage::Applied`] if nothing is left to do.
    pub stage: Stage,
    /// Its last successful apply.
    pub deployed: Option<Deployed>,
    /// The request that holds it.
    pub held_by: Option<u64>,
    /// Whether an apply has its lock.
    pub locked: bool,
    /// What the last drift scan found, if it is not simply in order.
    pub drift: Option<Finding>,
    /// What stands in for the branch's sources.
    pub pin: Option<Pinned>,
    /// The latest freeze that covers it.
    pub freeze: Option<Freeze>,
    /// What the policies said of its last apply.
    pub rulings: Vec<Ruling>,
}

/// Stored sources that stand in for the branch's, until a commit changes the instance.
#[derive(Clone, Debug)]
pub struct Pinned {
    /// The commit that they are from.
    pub commit: Sha,
    /// When it was asked for.
    pub since: Timestamp,
    /// Who asked, and why.
    pub trail: Trail,
}

/// A successful apply.
#[derive(Clone, Debug)]
pub struct Deployed {
    /// The commit that it applied.
    pub commit: Sha,
    /// When it ended.
    pub at: Timestamp,
    /// The instance's outputs.
    pub outputs: Outputs,
    /// The address of its plan and log.
    pub result: String,
}

/// How far a drift scan is.
#[derive(Clone, Debug)]
pub enum ScanProgress {
    /// It is waiting to start, or running.
    Running {
        /// Instances done.
        checked: usize,
        /// Instances to go.
        left: usize,
    },
    /// It has ended, and the repository's issue is up to date.
    Ended {
        /// How many instances it checked.
        checked: usize,
        /// Those that are not simply in order.
        findings: Vec<Finding>,
        /// Those that it healed, and then found in order.
        healed: Vec<InstanceId>,
    },
}

/// The branches of `repo` that have had a config. None if the installation does not know it.
pub async fn status(platform: &Platform, repo: &Repo) -> Result<Vec<BranchStatus>, Error> {
    let scan = peek::<Scan>(platform, &RunId::Scan(repo.clone()).key()).await?;
    let mut findings = scan.map(|scan| scan.findings).unwrap_or_default();
    let (freezes, mut branches) = (platform.freezes(repo).await?, Vec::new());
    for (name, branch) in branch::all(platform, repo).await? {
        let mut stages = BTreeMap::new();
        if let Some(basis) = &branch.basis {
            let lines = basis.ledger.load(platform).await?.0.into_iter();
            stages
                .extend(lines.map(|(identity, line)| (identity, (line.instance, Stage::Applied))));
        } else if branch.broken.is_empty() {
            continue;
        }
        for (identity, entry) in &branch.entries {
            let stage = entry.stage(identity, &branch.crew);
            if !stage.is_good() {
                stages.insert(identity.clone(), (entry.instance.clone(), stage));
            } else if entry.pin.is_some() {
                // A work tree may have made what no commit has.
                stages.insert(identity.clone(), (entry.instance.clone(), Stage::Applied));
            }
        }
        let records = Instances::read(platform, stages.keys().cloned().collect()).await?;
        let mut instances = Vec::new();
        for (identity, (instance, stage)) in stages {
            let record = records.get(&identity);
            let ours = record.owner.as_ref().is_some_and(|owner| owner.repo == *repo);
            let deployed = record.deployment.as_ref().filter(|_| ours).map(|deployment| Deployed {
                commit: deployment.version.commit.clone(),
                at: deployment.at,
                outputs: deployment.outputs.clone(),
                result: platform.objects.address(
                    &deployment.record.clone().unwrap_or_else(|| deployment.operation.result(repo)),
                ),
            });
            let (held_by, locked) = (record.held_by(repo), record.lock_holder().is_some());
            let drift = findings.remove(&identity);
            let pin = branch.entries.get(&identity).and_then(|entry| entry.pin.as_ref());
            let pin = pin.map(|pin| Pinned {
                commit: pin.version.commit.clone(),
                since: pin.since,
                trail: pin.trail.clone(),
            });
            let freeze = freezes.of(&instance).cloned();
            let failed = branch.entries.get(&identity).and_then(|entry| entry.rulings_of_failure());
            let live = record.deployment.as_ref().filter(|_| ours).map(|it| it.rulings.as_slice());
            let rulings = failed.or(live).unwrap_or_default().to_vec();
            instances.push(InstanceStatus {
                rulings,
                instance,
                identity,
                stage,
                deployed,
                held_by,
                locked,
                drift,
                pin,
                freeze,
            });
        }
        instances.sort_by(|a, b| a.instance.cmp(&b.instance));
        branches.push(BranchStatus {
            discoveries: discovery::discoveries(&branch),
            rejected: branch.rejected,
            name,
            head: branch.head,
            problems: branch.broken,
            instances,
        });
    }
    Ok(branches)
}

/// The instances that `stacks` names, each with its branch.
fn choose<'a>(
    branches: &'a [BranchStatus],
    stacks: &Selection,
) -> Found<Vec<(&'a str, &'a InstanceStatus)>> {
    if stacks.is_everything() {
        return Err("name at least one stack".to_owned());
    }
    let all = branches.iter().flat_map(|branch| {
        branch.instances.iter().map(|it| (&it.instance, (branch.name.as_str(), it)))
    });
    stacks.pick(all).map_err(|NoSuchStack { pattern, nearest }| {
        let advice = match nearest {
            Some(nearest) => format!("did you mean {}?", quoted(&nearest)),
            None => "`stackhook status` lists them".to_owned(),
        };
        format!("no stack matches {}; {advice}", quoted(&pattern))
    })
}

/// Starts a drift scan of `repo`, and returns the ticket for [`scan_progress`].
pub async fn start_scan(platform: &Platform, repo: &Repo) -> Result<u64, Error> {
    let ticket = platform.clock.random();
    let notice = scan::Notice::Start { ticket: Some(ticket) };
    notify::<Scan>(platform, &RunId::Scan(repo.clone()).key(), notice).await?;
    Ok(ticket)
}

/// How far the scan with this ticket is.
pub async fn scan_progress(
    platform: &Platform,
    repo: &Repo,
    ticket: u64,
) -> Result<ScanProgress, Error> {
    let scan = peek::<Scan>(platform, &RunId::Scan(repo.clone()).key()).await?.unwrap_or_default();
    if scan.served.contains(&ticket) {
        let findings = scan.findings.into_values().collect();
        return Ok(ScanProgress::Ended { checked: scan.checked, findings, healed: scan.healed });
    }
    let progress = scan.current.map(|round| (round.checked, round.left()));
    let (checked, left) = progress.unwrap_or_default();
    Ok(ScanProgress::Running { checked, left })
}
