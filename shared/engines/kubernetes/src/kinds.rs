//! What is known of particular kinds.

use serde_json::Value as Json;
use stackhook_domain::plan::Data;

use crate::json::Lookup;
use crate::object::Key;

/// Within a wave, what others need goes first. Other kinds follow, and webhooks come last.
const ORDER: [&str; 24] = [
    "Namespace",
    "CustomResourceDefinition",
    "PriorityClass",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "Deployment",
    "StatefulSet",
    "Job",
    "CronJob",
];

/// The groups that no CustomResourceDefinition can add to, besides those without a dot.
const BUILT_IN_GROUPS: [&str; 7] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// A kind, as a cluster serves it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kind {
    /// Its group and version.
    pub api_version: String,
    /// Its name in addresses.
    pub plural: String,
    /// Whether its objects are in namespaces.
    pub namespaced: bool,
    /// Whether its objects are Crossplane's managed resources, composites or claims.
    pub crossplane: bool,
}

impl Kind {
    /// The entry for `name` in a cluster's list of the resources of one API version.
    pub fn find(resources: &Json, name: &str) -> Option<Self> {
        let is_it = |entry: &&Json| entry.text("kind") == name && !entry.text("name").contains('/');
        let entry = resources.items("resources").iter().find(is_it)?;
        let categories = entry.items("categories").iter().filter_map(Json::as_str);
        Some(Self {
            api_version: resources.text("groupVersion").to_owned(),
            plural: entry.text("name").to_owned(),
            namespaced: entry.at("namespaced") == true,
            crossplane: { categories }.any(|it| matches!(it, "managed" | "composite" | "claim")),
        })
    }
}

/// Whether Kubernetes itself defines the kinds of `group`.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || BUILT_IN_GROUPS.contains(&group)
}

/// Its place within a wave.
pub(crate) fn rank(key: &Key) -> usize {
    let intercepts = key.group == "admissionregistration.k8s.io" || key.kind == "APIService";
    let listed = ORDER.iter().position(|kind| *kind == key.kind && is_built_in(&key.group));
    listed.unwrap_or(ORDER.len() + usize::from(intercepts))
}

/// Whether it goes before every wave.
pub(crate) fn is_foundation(key: &Key) -> bool {
    key.is_namespace() || key.is_definition()
}

/// Whether `definition` is the CustomResourceDefinition of the kind of `key`.
pub(crate) fn defines(definition: &Json, key: &Key) -> bool {
    Key::of(definition).is_definition()
        && (definition.text("spec.group"), definition.text("spec.names.kind")) == key.class()
}

/// Whether applying it may bring new kinds into the cluster, as an operator does.
pub(crate) fn may_install_kinds(key: &Key) -> bool {
    matches!(key.kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "APIService")
        || !is_built_in(&key.group)
}

/// Whether `body` stands for something that Crossplane keeps outside the cluster.
pub(crate) fn is_crossplane(kind: Option<&Kind>, body: &Json) -> bool {
    kind.is_some_and(|kind| kind.crossplane)
        || ["spec.forProvider", "spec.compositionRef", "spec.crossplane"]
            .iter()
            .any(|field| body.has(field))
}

/// What deleting an object does to data. `live` is null if it could not be read.
pub(crate) fn data(key: &Key, kind: Option<&Kind>, live: &Json) -> Option<Data> {
    let unless = |retained: bool| Some(if retained { Data::Retained } else { Data::Lost });
    match key.class() {
        _ if is_foundation(key) => Some(Data::Lost),
        ("", "PersistentVolumeClaim")
        | ("apiextensions.crossplane.io", "CompositeResourceDefinition")
        | ("pkg.crossplane.io", "Provider" | "Configuration") => Some(Data::Lost),
        ("", "PersistentVolume") => {
            unless(live.text("spec.persistentVolumeReclaimPolicy") == "Retain")
        }
        ("apps", "StatefulSet") if !live.items("spec.volumeClaimTemplates").is_empty() => {
            unless(live.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") != "Delete")
        }
        _ if is_crossplane(kind, live) => {
            let policies = live.at("spec.managementPolicies").as_array();
            let allows = |word: &str| policies.is_some_and(|all| all.iter().any(|it| it == word));
            let orphaned = live.text("spec.deletionPolicy") == "Orphan";
            // Policies that are spelled out win over `deletionPolicy`.
            unless(if policies.is_none() || allows("*") { orphaned } else { !allows("Delete") })
        }
        _ => None,
    }
}

/// Whether it says who may do or reach what.
pub(crate) fn is_security(key: &Key) -> bool {
    matches!(key.group.as_str(), "rbac.authorization.k8s.io" | "admissionregistration.k8s.io")
        || key.group.starts_with("iam.")
        || matches!(key.kind.as_str(), "NetworkPolicy" | "ServiceAccount")
        || key.kind.starts_with("SecurityGroup")
}

/// Whether the server is known to refuse a change at `path` of `live`.
pub(crate) fn is_immutable(key: &Key, live: &Json, path: &str) -> bool {
    let fields: &[&str] = match key.class() {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => &["spec.selector"],
        ("apps", "StatefulSet") => &[
            "spec.selector",
            "spec.serviceName",
            "spec.podManagementPolicy",
            "spec.volumeClaimTemplates",
        ],
        ("batch", "Job") => &["spec.selector", "spec.template"],
        ("", "Service") => &["spec.clusterIP"],
        ("", "PersistentVolumeClaim") => {
            &["spec.accessModes", "spec.storageClassName", "spec.volumeMode"]
        }
        ("", "ConfigMap" | "Secret") if live.at("immutable") == true => {
            &["type", "data", "binaryData", "immutable"]
        }
        ("", "Secret") => &["type"],
        ("rbac.authorization.k8s.io", _) => &["roleRef"],
        ("storage.k8s.io", "StorageClass") => {
            &["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"]
        }
        _ => &[],
    };
    let mut rests = fields.iter().filter_map(|field| path.strip_prefix(field));
    rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether a change to its pod template starts its pods anew.
pub(crate) fn restarts(key: &Key) -> bool {
    matches!(key.class(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"))
}
