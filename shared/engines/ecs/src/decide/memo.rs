//! What an apply leaves for later jobs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stackhook_aws::Versions;
use stackhook_domain::digest::Digest;
use stackhook_domain::plan::Outputs;

use super::secrets::SecretVersions;
use super::wanted::Wanted;
use crate::json::{at, items, short, text};
use crate::model::output;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memo {
    version: u32,
    /// As the config gave it.
    pub(crate) cluster: String,
    pub(crate) outputs: Outputs,
    /// Of the task definition as it was wanted.
    pub(crate) task: Digest,
    /// Of all that makes `before_deploy` run again.
    pub(crate) release: Digest,
    /// The service definition's `desiredCount`.
    pub(crate) count: Option<u64>,
    pub(crate) task_tags: BTreeSet<String>,
    pub(crate) service_tags: BTreeSet<String>,
    pub(crate) monitoring: Option<Value>,
    pub(crate) namespace: Option<String>,
    pub(crate) outside: Versions,
    pub(crate) secrets: SecretVersions,
}

pub(super) fn digest(document: &Value) -> Digest {
    Digest::of(document.to_string())
}

impl Memo {
    /// The memo of applying `wanted`. It lacks the outputs that are ARNs.
    pub(crate) fn of(wanted: &Wanted, outside: Versions, secrets: SecretVersions) -> Self {
        let settings = wanted.settings.as_ref().unwrap_or(&Value::Null);
        let keys = |it| items(it, "tags").iter().map(|tag| text(tag, "key").to_owned()).collect();
        let outputs = [
            (output::CLUSTER, short(&wanted.cluster)),
            (output::FAMILY, wanted.family()),
            (output::SERVICE, &wanted.service),
        ];
        let namespace = at(settings, "serviceConnectConfiguration/namespace");
        Self {
            version: VERSION,
            cluster: wanted.cluster.clone(),
            outputs: outputs.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            task: digest(&wanted.task),
            release: digest(&json!([short(&wanted.cluster), wanted.task, wanted.before_deploy])),
            count: at(settings, "desiredCount").as_u64(),
            task_tags: keys(&wanted.task),
            service_tags: keys(settings),
            monitoring: settings.get("monitoring").cloned(),
            namespace: namespace.as_str().map(str::to_owned),
            outside,
            secrets,
        }
    }

    pub(crate) fn read(stored: &Value) -> Result<Self, String> {
        let memo = Self::deserialize(stored).ok().filter(|memo| memo.version == VERSION);
        memo.ok_or_else(|| {
            "A newer stackhook last applied the service. Upgrade this one.".to_owned()
        })
    }

    /// The ARN of the revision that was deployed.
    pub(crate) fn revision(&self) -> &str {
        self.outputs.get(output::REVISION).map_or("", String::as_str)
    }
}
