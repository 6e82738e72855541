//! One Kubernetes object, and its name.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use stackhook_domain::digest::Digest;
use stackhook_domain::problem::quoted;

use crate::json::{Lookup, any_text, members, put, take};
use crate::spec::Spec;

/// The annotation that names the instance that an object belongs to.
pub const OWNER: &str = "stackhook/owner";

/// The annotation with the digest of the manifest that was last applied.
pub const DIGEST: &str = "stackhook/digest";

/// The annotation on an object that a secret went into. Its old values are never shown.
pub const HOLDS_SECRETS: &str = "stackhook/holds-secrets";

/// What the server writes into `metadata`, and what an exported manifest still has.
const SERVER_FIELDS: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/// Names an object in a cluster, whichever version of its API it is read through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    /// Its API group; empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace; empty if it has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Key {
    /// The key that `body` spells out.
    pub fn of(body: &Json) -> Self {
        Self {
            group: group_of(body.text("apiVersion")).to_owned(),
            kind: body.text("kind").to_owned(),
            namespace: body.text("metadata.namespace").to_owned(),
            name: body.text("metadata.name").to_owned(),
        }
    }

    /// Its group and kind, to match on.
    pub fn class(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    /// Whether it is a Namespace.
    pub fn is_namespace(&self) -> bool {
        self.class() == ("", "Namespace")
    }

    /// Whether it is a CustomResourceDefinition.
    pub fn is_definition(&self) -> bool {
        self.class() == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Whether it is a Secret.
    pub fn is_secret(&self) -> bool {
        self.class() == ("", "Secret")
    }

    /// Its type in a plan, as `kubectl` takes it: `Deployment.apps`.
    pub fn type_name(&self) -> String {
        match self.class() {
            ("", kind) => kind.to_owned(),
            (group, kind) => format!("{kind}.{group}"),
        }
    }

    /// Its name in a plan: `namespace/name`.
    pub fn full_name(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, quoted(&self.full_name()))
    }
}

/// The group in an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An object as the sources want it.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its name, which `body` agrees with.
    pub key: Key,
    /// What is sent.
    pub body: Json,
}

impl Object {
    /// The objects in `document`, which may be a `List`.
    pub fn all_in(document: Json) -> Result<Vec<Self>, String> {
        if document.text("kind").ends_with("List") && document.get("items").is_some() {
            let items = document.items("items").iter().cloned().map(Self::all_in);
            return Ok(items.collect::<Result<Vec<_>, _>>()?.concat());
        }
        Self::read(document).map(|object| vec![object])
    }

    /// A Namespace with nothing but its name.
    pub fn namespace(name: &str) -> Self {
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        Self { key: Key::of(&body), body }
    }

    fn read(mut body: Json) -> Result<Self, String> {
        if let Some(field) = ["apiVersion", "kind"].into_iter().find(|it| body.text(it).is_empty())
        {
            return Err(format!("this is not a Kubernetes object: it has no `{field}`"));
        }
        take(&mut body, "", "status");
        for field in SERVER_FIELDS {
            take(&mut body, "/metadata", field);
        }
        // An apply needs a name. This one changes with the manifest, and the old one is pruned.
        if !body.has("metadata.name")
            && let Some(Json::String(start)) = take(&mut body, "/metadata", "generateName")
        {
            let end: String = digest(&body).chars().take(6).collect();
            put(&mut body, &["metadata", "name"], format!("{start}{end}").into());
        }
        let key = Key::of(&body);
        if key.name.is_empty() {
            return Err(format!("this {} has no text in `metadata.name`", key.kind));
        }
        check_address(&body)?;
        if key.is_secret() {
            encode_secret(&mut body).map_err(|cause| format!("{key}: {cause}"))?;
        }
        Ok(Self { key, body })
    }

    /// The version of the API that it is written for, with its group.
    pub fn api_version(&self) -> &str {
        self.body.text("apiVersion")
    }

    /// Gives it its namespace, or takes that away if its kind has none.
    pub fn place(&mut self, namespaced: bool, spec: &Spec) {
        let is_original = |name: &str| spec.copy_of.as_deref() == Some(name);
        if !namespaced {
            take(&mut self.body, "/metadata", "namespace");
        } else if self.key.namespace.is_empty() || is_original(&self.key.namespace) {
            put(&mut self.body, &["metadata", "namespace"], spec.namespace.as_str().into());
        }
        if self.key.is_namespace() && is_original(&self.key.name) {
            put(&mut self.body, &["metadata", "name"], spec.namespace.as_str().into());
        }
        self.key = Key::of(&self.body);
    }

    /// The digest of its manifest.
    pub fn digest(&self) -> String {
        digest(&self.body)
    }

    /// What is sent: the manifest with stackhook's annotations.
    pub fn marked(&self, owner: &str, is_secret: &dyn Fn(&str) -> bool) -> Json {
        let secrets = (!self.key.is_secret() && any_text(&self.body, is_secret)).then_some("true");
        let digest = self.digest();
        let mut body = self.body.clone();
        let marks = [(OWNER, Some(owner)), (DIGEST, Some(&*digest)), (HOLDS_SECRETS, secrets)];
        for (key, value) in marks.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            put(&mut body, &["metadata", "annotations", key], value.into());
        }
        body
    }
}

/// Leaves the namespace out: it is in the key, and may be settled only during the apply.
fn digest(body: &Json) -> String {
    let mut body = body.clone();
    take(&mut body, "/metadata", "namespace");
    body.sort_all_objects();
    Digest::of(body.to_string()).to_string()
}

/// Refuses what would lead to another address in the API than the object's own.
pub(crate) fn check_address(body: &Json) -> Result<(), String> {
    let is_word = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
    };
    let (version, key) = (body.text("apiVersion"), Key::of(body));
    let wrong = if !version.splitn(2, '/').all(is_word) {
        Some(("apiVersion", version))
    } else if !key.namespace.is_empty() && !is_word(&key.namespace) {
        Some(("metadata.namespace", key.namespace.as_str()))
    } else if key.name.contains(['/', '%']) || matches!(key.name.as_str(), "." | "..") {
        Some(("metadata.name", key.name.as_str()))
    } else {
        None
    };
    if body.has("metadata.namespace") && !body.at("metadata.namespace").is_string() {
        return Err("`metadata.namespace` must be text, so put quotes around it".to_owned());
    }
    wrong.map_or(Ok(()), |(field, text)| Err(format!("{} is not a valid `{field}`", quoted(text))))
}

/// Moves `stringData` to `data`, as the server would. Only there can it be compared and removed.
pub(crate) fn encode_secret(body: &mut Json) -> Result<(), String> {
    let clear = take(body, "", "stringData").unwrap_or_default();
    let not_text = members(&clear)
        .chain(members(body.at("data")))
        .find(|(_, value)| !value.is_string() && !value.is_null());
    if let Some((name, _)) = not_text {
        return Err(format!("the value of {} must be text, so put quotes around it", quoted(name)));
    }
    for (name, value) in members(&clear) {
        put(body, &["data", name], STANDARD.encode(value.as_str().unwrap_or_default()).into());
    }
    Ok(())
}
