//! How a live task definition or service differs from the wanted one.

use std::collections::BTreeSet;

use serde_json::Value;
use stackhook_domain::plan::Difference;
use stackhook_domain::plan::Value::{Absent, Hidden, Text};

use super::defaults::{LEFT_TO_ECS, filled_service, filled_task};
use super::fields::{self, Fields, difference, flatten};
use super::live::{Revision, Service};
use super::memo::{self, Memo};
use super::secrets;
use crate::json::{self, at, items, text};

/// What is no setting of a service, or is not compared field by field.
const NOT_COMPARED: [&str; 5] =
    ["deploymentController", "desiredCount", "role", "serviceName", "taskDefinition"];
const NAMESPACE: &str = "serviceConnectConfiguration.namespace";

/// Empty if `live` will do as the revision of `wanted`.
pub(crate) fn task_differences(
    wanted: &Value,
    live: &Revision,
    memo: Option<&Memo>,
) -> Vec<Difference> {
    // A revision never changes, so this holds whatever else ECS may have filled in.
    let is_ours = |memo: &Memo| memo.revision() == live.arn && memo.task == memo::digest(wanted);
    if live.is_active && memo.is_some_and(is_ours) {
        return Vec::new();
    }
    let (before, after) = (flatten(&filled_task(&live.definition)), flatten(&filled_task(wanted)));
    let mut found = compare(&before, &after, &flatten(wanted), memo.map(|memo| &memo.task_tags));
    for Difference { path, before, .. } in &mut found {
        let is_secret_now = path.split_once(".environment.").is_some_and(|(container, name)| {
            after.contains_key(&format!("{container}.secrets.{name}"))
        });
        let looks_secret = matches!(before, Text(value) if secrets::looks_secret(path, value));
        if *before != Absent && (is_secret_now || looks_secret) {
            *before = Hidden;
        }
    }
    found.extend((!live.is_active).then(|| difference("status", Some("INACTIVE"), Some("ACTIVE"))));
    found
}

/// The live settings, with what ECS does not describe taken from the last apply.
pub(super) fn live_settings(live: &Service, memo: Option<&Memo>) -> Value {
    let mut settings = live.settings.clone();
    if let Some(monitoring) = memo.and_then(|memo| memo.monitoring.clone()) {
        json::set(&mut settings, "monitoring", monitoring);
    }
    filled_service(&settings)
}

pub(super) fn service_differences(
    wanted: &Value,
    live: &Service,
    memo: Option<&Memo>,
) -> Vec<Difference> {
    let (mut before, mut after) = (live_settings(live, memo), filled_service(wanted));
    let is_placed_by_cluster =
        at(wanted, "launchType").is_null() && items(wanted, "capacityProviderStrategy").is_empty();
    let unowned = [
        is_placed_by_cluster.then_some("capacityProviderStrategy"),
        // Emptying the strategy is what brings the launch type back.
        at(&before, "launchType").is_null().then_some("launchType"),
        (text(wanted, "platformVersion") == "LATEST").then_some("platformVersion"),
    ];
    for key in NOT_COMPARED.into_iter().chain(unowned.into_iter().flatten()) {
        json::remove(&mut before, key);
        json::remove(&mut after, key);
    }
    let mut before = flatten(&before);
    // ECS answers a namespace's name with an ARN that does not hold the name.
    if let Some(written) = memo.and_then(|memo| memo.namespace.as_ref())
        && let Some(described) = before.get_mut(NAMESPACE).filter(|_| !written.starts_with("arn:"))
    {
        described.clone_from(written);
    }
    let tags = memo.map(|memo| &memo.service_tags);
    let mut found = compare(&before, &flatten(&after), &flatten(wanted), tags);
    found.retain(|Difference { path, after, .. }| {
        let is_left = path.split('.').any(|part| LEFT_TO_ECS.contains(&part));
        *after != Absent || !is_left || path.starts_with("tags.")
    });
    found
}

/// `written` is `after` without defaults. `own_tags` are the keys that the last apply set.
fn compare(
    before: &Fields,
    after: &Fields,
    written: &Fields,
    own_tags: Option<&BTreeSet<String>>,
) -> Vec<Difference> {
    let mut found = fields::differences(before, after);
    found.retain(|Difference { path, before, after, .. }| match (before, after) {
        (Absent, _) => written.contains_key(path),
        // Other tools tag resources too.
        (_, Absent) => (path.strip_prefix("tags."))
            .is_none_or(|key| own_tags.is_some_and(|own| own.contains(key))),
        (Text(arn), Text(name)) if path.ends_with("RoleArn") => json::short(arn) != name,
        _ => true,
    });
    found
}

/// Every field of a document that does not exist yet.
pub(super) fn all_new(wanted: &Value) -> Vec<Difference> {
    fields::differences(&Fields::new(), &flatten(wanted))
}

/// The field of the definition that a difference is in.
pub(super) fn top_field(difference: &Difference) -> &str {
    difference.path.split('.').next().unwrap_or_default()
}
