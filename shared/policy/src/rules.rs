//! The rules that a policy has, and what conftest makes of their names.

use std::collections::{BTreeMap, BTreeSet};

use regorus::Engine;
use regorus::unstable::{Rule as Parsed, RuleHead};

use crate::imports;

const DEEPEST_CALLS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
    pub package: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Deny,
    Warn,
    Exception,
    Test,
}

impl Rule {
    pub(crate) fn role(&self) -> Option<Role> {
        match self.name.split_once('_').unwrap_or((&self.name, "")) {
            ("deny" | "violation", _) => Some(Role::Deny),
            ("warn", _) => Some(Role::Warn),
            ("exception", "") => Some(Role::Exception),
            ("test", _) => Some(Role::Test),
            _ => None,
        }
    }

    /// What an `exception` calls it: `x` for `deny_x`.
    pub(crate) fn suffix(&self) -> &str {
        self.name.split_once('_').map_or("", |(_, suffix)| suffix)
    }
}

/// The rules of every package, but no function.
pub(crate) fn of(engine: &mut Engine) -> BTreeSet<Rule> {
    let packages = engine.get_packages().unwrap_or_default();
    let mut rules = BTreeSet::new();
    for (module, package) in engine.get_modules().iter().zip(packages) {
        let package = package.strip_prefix("data.").unwrap_or(&package);
        for rule in &module.policy {
            let refr = match &**rule {
                Parsed::Spec {
                    head: RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. },
                    ..
                } => refr,
                Parsed::Default { refr, args, .. } if args.is_empty() => refr,
                _ => continue,
            };
            let mut words = refr.span().text().split(|c: char| !c.is_alphanumeric() && c != '_');
            rules.extend(
                words
                    .next()
                    .map(|name| Rule { package: package.to_owned(), name: name.to_owned() }),
            );
        }
    }
    rules
}

/// Rego forbids recursion, but regorus would follow a function's until the stack overflows, which
/// ends the process.
pub(crate) fn refuse_recursion(engine: &mut Engine) -> Result<(), String> {
    let packages = engine.get_packages().unwrap_or_default();
    let mut callers = BTreeMap::<String, Vec<String>>::new();
    for (module, package) in engine.get_modules().iter().zip(packages) {
        for rule in &module.policy {
            let Parsed::Spec { span, head: RuleHead::Func { .. }, .. } = &**rule else { continue };
            let qualified = |name: String| match name.starts_with("data.") {
                true => name,
                false => format!("{package}.{name}"),
            };
            // Its head reads as the first call.
            let mut calls = imports::calls(span.text()).into_iter().map(qualified);
            if let Some(name) = calls.next() {
                callers.entry(name).or_default().extend(calls);
            }
        }
    }
    for _ in 0..DEEPEST_CALLS {
        let left: BTreeSet<String> = callers.keys().cloned().collect();
        callers.retain(|_, calls| calls.iter().any(|name| left.contains(name)));
    }
    match callers.keys().next() {
        Some(name) => Err(format!(
            "the function {name} leads to recursion, or to calls more than {DEEPEST_CALLS} deep"
        )),
        None => Ok(()),
    }
}
