//! A declared parameter, and the values that CloudFormation would refuse for it.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};
use stackhook_domain::problem::{listed, quoted};
use stackhook_domain::yaml::{self, Node};

use super::canonical;

const MAX_VALUE_BYTES: usize = 4096;

/// A pattern that compiles to more than this is left for CloudFormation to check.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// A member of `Parameters`.
#[derive(Clone, Debug, Default)]
pub struct Parameter {
    /// Its `Type`.
    pub kind: String,
    /// Its `Default`.
    pub default: Option<String>,
    /// Whether CloudFormation hides its value.
    pub no_echo: bool,
    allowed_values: Vec<String>,
    /// The booleans that unquoted `yes`, `off` and the like among the allowed values stand for.
    allowed_booleans: Vec<&'static str>,
    pattern: Option<Pattern>,
    min_length: Option<f64>,
    max_length: Option<f64>,
    min_value: Option<f64>,
    max_value: Option<f64>,
}

/// By what was declared: `Yes` in YAML equals `"Yes"` in JSON.
impl PartialEq for Parameter {
    fn eq(&self, other: &Self) -> bool {
        let bounds = |it: &Self| [it.min_length, it.max_length, it.min_value, it.max_value];
        (&self.kind, &self.default, self.no_echo) == (&other.kind, &other.default, other.no_echo)
            && (&self.allowed_values, &self.pattern) == (&other.allowed_values, &other.pattern)
            && bounds(self) == bounds(other)
    }
}

impl Parameter {
    pub(super) fn from_tree(node: &Node) -> Self {
        let text = |key| node.get(key).and_then(scalar);
        let bound = |key| text(key).as_deref().and_then(number);
        let allowed = node.get("AllowedValues").and_then(Node::as_list).unwrap_or_default();
        Self {
            kind: text("Type").unwrap_or_default(),
            default: text("Default"),
            no_echo: node.get("NoEcho").is_some_and(|flag| {
                let says_true = |text: &str| text.eq_ignore_ascii_case("true");
                flag.as_str().is_some_and(says_true) || old_boolean(flag) == Some("true")
            }),
            allowed_values: allowed.iter().filter_map(scalar).collect(),
            allowed_booleans: allowed.iter().filter_map(old_boolean).collect(),
            pattern: text("AllowedPattern").map(|text| Pattern { text, compiled: OnceLock::new() }),
            min_length: bound("MinLength"),
            max_length: bound("MaxLength"),
            min_value: bound("MinValue"),
            max_value: bound("MaxValue"),
        }
    }

    /// Whether its value names an SSM parameter, which CloudFormation reads.
    pub fn is_ssm(&self) -> bool {
        self.kind.starts_with("AWS::SSM::Parameter::Value<")
    }

    /// Whether its value is items between commas.
    pub fn is_list(&self) -> bool {
        self.kind == "CommaDelimitedList" || self.kind.starts_with("List<")
    }

    /// The constraint that `value` breaks, as in "must be a number". It never quotes the value.
    pub fn refuses(&self, value: &str) -> Option<String> {
        if value.len() > MAX_VALUE_BYTES {
            Some(format!("must have at most {MAX_VALUE_BYTES} bytes"))
        } else if value.contains("{{resolve:") {
            None
        } else if self.is_ssm() {
            let is_name = !value.is_empty() && !value.contains([' ', ',', '\n']);
            (!is_name).then(|| "must be the name of an SSM parameter".to_owned())
        } else if !self.is_list() {
            self.refuses_item(value)
        } else if value.is_empty() {
            None
        } else {
            let broken = value.split(',').find_map(|item| self.refuses_item(item.trim()))?;
            Some(format!("{broken} in each item"))
        }
    }

    fn refuses_item(&self, item: &str) -> Option<String> {
        let is_number = matches!(self.kind.as_str(), "Number" | "List<Number>");
        let amount = number(item).filter(|_| is_number);
        let is_same = |allowed: &String| {
            allowed == item || amount.is_some_and(|amount| number(allowed) == Some(amount))
        };
        let is_allowed = self.allowed_values.is_empty()
            || self.allowed_values.iter().any(is_same)
            || self.allowed_booleans.contains(&item);
        if !is_allowed {
            let allowed = listed(self.allowed_values.iter().map(String::as_str));
            return Some(format!("must be one of its AllowedValues ({allowed})"));
        }
        if is_number {
            let Some(amount) = amount else { return Some("must be a number".to_owned()) };
            let bound = outside(amount, self.min_value, self.max_value)?;
            return Some(format!("must be {bound}"));
        }
        let length = item.encode_utf16().count() as f64;
        if self.kind == "String"
            && let Some(bound) = outside(length, self.min_length, self.max_length)
        {
            return Some(format!("must have a length of {bound}"));
        }
        let pattern = self.pattern.as_ref().filter(|pattern| pattern.rejects(item))?;
        Some(format!("must match its AllowedPattern {}", quoted(&pattern.text)))
    }
}

fn scalar(node: &Node) -> Option<String> {
    canonical(node).as_str().map(str::to_owned)
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// CloudFormation reads YAML 1.1, where these words are booleans unless quoted.
fn old_boolean(node: &Node) -> Option<&'static str> {
    let yaml::Value::Scalar { text, plain: true } = &node.value else { return None };
    boolean_word(text)
}

/// The boolean that YAML 1.1 takes `text` for, if it has no quotes.
pub(super) fn boolean_word(text: &str) -> Option<&'static str> {
    match text {
        "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some("true"),
        "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some("false"),
        _ => None,
    }
}

fn outside(amount: f64, min: Option<f64>, max: Option<f64>) -> Option<String> {
    let below = min.filter(|min| amount < *min).map(|min| format!("at least {min}"));
    below.or_else(|| max.filter(|max| amount > *max).map(|max| format!("at most {max}")))
}

/// A Java regular expression, compiled when it is first needed.
#[derive(Clone, Debug)]
struct Pattern {
    text: String,
    compiled: OnceLock<Option<Regex>>,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Pattern {
    /// False also where the pattern needs what only Java has, such as look-ahead.
    fn rejects(&self, value: &str) -> bool {
        let compiled = self.compiled.get_or_init(|| {
            let whole = format!("^(?:{})$", translate(&self.text)?);
            RegexBuilder::new(&whole).size_limit(MAX_PATTERN_BYTES).build().ok()
        });
        compiled.as_ref().is_some_and(|regex| !regex.is_match(value))
    }
}

/// `java` for the `regex` crate. `None` where the two would read it differently.
fn translate(java: &str) -> Option<String> {
    if ["--", "~~", "[:"].iter().any(|operator| java.contains(operator)) {
        return None;
    }
    let mut translated = String::new();
    let mut chars = java.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            translated.push(c);
            continue;
        }
        match chars.next()? {
            'd' => translated.push_str("[[:digit:]]"),
            'D' => translated.push_str("[[:^digit:]]"),
            's' => translated.push_str("[[:space:]]"),
            'S' => translated.push_str("[[:^space:]]"),
            'w' => translated.push_str("[[:word:]]"),
            'W' => translated.push_str("[[:^word:]]"),
            literal @ ('<' | '>') => translated.push(literal),
            other => translated.extend(['\\', other]),
        }
    }
    Some(translated)
}
