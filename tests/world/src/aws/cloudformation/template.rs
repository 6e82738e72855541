//! Reads templates. It shares no code with the product, whose reading it is there to check.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use saphyr_parser::{Event, Parser, ScalarStyle, Tag};
use serde_json::{Map, Value, json};

const DEEPEST: usize = 128;

/// A template with long-form functions, and every scalar as a string.
#[derive(Clone, Default)]
pub(super) struct Template(Value);

impl Template {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        if let Ok(json) = serde_json::from_str(text) {
            return Ok(Self(map_scalars(&json, &|text| text)));
        }
        let events = Parser::new_from_str(text).map(|event| event.map(|(event, _)| event));
        let events = events.collect::<Result<Vec<_>, _>>()?.into_iter();
        let mut events = events
            .skip_while(|event| matches!(event, Event::StreamStart | Event::DocumentStart(_)));
        Ok(Self(node(&mut events, &mut HashMap::new(), 0)?.unwrap_or_default()))
    }

    /// The entries of `Resources`, `Parameters` or another section.
    pub(super) fn section(&self, name: &str) -> impl Iterator<Item = (&String, &Value)> {
        entries(at(&self.0, name))
    }

    pub(super) fn entry(&self, section: &str, name: &str) -> &Value {
        at(at(&self.0, section), name)
    }

    pub(super) fn description(&self) -> &str {
        text(&self.0, "Description")
    }

    pub(super) fn transforms(&self) -> Vec<&str> {
        one_or_many(at(&self.0, "Transform"))
    }

    pub(super) fn defaults(&self) -> BTreeMap<String, String> {
        self.section("Parameters")
            .map(|(name, declared)| (name.clone(), text(declared, "Default").to_owned()))
            .collect()
    }

    pub(super) fn is_secret(&self, parameter: &str) -> bool {
        text(self.entry("Parameters", parameter), "NoEcho").eq_ignore_ascii_case("true")
    }

    pub(super) fn parameter_type(&self, parameter: &str) -> &str {
        text(self.entry("Parameters", parameter), "Type")
    }

    /// Whether this text occurs in any key or value.
    pub(super) fn mentions(&self, text: &str) -> bool {
        self.0.to_string().contains(text)
    }
}

/// A member of an object; null if there is none.
pub(super) fn at<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.get(name).unwrap_or(&Value::Null)
}

/// A member that is a string; empty if there is none.
pub(super) fn text<'a>(value: &'a Value, name: &str) -> &'a str {
    at(value, name).as_str().unwrap_or_default()
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(super) fn one_or_many(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

/// A copy with every scalar written as a string and passed through `change`.
pub(super) fn map_scalars(value: &Value, change: &impl Fn(String) -> String) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::String(text) => change(text.clone()).into(),
        Value::Bool(_) | Value::Number(_) => change(value.to_string()).into(),
        Value::Array(items) => items.iter().map(|item| map_scalars(item, change)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, item)| (key.clone(), map_scalars(item, change))).collect()
        }
    }
}

/// Reads one node; `None` at the end of the collection around it.
fn node<'a>(
    events: &mut impl Iterator<Item = Event<'a>>,
    anchors: &mut HashMap<usize, Value>,
    depth: usize,
) -> Result<Option<Value>> {
    ensure!(depth <= DEEPEST, "the template nests deeper than {DEEPEST}");
    let (value, anchor, tag) = match events.next() {
        Some(Event::Alias(anchor)) => {
            return Ok(Some(anchors.get(&anchor).cloned().unwrap_or_default()));
        }
        Some(Event::Scalar(text, ScalarStyle::Plain, anchor, None))
            if matches!(&*text, "" | "~" | "null") =>
        {
            (Value::Null, anchor, None)
        }
        Some(Event::Scalar(text, _, anchor, tag)) => (text.into(), anchor, tag),
        Some(Event::SequenceStart(anchor, tag)) => {
            let items = std::iter::from_fn(|| node(events, anchors, depth + 1).transpose());
            (items.collect::<Result<_>>()?, anchor, tag)
        }
        Some(Event::MappingStart(anchor, tag)) => {
            let mut members = Map::new();
            while let Some(key) = node(events, anchors, depth + 1)? {
                match (key, node(events, anchors, depth + 1)?.unwrap_or_default()) {
                    (key, Value::Object(merged)) if key == "<<" => {
                        members = merged.into_iter().chain(members).collect()
                    }
                    (Value::String(key), value) => drop(members.insert(key, value)),
                    _ => bail!("a key is not a string"),
                }
            }
            (Value::Object(members), anchor, tag)
        }
        _ => return Ok(None),
    };
    let value = long_form(value, tag.as_deref());
    if anchor != 0 {
        anchors.insert(anchor, value.clone());
    }
    Ok(Some(value))
}

fn long_form(value: Value, tag: Option<&Tag>) -> Value {
    match tag.filter(|tag| tag.handle == "!").map(|tag| tag.suffix.as_str()) {
        None => value,
        Some(name @ ("Ref" | "Condition")) => json!({ name: value }),
        Some(name) => json!({ format!("Fn::{name}"): value }),
    }
}
