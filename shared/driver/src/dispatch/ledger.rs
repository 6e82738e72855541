//! What a branch wanted at a commit, in brief. The next commit is compared with it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::reference::Reference;
use stackhook_domain::workspace::{Instance, Wave, Workspace};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Ledger(pub BTreeMap<Identity, Line>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Line {
    pub instance: InstanceId,
    pub source: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstreams: Vec<Identity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wave: Option<Wave>,
    /// The secrets that its plan jobs get.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub exposed: BTreeSet<Reference>,
}

impl Ledger {
    /// The instances of `workspace` that are on one of `targets`.
    pub(super) fn of(workspace: &Workspace, targets: &BTreeSet<String>) -> Self {
        let ours = workspace.instances().iter().filter(|i| targets.contains(i.id.target()));
        let line = |instance: &Instance| Line {
            instance: instance.id.clone(),
            source: instance.source,
            upstreams: upstreams(workspace, instance),
            wave: instance.wave.clone(),
            exposed: instance.exposed.clone(),
        };
        Self(ours.map(|instance| (instance.identity.clone(), line(instance))).collect())
    }

    /// Whether `instance` is new, or its sources differ.
    pub(super) fn differs(&self, instance: &Instance) -> bool {
        self.0.get(&instance.identity).is_none_or(|line| line.source != instance.source)
    }

    /// The secrets that a plan job of `instance` asks for, and that the branch's does not get.
    pub(super) fn new_secrets(&self, instance: &Instance) -> Vec<Reference> {
        match self.0.get(&instance.identity) {
            Some(line) => instance.exposed.difference(&line.exposed).cloned().collect(),
            None => instance.exposed.iter().cloned().collect(),
        }
    }

    pub(super) fn name_of(&self, identity: &Identity) -> Option<&InstanceId> {
        self.0.get(identity).map(|line| &line.instance)
    }

    /// For each instance, those that depend on it directly.
    pub(super) fn dependents(&self) -> BTreeMap<&Identity, Vec<Identity>> {
        let mut dependents = BTreeMap::<_, Vec<_>>::new();
        for (identity, line) in &self.0 {
            for upstream in &line.upstreams {
                dependents.entry(upstream).or_default().push(identity.clone());
            }
        }
        dependents
    }
}

/// Where the direct upstreams of `instance` live.
pub(super) fn upstreams(workspace: &Workspace, instance: &Instance) -> Vec<Identity> {
    let found = instance.upstreams.iter().filter_map(|id| workspace.get(id));
    found.map(|upstream| upstream.identity.clone()).collect()
}

/// The upstreams of `instance`, direct or not.
pub(super) fn ancestors<'a>(workspace: &'a Workspace, instance: &'a Instance) -> Vec<&'a Instance> {
    let (mut seen, mut found, mut open) = (BTreeSet::new(), Vec::new(), vec![instance]);
    while let Some(instance) = open.pop() {
        let new = instance.upstreams.iter().filter(|id| seen.insert(*id));
        for upstream in new.filter_map(|id| workspace.get(id)) {
            found.push(upstream);
            open.push(upstream);
        }
    }
    found
}
