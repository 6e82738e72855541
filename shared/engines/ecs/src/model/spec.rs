//! What the pure half hands to the acting half.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::reference::Reference;

use super::document::Document;

const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// The config file and line, for errors that only the target can tell.
    pub(crate) declared_at: String,
    /// A name or an ARN.
    pub(crate) cluster: Document,
    pub(crate) service: String,
    pub(crate) task: Definition,
    /// Without it, someone else creates the service and keeps its settings.
    pub(crate) settings: Option<Definition>,
    pub(crate) before_deploy: Option<BeforeDeploy>,
    /// How long a rollout may take.
    pub(crate) timeout: Duration,
    /// How much of a failed container's log is shown.
    pub(crate) log_lines: u32,
    /// Whether it is a review environment, whose family is its own.
    pub(crate) is_copy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// The file that it came from.
    pub(crate) path: String,
    pub(crate) document: Document,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BeforeDeploy {
    /// One of `RunTask`'s `containerOverrides`.
    pub(crate) container: Document,
    pub(crate) timeout: Duration,
}

impl Spec {
    /// The stored form, with its version.
    pub(crate) fn encode(&self) -> Value {
        let mut stored = serde_json::to_value(self).unwrap_or_default();
        crate::json::set(&mut stored, "version", VERSION);
        stored
    }

    pub(crate) fn decode(stored: &Value) -> Result<Self, String> {
        match stored.get("version").and_then(Value::as_u64) {
            Some(VERSION) => Self::deserialize(stored)
                .map_err(|error| format!("The service's stored settings cannot be read: {error}")),
            _ => {
                Err("A newer stackhook stored the service's settings. Upgrade this one.".to_owned())
            }
        }
    }

    pub(crate) fn references(&self) -> BTreeSet<&Reference> {
        let settings = self.settings.as_ref().map(|settings| &settings.document);
        let before = self.before_deploy.as_ref().map(|before| &before.container);
        let documents = [Some(&self.cluster), Some(&self.task.document), settings, before];
        documents.into_iter().flatten().flat_map(Document::references).collect()
    }
}
