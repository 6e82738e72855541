//! Reads YAML.

use std::sync::Arc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Tag};

use super::builder::{Builder, Collection, too_deep};
use super::{Node, Value};
use crate::problem::{Location, Problem};

pub(super) fn read(
    text: &str,
    start: &Location,
    mut builder: Builder,
) -> Result<(Node, Vec<Problem>), Problem> {
    let mut parser = Parser::new_from_str(text);
    while let Some(next) = parser.next_event() {
        let (event, span) = next.map_err(|error| explain(&error, text, start))?;
        let location = locate(start, &span.start);
        match event {
            Event::Scalar(text, style, anchor, tag) => {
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
            Event::SequenceEnd | Event::MappingEnd => builder.end()?,
            _ => {}
        }
    }
    Ok(builder.finish())
}

fn locate(start: &Location, marker: &Marker) -> Location {
    start.at(marker.line(), marker.col() + 1)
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
    let at = locate(start, error.marker());
    if error.info().contains("recursion limit") {
        return too_deep(&at);
    }
    if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<< ")) {
        let problem = start.at(index + 1, 1).error("a merge conflict is left in this file");
        return problem.with_help("Resolve it, and remove the markers.");
    }
    let line = at.source_line().unwrap_or_default();
    let mut indentation = line.chars().take_while(|c| c.is_whitespace());
    let problem = at.error(format!("not valid YAML: {}", error.info()));
    if indentation.any(|c| c != ' ') {
        problem.with_help("Indent with plain spaces: this line has a tab or a no-break space.")
    } else if line.contains("${{") {
        problem.with_help("Inside `[ ]` or `{ }`, put quotes around a value that has `${{`.")
    } else if error.info().contains("anchor") || error.info().contains("alias") {
        problem.with_help("Put quotes around a value that starts with `*` or `&`.")
    } else {
        problem
    }
}
