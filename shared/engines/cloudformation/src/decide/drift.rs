//! Turns CloudFormation's drift findings, and what it does not look at, into a report.

use std::collections::BTreeMap;

use stackhook_aws::Masker;
use stackhook_domain::drift::{Change, Drift, Drifted, Property};
use stackhook_domain::plan::{Difference, Value};

use super::change_set::dotted;
use super::memo::Memo;
use super::secrecy::{Secrecy, scrub};
use super::settings;
use super::stack::{Member, Stack};
use super::wanted::Wanted;
use crate::model::Spec;

/// How much older than its detection a finding may look and still belong to it.
const CLOCK_SLACK_MILLIS: i64 = 60_000;

/// What a detection found out about one resource.
#[derive(Clone, Debug, Default)]
pub(crate) struct Finding {
    pub(crate) name: String,
    pub(crate) status: String,
    pub(crate) at: Option<i64>,
    pub(crate) mismatches: Vec<Mismatch>,
}

/// One property that differs. Its values may be secrets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mismatch {
    pub(crate) pointer: String,
    pub(crate) expected: Option<String>,
    pub(crate) actual: Option<String>,
}

/// One stack whose detection has ended.
pub(crate) struct Checked<'a> {
    /// What its resources' names start with.
    pub(crate) prefix: &'a str,
    pub(crate) members: &'a [Member],
    pub(crate) findings: &'a [Finding],
    /// When the detection began. A resource that it could not check keeps an older finding.
    pub(crate) began: Option<i64>,
    pub(crate) secrecy: &'a Secrecy<'a>,
    pub(crate) masker: &'a Masker,
}

impl Checked<'_> {
    /// Adds its resources to `drift`. Nested stacks get a detection of their own.
    pub(crate) fn add_to(&self, drift: &mut Drift) {
        let is_current = |finding: &&Finding| {
            finding.at.zip(self.began).is_none_or(|(at, began)| at + CLOCK_SLACK_MILLIS >= began)
        };
        let findings: BTreeMap<_, _> =
            self.findings.iter().filter(is_current).map(|one| (&one.name, one)).collect();
        for member in self.members {
            let name = format!("{}{}", self.prefix, member.name);
            let finding = findings.get(&member.name);
            let change = match finding.map(|finding| (finding.status.as_str(), finding)) {
                Some(("IN_SYNC", _)) => continue,
                Some(("DELETED", _)) if member.nested().is_none() => Change::Deleted,
                Some(("MODIFIED", finding)) => {
                    let properties: Vec<_> = (finding.mismatches.iter())
                        .filter_map(|mismatch| self.property(&member.name, mismatch))
                        .collect();
                    if properties.is_empty() && !finding.mismatches.is_empty() {
                        continue;
                    }
                    Change::Modified(properties)
                }
                _ if member.nested().is_some() => continue,
                _ => {
                    drift.unchecked.push(name);
                    continue;
                }
            };
            add(drift, Drifted { name, resource_type: member.kind.clone(), change });
        }
    }

    fn property(&self, name: &str, mismatch: &Mismatch) -> Option<Property> {
        // CloudFormation may compare a `NoEcho` value's mask with the value itself.
        if let (Some(expected), Some(actual)) = (&mismatch.expected, &mismatch.actual)
            && self.masker.finds(actual)
            && *expected == self.masker.mask(actual)
        {
            return None;
        }
        let path = dotted(&mismatch.pointer);
        let [expected, actual] = [&mismatch.expected, &mismatch.actual].map(|text| {
            let value = text.clone().map_or(Value::Absent, Value::Text);
            let mut value = self.secrecy.veil(name, &path, value);
            scrub(&mut value, self.masker);
            value
        });
        Some(Property { path, expected, actual })
    }
}

/// The report's entry for a stack itself.
pub(crate) fn of_stack(name: &str, change: Change) -> Drifted {
    Drifted {
        name: name.to_owned(),
        resource_type: "AWS::CloudFormation::Stack".to_owned(),
        change,
    }
}

/// The entry for a stack whose status allows no detection.
pub(crate) fn unsound(name: &str, stack: &Stack) -> Drifted {
    let expected = Value::Text("CREATE_COMPLETE or UPDATE_COMPLETE".to_owned());
    let actual = Value::Text(stack.status.to_string());
    of_stack(name, Change::Modified(vec![Property { path: "Status".to_owned(), expected, actual }]))
}

/// Adds `drifted` to what is known of its resource. A later finding has the truer actual value.
pub(crate) fn add(drift: &mut Drift, drifted: Drifted) {
    let is_it = |known: &&mut Drifted| {
        known.name == drifted.name && known.resource_type == drifted.resource_type
    };
    let Some(known) = drift.resources.iter_mut().find(is_it) else {
        return drift.resources.push(drifted);
    };
    match (&mut known.change, drifted.change) {
        (Change::Modified(known), Change::Modified(properties)) => {
            for property in properties {
                match known.iter_mut().find(|known| known.path == property.path) {
                    Some(known) => known.actual = property.actual,
                    None => known.push(property),
                }
            }
        }
        (known, _) => *known = Change::Deleted,
    }
}

/// The tags and options that a change set carries.
pub(crate) fn options(
    wanted: &Wanted,
    stack: &Stack,
    memo: Option<&Memo>,
    masker: &Masker,
) -> Vec<Property> {
    let mut differences = settings::options(wanted, Some(stack));
    // With no role in the config, the stack may keep the one that it had, but get no other.
    let had = memo.and_then(|memo| memo.role.as_deref()).filter(|_| wanted.role.is_none());
    let has = stack.options.role.as_deref().unwrap_or_default();
    if let Some(had) = had.filter(|&had| had != has) {
        let [has, had] = [has, had]
            .map(|role| if role.is_empty() { Value::Absent } else { Value::Text(role.to_owned()) });
        differences.push(settings::difference(settings::SERVICE_ROLE, has, had));
    }
    reversed(differences, masker)
}

/// The options that can be switched without an update. `policy` is the live stack policy.
pub(crate) fn switches(spec: &Spec, stack: &Stack, policy: Option<&str>) -> Vec<Property> {
    let policy = spec.stack_policy.as_deref().and_then(|wanted| settings::policy(wanted, policy));
    let protection = settings::protection(spec.termination_protection, Some(stack));
    reversed(policy.into_iter().chain(protection).collect(), &Masker::default())
}

/// The path of the parameter `name`.
pub(crate) fn parameter_path(name: &str) -> String {
    format!("{}{name}", settings::PARAMETERS)
}

/// A parameter that names a Parameter Store entry, if that no longer holds what was `deployed`.
pub(crate) fn resolved(
    name: &str,
    deployed: &str,
    now: Option<&str>,
    masker: &Masker,
) -> Option<Property> {
    let [expected, actual] = [Some(deployed), now].map(|text| {
        let mut value = text.map_or(Value::Absent, |text| Value::Text(text.to_owned()));
        scrub(&mut value, masker);
        value
    });
    (now != Some(deployed)).then(|| Property { path: parameter_path(name), expected, actual })
}

/// What an apply would have to put back is what has drifted. A value that cannot be seen, or is no
/// longer there, is left to be reported as an outside value.
pub(super) fn reversed(differences: Vec<Difference>, masker: &Masker) -> Vec<Property> {
    let is_known = |one: &Difference| !matches!(one.after, Value::Hidden | Value::Unknown);
    let property = |Difference { path, before: mut actual, after: mut expected, .. }| {
        scrub(&mut expected, masker);
        scrub(&mut actual, masker);
        Property { path, expected, actual }
    };
    differences.into_iter().filter(is_known).map(property).collect()
}
