//! What a cluster has free: what its nodes offer, less what its pods ask for.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use stackhook_domain::fleet::Room;

use crate::diff::quantity;
use crate::json::Lookup;

const MEBIBYTE: f64 = 1024.0 * 1024.0;

/// A sum over a cluster's nodes and then its pods, in CPUs and bytes.
#[derive(Default)]
pub struct Capacity {
    /// What is left on each node that takes any pod.
    nodes: BTreeMap<String, [f64; 2]>,
    /// What the pods that have no node yet ask for.
    pending: [f64; 2],
}

impl Capacity {
    /// Counts a node, if it is ready and neither cordoned nor tainted against pods.
    pub fn add_node(&mut self, node: &Json) {
        let is_ready = |it: &Json| it.text("type") == "Ready" && it.text("status") == "True";
        let repels = |it: &Json| matches!(it.text("effect"), "NoSchedule" | "NoExecute");
        if node.items("status.conditions").iter().any(is_ready)
            && node.at("spec.unschedulable") != true
            && !node.items("spec.taints").iter().any(repels)
        {
            let name = node.text("metadata.name").to_owned();
            self.nodes.insert(name, amounts(node.at("status.allocatable")));
        }
    }

    /// Counts a pod, unless it has ended. Its node must have been added.
    pub fn add_pod(&mut self, pod: &Json) {
        if matches!(pod.text("status.phase"), "Succeeded" | "Failed") {
            return;
        }
        match pod.text("spec.nodeName") {
            "" => self.pending = sum(self.pending, requests(pod)),
            node => {
                if let Some(left) = self.nodes.get_mut(node) {
                    *left = pairwise(*left, requests(pod), |left, used| (left - used).max(0.0));
                }
            }
        }
    }

    /// What is left.
    pub fn room(&self) -> Room {
        let left = self.nodes.values().copied().fold([0.0; 2], sum);
        let [cpus, bytes] = pairwise(left, self.pending, |left, asked| left - asked);
        // A cast makes zero of what is negative.
        Room { millicpus: (cpus * 1000.0).round() as u64, mebibytes: (bytes / MEBIBYTE) as u64 }
    }
}

/// What the scheduler sets aside for a pod: the most that its containers need at one time.
fn requests(pod: &Json) -> [f64; 2] {
    let of = |container: &Json| amounts(container.at("resources.requests"));
    let (mut sidecars, mut peak) = ([0.0; 2], [0.0; 2]);
    for init in pod.items("spec.initContainers") {
        let needed = sum(sidecars, of(init));
        peak = pairwise(peak, needed, f64::max);
        if init.text("restartPolicy") == "Always" {
            sidecars = needed;
        }
    }
    let running = pod.items("spec.containers").iter().map(of).fold(sidecars, sum);
    // What the pod asks for as a whole is never less than its containers do.
    let whole = pairwise(of(pod.at("spec")), pairwise(peak, running, f64::max), f64::max);
    sum(whole, amounts(pod.at("spec.overhead")))
}

fn amounts(resources: &Json) -> [f64; 2] {
    ["cpu", "memory"].map(|name| quantity(resources.member(name)).unwrap_or_default())
}

fn sum(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    pairwise(a, b, |a, b| a + b)
}

fn pairwise([a, b]: [f64; 2], [c, d]: [f64; 2], join: fn(f64, f64) -> f64) -> [f64; 2] {
    [join(a, c), join(b, d)]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_usable_nodes_and_living_pods_count() {
        let mut capacity = Capacity::default();
        for (name, ready, spec) in [
            ("free", "True", json!({ "taints": [{ "effect": "PreferNoSchedule" }] })),
            ("overbooked", "True", json!({})),
            ("lost", "Unknown", json!({})),
            ("cordoned", "True", json!({ "unschedulable": true })),
            ("reserved", "True", json!({ "taints": [{ "effect": "NoSchedule" }] })),
        ] {
            let status = json!({
                "allocatable": { "cpu": "8", "memory": "16777216Ki" },
                "conditions": [{ "type": "Ready", "status": ready }],
            });
            capacity
                .add_node(&json!({ "metadata": { "name": name }, "spec": spec, "status": status }));
        }
        assert_eq!(capacity.room(), Room { millicpus: 16_000, mebibytes: 32_768 });

        let asks =
            |cpu, memory| json!({ "resources": { "requests": { "cpu": cpu, "memory": memory } } });
        let mut sidecar = asks("250m", "1Gi");
        sidecar["restartPolicy"] = "Always".into();
        for (node, phase, containers, init) in [
            ("free", "Running", vec![asks("500m", "1Gi"); 2], vec![sidecar, asks("2", "1Gi")]),
            ("free", "Succeeded", vec![asks("4", "4Gi")], vec![]),
            ("overbooked", "Running", vec![asks("64", "1Ti"), json!({})], vec![]),
            ("lost", "Running", vec![asks("4", "4Gi")], vec![]),
            ("", "Pending", vec![asks("1", "512Mi")], vec![]),
        ] {
            let spec =
                json!({ "nodeName": node, "containers": containers, "initContainers": init });
            capacity.add_pod(&json!({ "spec": spec, "status": { "phase": phase } }));
        }
        assert_eq!(capacity.room(), Room { millicpus: 4750, mebibytes: 12_800 });
    }
}
