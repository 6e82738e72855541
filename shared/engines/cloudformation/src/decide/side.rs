//! A template together with its parameters: one side of a comparison.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use stackhook_domain::ids::Identity;
use stackhook_domain::plan::Value;

use super::stack::Stack;
use super::wanted::Wanted;
use crate::model::{Scope, Template, Users};

/// Something that a value in a template depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mention<'a> {
    /// A parameter, or a resource's id.
    Name(&'a str),
    /// A resource, and one of its attributes.
    Attribute(&'a str, &'a str),
    Condition,
    /// A secret that CloudFormation looks up itself.
    SecretReference,
}

/// Whether `value` is a call such as `Ref` or `Fn::Join`.
pub(super) fn is_call(value: &Json) -> bool {
    let is_function = |key: &String| key == "Ref" || key.starts_with("Fn::");
    value.as_object().is_some_and(|map| map.len() == 1 && map.keys().all(is_function))
}

/// All that `value` depends on directly.
pub(super) fn mentions(value: &Json) -> Vec<Mention<'_>> {
    let mut found = Vec::new();
    collect(value, &mut found);
    found
}

fn collect<'a>(value: &'a Json, found: &mut Vec<Mention<'a>>) {
    match value {
        Json::String(text) => {
            if ["{{resolve:secretsmanager", "{{resolve:ssm-secure"].iter().any(|s| text.contains(s))
            {
                found.push(Mention::SecretReference);
            }
        }
        Json::Array(items) => items.iter().for_each(|item| collect(item, found)),
        Json::Object(map) => {
            for (key, argument) in map {
                let text = |index: usize| argument.get(index).and_then(Json::as_str);
                match key.as_str() {
                    "Ref" => found.extend(argument.as_str().map(variable)),
                    "Fn::GetAtt" => found.extend(
                        text(0).map(|name| Mention::Attribute(name, text(1).unwrap_or_default())),
                    ),
                    "Fn::Sub" => {
                        let pattern = argument.as_str().or(text(0)).unwrap_or_default();
                        let names = pattern.split("${").skip(1).filter_map(|r| r.split_once('}'));
                        let names = names.map(|(name, _)| name.trim());
                        found.extend(names.filter(|name| !name.starts_with('!')).map(variable));
                    }
                    "Fn::If" => found.push(Mention::Condition),
                    _ => {}
                }
                collect(argument, found);
            }
        }
        Json::Null | Json::Bool(_) | Json::Number(_) => {}
    }
}

fn variable(name: &str) -> Mention<'_> {
    name.split_once('.').map_or(Mention::Name(name), |(of, what)| Mention::Attribute(of, what))
}

/// A template, and what is known of its parameters. It never knows a `NoEcho` value.
pub(super) struct Side<'a> {
    pub(super) template: &'a Template,
    identity: &'a Identity,
    is_root: bool,
    parameters: BTreeMap<String, Option<String>>,
}

impl<'a> Side<'a> {
    /// The stack as it is.
    pub(super) fn live(template: &'a Template, identity: &'a Identity, stack: &Stack) -> Self {
        Self::new(template, identity, true, |name| Some(stack.parameters.get(name)?.value.clone()))
    }

    /// The stack as it should be.
    pub(super) fn wanted(
        template: &'a Template,
        identity: &'a Identity,
        wanted: &Wanted,
        live: Option<&Stack>,
    ) -> Self {
        Self::new(template, identity, true, |name| match wanted.given(name) {
            Some(given) => given.known().map(str::to_owned),
            None => live?.parameters.get(name).filter(|p| !p.is_hidden()).map(|p| p.value.clone()),
        })
    }

    /// The stack that the resource `name` nests.
    pub(super) fn nested(&self, name: &str, template: &'a Template) -> Self {
        let passed = self.template.resources.get(name).and_then(|r| r.properties.get("Parameters"));
        Self::new(template, self.identity, false, |name| match passed.and_then(|p| p.get(name)) {
            Some(value) => self.evaluate(value),
            None => template.parameters.get(name)?.default.clone(),
        })
    }

    fn new(
        template: &'a Template,
        identity: &'a Identity,
        is_root: bool,
        value_of: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let parameters = template.parameters.iter().map(|(name, declared)| {
            (name.clone(), value_of(name).filter(|_| !declared.no_echo && !declared.is_ssm()))
        });
        Self { template, identity, is_root, parameters: parameters.collect() }
    }

    fn scope(&self) -> Scope<'_> {
        Scope {
            stack: self.is_root.then(|| self.identity.name()),
            account: Some(self.identity.account()),
            region: self.identity.region(),
            parameters: &self.parameters,
        }
    }

    pub(super) fn evaluate(&self, value: &Json) -> Option<String> {
        self.template.evaluate(value, &self.scope())
    }

    /// Whether something under `condition` exists, if that can be told.
    pub(super) fn holds(&self, condition: Option<&str>) -> Option<bool> {
        condition.map_or(Some(true), |condition| self.template.holds(condition, &self.scope()))
    }

    /// Whether the resource `name` exists, if that can be told.
    pub(super) fn has(&self, name: &str) -> Option<bool> {
        self.template
            .resources
            .get(name)
            .map_or(Some(false), |r| self.holds(r.condition.as_deref()))
    }

    /// `value` with everything worked out that can be.
    pub(super) fn reduce(&self, value: &Json) -> Json {
        if is_call(value) {
            if let Some(text) = self.evaluate(value) {
                return text.into();
            }
            let chosen = value.get("Fn::If").and_then(|arguments| {
                let holds = self.holds(Some(arguments.get(0)?.as_str()?))?;
                arguments.get(if holds { 1 } else { 2 })
            });
            if let Some(branch) = chosen {
                return self.reduce(branch);
            }
        }
        match value {
            Json::Array(items) => {
                items.iter().map(|item| self.reduce(item)).filter(|item| !is_unset(item)).collect()
            }
            Json::Object(map) => {
                let reduced = map.iter().map(|(key, item)| (key.clone(), self.reduce(item)));
                Json::Object(reduced.filter(|(_, item)| !is_unset(item)).collect())
            }
            scalar => scalar.clone(),
        }
    }

    /// The properties of the resource `name`, reduced.
    pub(super) fn properties(&self, name: &str) -> BTreeMap<String, Json> {
        match self.template.resources.get(name).map(|resource| self.reduce(&resource.properties)) {
            Some(Json::Object(map)) => map.into_iter().collect(),
            _ => BTreeMap::new(),
        }
    }

    /// The resources and outputs that depend on `names` in any way, conditions included.
    pub(super) fn users_of(&self, names: &BTreeSet<String>) -> Users {
        self.template.users_of(names)
    }
}

fn is_unset(value: &Json) -> bool {
    value.get("Ref").is_some_and(|name| name == "AWS::NoValue")
}

/// A reduced value as a plan shows it. A structure is shown with the calls that are left in it.
pub(super) fn shown(value: Option<&Json>) -> Value {
    match value {
        None => Value::Absent,
        Some(Json::String(text)) => Value::Text(text.clone()),
        Some(call) if is_call(call) => Value::Unknown,
        Some(structure) => Value::Text(structure.to_string()),
    }
}
