//! What the pure half hands to the acting half. `T` is [`Expr`], or text once it is looked up.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::Reference;

const VERSION: u32 = 1;

/// The output of `codedeploy`.
pub(crate) const REVISION: &str = "Revision";
/// The output of `instance_refresh`.
pub(crate) const TEMPLATE_VERSION: &str = "LaunchTemplateVersion";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spec {
    version: u32,
    /// Marks the group of a review environment; see [`suffixed`].
    pub suffix: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    #[serde(rename = "codedeploy")]
    Release(Release<Expr>),
    #[serde(rename = "instance_refresh")]
    Refresh(Refresh<Expr>),
}

/// A revision for a deployment group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Release<T> {
    pub application: T,
    pub group: T,
    pub source: Source<T>,
    pub config: Option<T>,
    pub description: Option<T>,
    pub conduct: Conduct,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source<T> {
    /// A folder to bundle, and the `s3://` address that its key is modelled on.
    Folder { path: String, like: Option<T> },
    /// An archive that something else has put in S3.
    Object { url: T, version: Option<T>, etag: Option<T>, bundle_type: Option<String> },
}

/// How a deployment behaves, in CodeDeploy's words.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Conduct {
    pub file_exists: Option<String>,
    pub ignore_stop_failures: bool,
    /// The events to roll back on. `None` leaves it to the group.
    pub rollback: Option<Vec<String>>,
}

/// A launch template version for an Auto Scaling group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Refresh<T> {
    pub group: T,
    /// Its id or its name.
    pub template: T,
    pub version: T,
    pub alarms: Vec<T>,
    pub pace: Pace,
}

/// How a refresh behaves, in Auto Scaling's words. Times are in seconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pace {
    pub min_healthy: Option<i32>,
    pub max_healthy: Option<i32>,
    pub warmup: Option<i32>,
    pub checkpoints: Vec<i32>,
    pub checkpoint_delay: Option<i32>,
    pub bake: Option<i32>,
    pub protected: Option<String>,
    pub standby: Option<String>,
    pub rollback: bool,
}

impl Spec {
    pub(super) fn new(kind: Kind, suffix: &str) -> Self {
        Self { version: VERSION, suffix: suffix.to_owned(), kind }
    }

    pub(super) fn encode(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    pub(crate) fn decode(stored: &serde_json::Value) -> Result<Self, String> {
        Self::deserialize(stored).ok().filter(|spec| spec.version == VERSION).ok_or_else(|| {
            "Another version of stackhook stored this stack. Upgrade, or push again.".to_owned()
        })
    }

    /// A name that is only known later stands here as its reference.
    pub(super) fn physical_name(&self) -> String {
        let own = |group: &Expr| suffixed(&group.to_string(), &self.suffix);
        match &self.kind {
            Kind::Release(it) => release_name(&it.application, &it.group, &self.suffix),
            Kind::Refresh(it) => format!("autoscaling/{}", own(&it.group)),
        }
    }

    pub(super) fn output(&self) -> &'static str {
        match self.kind {
            Kind::Release(_) => REVISION,
            Kind::Refresh(_) => TEMPLATE_VERSION,
        }
    }

    pub(crate) fn references(&self) -> BTreeSet<Reference> {
        let mut found = BTreeSet::new();
        let note = |value: &Expr| found.extend(value.references().cloned());
        match &self.kind {
            Kind::Release(release) => _ = release.map(note),
            Kind::Refresh(refresh) => _ = refresh.map(note),
        }
        found
    }
}

impl<T> Release<T> {
    pub(crate) fn map<U>(&self, mut f: impl FnMut(&T) -> U) -> Release<U> {
        Release {
            application: f(&self.application),
            group: f(&self.group),
            source: self.source.map(&mut f),
            config: self.config.as_ref().map(&mut f),
            description: self.description.as_ref().map(&mut f),
            conduct: self.conduct.clone(),
        }
    }
}

impl<T> Source<T> {
    pub(crate) fn map<U>(&self, mut f: impl FnMut(&T) -> U) -> Source<U> {
        match self {
            Self::Folder { path, like } => {
                Source::Folder { path: path.clone(), like: like.as_ref().map(f) }
            }
            Self::Object { url, version, etag, bundle_type } => Source::Object {
                url: f(url),
                version: version.as_ref().map(&mut f),
                etag: etag.as_ref().map(&mut f),
                bundle_type: bundle_type.clone(),
            },
        }
    }
}

impl<T> Refresh<T> {
    pub(crate) fn map<U>(&self, mut f: impl FnMut(&T) -> U) -> Refresh<U> {
        Refresh {
            group: f(&self.group),
            template: f(&self.template),
            version: f(&self.version),
            alarms: self.alarms.iter().map(f).collect(),
            pace: self.pace.clone(),
        }
    }
}

/// The group of a review environment. A name that comes from another copy has the suffix already;
/// any other gets it, so that a request never deploys to a group that is shared.
pub(crate) fn suffixed(group: &str, suffix: &str) -> String {
    let ends_there = |rest: &str| !rest.starts_with(|c: char| c.is_ascii_alphanumeric());
    if suffix.is_empty() || group.split(suffix).skip(1).any(ends_there) {
        group.to_owned()
    } else {
        format!("{group}{suffix}")
    }
}

pub(super) fn release_name(application: &Expr, group: &Expr, suffix: &str) -> String {
    format!("codedeploy/{application}/{}", suffixed(&group.to_string(), suffix))
}

/// The bucket and the key in `s3://bucket/key`.
pub(crate) fn bucket_and_key(url: &str) -> Option<(&str, &str)> {
    let parts = url.strip_prefix("s3://")?.split_once('/');
    parts.filter(|(bucket, key)| !bucket.is_empty() && !key.is_empty())
}

/// CodeDeploy's name for the kind of archive that `key` is named as.
pub(crate) fn bundle_type(key: &str) -> Option<&'static str> {
    let key = key.to_ascii_lowercase();
    let endings = [(".zip", "zip"), (".tar", "tar"), (".tgz", "tgz"), (".tar.gz", "tgz")];
    endings.into_iter().find(|(ending, _)| key.ends_with(ending)).map(|(_, kind)| kind)
}

/// Whether `version` names one launch template version for good, as `$Latest` does not.
pub(crate) fn is_numbered(version: &str) -> bool {
    version.starts_with(|c| matches!(c, '1'..='9')) && version.chars().all(|c| c.is_ascii_digit())
}
