//! Reads JSON, which YAML's scanner gets wrong in places: tabs, surrogate pairs, long keys.
//!
//! `serde_json` judges the syntax and undoes escapes. This module only adds the locations.

use serde::de::IgnoredAny;

use super::builder::{Builder, Collection};
use super::events::{FOREIGN_COMMENT, is_foreign_comment};
use super::{Node, Value, lookalike};
use crate::problem::{Location, Problem};

pub(super) fn validate(text: &str, start: &Location) -> Result<(), Problem> {
    let error = |text: &str| serde_json::from_str::<IgnoredAny>(text).err();
    let Some(found) = error(text) else { return Ok(()) };
    let line = |text: &str| error(text).map(|error| error.line());
    let cause = lookalike::cause_of_error(text, start, found.line(), line);
    Err(cause.unwrap_or_else(|| explain(&found, text, start)))
}

/// The parser's words, unless the text shows a habit from a laxer language.
fn explain(error: &serde_json::Error, text: &str, start: &Location) -> Problem {
    let at = start.at(error.line(), error.column());
    let earlier = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = earlier.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let (before, rest) = text.split_at_checked(offset).unwrap_or_default();
    if rest.starts_with(['}', ']']) && before.trim_end().ends_with(',') {
        at.error("not valid JSON: a comma comes before this bracket").with_help("Remove the comma.")
    } else if is_foreign_comment(rest) {
        at.error(FOREIGN_COMMENT).with_help("JSON has no comments. Remove it, or write YAML.")
    } else if rest.starts_with('\'') {
        invalid(&at, error).with_help("JSON takes only double quotes.")
    } else {
        invalid(&at, error)
    }
}

fn invalid(at: &Location, error: &serde_json::Error) -> Problem {
    let words = error.to_string();
    let cause = words.split(" at line ").next().unwrap_or(&words);
    at.error(format!("not valid JSON: {cause}"))
}

/// Reads text that [`validate`] accepted.
pub(super) fn read(text: &str, start: &Location) -> Result<(Node, Vec<Problem>), Problem> {
    let mut builder = Builder::new(start);
    let (mut rest, mut line, mut column) = (text, 1, 1);
    while let Some((token, after)) = split_token(rest) {
        match token {
            "\n" => (line, column) = (line + 1, 0),
            " " | "\t" | "," | ":" => {}
            "[" => builder.begin(Collection::List, start.at(line, column), None, 0)?,
            "{" => builder.begin(Collection::Map, start.at(line, column), None, 0)?,
            "]" | "}" => builder.end()?,
            _ => builder.leaf(leaf(token, start.at(line, column))?, 0)?,
        }
        column += token.chars().count();
        rest = after;
    }
    Ok(builder.finish())
}

fn leaf(token: &str, location: Location) -> Result<Node, Problem> {
    let value = if token == "null" {
        Value::Null
    } else if token.starts_with('"') {
        let text: String = serde_json::from_str(token).map_err(|e| invalid(&location, &e))?;
        Value::Scalar { text: text.into(), plain: false }
    } else {
        Value::Scalar { text: token.into(), plain: true }
    };
    Ok(Node { location, tag: None, value })
}

fn split_token(text: &str) -> Option<(&str, &str)> {
    let length = if let Some(inside) = text.strip_prefix('"') {
        let mut escaped = false;
        let closes = |byte: u8| {
            let closes = byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            closes
        };
        inside.bytes().position(closes)? + 2
    } else {
        text.find(['\n', ' ', '\t', ',', ':', '[', ']', '{', '}']).unwrap_or(text.len()).max(1)
    };
    text.split_at_checked(length)
}
