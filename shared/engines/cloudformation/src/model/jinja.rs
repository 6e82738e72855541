//! Renders `.j2` templates, with bounded work and no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::{Error, ErrorKind};
use serde_json::{Map, Value};
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::model::{Checked, path};
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::tree::File;
use stackhook_domain::yaml;

use super::document::Document;
use super::sandbox::{self, Attempt, Booleans, FUEL};

/// Where Sceptre's templates look for their variables.
const SCEPTRE_VARS: &str = "sceptre_user_data";

/// A file and its content, or why it cannot be had.
pub(super) type Include = Result<(File, Arc<[u8]>), Problem>;

/// The files that a template has asked for, by the name that it used.
pub(super) type Included = BTreeMap<String, Include>;

/// What a rendering came to.
pub(super) enum Rendering {
    Done(Arc<Document>),
    /// Look this name up, and render again.
    Needs(String),
}

/// Whether the template at `path` is to be rendered.
pub(super) fn applies_to(path: &str) -> bool {
    path.ends_with(".j2")
}

/// Tells apart all that a rendering depends on, besides the template itself.
pub(super) fn fingerprint(vars: &Map<String, Value>, included: &Included) -> Digest {
    let start = Hasher::new("rendering").field(serde_json::to_vec(vars).unwrap_or_default());
    let with_files = included.iter().fold(start, |hasher, (name, found)| match found {
        Ok((file, _)) => hasher.field(name).field(file.hash.as_str()),
        Err(problem) => hasher.field(name).field(&problem.message),
    });
    with_files.finish()
}

/// Renders the template at `path`. It includes files by their path from its own folder.
pub(super) fn render(
    path: &str,
    bytes: &[u8],
    vars: &Map<String, Value>,
    included: &Included,
) -> Checked<Rendering> {
    let name = path::file_name(path);
    let locate = |name: &str| path::join(path::parent(path), name).unwrap_or_default();
    let mut sources = BTreeMap::from([(name.to_owned(), Some(yaml::decode(path, bytes)?))]);
    for (name, found) in included {
        let text = found.as_ref().ok().map(|(_, bytes)| yaml::decode(&locate(name), bytes));
        sources.insert(name.clone(), text.transpose()?);
    }
    let sources = Arc::new(sources);
    let rendered = match sandbox::render(name, &sources, context(vars), Booleans::Json) {
        Attempt::Ended(rendered) => rendered,
        Attempt::Needs(name) => return Ok(Rendering::Needs(name)),
    };
    let text = rendered.map_err(|error| {
        let error = innermost(&error);
        let name = error.name().unwrap_or(name);
        let text = sources.get(name).cloned().flatten().unwrap_or_default();
        let at = Location::start_of(&locate(name), text).at(error.line().unwrap_or(1), 1);
        explain(error, &at, included)
    })?;
    let document = Document::read(&format!("{path} (rendered)"), text.as_bytes())?;
    Ok(Rendering::Done(Arc::new(document)))
}

fn context(vars: &Map<String, Value>) -> minijinja::Value {
    let members = || vars.iter().map(|(name, value)| (name.as_str(), convert(value)));
    let sceptre = (SCEPTRE_VARS, minijinja::Value::from_pairs(members()));
    minijinja::Value::from_pairs(std::iter::once(sceptre).chain(members()))
}

fn convert(value: &Value) -> minijinja::Value {
    match value {
        Value::Null => ().into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(convert).collect(),
        Value::Object(map) => {
            minijinja::Value::from_pairs(map.iter().map(|(key, value)| (key, convert(value))))
        }
    }
}

/// The cause of an error in an included file is in that file.
fn innermost(error: &Error) -> &Error {
    let inner = std::error::Error::source(error).and_then(|inner| inner.downcast_ref::<Error>());
    inner.filter(|inner| inner.name().is_some()).map_or(error, innermost)
}

fn explain(error: &Error, at: &Location, included: &Included) -> Problem {
    let cause = match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    };
    let problem = at.error(format!("the template cannot be rendered: {cause}"));
    match error.kind() {
        ErrorKind::OutOfFuel => at
            .error(format!("rendering takes more than the limit of {FUEL} steps"))
            .with_help("Shorten its loops, or split the stack."),
        ErrorKind::UndefinedError => problem.with_help("Give it a value under `template_vars`."),
        ErrorKind::TemplateNotFound => {
            let named = included.iter().filter(|(name, _)| cause.contains(name.as_str()));
            match named.filter_map(|(_, found)| found.as_ref().err()).next_back() {
                Some(why) => Problem { help: why.help.clone(), ..at.error(why.message.clone()) },
                None => problem,
            }
        }
        _ => problem,
    }
}
