//! A stack's parameters and options, with their references filled in.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_aws::Versions;
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::expr::{Expr, Part};
use stackhook_domain::ids::Identity;
use stackhook_domain::reference::{Reference, Supplied, Values};

use super::memo::Memo;
use super::stack::{Options, Stack};
use crate::model::{Spec, Template, partition};

/// Where the values of references come from.
pub(crate) struct Lookup<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) supplied: &'a Values,
    pub(crate) outside: &'a (dyn Fn(&Reference) -> Option<String> + Sync),
    pub(crate) versions: &'a Versions,
}

/// One value. It may be a secret, so it has no `Debug`.
#[derive(Clone)]
pub(super) struct Given {
    /// Today's value, if there is one yet.
    pub(super) text: Option<String>,
    /// Whether an apply would use the same.
    pub(super) certain: bool,
    /// Changes when the value does. For a secret it digests the version, never the value.
    pub(super) stamp: Digest,
}

impl Given {
    /// The value that an apply would use.
    pub(super) fn known(&self) -> Option<&str> {
        self.text.as_deref().filter(|_| self.certain)
    }
}

/// Where a declared parameter gets its value.
pub(super) enum Source {
    Given(Given),
    Default(Given),
    /// From the last deployment.
    Kept,
}

/// What the repository wants of a stack, besides its template.
pub(crate) struct Wanted {
    pub(super) parameters: BTreeMap<String, Source>,
    pub(super) tags: BTreeMap<String, Given>,
    pub(super) role: Option<Given>,
    pub(super) topics: Vec<Given>,
    pub(super) alarms: Vec<Given>,
    pub(super) monitoring_minutes: u32,
}

impl Wanted {
    /// `live` is the stack that is to be updated.
    pub(crate) fn new(
        spec: &Spec,
        template: &Template,
        live: Option<&Stack>,
        lookup: &Lookup<'_>,
    ) -> Self {
        let mut parameters = BTreeMap::new();
        for (name, declared) in &template.parameters {
            let default = declared.default.as_deref().map(|text| lookup.give(&Expr::literal(text)));
            parameters.extend(default.map(|given| (name.clone(), Source::Default(given))));
        }
        for (name, expr) in &spec.parameters {
            parameters.insert(name.clone(), Source::Given(lookup.give(expr)));
        }
        for name in &spec.keep_parameters {
            let was_set = live.is_some_and(|stack| stack.parameters.contains_key(name));
            if was_set && template.parameters.contains_key(name) {
                parameters.insert(name.clone(), Source::Kept);
            }
        }
        Self {
            parameters,
            tags: spec.tags.iter().map(|(key, expr)| (key.clone(), lookup.give(expr))).collect(),
            role: spec.service_role.as_ref().map(|expr| lookup.give(expr)),
            topics: spec.notification_topics.iter().map(|expr| lookup.give(expr)).collect(),
            alarms: spec.rollback_alarms.iter().map(|expr| lookup.alarm(expr)).collect(),
            monitoring_minutes: spec.rollback_monitoring_minutes.unwrap_or(0),
        }
    }

    /// Whether every value exists today, so that a change set can be made.
    pub(crate) fn is_complete(&self) -> bool {
        self.all().all(|given| given.text.is_some())
    }

    /// Whether every value is the one that an apply would use.
    pub(crate) fn is_certain(&self) -> bool {
        self.all().all(|given| given.certain)
    }

    /// Changes when any value does.
    pub(crate) fn stamp(&self) -> Digest {
        self.all().fold(Hasher::new("wanted"), |hasher, given| hasher.field(given.stamp)).finish()
    }

    /// The parameters to send. `None` keeps the previous value.
    pub(crate) fn sent_parameters(&self) -> BTreeMap<&str, Option<&str>> {
        let sent = self.parameters.iter().filter_map(|(name, source)| match source {
            Source::Given(given) => Some((name.as_str(), Some(given.text.as_deref()?))),
            Source::Default(_) => None,
            Source::Kept => Some((name.as_str(), None)),
        });
        sent.collect()
    }

    /// The options to send.
    pub(crate) fn options(&self) -> Options {
        let texts = |all: &[Given]| all.iter().filter_map(|given| given.text.clone()).collect();
        let tags = self.tags.iter().filter_map(|(key, tag)| Some((key.clone(), tag.text.clone()?)));
        Options {
            tags: tags.collect(),
            role: self.role.as_ref().and_then(|given| given.text.clone()),
            topics: texts(&self.topics),
            alarms: texts(&self.alarms),
            monitoring_minutes: self.monitoring_minutes,
        }
    }

    /// What to remember once this is applied.
    pub(crate) fn memo(&self, spec: &Spec, template: &Template, outside: Versions) -> Memo {
        let no_echo = template.parameters.iter().filter(|(_, declared)| declared.no_echo);
        let stamps = no_echo.filter_map(|(name, _)| Some((name.clone(), self.given(name)?.stamp)));
        Memo::new(outside, stamps.collect(), spec.stack_policy.as_deref())
    }

    /// The value of a parameter that is not kept.
    pub(super) fn given(&self, name: &str) -> Option<&Given> {
        match self.parameters.get(name)? {
            Source::Given(given) | Source::Default(given) => Some(given),
            Source::Kept => None,
        }
    }

    /// The parameters whose value only an upstream's apply will tell.
    pub(super) fn uncertain(&self) -> BTreeSet<String> {
        let is_uncertain = |name: &&String| self.given(name).is_some_and(|given| !given.certain);
        self.parameters.keys().filter(is_uncertain).cloned().collect()
    }

    fn all(&self) -> impl Iterator<Item = &Given> {
        let parameters = self.parameters.keys().filter_map(|name| self.given(name));
        parameters
            .chain(self.tags.values())
            .chain(&self.role)
            .chain(&self.topics)
            .chain(&self.alarms)
    }
}

impl Lookup<'_> {
    fn give(&self, expr: &Expr) -> Given {
        let (mut text, mut certain) = (Some(String::new()), true);
        let mut stamped = String::new();
        for part in expr.parts() {
            let value = match part {
                Part::Text(literal) => Supplied::Known(literal.clone()),
                Part::Reference(reference) => self.value(reference),
            };
            certain &= matches!(value, Supplied::Known(_));
            let (Supplied::Known(value) | Supplied::MayChange(value)) = value else {
                text = None;
                continue;
            };
            match part {
                Part::Reference(secret) if secret.is_secret() => {
                    let version = self.versions.of(secret).unwrap_or_default();
                    stamped.push_str(&format!("\0{secret}\0{version}\0"));
                }
                _ => stamped.push_str(&value),
            }
            text = text.map(|text| text + &value);
        }
        let stamp = Hasher::new("parameter 1").field(self.identity.as_str()).field(stamped);
        Given { text, certain, stamp: stamp.finish() }
    }

    fn value(&self, reference: &Reference) -> Supplied {
        let supplied = self.supplied.0.get(reference).cloned();
        let outside = || (self.outside)(reference).map(Supplied::Known);
        supplied.or_else(outside).unwrap_or(Supplied::Unknown)
    }

    /// An alarm's ARN, also when it is given by name.
    fn alarm(&self, expr: &Expr) -> Given {
        let (account, region) = (self.identity.account(), self.identity.region());
        let (partition, _) = partition(region);
        let mut given = self.give(expr);
        if let Some(name) = given.text.as_mut().filter(|text| !text.starts_with("arn:")) {
            *name = format!("arn:{partition}:cloudwatch:{region}:{account}:alarm:{name}");
        }
        given
    }
}
