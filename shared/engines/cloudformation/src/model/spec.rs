//! What the pure half hands to the acting half. It is stored, so its layout is a promise.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::Reference;

const VERSION: u64 = 1;

/// Where the template is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TemplateSource {
    /// In the repository.
    File {
        /// From the repository's root.
        path: String,
    },
    /// Elsewhere. Whether its host is allowed is not yet checked.
    Remote {
        /// `s3://bucket/key` or `https://…`.
        url: String,
        /// What its SHA-256 must be, in lower-case hexadecimal.
        sha256: Option<String>,
    },
}

impl Default for TemplateSource {
    fn default() -> Self {
        Self::File { path: String::new() }
    }
}

/// One instance's stack. Only `parameters` can refer to secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Spec {
    /// Where the template is.
    pub(crate) template: TemplateSource,
    /// The kept files whose content [`package`](super::package) needs.
    pub(crate) documents: Vec<String>,
    /// What `.j2` templates are rendered with.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(crate) template_vars: Map<String, Value>,
    /// The values from the entry and its files. Other parameters take their default.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) parameters: BTreeMap<String, Expr>,
    /// The parameters that keep the live stack's value, if it has one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) keep_parameters: BTreeSet<String>,
    /// What the entry acknowledges, such as `CAPABILITY_IAM`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) capabilities: BTreeSet<String>,
    /// The stack's tags.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: BTreeMap<String, Expr>,
    /// The ARN of the role that CloudFormation acts as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) service_role: Option<Expr>,
    /// The stack policy, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stack_policy: Option<String>,
    /// `None` leaves the stack's setting as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) termination_protection: Option<bool>,
    /// ARNs of SNS topics.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notification_topics: Vec<Expr>,
    /// ARNs or names of CloudWatch alarms.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) rollback_alarms: Vec<Expr>,
    /// How long the alarms are watched after the last resource is deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rollback_monitoring_minutes: Option<u32>,
    /// How long a deployment may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timeout: Option<Duration>,
    /// Whether named resources that exist already are taken over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) import_existing: bool,
}

impl Spec {
    /// The stored form, with its version.
    pub(crate) fn encode(&self) -> Value {
        let mut stored = serde_json::to_value(self).unwrap_or_default();
        if let Some(fields) = stored.as_object_mut() {
            fields.insert("version".to_owned(), VERSION.into());
        }
        stored
    }

    /// Reads the stored form.
    pub(crate) fn decode(stored: &Value) -> Result<Self, String> {
        match stored.get("version").and_then(Value::as_u64) {
            Some(VERSION) => Self::deserialize(stored)
                .map_err(|error| format!("the stack's stored settings cannot be read: {error}")),
            Some(version) => Err(format!(
                "the stack's settings are stored in format {version}, and this stackhook reads \
                 format {VERSION}. Upgrade stackhook."
            )),
            None => Err("the stack's stored settings have no version".to_owned()),
        }
    }

    /// Every reference in it.
    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        (self.parameters.values())
            .chain(self.tags.values())
            .chain(&self.service_role)
            .chain(&self.notification_topics)
            .chain(&self.rollback_alarms)
            .flat_map(Expr::references)
    }
}
