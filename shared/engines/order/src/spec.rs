//! What the pure half of a job engine hands on. It is stored, so its layout is a promise.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Cluster, Inspection};
use stackhook_domain::reference::Reference;

use crate::{Common, Document};

/// One instance of a job engine. The job gets the files that the pure half kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// The common keys.
    pub common: Common,
    /// Where `setup` and the tool run, from the repository's root.
    pub folder: String,
    /// The engine's own settings. They may hold [`Expr`]s.
    pub own: Value,
    /// The references in `own` and in the files. The job gets a value for each.
    pub references: BTreeSet<Reference>,
}

/// What stands for the engine in the order of a stack's `build`.
pub const BUILD: &str = "build";

/// The [`Spec::own`] of a stack's `build`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuildStep {
    /// Shell commands.
    pub run: Vec<String>,
    /// The files and folders that they make, from the repository's root.
    pub outputs: Vec<String>,
}

impl Document for Spec {
    const NAME: &str = "The stack's stored settings";
}

impl Spec {
    /// Joins the parts.
    pub fn new(
        common: Common,
        folder: &str,
        own: &impl Serialize,
        references: impl IntoIterator<Item = Reference>,
    ) -> Self {
        Self {
            common,
            folder: folder.to_owned(),
            own: serde_json::to_value(own).unwrap_or_default(),
            references: references.into_iter().collect(),
        }
    }

    /// The inspection of the instance `name`, to which the engine may add outputs and warnings.
    pub fn inspection(&self, name: String) -> Inspection {
        let references = self.needs().into_iter().cloned().collect();
        let reading = self.clone().for_reading();
        let exposed = reading.needs().into_iter().filter(|it| it.is_secret()).cloned().collect();
        Inspection { name, spec: self.encode(), references, exposed, ..Inspection::default() }
    }

    /// What a job that cannot change the instance is told: no `apply_env`, and the token that can
    /// only read.
    #[must_use]
    pub fn for_reading(mut self) -> Self {
        self.common.apply_env.clear();
        if let Some(Cluster::Server { token, plan_token, .. }) = &mut self.common.site.cluster
            && let Some(weaker) = plan_token.take()
        {
            *token = weaker;
        }
        self
    }

    /// Every reference in it.
    pub fn needs(&self) -> BTreeSet<&Reference> {
        let Common { env, apply_env, site, .. } = &self.common;
        let variables = env.values().chain(apply_env.values()).flat_map(Expr::references);
        variables.chain(site.references()).chain(&self.references).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_job_needs_nothing_that_is_for_applies() {
        let secret = |name: &str| Reference::Secret { name: name.to_owned(), field: None };
        let mut common = Common::default();
        common.env.insert("A".to_owned(), secret("shared").into());
        common.apply_env.insert("B".to_owned(), secret("strong").into());
        common.site.cluster = Some(Cluster::Server {
            server: Expr::literal("https://cluster"),
            ca: None,
            token: secret("admin").into(),
            plan_token: Some(secret("viewer").into()),
        });
        let spec = Spec::new(common, "", &(), [secret("own")]);
        assert_eq!(spec.needs().len(), 5);
        let reading = spec.for_reading();
        assert_eq!(reading.needs(), [&secret("own"), &secret("shared"), &secret("viewer")].into());
    }
}
