//! Which values must not be shown.
//!
//! Masking is not enough: a stack may hold an earlier value of a secret, one that stackhook never
//! knew, or one that the template has cut up. So whatever a `NoEcho` parameter feeds is hidden.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use stackhook_aws::Masker;
use stackhook_domain::plan::Value;

use super::side::{Mention, is_call, mentions};
use crate::model::Template;

/// A value is cut here, once it is masked.
const LONGEST_SHOWN: usize = 2_000;
/// How many resources may hand a value on as an attribute before it counts as a secret anyway.
const LONGEST_RELAY: u8 = 4;

/// What is secret in one stack.
pub(crate) struct Secrecy<'a> {
    /// Its templates, such as the live one and the new one.
    templates: Vec<&'a Template>,
    parameters: BTreeSet<String>,
}

impl<'a> Secrecy<'a> {
    /// `parameters` are secret besides those that the templates declare `NoEcho`.
    pub(crate) fn new(
        templates: impl IntoIterator<Item = &'a Template>,
        parameters: impl IntoIterator<Item = String>,
    ) -> Self {
        let templates: Vec<_> = templates.into_iter().collect();
        let declared = templates.iter().flat_map(|template| &template.parameters);
        let no_echo = declared.filter(|(_, one)| one.no_echo).map(|(name, _)| name.clone());
        Self { parameters: no_echo.chain(parameters).collect(), templates }
    }

    /// As if these `parameters` were the only secret ones.
    pub(super) fn only(template: &'a Template, parameters: BTreeSet<String>) -> Self {
        Self { templates: vec![template], parameters }
    }

    pub(super) fn parameters(&self) -> &BTreeSet<String> {
        &self.parameters
    }

    /// The parameters of the nested stack `name` to which secrets are passed.
    pub(crate) fn passed_to(&self, name: &str) -> BTreeSet<String> {
        if self.templates.is_empty() {
            return self.parameters.clone();
        }
        let passed = self.properties(name).filter_map(|all| all.get("Parameters")?.as_object());
        passed
            .flatten()
            .filter(|(_, value)| self.feeds(value))
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// Whether a secret can be part of `value`.
    pub(super) fn feeds(&self, value: &Json) -> bool {
        self.feeds_within(value, LONGEST_RELAY)
    }

    fn feeds_within(&self, value: &Json, relays: u8) -> bool {
        mentions(value).into_iter().any(|mention| match mention {
            Mention::Name(name) => self.parameters.contains(name),
            Mention::SecretReference => true,
            Mention::Condition => false,
            // An attribute that is named like a property gives that property back.
            Mention::Attribute(name, attribute) => (self.properties(name))
                .filter_map(|properties| properties.get(attribute))
                .any(|given| relays.checked_sub(1).is_none_or(|n| self.feeds_within(given, n))),
        })
    }

    /// Whether the value at the dotted `path` of the resource `name` can hold a secret.
    pub(super) fn hides(&self, name: &str, path: &str) -> bool {
        let found: Vec<_> = self.properties(name).filter_map(|all| locate(all, path)).collect();
        if found.iter().any(|value| self.feeds(value)) {
            return true;
        }
        // A transform moves values about, so only what the author spelled out there is safe.
        let is_opaque =
            self.templates.is_empty() || self.templates.iter().any(|t| t.is_transformed());
        let is_spelled_out =
            !found.is_empty() && found.iter().all(|value| value.is_string() || is_call(value));
        is_opaque && !self.parameters.is_empty() && !is_spelled_out
    }

    /// `value`, or a stand-in if that place can hold a secret.
    pub(super) fn veil(&self, name: &str, path: &str, value: Value) -> Value {
        match value {
            Value::Text(_) if self.hides(name, path) => Value::Hidden,
            other => other,
        }
    }

    fn properties(&self, name: &str) -> impl Iterator<Item = &'a Json> {
        let resources = self.templates.iter().filter_map(move |all| all.resources.get(name));
        resources.map(|resource| &resource.properties)
    }
}

/// The part of a template that gives the value at `path`. A list counts as a whole, since AWS
/// may order it differently.
fn locate<'a>(properties: &'a Json, path: &str) -> Option<&'a Json> {
    let Some(map) = properties.as_object().filter(|_| !is_call(properties)) else {
        return Some(properties).filter(|value| !value.is_null());
    };
    // A key may have dots of its own.
    let within = map.iter().filter_map(|(key, value)| match path.strip_prefix(key.as_str())? {
        "" => Some((key.len(), value)),
        rest => Some((key.len(), locate(value, rest.strip_prefix('.')?)?)),
    });
    within.max_by_key(|&(length, _)| length).map(|(_, value)| value)
}

/// Masks a value, and cuts it to a length that people can read.
pub(super) fn scrub(value: &mut Value, masker: &Masker) {
    let Value::Text(text) = value else { return };
    let mut masked = masker.mask(text);
    if masked.len() > LONGEST_SHOWN {
        masked.truncate(masked.floor_char_boundary(LONGEST_SHOWN));
        masked.push('…');
    }
    *value = if masked == Masker::MASK { Value::Hidden } else { Value::Text(masked) };
}
