//! What an update by someone else has changed. CloudFormation takes that for the truth, so its
//! drift detection finds none of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use stackhook_aws::Masker;
use stackhook_domain::drift::{Change, Drift, Drifted, Property};
use stackhook_domain::ids::Identity;
use stackhook_domain::plan::Value;

use super::drift::{add, of_stack, reversed};
use super::memo::Memo;
use super::secrecy::{Secrecy, scrub};
use super::settings::{self, PARAMETERS};
use super::side::{Side, is_call, shown};
use super::stack::Stack;
use super::wanted::Wanted;
use crate::model::Template;

/// A stack that has been updated since its last apply.
pub(crate) struct Overwritten<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) wanted: &'a Wanted,
    pub(crate) applied: &'a Template,
    /// `None` if it cannot be read.
    pub(crate) live: Option<&'a Template>,
    pub(crate) stack: &'a Stack,
    pub(crate) memo: Option<&'a Memo>,
    pub(crate) masker: &'a Masker,
}

impl Overwritten<'_> {
    pub(crate) fn add_to(&self, drift: &mut Drift) {
        let (name, stack) = (self.identity.name(), Some(self.stack));
        let templates = self.live.into_iter().chain([self.applied]);
        let secrecy = Secrecy::new(templates, self.stack.no_echo().cloned());
        let parameters =
            settings::parameters(self.wanted, stack, &BTreeMap::new(), &secrecy, self.memo);
        let mut properties = reversed(parameters, self.masker);
        let unseen = self.stack.no_echo().filter(|name| self.wanted.given(name).is_some());
        drift.unchecked.extend(unseen.map(|name| format!("{PARAMETERS}{name}")));

        let other = self.live.filter(|&live| !is_same(self.applied, live));
        if other.is_some() {
            properties.push(Property {
                path: "Template".to_owned(),
                expected: Value::Text("as in the repository".to_owned()),
                actual: Value::Text("as someone else deployed it".to_owned()),
            });
        }
        if !properties.is_empty() {
            add(drift, of_stack(name, Change::Modified(properties)));
        }
        match (other, self.live) {
            (Some(live), _) => self.add_resources(live, &secrecy, drift),
            (None, Some(_)) => {}
            (None, None) => drift.unchecked.push("Template".to_owned()),
        }
    }

    fn add_resources(&self, live: &Template, secrecy: &Secrecy<'_>, drift: &mut Drift) {
        let sides = [
            Side::wanted(self.applied, self.identity, self.wanted, Some(self.stack)),
            Side::live(live, self.identity, self.stack),
        ];
        let [then, now] = &sides;
        let names = self.applied.resources.keys().chain(live.resources.keys());
        for name in names.collect::<BTreeSet<_>>() {
            let show = |side: &Side<'_>, path: &str, written: Option<&Json>| {
                let reduced = written.map(|written| side.reduce(written));
                let mut value = secrecy.veil(name, path, shown(reduced.as_ref()));
                scrub(&mut value, self.masker);
                value
            };
            let resources = sides.each_ref().map(|side| {
                side.template.resources.get(name).filter(|_| side.has(name) != Some(false))
            });
            let (kind, change) = match resources {
                [None, None] => continue,
                [Some(gone), None] => (&gone.kind, Change::Deleted),
                [None, Some(added)] => {
                    let (path, actual) = ("Type".to_owned(), Value::Text(added.kind.clone()));
                    let property = Property { path, expected: Value::Absent, actual };
                    (&added.kind, Change::Modified(vec![property]))
                }
                [Some(applied), Some(live)] => {
                    let differing = differing("", &applied.properties, &live.properties);
                    if differing.is_empty() {
                        continue;
                    }
                    let property = |(path, [expected, actual]): Differing<'_>| Property {
                        expected: show(then, &path, expected),
                        actual: show(now, &path, actual),
                        path,
                    };
                    (&applied.kind, Change::Modified(differing.into_iter().map(property).collect()))
                }
            };
            add(drift, Drifted { name: name.clone(), resource_type: kind.clone(), change });
        }
    }
}

/// A dotted path, and what each template has there.
type Differing<'a> = (String, [Option<&'a Json>; 2]);

/// The innermost values that differ. A list or a call counts as a whole.
fn differing<'a>(path: &str, then: &'a Json, now: &'a Json) -> Vec<Differing<'a>> {
    let opens = |value: &Json| value.is_null() || value.is_object() && !is_call(value);
    if is_same(then, now) {
        return Vec::new();
    }
    if !(opens(then) && opens(now)) {
        return vec![(path.to_owned(), [then, now].map(|it| Some(it).filter(|it| !it.is_null())))];
    }
    let keys = [then, now].into_iter().filter_map(Json::as_object).flat_map(|map| map.keys());
    let inside = |key: &'a String| {
        let [then, now] = [then, now].map(|value| value.get(key).unwrap_or(&Json::Null));
        differing(&if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, then, now)
    };
    keys.collect::<BTreeSet<_>>().into_iter().flat_map(inside).collect()
}

/// `GetTemplate` may give `?` for each character outside ASCII.
fn is_same<T: PartialEq + std::fmt::Debug>(applied: &T, live: &T) -> bool {
    let ascii = |of: &T| format!("{of:?}").replace(|c: char| !c.is_ascii(), "?");
    applied == live || ascii(applied) == ascii(live)
}
