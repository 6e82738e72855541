//! What the pure half hands to the job. It is stored, so its layout is a promise.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackhook_domain::reference::Reference;

use crate::document::{Substitutions, Template};
use crate::outputs::Output;
use crate::policy::Mode;

/// One instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// Its name in its namespace, and Helm's release name.
    pub name: String,
    /// Where its inventory is, and the objects that name no namespace.
    pub namespace: String,
    /// In a review environment: the namespace of the original, whose objects move to `namespace`.
    pub copy_of: Option<String>,
    /// Where its objects come from.
    pub source: Source,
    /// How long one wave may take to become healthy.
    pub health_seconds: u64,
    /// What other stacks may read of its objects.
    pub outputs: BTreeMap<String, Output>,
    /// The meaning of the `${{ … }}` in each file that has some.
    pub substitutions: BTreeMap<String, Substitutions>,
    /// Each path that leads through a symbolic link, and the file at its end.
    pub links: BTreeMap<String, String>,
}

/// Where objects come from. Paths start at the repository's root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// These files hold them.
    Manifests(Vec<String>),
    /// `kustomize build` makes them of this folder.
    Kustomization(String),
    /// `helm template` makes them.
    Helm {
        /// What to render.
        chart: Chart,
        /// Files of values. Later ones win.
        value_files: Vec<String>,
        /// Values that win over the files.
        values: Template,
    },
    /// They are not owned, but judged by Open Cluster Management's policies.
    Policy {
        /// The files that hold the policies.
        files: Vec<String>,
        /// Overrides the files' `remediationAction`.
        mode: Option<Mode>,
    },
}

/// A Helm chart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chart {
    /// In the repository.
    Folder {
        /// Its folder.
        path: String,
        /// The repositories of the dependencies that are not in its `charts` folder.
        fetch_from: Vec<String>,
    },
    /// In a chart repository or an OCI registry.
    Remote {
        /// The repository's address.
        repo: String,
        /// The chart's name there.
        name: String,
        /// An exact version.
        version: String,
    },
}

impl Spec {
    /// What marks an object as this instance's.
    pub fn owner(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The references that the job needs values for.
    pub fn references(&self) -> Vec<&Reference> {
        let values = match &self.source {
            Source::Helm { values, .. } => Some(values),
            _ => None,
        };
        let in_files = self.substitutions.values().flat_map(BTreeMap::values);
        in_files.chain(values).flat_map(Template::references).collect()
    }
}
