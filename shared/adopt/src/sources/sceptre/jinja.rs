//! Renders Sceptre's configs and templates, with bounded work and nothing from this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::Value;
use stackhook_cloudformation::model::sandbox::{self, Attempt, Booleans, MAX_INCLUDES};
use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::yaml::{self, Node, Pair};

use crate::datum::{Datum, Members};
use crate::repository::Repository;

/// Whose habits to follow where they differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    /// Maps keep the order written, and booleans print as `True`.
    Sceptre,
    /// Maps are sorted, and booleans print as `true`.
    Stackhook,
}

pub(super) fn value(datum: &Datum, manner: Manner) -> Value {
    match datum {
        Datum::Null => ().into(),
        Datum::Bool(truth) => (*truth).into(),
        Datum::Number(text) => (text.parse::<i64>().map(Value::from))
            .or_else(|_| text.parse::<f64>().map(Value::from))
            .unwrap_or_default(),
        Datum::Text(text) => text.as_str().into(),
        Datum::Late(_) => Value::UNDEFINED,
        Datum::List(items) => items.iter().map(|item| value(item, manner)).collect(),
        Datum::Map(members) if manner == Manner::Sceptre => Absences::default().watch(members),
        Datum::Map(members) => {
            Value::from_pairs(members.iter().map(|(key, it)| (key.as_str(), value(it, manner))))
        }
    }
}

/// The names that were looked for in a map, and not found. A `default` hides that from the text.
#[derive(Clone, Default)]
pub(super) struct Absences(Arc<Mutex<BTreeSet<String>>>);

impl Absences {
    /// A map of `members`, in their order.
    pub(super) fn watch(&self, members: &Members) -> Value {
        let absences = self.clone();
        let keys: Vec<Value> = members.iter().map(|(key, _)| key.as_str().into()).collect();
        let values: BTreeMap<String, Value> =
            members.iter().map(|(key, it)| (key.clone(), value(it, Manner::Sceptre))).collect();
        Value::make_object_map(
            keys,
            |keys| Box::new(keys.iter().cloned()),
            move |_, key| {
                let key = key.to_string();
                let found = values.get(&key).cloned();
                if found.is_none() && !["get", "items", "keys", "values"].contains(&key.as_str()) {
                    absences.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key);
                }
                found
            },
        )
    }

    pub(super) fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The text that the file at `path` gives. It includes files by their path from its own folder.
pub(super) fn render(
    repository: &Repository<'_>,
    path: &str,
    context: &Value,
    manner: Manner,
) -> Result<String, Problem> {
    let (text, start) = repository.text(path)?;
    let name = path::file_name(path);
    let booleans = match manner {
        Manner::Sceptre => Booleans::Python,
        Manner::Stackhook => Booleans::Json,
    };
    let explain = |error: minijinja::Error| {
        let line = error.line().filter(|_| error.name() == Some(name)).unwrap_or(1);
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        start.at(line, 1).error(format!("this cannot be rendered: {}{detail}", error.kind()))
    };
    let mut sources = Arc::new(BTreeMap::from([(name.to_owned(), Some(text))]));
    while sources.len() <= MAX_INCLUDES {
        let needed = match sandbox::render(name, &sources, context.clone(), booleans) {
            Attempt::Ended(rendered) => return rendered.map_err(explain),
            Attempt::Needs(needed) => needed,
        };
        let file = path::join(path::parent(path), &needed).filter(|file| repository.has(file));
        let text = file.map(|file| repository.text(&file)).transpose()?;
        Arc::make_mut(&mut sources).insert(needed, text.map(|(text, _)| text));
    }
    Err(start.error(format!("this includes more files than the limit of {MAX_INCLUDES}")))
}

/// Reads `rendered`, with each place in it traced to the line of `source` that gave it.
pub(super) fn parse(rendered: &str, source: &str, start: &Location) -> Result<Node, Problem> {
    let lines = trace(rendered, source);
    let place = |line: u32| {
        start.at(
            lines.get((line as usize).saturating_sub(1)).or(lines.last()).copied().unwrap_or(1),
            1,
        )
    };
    let moved = |problem: Problem| Problem {
        help: problem.help,
        ..place(problem.line).error(problem.message)
    };
    let (root, warnings) =
        yaml::parse_tolerant(start.file(), rendered.as_bytes()).map_err(moved)?;
    // PyYAML lets a repeated key win too. Any other warning is of a character that changes a value.
    match warnings.into_iter().find(|warning| !warning.message.ends_with("is repeated")) {
        Some(warning) => Err(moved(warning)),
        None => Ok(relocated(&root, &place)),
    }
}

/// For each line of `rendered`, the next line of `source` that starts as it does.
fn trace(rendered: &str, source: &str) -> Vec<usize> {
    fn head(line: &str) -> &str {
        line.split(':').next().unwrap_or_default().trim()
    }
    if rendered.lines().count() == source.lines().count() {
        return (1..=source.lines().count()).collect();
    }
    let mut places = BTreeMap::<&str, Vec<usize>>::new();
    for (number, line) in (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        places.entry(head(line)).or_default().push(number);
    }
    let mut last = 0;
    let next = |line: &str| {
        let found = places.get(head(line)).and_then(|numbers| {
            numbers.get(numbers.partition_point(|number| *number <= last)).or(numbers.last())
        });
        last = found.copied().unwrap_or(last);
        last
    };
    rendered.lines().map(next).collect()
}

fn relocated(node: &Node, place: &dyn Fn(u32) -> Location) -> Node {
    let pair = |pair: &Pair| Pair {
        key: pair.key.clone(),
        location: place(pair.location.line),
        value: relocated(&pair.value, place),
    };
    let value = match &node.value {
        yaml::Value::List(items) => {
            yaml::Value::List(items.iter().map(|it| relocated(it, place)).collect())
        }
        yaml::Value::Map(pairs) => yaml::Value::Map(pairs.iter().map(pair).collect()),
        other => other.clone(),
    };
    Node { location: place(node.location.line), tag: node.tag.clone(), value }
}
