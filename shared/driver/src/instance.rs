//! What stackhook knows of one physical instance: its owner, its lock, and what is applied.
//!
//! All of it is one item, so every change to it is atomic.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId, Repo, Sha};
use stackhook_domain::plan::Outputs;
use stackhook_domain::policy::{self, Ruling, Standing};
use stackhook_domain::report::Wait;
use stackhook_domain::time::Timestamp;

use crate::Platform;
use crate::error::Result;
use crate::names::{self, OperationId};
use crate::ports::engine::{Desired, Opaque};
use crate::record::{Snapshot, Stowed};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct InstanceRecord {
    pub owner: Option<Owner>,
    /// The input digest that was seen to be live. An apply clears it before it acts.
    pub applied: Option<Digest>,
    /// The last apply that succeeded.
    pub deployment: Option<Deployment>,
    /// An apply that began after it, and was not seen to succeed.
    pub attempt: Option<Version>,
    /// Who began the last apply.
    pub changed_by: Option<Origin>,
    /// The highest generation of the owner's branch that began an apply.
    pub generation: u64,
    pub hold: Option<Hold>,
    /// The operation that has the lock, then those that wait for it.
    pub queue: Vec<Claim>,
    /// The branch's versions from before the deployment, latest first, for a rollback.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Version>,
    /// Whether the deployment is a request's, and not known to be what it merged.
    pub unmerged: bool,
    /// The request behind the last change of its sources.
    pub brought_by: Option<u64>,
    /// Whether the last apply to begin was of a pin.
    pub restored: bool,
    /// Whether it was of a work tree.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unpushed: bool,
    /// Whether it was there before stackhook's first apply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub repo: Repo,
    pub branch: String,
    pub target: String,
}

/// An instance as one commit wants it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub instance: InstanceId,
    pub commit: Sha,
    pub source: Digest,
    pub desired: Stowed<Desired>,
}

impl Version {
    /// The same, under the name that its instance has now.
    pub(crate) fn renamed(&self, instance: &InstanceId) -> Self {
        Self { instance: instance.clone(), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deployment {
    /// The object with its entry in the history.
    #[serde(default)]
    pub record: Option<String>,
    pub version: Version,
    pub outputs: Outputs,
    pub memo: Opaque,
    pub operation: OperationId,
    pub at: Timestamp,
    /// What the policies said of its plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rulings: Vec<Ruling>,
}

/// Who wants an apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Branch {
        generation: u64,
    },
    Request {
        number: u64,
    },
    /// A scan, which found that what this apply left has drifted.
    Heal {
        of: OperationId,
    },
}

/// A request's claim on an instance that it applies before merging.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub request: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub operation: OperationId,
    /// How those behind it are told of it.
    pub seen_as: Wait,
}

impl InstanceRecord {
    /// Why `claimant` may not have this instance, if it may not.
    ///
    /// The default branch's config says which branch a target follows, so an instance may move
    /// with its target to another branch, but not to another branch's target.
    pub(crate) fn refusal(&self, identity: &Identity, claimant: &Owner) -> Option<String> {
        let Owner { repo, branch, target } = self.owner.as_ref()?;
        let whose = if *repo != claimant.repo {
            format!("the repository {repo}")
        } else if *branch != claimant.branch && *target != claimant.target {
            format!("the target {target}, which follows the branch {branch}")
        } else {
            return None;
        };
        Some(format!(
            "{} in {} belongs to {whose}. Give this stack another name, or remove it there first \
             with the rule `removed: keep`.",
            identity.name(),
            identity.region()
        ))
    }

    pub(crate) fn is_owned_by(&self, repo: &Repo, branch: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.repo == *repo && owner.branch == branch)
    }

    /// The request of `repo` that holds it.
    pub(crate) fn held_by(&self, repo: &Repo) -> Option<u64> {
        let ours = self.owner.as_ref().is_some_and(|owner| owner.repo == *repo);
        self.hold.filter(|_| ours).map(|hold| hold.request)
    }

    /// Whether stackhook has ever begun to deploy it. If not, an existing one must be adopted.
    pub(crate) fn is_managed(&self) -> bool {
        self.last_version().is_some()
    }

    /// The version that says how to reach what is live.
    pub(crate) fn last_version(&self) -> Option<&Version> {
        self.deployment.as_ref().map(|deployment| &deployment.version).or(self.attempt.as_ref())
    }

    /// The versions of the branch that were live, latest first.
    pub(crate) fn good_versions(&self) -> impl Iterator<Item = &Version> {
        let live = self.deployment.as_ref().filter(|_| !self.unmerged).map(|it| &it.version);
        live.into_iter().chain(&self.earlier)
    }

    /// The latest of those with other sources than `source`.
    fn last_good_before(&self, source: Digest) -> Option<&Version> {
        self.good_versions().find(|version| version.source != source)
    }

    /// What a rollback goes to, unless it is told: one that did not succeed is tried again.
    pub(crate) fn fallback(&self) -> Option<&Version> {
        match &self.attempt {
            Some(attempt) if self.restored => Some(attempt),
            attempt => self.last_good_before(attempt.as_ref().or(self.last_version())?.source),
        }
    }

    /// False if its branch surely has no pin for it.
    pub(crate) fn may_be_pinned(&self) -> bool {
        self.restored || self.unpushed
    }

    /// The worst that a policy said of its deployment, unless all found it compliant.
    pub(crate) fn breach(&self) -> Option<Standing> {
        policy::breach(&self.deployment.as_ref()?.rulings)
    }

    pub(crate) fn output(&self, key: &str) -> Option<&String> {
        self.deployment.as_ref()?.outputs.get(key)
    }

    /// Whether nothing is about to change what is applied. A heal does not.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.queue.iter().all(|claim| claim.seen_as == Wait::HealAhead)
    }

    pub(crate) fn lock_holder(&self) -> Option<&Claim> {
        self.queue.first()
    }

    /// Makes `owner` the owner. Generations of different branches cannot be compared.
    pub(crate) fn own(&mut self, owner: &Owner) {
        if !self.is_owned_by(&owner.repo, &owner.branch) {
            self.generation = 0;
        }
        self.owner = Some(owner.clone());
    }

    /// Forgets the instance, but not those who wait for it.
    pub(crate) fn disown(&mut self) {
        *self = Self { queue: std::mem::take(&mut self.queue), ..Self::default() };
    }

    /// Records that the instance is gone. A hold keeps its owner.
    pub(crate) fn forget_deployment(&mut self) {
        let (owner, hold) = (self.owner.take(), self.hold);
        self.disown();
        (self.owner, self.hold) = (owner.filter(|_| hold.is_some()), hold);
    }

    pub(crate) fn hold_for(&mut self, owner: &Owner, request: u64) {
        self.own(owner);
        self.hold = Some(Hold { request });
    }

    /// Ends `request`'s hold. A hold on something never deployed was its only claim to it.
    pub(crate) fn release(&mut self, repo: &Repo, request: u64) {
        if self.held_by(repo) == Some(request) {
            self.hold = None;
            if !self.is_managed() {
                self.disown();
            }
        }
    }
}

/// Several instances' records, read at once.
pub(crate) struct Instances(BTreeMap<Identity, Snapshot<InstanceRecord>>, InstanceRecord);

impl Instances {
    pub(crate) async fn read(platform: &Platform, identities: BTreeSet<Identity>) -> Result<Self> {
        let keys: Vec<_> = identities.iter().map(names::instance).collect();
        let items = if keys.is_empty() { Vec::new() } else { platform.table.get(&keys).await? };
        let snapshots = keys.into_iter().zip(items).map(|(key, item)| Snapshot::of(key, item));
        let records = identities.into_iter().zip(snapshots);
        let records = records.map(|(identity, snapshot)| Ok((identity, snapshot?)));
        Ok(Self(records.collect::<Result<_>>()?, InstanceRecord::default()))
    }

    /// The record of `identity`, which must be among those read.
    pub(crate) fn get(&self, identity: &Identity) -> &InstanceRecord {
        self.0.get(identity).map_or(&self.1, |snapshot| &snapshot.value)
    }

    pub(crate) fn into_snapshots(self) -> BTreeMap<Identity, Snapshot<InstanceRecord>> {
        self.0
    }
}
