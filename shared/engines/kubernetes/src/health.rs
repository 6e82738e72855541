//! Whether a live object works.

use serde_json::Value as Json;

use crate::json::Lookup;
use crate::kinds::{Kind, is_crossplane};
use crate::object::Key;

/// How an object is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// It works.
    Healthy,
    /// It may yet, and this is what it lacks.
    Waiting(String),
    /// A claim with no volume. It is in order if this storage class binds at the first use.
    Unbound(String),
    /// It will not, for this reason.
    Failed(String),
}

/// Judges `live`, an object of `kind`.
pub fn judge(kind: &Kind, live: &Json) -> Health {
    if live.has("metadata.deletionTimestamp") {
        return Health::Waiting("it is being deleted".to_owned());
    }
    let key = Key::of(live);
    let observed = live.count("status.observedGeneration");
    let is_workload = matches!(key.class(), ("apps", kind) if kind != "ControllerRevision");
    if (is_workload || observed.is_some()) && observed < live.count("metadata.generation") {
        return Health::Waiting("its controller has not seen the change".to_owned());
    }
    match key.class() {
        ("apps", "Deployment") => deployment(live),
        ("apps", "StatefulSet") => stateful_set(live),
        ("apps", "DaemonSet") => {
            let wanted = live.count("status.desiredNumberScheduled").unwrap_or(0);
            let updates = live.text("spec.updateStrategy.type") != "OnDelete";
            let updated = if updates { wanted } else { 0 };
            pods(live, &[("updatedNumberScheduled", updated), ("numberAvailable", wanted)])
        }
        ("apps", "ReplicaSet") => pods(live, &[("availableReplicas", replicas(live))]),
        ("batch", "Job") if live.at("spec.suspend") == true => Health::Healthy,
        ("batch", "Job") => {
            failure(live, "Failed").unwrap_or_else(|| all_true(live, &["Complete"]))
        }
        ("", "Pod") => pod(live),
        ("", "PersistentVolumeClaim") => match live.text("status.phase") {
            "Bound" => Health::Healthy,
            "Lost" => Health::Failed("its volume is lost".to_owned()),
            _ => Health::Unbound(live.text("spec.storageClassName").to_owned()),
        },
        ("", "Service")
            if live.text("spec.type") == "LoadBalancer"
                && live.items("status.loadBalancer.ingress").is_empty() =>
        {
            Health::Waiting("it has no load balancer".to_owned())
        }
        ("apiregistration.k8s.io", "APIService") => all_true(live, &["Available"]),
        ("apiextensions.k8s.io", "CustomResourceDefinition")
        | ("apiextensions.crossplane.io", "CompositeResourceDefinition") => {
            all_true(live, &["Established"])
        }
        ("pkg.crossplane.io", "Provider" | "Configuration" | "Function") => {
            all_true(live, &["Installed", "Healthy"])
        }
        // `Ready` stays true after an update that failed.
        _ if is_crossplane(Some(kind), live) => all_true(live, &["Synced", "Ready"]),
        _ if condition(live, "Ready").is_some() => {
            failure(live, "Stalled").unwrap_or_else(|| all_true(live, &["Ready"]))
        }
        _ => Health::Healthy,
    }
}

fn replicas(live: &Json) -> i64 {
    live.count("spec.replicas").unwrap_or(1)
}

fn deployment(live: &Json) -> Health {
    let progress = condition(live, "Progressing");
    if let Some(stuck) = progress.filter(|it| it.text("reason") == "ProgressDeadlineExceeded") {
        return Health::Failed(explained(stuck));
    }
    let wanted = replicas(live);
    match live.count("status.replicas").unwrap_or(0) - wanted {
        _ if live.at("spec.paused") == true => Health::Healthy,
        old @ 1.. => Health::Waiting(format!("{old} old pods are still there")),
        _ => pods(live, &[("updatedReplicas", wanted), ("availableReplicas", wanted)]),
    }
}

fn stateful_set(live: &Json) -> Health {
    let wanted = replicas(live);
    let updates = live.text("spec.updateStrategy.type") != "OnDelete";
    let partition = live.count("spec.updateStrategy.rollingUpdate.partition").unwrap_or(0);
    let updated = if updates { wanted.saturating_sub(partition) } else { 0 };
    let rolled = live.at("status.currentRevision") == live.at("status.updateRevision");
    match pods(live, &[("updatedReplicas", updated), ("readyReplicas", wanted)]) {
        Health::Healthy if updates && partition == 0 && !rolled => {
            Health::Waiting("its pods are being replaced".to_owned())
        }
        health => health,
    }
}

fn pod(live: &Json) -> Health {
    match live.text("status.phase") {
        "Succeeded" => Health::Healthy,
        "Failed" => Health::Failed(format!("it failed. {}", live.text("status.message"))),
        _ if live.text("spec.restartPolicy") == "Always" => all_true(live, &["Ready"]),
        _ => Health::Waiting("it has not ended".to_owned()),
    }
}

/// Healthy if each field of the status has reached its number.
fn pods(live: &Json, wanted: &[(&str, i64)]) -> Health {
    let short = wanted.iter().find_map(|(field, wanted)| {
        let count = live.at("status").count(field).unwrap_or(0);
        (count < *wanted).then(|| format!("`{field}` is {count} of {wanted}"))
    });
    short.map_or(Health::Healthy, Health::Waiting)
}

fn condition<'a>(live: &'a Json, name: &str) -> Option<&'a Json> {
    live.items("status.conditions").iter().find(|it| it.text("type") == name)
}

fn is_stale(live: &Json, condition: &Json) -> bool {
    let observed = condition.count("observedGeneration");
    observed.is_some() && observed < live.count("metadata.generation")
}

fn all_true(live: &Json, names: &[&str]) -> Health {
    let lacking = names.iter().find_map(|name| match condition(live, name) {
        None => Some(format!("it has no condition `{name}`")),
        Some(it) if is_stale(live, it) => Some(format!("`{name}` is from before the change")),
        Some(it) => (it.text("status") != "True").then(|| explained(it)),
    });
    lacking.map_or(Health::Healthy, Health::Waiting)
}

fn failure(live: &Json, name: &str) -> Option<Health> {
    let found = condition(live, name).filter(|it| it.text("status") == "True");
    found.filter(|it| !is_stale(live, it)).map(|it| Health::Failed(explained(it)))
}

fn explained(condition: &Json) -> String {
    let state = format!("`{}` is {}", condition.text("type"), condition.text("status"));
    let words = [&state, condition.text("reason"), condition.text("message")];
    words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(": ")
}
