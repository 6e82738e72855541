//! What every source of CloudFormation stacks does with a template.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_cloudformation::model::{KEY, Outline, Template};
use stackhook_domain::model::path;
use stackhook_domain::problem::{Location, Problem, listed};

use crate::datum::Datum;
use crate::draft::{Draft, Stack, gap};
use crate::repository::{Repository, stem, top};

/// Words in a path that tell nothing of the stack.
const IDLE_WORDS: [&str; 18] = [
    "cf",
    "cfn",
    "cloudformation",
    "config",
    "configs",
    "configuration",
    "deployment",
    "deployments",
    "file",
    "main",
    "param",
    "parameter",
    "parameters",
    "params",
    "stack",
    "stacks",
    "template",
    "templates",
];

/// What the tool did with a parameter that it was given no value for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Omitted {
    /// It went back to its default. One with no default was given from elsewhere.
    Reset,
    Kept,
}

/// The template at `path`; `None` if that is another kind of file.
pub(super) fn outline(repository: &Repository<'_>, path: &str) -> Result<Option<Outline>, Problem> {
    Outline::read(path, &repository.bytes(path, &top(path))?)
}

/// The local templates that the one at `path` nests.
pub(super) fn children<'a>(path: &'a str, outline: &'a Outline) -> impl Iterator<Item = String> {
    outline.nested.iter().filter_map(|relative| path::join(path::parent(path), relative))
}

/// The template at `path` and those nested in it, which are then no stacks of their own.
///
/// What cannot be read is left out: the resolver will say why.
pub(super) fn claim(
    repository: &Repository<'_>,
    path: &str,
    draft: &mut Draft,
) -> BTreeMap<String, Outline> {
    let mut family = BTreeMap::new();
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        draft.claimed.insert(path.clone());
        if !family.contains_key(&path)
            && let Ok(Some(outline)) = outline(repository, &path)
        {
            pending.extend(children(&path, &outline));
            family.insert(path, outline);
        }
    }
    family
}

/// The capabilities that the templates of `family` need.
pub(super) fn capabilities(family: &BTreeMap<String, Outline>) -> Datum {
    Datum::list(Outline::capabilities(family.values()))
}

/// Sets `keep_parameters`, so that no value changes that the repository does not decide.
///
/// `given` have a value in the repository, and `unknown` have one that could not be carried over.
pub(super) fn keep_parameters(
    stack: &mut Stack,
    template: Option<&Template>,
    given: &BTreeSet<String>,
    mut unknown: BTreeSet<String>,
    omitted: Omitted,
) {
    let (mut hidden, mut unset) = (Vec::new(), Vec::new());
    for (name, parameter) in template.iter().flat_map(|template| &template.parameters) {
        let is_given = given.contains(name);
        if is_given && parameter.no_echo {
            hidden.push(name.as_str());
        } else if !is_given && parameter.default.is_none() && !unknown.contains(name) {
            unset.push(name.as_str());
        } else if !parameter.no_echo && (is_given || omitted == Omitted::Reset) {
            continue;
        }
        unknown.insert(name.clone());
    }
    let at = stack.origin.clone();
    if !hidden.is_empty() {
        let message = format!("AWS hides the live value of {}, so it is kept", listed(hidden));
        let help = "To manage it, store it as a secret and refer to that under `parameters`.";
        stack.note(gap(&at, message, help));
    }
    if !unset.is_empty() {
        let message = format!("no value was found for {}, so the live one is kept", listed(unset));
        stack.note(gap(&at, message, "A new stack needs it under `parameters`."));
    }
    stack.set("keep_parameters", Datum::list(unknown));
}

/// The words of `path` that could tell one stack from another.
pub(super) fn telling_words(path: &str) -> Vec<&str> {
    let words = path::parent(path).split('/').chain([stem(path)]);
    let words = words.flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_idle = |word: &str| IDLE_WORDS.iter().any(|idle| word.eq_ignore_ascii_case(idle));
    words.filter(|word| !word.is_empty() && !is_idle(word)).collect()
}

/// The part of `path` that names its stack: the file, or else the nearest folder that tells more.
fn namesake(path: &str) -> &str {
    let is_telling = |part: &&str| {
        !["code", "infra", "src"].contains(part) && !telling_words(&format!("{part}/")).is_empty()
    };
    let mut parts = std::iter::once(stem(path)).chain(path::parent(path).rsplit('/'));
    parts.find(is_telling).unwrap_or(stem(path))
}

/// A name for the stack of the file at `path`, which CloudFormation takes too.
pub(super) fn name_of(path: &str) -> String {
    let mut parts: Vec<_> = namesake(path).split('.').collect();
    // As in `network.cfn.yaml`.
    while parts.len() > 1 && parts.pop_if(|last| telling_words(last).is_empty()).is_some() {}
    parts.join("-").replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// A stack whose name in AWS the repository does not have.
pub(super) fn begin_unnamed(
    draft: &mut Draft,
    wanted: &str,
    origin: &Location,
    why: &str,
) -> Stack {
    let prefix = if wanted.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "stack-" };
    let mut stack = draft.begin(format!("{prefix}{wanted}").trim_end_matches('-'), KEY, origin);
    let help = "If it is deployed, set `name` to its name in AWS, or a new stack is planned.";
    stack.doubt(gap(origin, why, help));
    stack
}

/// A stack that is called `name` in AWS.
pub(super) fn begin_named(draft: &mut Draft, wanted: &str, name: &str, origin: &Location) -> Stack {
    let mut stack = draft.begin(wanted, KEY, origin);
    stack.set("name", name);
    stack
}
