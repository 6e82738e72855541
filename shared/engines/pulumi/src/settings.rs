//! What the pure half hands to the job. It is stored, so its layout is a promise.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::Supplied;
use stackhook_stateful::{Inputs, Sources};

/// One instance's stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The name in `Pulumi.yaml`.
    pub project: String,
    /// The organisation that the entry puts before the stack's name.
    pub organization: Option<String>,
    /// The stack's name, with a review environment's suffix.
    pub stack: String,
    /// The stack's own settings file, from the project's folder. It need not exist.
    pub config_file: String,
    /// Values that win over that file's.
    pub config: Inputs,
    /// The address of the user's own backend. `None` has the state managed.
    pub backend: Option<Expr>,
    /// Whether `pulumi install` runs first.
    pub install: bool,
    /// Whether `up` is bound to the preview's update plan.
    pub update_plan: bool,
    /// The files that are reached through links.
    pub sources: Sources,
}

/// `config`, looked up.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Config {
    /// For `pulumi config set-all`. They hold secrets.
    pub arguments: Vec<String>,
    /// The keys that an upstream stack has yet to settle. `arguments` lacks the unknown ones.
    pub uncertain: Vec<String>,
}

impl Settings {
    /// Looks `config` up. A list or a map is set as JSON, which is how programs get any.
    pub fn config(&self, resolve: &dyn Fn(&Expr) -> Supplied) -> Config {
        let mut config = Config::default();
        for (key, input) in &self.config {
            let rendered = input.render(resolve);
            if rendered.as_ref().is_none_or(|rendered| rendered.may_change) {
                config.uncertain.push(key.clone());
            }
            let text = match rendered.map(|rendered| rendered.value) {
                None | Some(Value::Null) => continue,
                Some(Value::String(text)) => text,
                Some(value) => value.to_string(),
            };
            let flag = if input.has_secret() { "secret" } else { "plaintext" };
            config.arguments.push(format!("--{flag}={key}={text}"));
        }
        config
    }
}
