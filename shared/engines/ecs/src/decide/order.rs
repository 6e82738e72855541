//! What an apply has to do, and the requests that do it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use stackhook_domain::plan::Value::Absent;

use super::compare::{live_settings, service_differences, top_field};
use super::defaults::{filled_service, is_daemon};
use super::live::Service;
use super::memo::Memo;
use crate::json::{self, at, items, text};

/// It holds every value that it needs, so a reference that changes on the way changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) creates: bool,
    /// Whether to replace the tasks even if nothing else would.
    pub(crate) force: bool,
    /// A new `desiredCount`.
    pub(crate) count: Option<u64>,
    /// The input of `RunTask`, if `before_deploy` is due.
    pub(crate) run: Option<Value>,
    pub(crate) settings: Option<Value>,
    /// What a success leaves. It names the revision once there is one.
    pub(crate) memo: Memo,
    /// What has happened, oldest first.
    pub(crate) log: Vec<String>,
}

/// What brings a live service to an order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Update {
    /// The fields of `UpdateService` that differ.
    pub(crate) fields: Map<String, Value>,
    /// What they are now.
    pub(crate) undo: Map<String, Value>,
    pub(crate) tag: Vec<Value>,
    pub(crate) untag: Vec<String>,
}

impl Order {
    pub(crate) fn cluster(&self) -> &str {
        &self.memo.cluster
    }

    pub(crate) fn revision(&self) -> &str {
        self.memo.revision()
    }

    /// The input of `CreateService`, less its names.
    pub(crate) fn creation(&self) -> Value {
        let mut input = self.settings.clone().unwrap_or_else(|| json!({}));
        json::set(&mut input, "taskDefinition", self.revision());
        if is_daemon(&input) {
            json::remove(&mut input, "desiredCount");
        } else {
            json::fill(&mut input, &json!({ "desiredCount": 1 }));
        }
        without_empty_tags(input)
    }

    pub(crate) fn update(&self, live: &Service, last: Option<&Memo>) -> Update {
        let mut update = Update::default();
        if live.task_definition != self.revision() {
            update.change("taskDefinition", self.revision(), live.task_definition.as_str());
        }
        if let Some(count) = self.count {
            update.change("desiredCount", count, live.desired_count);
        }
        if let Some(settings) = &self.settings {
            let found = service_differences(settings, live, last);
            let (before, after) = (live_settings(live, last), filled_service(settings));
            for key in found.iter().map(top_field).collect::<BTreeSet<_>>() {
                match key {
                    "tags" => update.tag = items(settings, key).to_vec(),
                    _ => update.change(key, at(&after, key).clone(), at(&before, key).clone()),
                }
            }
            let gone = found.iter().filter(|it| it.after == Absent);
            update.untag =
                gone.filter_map(|it| it.path.strip_prefix("tags.")).map(Into::into).collect();
            update.tag.retain(|tag| !text(tag, "key").is_empty());
        }
        // ECS moves tasks to other capacity only when it is forced to.
        if self.force || update.fields.contains_key("capacityProviderStrategy") {
            update.change("forceNewDeployment", true, true);
        }
        update
    }
}

impl Update {
    fn change(&mut self, key: &str, after: impl Into<Value>, before: impl Into<Value>) {
        for (fields, value) in [(&mut self.fields, after.into()), (&mut self.undo, before.into())] {
            fields.extend((!value.is_null()).then(|| (key.to_owned(), value)));
        }
    }

    /// Whether the service is set as ordered, but for what it cannot show.
    pub(crate) fn is_carried_out(&self) -> bool {
        let unseen = ["desiredCount", "forceNewDeployment", "monitoring"];
        self.fields.keys().all(|key| unseen.contains(&key.as_str()))
    }
}

/// ECS describes no tags as an empty list, and refuses one.
pub(crate) fn without_empty_tags(mut input: Value) -> Value {
    if items(&input, "tags").is_empty() {
        json::remove(&mut input, "tags");
    }
    input
}
