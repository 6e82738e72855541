//! Reads YAML.

use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Tag};

use super::builder::{Builder, Collection, too_deep};
use super::indent::Indented;
use super::{Manner, Node, Value, lookalike};
use crate::problem::{Location, Problem};

enum Failure {
    Syntax(ScanError),
    Other(Problem),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

pub(super) fn read(
    text: &str,
    start: &Location,
    manner: Manner,
) -> Result<(Node, Vec<Problem>), Problem> {
    let mut indented = Indented::new(text);
    let mut first_error = None;
    loop {
        match build(&indented, start, manner) {
            Ok(builder) => return Ok(builder.finish()),
            Err(Failure::Other(problem)) => return Err(problem),
            Err(Failure::Syntax(error)) => {
                let mended = manner != Manner::Strict && indented.mend(&error).is_some();
                let line = error.marker().line();
                // An unclosed bracket looks the same at first, and is best shown where it began to hurt.
                let first = first_error.get_or_insert(error);
                if !mended {
                    let cause = lookalike::cause_of_error(&indented.text, start, line, error_line);
                    return Err(cause.unwrap_or_else(|| explain(first, text, start)));
                }
            }
        }
    }
}

fn error_line(text: &str) -> Option<usize> {
    Parser::new_from_str(text).find_map(Result::err).map(|error| error.marker().line())
}

fn build(indented: &Indented, start: &Location, manner: Manner) -> Result<Builder, Failure> {
    let mut builder = Builder::new(start);
    if manner == Manner::Stream {
        builder.begin(Collection::List, start.clone(), None, 0)?;
    }
    let mut parser = Parser::new_from_str(&indented.text);
    while let Some(next) = parser.next_event() {
        let (event, span) = next.map_err(Failure::Syntax)?;
        let location = start.at(span.start.line(), indented.column(&span.start));
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                if style == ScalarStyle::Plain {
                    builder.warn(lookalike::in_bare_text(&text, &location));
                }
                let value = scalar(&text, style, tag.as_deref(), builder.wants_key());
                builder.leaf(Node { location, tag: own_tag(tag.as_deref()), value }, anchor)?;
            }
            Event::Alias(anchor) => builder.alias(anchor, &location)?,
            Event::SequenceStart(anchor, tag) => {
                builder.begin(Collection::List, location, own_tag(tag.as_deref()), anchor)?;
            }
            Event::MappingStart(anchor, tag) => {
                builder.begin(Collection::Map, location, own_tag(tag.as_deref()), anchor)?;
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => builder.end()?,
            _ => {}
        }
    }
    Ok(builder)
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, is_key: bool) -> Value {
    let unquoted = style == ScalarStyle::Plain;
    let standard = tag.filter(|tag| tag.is_yaml_core_schema()).map(|tag| tag.suffix.as_str());
    let spells_null = unquoted && matches!(text, "" | "~" | "null" | "Null" | "NULL");
    if !is_key && (standard == Some("null") || (spells_null && tag.is_none())) {
        return Value::Null;
    }
    let plain = standard.map_or(unquoted, |kind| matches!(kind, "int" | "float" | "bool"));
    Value::Scalar { text: text.into(), plain }
}

fn own_tag(tag: Option<&Tag>) -> Option<Arc<str>> {
    let tag = tag?;
    if !tag.is_yaml_core_schema() {
        return Some(format!("{}{}", tag.handle, tag.suffix).into());
    }
    match tag.suffix.as_str() {
        "str" | "int" | "float" | "bool" | "null" | "map" | "seq" => None,
        other => Some(format!("!!{other}").into()),
    }
}

/// The scanner's words, and the usual cause where the text shows one.
fn explain(error: &ScanError, text: &str, start: &Location) -> Problem {
    let at = start.at(error.marker().line(), error.marker().col() + 1);
    if error.info().contains("recursion limit") {
        return too_deep(&at);
    }
    if let Some(problem) = stray_text(text, start, error.marker().line()) {
        return problem;
    }
    let line = at.source_line().unwrap_or_default();
    let problem = at.error(format!("not valid YAML: {}", error.info()));
    if line.chars().take_while(|c| c.is_whitespace()).any(|c| c == '\t') {
        problem.with_help("Indent with spaces: this line has a tab.")
    } else if error.info().starts_with("invalid indentation") {
        problem.with_help("Close the quote or bracket, or indent its later lines past its key.")
    } else if line.contains("${{") {
        problem.with_help("Inside `[ ]` or `{ }`, put quotes around a value that has `${{`.")
    } else if error.info().contains("anchor") || error.info().contains("alias") {
        problem.with_help("Put quotes around a value that starts with `*` or `&`.")
    } else {
        problem
    }
}

pub(super) const FOREIGN_COMMENT: &str = "`//` or `/*` starts no comment here";

pub(super) fn is_foreign_comment(text: &str) -> bool {
    ["//", "/*"].iter().any(|mark| text.trim_start().starts_with(mark))
}

/// What editors and pasting leave behind. The scanner trips on it there, or a line later.
fn stray_text(text: &str, start: &Location, error_line: usize) -> Option<Problem> {
    text.lines().zip(1_usize..).find_map(|(line, number)| {
        // One on the first line makes text of all the JSON after it.
        let near = number == 1 || (number..=number + 1).contains(&error_line);
        let (cause, help) = if line.starts_with("<<<<<<< ") {
            ("a merge conflict is left in this file", "Resolve it, and remove the markers.")
        } else if line.starts_with("```") {
            ("this is a Markdown code fence", "Remove both fences.")
        } else if near && is_foreign_comment(line) {
            (FOREIGN_COMMENT, "YAML's comments start with `#`; JSON has none.")
        } else {
            return None;
        };
        Some(start.at(number, 1).error(cause).with_help(help))
    })
}
