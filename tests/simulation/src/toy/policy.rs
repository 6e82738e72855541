//! A small stand-in for Rego. Each line of a policy is `deny WORD`, which denies a plan that has it.

use serde_json::Value;
use stackhook_domain::policy::{Evaluator, Findings, Modules};

pub(crate) struct ToyRego;

impl ToyRego {
    pub(crate) fn check(modules: &Modules) -> Result<(), String> {
        Self.evaluate(modules, &Value::Null).map(drop)
    }
}

impl Evaluator for ToyRego {
    fn evaluate(&self, modules: &Modules, input: &Value) -> Result<Findings, String> {
        let (plan, mut findings) = (input["plan"].to_string(), Findings::default());
        for (path, text) in modules {
            for line in text.lines() {
                let word = line.strip_prefix("deny ").ok_or_else(|| format!("{path}: no rule"))?;
                if plan.contains(word) {
                    findings.denials.push(format!("it has {word}"));
                }
            }
        }
        Ok(findings)
    }
}
