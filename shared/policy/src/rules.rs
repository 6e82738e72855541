//! The rules that a policy has, and what conftest makes of their names.

use std::collections::BTreeSet;

use regorus::Engine;
use regorus::unstable::{Rule as Parsed, RuleHead};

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
            let Parsed::Spec {
                head: RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. },
                ..
            } = &**rule
            else {
                continue;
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
