//! The secrets that ECS gives to containers, which it reads only as a task starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_aws::Masker;
use stackhook_aws::suspect::{is_secret_name, without_passwords};
use stackhook_domain::reference::Reference;

use crate::json::{UNKNOWN, items, text};

const CURRENT: &str = "AWSCURRENT";
/// A shorter member of a JSON secret, such as a port, is masked only if its name looks secret.
const SHORTEST_MEMBER: usize = 8;

/// A container's `valueFrom`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Parameter(String),
    Secret { arn: String, field: Option<String>, stage: String, is_pinned: bool },
}

impl Source {
    /// Secrets Manager's form is `ARN:json-key:version-stage:version-id`.
    fn read(value_from: &str) -> Self {
        let parts: Vec<_> = value_from.split(':').collect();
        let (Some(&"secretsmanager"), Some(arn)) = (parts.get(2), parts.get(..7)) else {
            return Self::Parameter(value_from.to_owned());
        };
        let part =
            |index| parts.get(index).filter(|it: &&&str| !it.is_empty()).map(|it| it.to_string());
        Self::Secret {
            arn: arn.join(":"),
            field: part(7),
            stage: part(8).unwrap_or_else(|| CURRENT.to_owned()),
            is_pinned: part(9).is_some(),
        }
    }

    /// The region in its ARN.
    pub(crate) fn region(&self) -> Option<&str> {
        let (Self::Parameter(name) | Self::Secret { arn: name, .. }) = self;
        name.strip_prefix("arn:")?.split(':').nth(2)
    }

    /// `None` if it names another version than the current one, which is all that a reference gives.
    pub(crate) fn reference(&self) -> Option<Reference> {
        match self.clone() {
            Self::Parameter(path) => Some(Reference::SecretParameter { path, field: None }),
            Self::Secret { arn, field, stage, is_pinned } => {
                (stage == CURRENT && !is_pinned).then_some(Reference::Secret { name: arn, field })
            }
        }
    }
}

/// The secrets of a task definition, by `container.NAME`.
pub(crate) fn sources(task: &Value) -> BTreeMap<String, Source> {
    let all = items(task, "containerDefinitions").iter().flat_map(|container| {
        items(container, "secrets").iter().map(move |secret| {
            let name = format!("{}.{}", text(container, "name"), text(secret, "name"));
            (name, text(secret, "valueFrom"))
        })
    });
    all.filter(|(_, from)| *from != UNKNOWN)
        .map(|(name, from)| (name, Source::read(from)))
        .collect()
}

/// The version of each secret that has one, by `container.NAME`. None derives from a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct SecretVersions(pub(crate) BTreeMap<String, String>);

impl SecretVersions {
    /// The paths of those that have another version `now`.
    pub(super) fn rotated(&self, now: &Self) -> Vec<String> {
        let rotated =
            self.0.iter().filter(|(name, then)| now.0.get(*name).is_some_and(|it| it != *then));
        rotated.map(|(name, _)| format!("secrets.{name}")).collect()
    }
}

/// What may be shown of a task's logs.
#[derive(Debug, Default)]
pub(crate) struct Censor {
    pub(crate) masker: Masker,
    /// The secrets whose values could not be had, as `container.NAME`.
    unread: Vec<String>,
}

impl Censor {
    /// Masks `secret` and, since a program takes a JSON one apart, its members.
    pub(crate) fn add(&mut self, secret: &str) {
        self.masker.add(secret);
        self.add_members("", &serde_json::from_str(secret).unwrap_or_default());
    }

    fn add_members(&mut self, name: &str, value: &Value) {
        let text = match value {
            Value::Object(members) => {
                return members.iter().for_each(|(name, it)| self.add_members(name, it));
            }
            Value::Array(items) => return items.iter().for_each(|it| self.add_members(name, it)),
            Value::Null | Value::Bool(_) => return,
            Value::Number(number) => number.to_string(),
            Value::String(text) => text.clone(),
        };
        if text.len() >= SHORTEST_MEMBER || is_secret_name(name) {
            self.masker.add(&text);
        }
    }

    /// Notes that the secret `container.NAME` cannot be masked.
    pub(crate) fn lack(&mut self, name: String) {
        self.unread.push(name);
    }

    /// Why the log of `container` is not shown, if it is not.
    pub(crate) fn objection(&self, container: &str) -> Option<String> {
        let name =
            self.unread.iter().find_map(|it| it.strip_prefix(container)?.strip_prefix('.'))?;
        Some(format!("stackhook cannot read its secret {name}, and so could not mask it"))
    }
}

/// Whether a live value, which Git may never have held, is better not shown.
pub(super) fn looks_secret(path: &str, value: &str) -> bool {
    let named = [".environment.", ".options."].iter().find_map(|list| path.split_once(list));
    named.is_some_and(|(_, name)| is_secret_name(name)) || without_passwords(value) != value
}
