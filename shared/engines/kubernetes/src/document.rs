//! Turns YAML into JSON as `kubectl` does, with `${{ … }}` filled in.
//!
//! A reference only ever becomes a value: whatever its text holds, it cannot add a key or an object.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value as Json};
use stackhook_domain::expr::Expr;
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::reference::Reference;
use stackhook_domain::yaml::{self, Node, Value};

use crate::UNKNOWN;

/// Makes a number, boolean, list or map of a text, such as an output.
pub(crate) const JSON_TAG: &str = "!json";

/// What each text with a `${{` in one file stands for.
pub type Substitutions = BTreeMap<String, Template>;

/// Gives the text of an expression.
pub type Render<'a> = &'a dyn Fn(&Expr) -> String;

/// A value with references that are looked up in the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Template {
    /// A single value with no reference.
    Fixed(Json),
    /// A text with some.
    Text(Expr),
    /// A list.
    List(Vec<Template>),
    /// A map.
    Map(BTreeMap<String, Template>),
}

impl Template {
    /// A value from the config, where nothing is retyped that would then read differently.
    pub(crate) fn of(node: &Node<Expr>) -> Self {
        match &node.value {
            Value::Null => Self::Fixed(Json::Null),
            Value::Scalar { text, plain } => match text.as_literal() {
                Some(text) => {
                    let typed = plain.then(|| typed(text)).flatten();
                    let same = typed.filter(|typed| crate::json::plain(typed) == text);
                    Self::Fixed(same.unwrap_or_else(|| text.into()))
                }
                None => Self::Text(text.clone()),
            },
            Value::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Value::Map(pairs) => Self::Map(
                pairs.iter().map(|pair| (pair.key.to_string(), Self::of(&pair.value))).collect(),
            ),
        }
    }

    /// The value, with its references replaced.
    pub fn fill(&self, render: Render<'_>) -> Json {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Text(expr) => render(expr).into(),
            Self::List(items) => items.iter().map(|item| item.fill(render)).collect(),
            Self::Map(map) => map.iter().map(|(key, value)| (key, value.fill(render))).collect(),
        }
    }

    pub(crate) fn references(&self) -> Vec<&Reference> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Text(expr) => expr.references().collect(),
            Self::List(items) => items.iter().flat_map(Self::references).collect(),
            Self::Map(map) => map.values().flat_map(Self::references).collect(),
        }
    }
}

/// The documents of a file, as JSON.
pub fn read(
    path: &str,
    bytes: &[u8],
    substitutions: Option<&Substitutions>,
    render: Render<'_>,
) -> Result<Vec<Json>, Problem> {
    let (documents, _) = yaml::parse_stream(path, bytes)?;
    let fill = |text: &str| Some(substitutions?.get(text)?.fill(render));
    documents.iter().map(|document| to_json(document, &fill)).collect()
}

/// `node` as JSON. `fill` gives the value of a text that has references.
pub(crate) fn to_json(node: &Node, fill: &dyn Fn(&str) -> Option<Json>) -> Result<Json, Problem> {
    let value = match &node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, plain } => {
            let value = fill(text).or_else(|| plain.then(|| typed(text)).flatten());
            value.unwrap_or_else(|| Json::from(&**text))
        }
        Value::List(items) => {
            items.iter().map(|item| to_json(item, fill)).collect::<Result<_, _>>()?
        }
        Value::Map(pairs) => (pairs.iter())
            .map(|pair| Ok((&*pair.key, to_json(&pair.value, fill)?)))
            .collect::<Result<_, Problem>>()?,
    };
    match (node.tag.as_deref(), value.as_str()) {
        (Some(JSON_TAG), Some(text)) if !text.contains(UNKNOWN) => serde_json::from_str(text)
            .map_err(|_| node.error(format!("the value after `{JSON_TAG}` is not JSON"))),
        (Some(tag), _) if tag != JSON_TAG && !tag.starts_with("!!") => {
            let problem = node.error(format!("the tag {} means nothing here", quoted(tag)));
            Err(problem.with_help("Put quotes around text that starts with `!`."))
        }
        _ => Ok(value),
    }
}

/// What YAML 1.1, which Kubernetes reads, makes of a text without quotes.
fn typed(text: &str) -> Option<Json> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            Some(true.into())
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        _ => number(text),
    }
}

fn number(text: &str) -> Option<Json> {
    /// Up to here a float holds every whole number.
    const LARGEST_EXACT: f64 = 9e15;

    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let digits = unsigned.replace('_', "");
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let whole = prefixes.iter().find_map(|(prefix, radix)| {
        let rest = digits.strip_prefix(prefix).filter(|rest| !rest.starts_with(['-', '+']))?;
        i64::from_str_radix(&format!("{sign}{rest}"), *radix).ok()
    });
    whole.map(Json::from).or_else(|| {
        let float: f64 = format!("{sign}{digits}").parse().ok()?;
        // Helm prints a million as `1e+06`, also where the API wants a whole number.
        if float.fract() == 0.0 && float.abs() < LARGEST_EXACT {
            return Some((float as i64).into());
        }
        Number::from_f64(float).map(Json::Number)
    })
}
