//! The target. Like CloudFormation, it carries on when whoever started a deployment is dead.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::plan::Plan;
use stackhook_domain::time::Timestamp;

use super::{Claim, Content, Outside, Tampering};

/// How a deployment ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Succeeds,
    RollsBack,
    IsCancelled,
}

#[derive(Clone, Debug)]
pub(crate) struct Deployment {
    pub token: String,
    pub identity: Identity,
    /// The commit that it is for; for a deletion, the one that was last applied.
    pub commit: Sha,
    /// `None` deletes the stack.
    pub content: Option<Content>,
    pub plan: Plan,
    pub claim: Claim,
    /// When its plan was made, and when its operation gives up.
    pub planned: Timestamp,
    pub deadline: Timestamp,
    pub started: Timestamp,
    pub ends: Timestamp,
    pub fate: Fate,
    pub over: bool,
}

impl Deployment {
    pub fn is_done(&self) -> bool {
        self.over && self.fate == Fate::Succeeds
    }
}

#[derive(Default)]
pub(crate) struct Cloud {
    /// All there have been, oldest first.
    pub deployments: Vec<Deployment>,
    /// The operations that have something temporary there, as a change set is.
    pub scratch: BTreeMap<String, Identity>,
    /// What someone has changed by hand since a stack's last deployment.
    pub tampered: BTreeMap<Identity, BTreeSet<Tampering>>,
    /// The operations that a worker is stepping right now.
    pub stepping: BTreeSet<String>,
    /// How often each stack was asked about, drift checks aside.
    pub calls: BTreeMap<Identity, usize>,
    pub checks: usize,
    pub outside: Outside,
}

impl Cloud {
    pub fn history<'a>(
        &'a self,
        identity: &'a Identity,
    ) -> impl DoubleEndedIterator<Item = &'a Deployment> {
        self.deployments.iter().filter(move |deployment| deployment.identity == *identity)
    }

    pub fn live<'a>(&'a self, identity: &'a Identity) -> Option<&'a Content> {
        self.history(identity).rfind(|deployment| deployment.is_done())?.content.as_ref()
    }

    /// Changes a stack by hand, on every target.
    pub fn tamper(&mut self, stack: &str, how: Tampering) {
        for one in self.deployments.iter().filter(|one| one.identity.name() == stack) {
            self.tampered.entry(one.identity.clone()).or_default().insert(how);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.deployments.iter().any(|deployment| !deployment.over)
    }

    /// Ends the earliest deployment that is over by `now`, and says when and how.
    pub fn finish_next(&mut self, now: Timestamp) -> Option<(Timestamp, String)> {
        let due = self.deployments.iter_mut().filter(|one| !one.over && one.ends <= now);
        let deployment = due.min_by_key(|deployment| deployment.ends)?;
        deployment.over = true;
        if deployment.is_done() {
            self.tampered.remove(&deployment.identity);
        }
        let Deployment { identity, fate, ends, .. } = deployment;
        Some((*ends, format!("{}/{} {fate:?}", identity.region(), identity.name())))
    }
}
