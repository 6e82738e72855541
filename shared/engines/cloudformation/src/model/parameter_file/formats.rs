//! Tells the formats of parameter files apart by their shape.

use stackhook_domain::problem::{Location, Problem, listed, quoted};
use stackhook_domain::yaml::{Node, Pair, Value};

use super::words::{self, text_node};
use crate::model::stack_input;

/// One thing that a file says. Their order matters: the later wins.
pub(super) enum Item {
    Parameter(Pair),
    Tag(Pair),
    /// `UsePreviousValue`.
    Previous(String, Location),
    Policy(Node),
    /// Another file, relative to this one.
    Include(String, Location),
}

/// The sections of the formats of CodePipeline, rain and Git sync.
const SECTIONS: [&str; 5] = ["Parameters", "parameters", "Tags", "tags", "StackPolicy"];

/// How a Git sync file names its template. The entry's `template` counts instead.
pub const GIT_SYNC_KEYS: [&str; 3] = ["template-file-path", "templateFilePath", "templatePath"];

const DEFAULT_ENVIRONMENT: &str = "default";

/// The commands of a samconfig whose settings count, the weakest last.
const SAM_COMMANDS: [&str; 2] = ["deploy", "global"];

/// What the file `root` says. The entry at `at` names it, perhaps with a samconfig `environment`.
pub(super) fn items(
    root: &Node,
    environment: Option<&str>,
    at: &Location,
) -> Result<Vec<Item>, Problem> {
    let pairs = root.as_map().unwrap_or_default();
    if pairs.iter().any(is_environment) {
        return samconfig(root, environment.unwrap_or(DEFAULT_ENVIRONMENT), at);
    }
    if environment.is_some() {
        let file = quoted(root.location.file());
        return Err(at.error(format!("{file} is not a samconfig, so it has no `environment`")));
    }
    match &root.value {
        Value::Null => Ok(Vec::new()),
        Value::Scalar { .. } => Err(unknown(&root.location, "it is only text")),
        Value::List(items) => list(items),
        Value::Map(_) if root.get("Resources").is_some_and(|it| it.as_map().is_some()) => {
            Err(unknown(&root.location, "it is a template"))
        }
        Value::Map(_) if stack_input::is_input(root) && root.location.file().ends_with(".json") => {
            let values = pairs.iter().filter(|pair| stack_input::VALUES.contains(&&*pair.key));
            sections(&values.cloned().collect::<Vec<_>>())
        }
        Value::Map(_) if has_sections(pairs) => sections(pairs),
        Value::Map(_) => plain(pairs),
    }
}

fn unknown(at: &Location, why: &str) -> Problem {
    at.error(format!("{} is in no known format of parameter file: {why}", quoted(at.file())))
        .with_help(
            "Write a map of `Name: value`, maps under `Parameters` and `Tags`, a list of \
             `ParameterKey` and `ParameterValue`, lines of `Name=value`, or a samconfig.",
        )
}

fn ambiguous(at: &Location, why: &str) -> Problem {
    at.error(format!("the format of {} is ambiguous: {why}", quoted(at.file())))
}

fn plain(pairs: &[Pair]) -> Result<Vec<Item>, Problem> {
    let mut items = Vec::new();
    for pair in pairs {
        if &*pair.key == "$include" {
            for path in pair.value.items()? {
                items.push(include(path.text()?, &path.location));
            }
        } else if pair.value.as_map().is_some() {
            return Err(unknown(&pair.location, &format!("{} holds a map", quoted(&pair.key))));
        } else {
            items.push(Item::Parameter(pair.clone()));
        }
    }
    Ok(items)
}

fn include(path: &str, at: &Location) -> Item {
    Item::Include(path.trim_start_matches("file://").to_owned(), at.clone())
}

/// A parameter can be called `Tags` too, but its value is never a map.
fn has_sections(pairs: &[Pair]) -> bool {
    let is_section = |pair: &Pair| SECTIONS.contains(&&*pair.key);
    let is_map = |node: &Node| node.as_map().is_some();
    let holds_maps =
        |node: &Node| is_map(node) || node.as_list().unwrap_or_default().iter().any(is_map);
    let is_empty = |node: &Node| node.items().is_ok_and(<[Node]>::is_empty);
    pairs.iter().any(|pair| is_section(pair) && holds_maps(&pair.value))
        || pairs.iter().any(|pair| GIT_SYNC_KEYS.contains(&&*pair.key))
        || pairs.iter().all(|pair| is_section(pair) && is_empty(&pair.value))
}

fn sections(pairs: &[Pair]) -> Result<Vec<Item>, Problem> {
    let mut items = Vec::new();
    for Pair { key, location, value } in pairs {
        let is_twin = |other: &&Pair| other.key != *key && other.key.eq_ignore_ascii_case(key);
        if let Some(twin) = pairs.iter().find(is_twin) {
            let why = format!("it has both {} and {}", quoted(key), quoted(&twin.key));
            return Err(ambiguous(&twin.location, &why).with_help("Keep one of them."));
        }
        match (&**key, value.as_list()) {
            ("Parameters" | "parameters", Some(listed)) => items.extend(list(listed)?),
            ("Parameters" | "parameters", None) => items.extend(plain(value.pairs()?)?),
            ("Tags" | "tags", Some(listed)) => {
                for tag in listed {
                    items.push(Item::Tag(keyed(tag, "Key", "Value")?));
                }
            }
            ("Tags" | "tags", None) => items.extend(value.pairs()?.iter().cloned().map(Item::Tag)),
            ("StackPolicy", _) => {
                let statements = value.get("Statement").map(Node::as_list);
                let says_nothing =
                    value.pairs()?.is_empty() || matches!(statements, Some(Some([])));
                items.extend((!says_nothing).then(|| Item::Policy(value.clone())));
            }
            (key, _) if GIT_SYNC_KEYS.contains(&key) => {}
            (key, _) => {
                let why = format!("{} stands beside sections such as `Parameters`", quoted(key));
                let help = "Move it under `Parameters`, or write a plain map with no sections.";
                return Err(ambiguous(location, &why).with_help(help));
            }
        }
    }
    Ok(items)
}

/// The two lists that the AWS CLI takes.
fn list(listed: &[Node]) -> Result<Vec<Item>, Problem> {
    const KEYS: [&str; 4] = ["ParameterKey", "ParameterValue", "ResolvedValue", "UsePreviousValue"];
    let mut items = Vec::new();
    for node in listed {
        let at = &node.location;
        if let Some(text) = node.as_str() {
            let item = word(text, at, Item::Parameter);
            items.push(item.map_err(|_| unknown(at, "this item is not `Name=value`"))?);
            continue;
        }
        let Some(name) = node.get("ParameterKey") else {
            return Err(unknown(at, "this item has no `ParameterKey`"));
        };
        if let Some(problem) = node.unknown_keys("a parameter", &KEYS).into_iter().next() {
            return Err(problem);
        }
        let previous = node.get("UsePreviousValue").map(Node::boolean).transpose()?;
        let has_value =
            node.get("ParameterValue").and_then(Node::as_str).is_some_and(|v| !v.is_empty());
        items.push(match previous {
            Some(true) if has_value => {
                let name = quoted(name.text()?);
                return Err(at.error(format!("{name} has both a value and `UsePreviousValue`")));
            }
            Some(true) => Item::Previous(name.text()?.to_owned(), name.location.clone()),
            _ => Item::Parameter(keyed(node, "ParameterKey", "ParameterValue")?),
        });
    }
    words::refuse_repeats(items.iter().filter_map(|item| match item {
        Item::Parameter(pair) => Some(pair),
        _ => None,
    }))?;
    Ok(items)
}

/// The pair that `node` has under the keys `name` and `value`.
fn keyed(node: &Node, name: &str, value: &str) -> Result<Pair, Problem> {
    let field = |key| node.get(key).ok_or_else(|| node.error(format!("this item has no `{key}`")));
    let (name, value) = (field(name)?, field(value)?);
    Ok(Pair { key: name.text()?.into(), location: value.location.clone(), value: value.clone() })
}

/// `Name=value`, or `file://PATH`.
fn word(text: &str, at: &Location, item: fn(Pair) -> Item) -> Result<Item, Problem> {
    if text.starts_with("file://") {
        return Ok(include(text, at));
    }
    let (name, value) = words::assignment(text)
        .or_else(|| text.split_once('=').filter(|(name, _)| !name.is_empty()))
        .ok_or_else(|| {
            at.error(format!("expected `Name=value`, found {}", quoted(text)))
                .with_help("Put quotes around a value that has spaces.")
        })?;
    Ok(item(Pair { key: name.into(), location: at.clone(), value: text_node(value, at) }))
}

/// Whether `pair` is like `[default.deploy.parameters]`, for any command.
fn is_environment(pair: &Pair) -> bool {
    let mut commands = pair.value.as_map().unwrap_or_default().iter();
    commands.any(|command| command.value.get("parameters").is_some_and(|it| it.as_map().is_some()))
}

fn samconfig(root: &Node, name: &str, at: &Location) -> Result<Vec<Item>, Problem> {
    let Some(environment) = root.get(name) else {
        let known = root.pairs()?.iter().filter(|pair| is_environment(pair));
        let (file, known) = (root.location.file(), listed(known.map(|pair| &*pair.key)));
        let problem = at.error(format!("{} has no environment {}", quoted(file), quoted(name)));
        return Err(problem.with_help(format!("Write `{{path: …, environment: …}}` with {known}.")));
    };
    let setting = |key| {
        SAM_COMMANDS
            .iter()
            .find_map(|command| environment.get(command)?.get("parameters")?.get(key))
    };
    let mut items = Vec::new();
    if let Some(node) = setting("parameter_overrides") {
        overrides(node, Item::Parameter, &mut items)?;
    }
    if let Some(node) = setting("tags") {
        overrides(node, Item::Tag, &mut items)?;
    }
    Ok(items)
}

/// A string of words, a map, or a list of those.
fn overrides(node: &Node, item: fn(Pair) -> Item, items: &mut Vec<Item>) -> Result<(), Problem> {
    match &node.value {
        Value::Null => {}
        Value::Scalar { text, .. } => {
            for text in words::split(text, &node.location)? {
                items.push(word(&text, &node.location, item)?);
            }
        }
        Value::List(listed) => listed.iter().try_for_each(|node| overrides(node, item, items))?,
        Value::Map(pairs) => items.extend(plain(pairs)?.into_iter().map(|found| match found {
            Item::Parameter(pair) => item(pair),
            other => other,
        })),
    }
    Ok(())
}
