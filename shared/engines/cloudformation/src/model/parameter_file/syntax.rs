//! Reads YAML, JSON, TOML and lines of `Name=value` into one tree.

use std::ops::Range;

use stackhook_domain::problem::{Location, Problem, Severity, quoted};
use stackhook_domain::yaml::{self, Node, Pair, Value, lookalike};
use toml::de::{DeTable, DeValue};

use super::words::{self, text_node};

/// A parameter file's tree.
pub(super) struct Parsed(pub(super) Node);

impl Parsed {
    pub(super) fn read(path: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let text = yaml::decode(path, bytes)?;
        let start = Location::start_of(path, text.as_str());
        let first = significant_lines(&text).next().map_or("", |(_, line)| line);
        let assigns = words::assignment(first.trim_start_matches("export ")).is_some();
        let has_table = || significant_lines(&text).any(|(_, line)| is_table_header(line));
        let root = if path.to_ascii_lowercase().ends_with(".toml")
            || is_table_header(first)
            || (assigns && has_table())
        {
            Toml::read(&text, &start)
        } else if assigns {
            lines(&text, &start)
        } else {
            yaml::parse(path, bytes)
        };
        root.map(Self)
    }
}

/// The lines that are neither empty nor comments, trimmed, with their numbers.
fn significant_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

fn is_table_header(line: &str) -> bool {
    let inside = line.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    inside.is_some_and(|(name, _)| name.trim_end().ends_with(".parameters") && !name.contains('='))
}

fn lines(text: &str, start: &Location) -> Result<Node, Problem> {
    let pairs = significant_lines(text).map(|(number, line)| {
        let at = start.at(number, 1);
        let Some((name, value)) = words::assignment(line.trim_start_matches("export ")) else {
            refuse_lookalikes(line, &at)?;
            let problem = at.error("expected `Name=value`, as on the first line");
            return Err(problem.with_help("A file has one format, and a value is on one line."));
        };
        let value = line_value(name, value.trim(), &at)?;
        Ok(Pair { key: name.into(), location: at.clone(), value: text_node(value, &at) })
    });
    let pairs = pairs.collect::<Result<Vec<Pair>, Problem>>()?;
    words::refuse_repeats(&pairs)?;
    Ok(Node { location: start.clone(), tag: None, value: Value::Map(pairs.into()) })
}

/// What follows the `=`. Tools disagree on what some lines mean, and those are refused.
fn line_value<'a>(name: &str, value: &'a str, at: &Location) -> Result<&'a str, Problem> {
    if let Some(inside) = words::unquoted(value) {
        return Ok(inside);
    }
    refuse_lookalikes(value, at)?;
    let mut later = value.split_whitespace().skip(1);
    let doubt = later.find_map(|word| match word {
        _ if word.starts_with('#') => Some("a comment"),
        _ if words::assignment(word).is_some() => Some("a second parameter"),
        _ => None,
    });
    doubt.map_or(Ok(value), |doubt| {
        let name = quoted(name);
        let message = format!("this line is ambiguous: {doubt} follows {name}, or is in its value");
        Err(at.error(message).with_help("Give it a line of its own, or put the value in quotes."))
    })
}

fn refuse_lookalikes(text: &str, at: &Location) -> Result<(), Problem> {
    let warning = lookalike::in_bare_text(text, at);
    warning.map_or(Ok(()), |warning| Err(Problem { severity: Severity::Error, ..warning }))
}

struct Toml<'a> {
    text: &'a str,
    start: &'a Location,
    line_starts: Vec<usize>,
}

impl<'a> Toml<'a> {
    fn read(text: &'a str, start: &'a Location) -> Result<Node, Problem> {
        let later = text.match_indices('\n').map(|(at, _)| at + 1);
        let toml = Self { text, start, line_starts: std::iter::once(0).chain(later).collect() };
        let table = DeTable::parse(text).map_err(|error| {
            let at = toml.locate(&error.span().unwrap_or_default());
            if at.source_line().is_some_and(|line| line.starts_with("```")) {
                return at
                    .at(at.line as usize, 1)
                    .error("this is a Markdown code fence")
                    .with_help("Remove both fences.");
            }
            let cause = lookalike::cause_of_error(text, start, at.line as usize, Self::error_line);
            cause.unwrap_or_else(|| at.error(format!("not valid TOML: {}", error.message())))
        })?;
        Ok(Node { location: start.clone(), tag: None, value: toml.table(table.get_ref()) })
    }

    fn error_line(text: &str) -> Option<usize> {
        let offset = DeTable::parse(text).err()?.span().unwrap_or_default().start;
        Some(text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1)
    }

    fn locate(&self, span: &Range<usize>) -> Location {
        let line = self.line_starts.partition_point(|start| *start <= span.start);
        let start = self.line_starts.get(line.saturating_sub(1)).copied().unwrap_or_default();
        self.start.at(line, span.start - start + 1)
    }

    fn table(&self, table: &DeTable<'_>) -> Value {
        let mut members: Vec<_> = table.iter().collect();
        members.sort_by_key(|(key, _)| key.span().start);
        let pairs = members.into_iter().map(|(key, value)| Pair {
            key: key.get_ref().as_ref().into(),
            location: self.locate(&key.span()),
            value: self.node(value),
        });
        Value::Map(pairs.collect())
    }

    fn node(&self, value: &toml::Spanned<DeValue<'_>>) -> Node {
        let location = self.locate(&value.span());
        let value = match value.get_ref() {
            DeValue::String(text) => return text_node(text, &location),
            DeValue::Array(items) => Value::List(items.iter().map(|it| self.node(it)).collect()),
            DeValue::Table(table) => self.table(table),
            _ => {
                let typed = self.text.get(value.span()).unwrap_or_default();
                Value::Scalar { text: typed.into(), plain: true }
            }
        };
        Node { location, tag: None, value }
    }
}
