//! How each instance stands with each policy.

use stackhook_domain::drift::{Change, Drifted};
use stackhook_domain::ids::{InstanceId, Repo};
use stackhook_domain::policy::{POLICY_STACK, Standing};
use stackhook_domain::report::Stage;

use super::{InstanceStatus, status};
use crate::Platform;
use crate::dispatch::policies::Law;
use crate::dispatch::scan::Scan;
use crate::error::Error;
use crate::names::RunId;
use crate::record::peek;

/// One policy on one instance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Compliance {
    /// The policy's name.
    pub policy: String,
    /// The instance; for a policy on clusters, the stack that stands for it.
    pub instance: InstanceId,
    /// What was last found. `None` if it has not been checked.
    pub standing: Option<Standing>,
    /// The violations, or why it was not checked.
    pub messages: Vec<String>,
}

/// Policies on plans as of each instance's last apply, and those on clusters as of the last scan.
pub async fn compliance(platform: &Platform, repo: &Repo) -> Result<Vec<Compliance>, Error> {
    let law = Law::of(platform, repo).await?;
    let scan = peek::<Scan>(platform, &RunId::Scan(repo.clone()).key()).await?.unwrap_or_default();
    let mut all = Vec::new();
    for it in status(platform, repo).await?.iter().flat_map(|branch| &branch.instances) {
        let line = |policy: &str, (standing, messages)| Compliance {
            policy: policy.to_owned(),
            instance: it.instance.clone(),
            standing,
            messages,
        };
        let on_cluster = it.instance.stack().strip_prefix(POLICY_STACK);
        if let Some(policy) = on_cluster.filter(|_| it.identity.engine() == "kubernetes") {
            let scanned =
                it.deployed.as_ref().is_some_and(|deployed| scan.ended > Some(deployed.at));
            all.push(line(policy, of_cluster(it, scanned)));
        }
        let Some(book) = law.as_ref().map(|law| &law.book) else { continue };
        let labels = book.labels(it.instance.target()).cloned().unwrap_or_default();
        for policy in book.binding(&it.instance, &it.identity, &labels) {
            let ruling = it.rulings.iter().find(|ruling| ruling.policy == policy);
            let found = ruling.map(|ruling| (Some(ruling.standing), ruling.denials.clone()));
            all.push(line(policy, found.unwrap_or_default()));
        }
    }
    all.sort();
    Ok(all)
}

fn of_cluster(status: &InstanceStatus, scanned: bool) -> (Option<Standing>, Vec<String>) {
    match (&status.stage, status.drift.as_ref().map(|finding| &finding.result)) {
        (Stage::Failed(cause), _) | (_, Some(Err(cause))) => (None, vec![cause.clone()]),
        (_, Some(Ok(drift))) if !drift.resources.is_empty() => {
            (Some(Standing::Violated), drift.resources.iter().map(violation).collect())
        }
        (_, Some(Ok(drift))) if !drift.unchecked.is_empty() => {
            (None, drift.unchecked.iter().map(|name| format!("{name} could not be read")).collect())
        }
        _ => (scanned.then_some(Standing::Compliant), Vec::new()),
    }
}

fn violation(Drifted { name, resource_type, change }: &Drifted) -> String {
    match change {
        Change::Deleted => format!("{resource_type} {name} is missing"),
        Change::Modified(properties) => {
            let paths: Vec<_> = properties.iter().map(|property| property.path.as_str()).collect();
            format!("{resource_type} {name} differs in {}", paths.join(", "))
        }
    }
}
