//! Checks the GitHub stand-in's traffic against GitHub's published OpenAPI description.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jsonschema::Validator;
use serde_json::{Map, Value, json};

use super::http::{Call, Reply};

/// Parameters that may hold slashes, and so span several segments.
const SPANNING: [&str; 5] = ["{ref}", "{path}", "{branch}", "{basehead}", "{tree_sha}"];

/// Gives the description's path under the tools folder, fetching it on first use.
pub fn description(tools: &Path) -> Result<PathBuf> {
    let script = crate::tools::checkout().join("tests/world/tools/github_openapi.py");
    let path = tools.join("github-openapi");
    let output =
        Command::new("python3").arg(script).arg(path).output().context("starting python3")?;
    let cause = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "could not fetch GitHub's OpenAPI description: {cause}");
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

/// A call that reached a handler, and its answer.
#[derive(Clone)]
pub(super) struct Exchange {
    method: String,
    segments: Vec<String>,
    query: Vec<(String, String)>,
    request: Value,
    status: u16,
    /// If it is JSON.
    response: Option<Vec<u8>>,
}

impl Exchange {
    pub(super) fn new(call: &Call, reply: &Reply) -> Self {
        let is_json = reply.header("content-type") == Some("application/json");
        let mut segments = call.segments();
        // The description has `statuses/SHA` only in prose, as another name for this route.
        if !call.is_write() && segments.get(3).is_some_and(|part| part == "statuses") {
            let name = std::mem::replace(&mut segments[3], "commits".into());
            segments.push(name);
        }
        Self {
            method: call.method.to_lowercase(),
            segments,
            query: call.query.clone(),
            request: call.json.clone(),
            status: reply.status,
            response: is_json.then(|| reply.body.clone()),
        }
    }
}

/// Fails with a line for each way in which the traffic departs from the description.
pub(super) fn check(description: &Path, traffic: &[Exchange]) -> Result<()> {
    let text =
        std::fs::read(description).with_context(|| format!("reading {}", description.display()))?;
    let document = serde_json::from_slice(&text)?;
    let mut checker =
        Checker { document: &document, validators: HashMap::new(), faults: BTreeSet::new() };
    for exchange in traffic {
        checker.check(exchange)?;
    }
    let faults: Vec<_> = checker.faults.into_iter().collect();
    ensure!(faults.is_empty(), "traffic departs from GitHub's description:\n{}", faults.join("\n"));
    Ok(())
}

struct Checker<'a> {
    document: &'a Value,
    /// By the address of each schema in the document.
    validators: HashMap<*const Value, Validator>,
    faults: BTreeSet<String>,
}

impl<'a> Checker<'a> {
    fn check(&mut self, exchange: &Exchange) -> Result<()> {
        let (method, status) = (exchange.method.to_uppercase(), exchange.status);
        let Some((template, operation)) = self.operation(exchange) else {
            self.faults
                .insert(format!("{method} /{}: no such operation", exchange.segments.join("/")));
            return Ok(());
        };
        let name = format!("{method} {template}");
        // A refused request may be malformed on purpose.
        if status < 400 {
            self.check_query(&name, operation, exchange)?;
            let body = self.follow(&operation["requestBody"]);
            if !exchange.request.is_null() || body["required"] == true {
                self.validate(&format!("{name} request"), schema_of(body), &exchange.request)?;
            }
        }
        let response = self.follow(&operation["responses"][status.to_string()]);
        // The description lists every success, but only some of the errors.
        if response.is_null() && status < 400 {
            self.faults.insert(format!("{name}: status {status} is not described"));
        }
        if let Some(body) = &exchange.response {
            let body = serde_json::from_slice(body)?;
            self.validate(&format!("{name} {status}"), schema_of(response), &body)?;
        }
        Ok(())
    }

    /// Of the operations that fit, the one with the most literal segments.
    fn operation(&self, exchange: &Exchange) -> Option<(&'a str, &'a Value)> {
        let paths = self.document["paths"].as_object()?.iter();
        let offered = paths.filter_map(|(path, item)| Some((&**path, item.get(&exchange.method)?)));
        let fitting = offered.filter(|(path, _)| fits(path, &exchange.segments));
        fitting
            .max_by_key(|(path, _)| path.split('/').filter(|part| !part.starts_with('{')).count())
    }

    fn check_query(&mut self, name: &str, operation: &'a Value, exchange: &Exchange) -> Result<()> {
        for (key, text) in &exchange.query {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let mut parameters = parameters.map(|parameter| self.follow(parameter));
            let Some(parameter) = parameters.find(|p| p["in"] == "query" && p["name"] == **key)
            else {
                self.faults.insert(format!("{name}: no parameter `{key}`"));
                continue;
            };
            let schema = &parameter["schema"];
            let typed = serde_json::from_str(text).ok().filter(|_| schema["type"] != "string");
            self.validate(&format!("{name} ?{key}"), schema, &typed.unwrap_or(json!(text)))?;
        }
        Ok(())
    }

    fn validate(&mut self, name: &str, schema: &'a Value, instance: &Value) -> Result<()> {
        if schema.is_null() {
            return Ok(());
        }
        let key = std::ptr::from_ref(schema);
        if !self.validators.contains_key(&key) {
            let mut definitions = Map::new();
            let root = self.translate(schema, &mut definitions);
            let whole = json!({ "allOf": [root], "components": { "schemas": definitions } });
            let validator =
                jsonschema::draft4::options().should_validate_formats(true).build(&whole);
            self.validators
                .insert(key, validator.with_context(|| format!("the schema of {name}"))?);
        }
        for error in self.validators[&key].iter_errors(instance) {
            let fault = format!("{name} at `{}`: {}", error.instance_path(), error.masked());
            self.faults.insert(fault);
        }
        Ok(())
    }

    /// Turns an OpenAPI 3.0 schema into JSON Schema, gathering the schemas that it refers to.
    fn translate(&self, schema: &Value, definitions: &mut Map<String, Value>) -> Value {
        let Some(fields) = schema.as_object() else { return schema.clone() };
        if let Some(target) = schema["$ref"].as_str() {
            let name = target.rsplit('/').next().unwrap_or_default();
            if !definitions.contains_key(name) {
                definitions.insert(name.into(), Value::Null);
                let translated = self.translate(self.follow(schema), definitions);
                definitions.insert(name.into(), translated);
            }
            return json!({ "$ref": target });
        }
        let mut plain = Map::new();
        // The description wants an installation's account to be a user and an enterprise at once.
        let is_account = schema["allOf"][1]["$ref"] == "#/components/schemas/enterprise";
        for (key, value) in fields {
            let mut inner = |schema| self.translate(schema, definitions);
            let value = match (key.as_str(), value) {
                ("properties", Value::Object(each)) => {
                    each.iter().map(|(name, schema)| (name, inner(schema))).collect()
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(each)) => {
                    each.iter().map(inner).collect()
                }
                ("items" | "additionalProperties", _) => inner(value),
                ("example" | "examples" | "description", _) => continue,
                ("required", Value::Array(names)) if names.is_empty() => continue,
                _ => value.clone(),
            };
            // Its alternatives overlap, so that a plain error is two kinds of error.
            let is_choice = key == "oneOf" || (key == "allOf" && is_account);
            plain.insert(if is_choice { "anyOf".into() } else { key.clone() }, value);
        }
        match schema["nullable"].as_bool() {
            Some(true) => json!({ "anyOf": [{ "type": "null" }, plain] }),
            _ => plain.into(),
        }
    }

    fn follow(&self, value: &'a Value) -> &'a Value {
        let pointer = value["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
        pointer.and_then(|pointer| self.document.pointer(pointer)).unwrap_or(value)
    }
}

fn schema_of(body: &Value) -> &Value {
    &body["content"]["application/json"]["schema"]
}

fn fits(template: &str, segments: &[String]) -> bool {
    let Some(template) = template.strip_prefix('/') else { return segments.is_empty() };
    let (part, rest) = template.split_at(template.find('/').unwrap_or(template.len()));
    if SPANNING.contains(&part) {
        let least = usize::from(part != "{path}");
        return (least..=segments.len()).any(|taken| fits(rest, &segments[taken..]));
    }
    let first = segments.first().is_some_and(|first| part.starts_with('{') || first == part);
    first && fits(rest, &segments[1..])
}
