//! Checks requests against the services' published API models, as botocore ships them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::wire::{Answer, Protocol, Request};

/// The services that take forms or JSON. S3 spreads its members over path, headers and body.
const SERVICES: [&str; 12] = [
    "autoscaling",
    "cloudformation",
    "codebuild",
    "codedeploy",
    "dynamodb",
    "ecs",
    "logs",
    "organizations",
    "secretsmanager",
    "sqs",
    "ssm",
    "sts",
];

#[derive(Default)]
pub(super) struct ApiModels(HashMap<&'static str, (PathBuf, OnceLock<Model>)>);

#[derive(Deserialize)]
struct Model {
    operations: HashMap<String, Operation>,
    shapes: HashMap<String, Shape>,
}

#[derive(Deserialize)]
struct Operation {
    input: Option<ShapeName>,
}

#[derive(Deserialize)]
struct ShapeName {
    shape: String,
}

#[derive(Deserialize)]
struct Shape {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    members: HashMap<String, ShapeName>,
    #[serde(default)]
    required: Vec<String>,
    member: Option<ShapeName>,
    key: Option<ShapeName>,
    value: Option<ShapeName>,
    min: Option<f64>,
    max: Option<f64>,
    #[serde(rename = "enum")]
    allowed: Option<Vec<String>>,
    pattern: Option<String>,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl ApiModels {
    /// Finds the newest version of each model in botocore's `data` folder.
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let models = SERVICES.into_iter().map(|service| {
            let versions = fs::read_dir(folder.join(service)).into_iter().flatten().flatten();
            let newest = versions.map(|version| version.path()).max().with_context(|| {
                format!("there is no API model of {service} under {}", folder.display())
            })?;
            Ok((service, (newest.join("service-2.json.gz"), OnceLock::new())))
        });
        models.collect::<Result<_>>().map(Self)
    }

    /// A model is read on first use, because most worlds call few services.
    fn model(&self, service: &str) -> Option<&Model> {
        let (file, model) = self.0.get(service)?;
        let read = || -> Result<Model> {
            let mut text = String::new();
            GzDecoder::new(File::open(file)?).read_to_string(&mut text)?;
            Ok(serde_json::from_str(&text)?)
        };
        Some(model.get_or_init(|| read().expect("botocore's API model is readable")))
    }

    /// The service's answer to a request that breaks its model.
    pub(super) fn refusal(&self, service: &str, action: &str, request: &Request) -> Option<Answer> {
        let model = self.model(service)?;
        let protocol = request.protocol(service);
        let input = request.input(service)?;
        let code =
            if protocol == Protocol::Query { "ValidationError" } else { "ValidationException" };
        let Some(operation) = model.operations.get(action) else {
            return Some(Answer::error(
                protocol,
                service,
                400,
                "InvalidAction",
                &format!("Unknown action {action}"),
            ));
        };
        let broken = Checker { model, protocol }.check(operation.input.as_ref()?, &input).err()?;
        let path = broken.path.into_iter().rev().collect::<Vec<_>>().join(".");
        let message = format!(
            "1 validation error detected: Value at '{path}' failed to satisfy constraint: Member {}",
            broken.rule
        );
        Some(Answer::error(protocol, service, 400, code, &message))
    }
}

/// A broken rule, and the path to it from the inside out.
struct Broken {
    rule: String,
    path: Vec<String>,
}

fn require(holds: bool, rule: impl FnOnce() -> String) -> Result<(), Broken> {
    if holds { Ok(()) } else { Err(Broken { rule: rule(), path: Vec::new() }) }
}

fn within(name: impl ToString, result: Result<(), Broken>) -> Result<(), Broken> {
    result.map_err(|mut broken| {
        broken.path.push(name.to_string());
        broken
    })
}

struct Checker<'a> {
    model: &'a Model,
    protocol: Protocol,
}

impl Checker<'_> {
    fn check(&self, name: &ShapeName, value: &Value) -> Result<(), Broken> {
        let Some(shape) = self.model.shapes.get(&name.shape) else { return Ok(()) };
        let in_form = self.protocol == Protocol::Query;
        match (shape.kind.as_str(), value) {
            (_, Value::Null) | ("timestamp" | "blob", _) | ("boolean", Value::Bool(_)) => Ok(()),
            ("boolean", Value::String(text)) if in_form && (text == "true" || text == "false") => {
                Ok(())
            }
            ("string", Value::String(text)) => shape.check_text(text),
            ("structure", Value::Object(members)) => self.check_structure(shape, members),
            ("list", Value::Array(items)) => self.check_list(shape, items.iter().collect()),
            ("list", _) if in_form => self.check_list(shape, numbered(value, "member").collect()),
            ("map", _) if in_form => {
                let pairs = numbered(value, "entry")
                    .filter_map(|pair| Some((pair["key"].as_str()?, &pair["value"])));
                self.check_map(shape, pairs.collect())
            }
            ("map", Value::Object(pairs)) => self
                .check_map(shape, pairs.iter().map(|(key, value)| (key.as_str(), value)).collect()),
            ("integer" | "long" | "float" | "double", _) => {
                let number = if in_form {
                    value.as_str().and_then(|text| text.parse().ok())
                } else {
                    value.as_f64()
                };
                require(number.is_some(), || "must be a number".into())?;
                shape.check_range("value", number.unwrap_or_default())
            }
            (kind, _) => require(false, || format!("must be a {kind}")),
        }
    }

    fn check_structure(&self, shape: &Shape, members: &Map<String, Value>) -> Result<(), Broken> {
        for name in &shape.required {
            let given = members.get(name).is_some_and(|value| !value.is_null());
            within(name, require(given, || "must not be null".into()))?;
        }
        members.iter().try_for_each(|(name, value)| match shape.members.get(name) {
            Some(member) => within(name, self.check(member, value)),
            None => within(name, require(false, || "is not in the API model".into())),
        })
    }

    fn check_list(&self, shape: &Shape, items: Vec<&Value>) -> Result<(), Broken> {
        shape.check_range("length", items.len() as f64)?;
        let Some(member) = &shape.member else { return Ok(()) };
        items
            .into_iter()
            .zip(1..)
            .try_for_each(|(item, number)| within(number, self.check(member, item)))
    }

    fn check_map(&self, shape: &Shape, pairs: Vec<(&str, &Value)>) -> Result<(), Broken> {
        shape.check_range("length", pairs.len() as f64)?;
        let (Some(keys), Some(values)) = (&shape.key, &shape.value) else { return Ok(()) };
        pairs.into_iter().try_for_each(|(key, value)| {
            within(
                key,
                self.check(keys, &Value::from(key)).and_then(|()| self.check(values, value)),
            )
        })
    }
}

fn numbered<'a>(value: &'a Value, wrapper: &str) -> impl Iterator<Item = &'a Value> {
    value.get(wrapper).and_then(Value::as_object).into_iter().flat_map(Map::values)
}

impl Shape {
    fn check_range(&self, what: &str, size: f64) -> Result<(), Broken> {
        let (min, max) = (self.min.unwrap_or(f64::MIN), self.max.unwrap_or(f64::MAX));
        require(size >= min, || format!("must have {what} greater than or equal to {min}"))?;
        require(size <= max, || format!("must have {what} less than or equal to {max}"))
    }

    fn check_text(&self, text: &str) -> Result<(), Broken> {
        self.check_range("length", text.chars().count() as f64)?;
        if let Some(allowed) = &self.allowed {
            let known = allowed.iter().any(|value| value == text);
            require(known, || format!("must satisfy enum value set: [{}]", allowed.join(", ")))?;
        }
        let Some(pattern) = &self.pattern else { return Ok(()) };
        // The patterns are Java's, where `\w` is ASCII. The few that Rust cannot compile go unchecked.
        let compile =
            || Regex::new(&format!("^(?s:{})$", pattern.replace(r"\w", "[[:word:]]"))).ok();
        let matches =
            self.compiled.get_or_init(compile).as_ref().is_none_or(|regex| regex.is_match(text));
        require(matches, || format!("must satisfy regular expression pattern: {pattern}"))
    }
}
