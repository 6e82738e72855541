//! Writes a template out again with some values replaced.
//!
//! What had no quotes gets none and what had them keeps them, so no scalar changes its type.

use std::fmt::Write as _;
use std::sync::Arc;

use serde::de::IgnoredAny;
use stackhook_domain::problem::Location;
use stackhook_domain::yaml::{Node, Pair, Value};

use super::sites::Step;
use crate::model::document::Document;

/// The text of `document` with each value put at its address, in the document's own syntax.
pub(in crate::model) fn rewrite<'a>(
    document: &Document,
    replacements: impl IntoIterator<Item = (&'a [Step], Value)>,
) -> String {
    let mut root = document.root.clone();
    for (address, value) in replacements {
        put(&mut root, address, value);
    }
    let mut text = String::new();
    if serde_json::from_str::<IgnoredAny>(&document.text).is_ok() {
        write_json(&root, &mut text);
    } else {
        write_members(&root, 0, &mut text);
    }
    text
}

/// Text in quotes.
pub(super) fn text(text: &str) -> Value {
    Value::Scalar { text: text.into(), plain: false }
}

/// A member of a map that is made up.
pub(super) fn pair(key: Arc<str>, value: Value, at: &Location) -> Pair {
    Pair { key, location: at.clone(), value: Node { location: at.clone(), tag: None, value } }
}

fn put(node: &mut Node, address: &[Step], value: Value) {
    let Some((step, rest)) = address.split_first() else {
        node.value = value;
        return;
    };
    if let Step::Key(key) = step
        && node.get(key).is_none()
    {
        let added = pair(key.clone(), Value::Null, &node.location);
        let members = node.as_map().unwrap_or_default().iter().cloned();
        node.value = Value::Map(members.chain([added]).collect());
    }
    let child = match (step, &mut node.value) {
        (Step::Index(index), Value::List(items)) => Arc::make_mut(items).get_mut(*index),
        (Step::Key(key), Value::Map(pairs)) => {
            let mut pairs = Arc::make_mut(pairs).iter_mut();
            pairs.find(|pair| pair.key == *key).map(|pair| &mut pair.value)
        }
        _ => None,
    };
    if let Some(child) = child {
        put(child, rest, value);
    }
}

fn write_json(node: &Node, out: &mut String) {
    match &node.value {
        Value::Null => out.push_str("null"),
        Value::Scalar { text, plain: true } => out.push_str(text),
        Value::Scalar { text, plain: false } => write_quoted(text, out),
        Value::List(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                write_json(item, out);
            }
            out.push(']');
        }
        Value::Map(pairs) => {
            out.push('{');
            for (index, pair) in pairs.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                write_quoted(&pair.key, out);
                out.push_str(": ");
                write_json(&pair.value, out);
            }
            out.push('}');
        }
    }
}

/// The items or members of `node`, each on a line of its own.
fn write_members(node: &Node, depth: usize, out: &mut String) {
    let indentation = "  ".repeat(depth);
    for item in node.as_list().unwrap_or_default() {
        out.push_str(&indentation);
        out.push('-');
        write_value(item, depth, out);
    }
    for Pair { key, value, .. } in node.as_map().unwrap_or_default() {
        out.push_str(&indentation);
        if is_word(key) {
            out.push_str(key);
        } else {
            write_quoted(key, out);
        }
        out.push(':');
        write_value(value, depth, out);
    }
}

/// What follows a `-` or a key, up to the end of its last line.
fn write_value(node: &Node, depth: usize, out: &mut String) {
    if let Some(tag) = &node.tag {
        out.extend([" ", tag]);
    }
    match &node.value {
        Value::Null => out.push_str(" null"),
        Value::Scalar { text, plain: true } if stands_alone(text) => out.extend([" ", text]),
        Value::Scalar { text, .. } => {
            out.push(' ');
            write_quoted(text, out);
        }
        Value::List(items) if items.is_empty() => out.push_str(" []"),
        Value::Map(pairs) if pairs.is_empty() => out.push_str(" {}"),
        Value::List(_) | Value::Map(_) => {
            out.push('\n');
            return write_members(node, depth + 1, out);
        }
    }
    out.push('\n');
}

/// Whether `key` is text to any YAML reader without quotes.
fn is_word(key: &str) -> bool {
    const TYPED: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];
    key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.ends_with(|c: char| c.is_ascii_alphanumeric())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, ':' | '-' | '_' | '.'))
        && !TYPED.iter().any(|word| key.eq_ignore_ascii_case(word))
}

/// Whether `text` needs no quotes. Every number, boolean and date passes, and what does not pass
/// is text with or without them.
fn stands_alone(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.' | '/'))
        && text.chars().all(|c| c.is_ascii_graphic() || c == ' ')
        && !text.ends_with([':', ' '])
        && ![": ", " #"].iter().any(|syntax| text.contains(syntax))
        && text.split(' ').next() != Some("-")
}

/// Double quotes, with only the escapes that JSON and YAML share.
fn write_quoted(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\0'..='\u{1f}'
            | '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
            c => out.push(c),
        }
    }
    out.push('"');
}
