//! Turns CloudFormation's drift findings, and what it does not look at, into a report.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_aws::Masker;
use stackhook_domain::drift::{Change, Drift, Drifted, Property};
use stackhook_domain::plan::{Difference, Value};

use super::change_set::dotted;
use super::memo::Memo;
use super::secrecy::{Secrecy, scrub};
use super::settings;
use super::stack::{Member, Stack};
use super::wanted::Wanted;
use crate::model::{Spec, Template};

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
            drift.resources.push(Drifted { name, resource_type: member.kind.clone(), change });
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

/// What an update by someone else has changed. CloudFormation takes that for the truth.
pub(crate) struct Updated<'a> {
    pub(crate) wanted: &'a Wanted,
    pub(crate) applied: &'a Template,
    pub(crate) live: Option<&'a Template>,
    pub(crate) stack: &'a Stack,
    pub(crate) memo: Option<&'a Memo>,
    pub(crate) masker: &'a Masker,
}

impl Updated<'_> {
    pub(crate) fn properties(&self) -> Vec<Property> {
        let templates = self.live.into_iter().chain([self.applied]);
        let secrecy = Secrecy::new(templates, self.stack.no_echo().cloned());
        let stack = Some(self.stack);
        let mut differences =
            settings::parameters(self.wanted, stack, &BTreeMap::new(), &secrecy, self.memo);
        differences.extend(settings::options(self.wanted, stack));
        // A value that cannot be seen, or is no longer there, is reported as an outside value.
        differences.retain(|one| !matches!(one.after, Value::Hidden | Value::Unknown));
        let mut properties: Vec<_> = differences.into_iter().map(as_drift).collect();
        if let Some(live) = self.live {
            let (applied, live) = (&self.applied.resources, &live.resources);
            for name in applied.keys().chain(live.keys()).collect::<BTreeSet<_>>() {
                let [then, now] = [applied, live].map(|all| all.get(name).map(|r| &r.properties));
                let say = |found: Option<_>, text: &str| {
                    found.map_or(Value::Absent, |_| Value::Text(text.to_owned()))
                };
                if then != now {
                    properties.push(Property {
                        path: format!("Template.Resources.{name}"),
                        expected: say(then, "as in the repository"),
                        actual: say(now, "as someone else deployed it"),
                    });
                }
            }
        }
        for property in &mut properties {
            scrub(&mut property.expected, self.masker);
            scrub(&mut property.actual, self.masker);
        }
        properties
    }
}

/// The options that can be switched without an update. `policy` is the live stack policy.
pub(crate) fn switches(spec: &Spec, stack: &Stack, policy: Option<&str>) -> Vec<Property> {
    let policy = spec.stack_policy.as_deref().and_then(|wanted| settings::policy(wanted, policy));
    let protection = settings::protection(spec.termination_protection, Some(stack));
    policy.into_iter().chain(protection).map(as_drift).collect()
}

/// What an apply would have to put back is what has drifted.
fn as_drift(difference: Difference) -> Property {
    Property { path: difference.path, expected: difference.after, actual: difference.before }
}
