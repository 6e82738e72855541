//! What the pure half hands to the job. It is stored, so its layout is a promise.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::Supplied;
use stackhook_stateful::{Inputs, Sources};

/// The workspace that every backend has.
pub const DEFAULT_WORKSPACE: &str = "default";

/// Which program runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    /// `terraform`
    #[default]
    Terraform,
    /// `tofu`
    OpenTofu,
}

/// One instance's root module.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Which program runs.
    pub tool: Distribution,
    /// The workspace, with a review environment's suffix.
    pub workspace: String,
    /// Values for variables. They win over every file.
    pub vars: Inputs,
    /// Those of `vars` whose declared type is a collection or an object.
    pub structured: BTreeSet<String>,
    /// From the repository's root. A later one wins.
    pub var_files: Vec<String>,
    /// What completes the `backend` block.
    pub backend_config: BTreeMap<String, Expr>,
    /// The files that are reached through links.
    pub sources: Sources,
    /// The root module's resources and module calls, by address, each with its type.
    pub declared: BTreeMap<String, String>,
    /// The root module's outputs that are not sensitive.
    pub outputs: BTreeSet<String>,
}

/// `vars`, looked up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variables {
    /// The content of a `.tfvars.json` file.
    pub values: Map<String, Value>,
    /// Those that an upstream stack has yet to settle. `values` lacks the unknown ones.
    pub uncertain: Vec<String>,
}

impl Settings {
    /// Looks `vars` up.
    pub fn variables(&self, resolve: &dyn Fn(&Expr) -> Supplied) -> Variables {
        let mut variables = Variables::default();
        for (name, input) in &self.vars {
            let rendered = input.render(resolve);
            if rendered.as_ref().is_none_or(|rendered| rendered.may_change) {
                variables.uncertain.push(name.clone());
            }
            let value = match rendered.map(|rendered| rendered.value) {
                Some(Value::String(text)) if self.structured.contains(name) => structure(&text),
                Some(value) => value,
                None => continue,
            };
            variables.values.insert(name.clone(), value);
        }
        variables
    }
}

/// Outputs and secrets are text: JSON, or a list joined with commas.
fn structure(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value @ (Value::Array(_) | Value::Object(_))) => value,
        _ => text.split(',').filter(|_| !text.is_empty()).collect(),
    }
}
