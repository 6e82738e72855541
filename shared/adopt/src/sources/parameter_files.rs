//! Reads parameter files, and finds the templates that loose ones belong to.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use stackhook_cloudformation::model::{Outline, ParameterFile, Said};
use stackhook_domain::model::path;
use stackhook_domain::problem::{Problem, listed};

use super::inside;
use super::templates::{name_of, telling_words};
use crate::draft::{Draft, gap};
use crate::repository::{Repository, extension, top};

const STRUCTURED: [&str; 3] = ["json", "yaml", "yml"];
const LINES: [&str; 7] = ["cfg", "conf", "env", "ini", "params", "properties", "txt"];

/// As many as the engine reads for one stack.
const MOST_INCLUDES: usize = 100;

/// What the file at `path` says, with the files that it pulls in.
pub(super) fn read(
    repository: &Repository<'_>,
    path: &str,
    environment: Option<&str>,
) -> Result<Said, Problem> {
    let one = |path: &str, environment: Option<&str>| {
        ParameterFile::read(path, &repository.bytes(path, &top(path))?)?.says(environment)
    };
    let mut said = one(path, environment)?;
    let mut pending = said.includes.clone();
    for _ in 0..MOST_INCLUDES {
        let Some((relative, at)) = pending.pop() else { break };
        let more = one(&inside(path::parent(at.file()), &relative, &at)?, None)?;
        said.parameters.extend(more.parameters);
        said.previous.extend(more.previous);
        pending.extend(more.includes);
    }
    Ok(said)
}

/// The parameters that `said` gives a value.
pub(super) fn names(said: &Said) -> BTreeSet<String> {
    said.parameters.iter().map(|pair| pair.key.to_string()).collect()
}

/// The loose parameter files of each of `templates`, by its path.
pub(super) fn assign<'a>(
    repository: &'a Repository<'_>,
    templates: &'a BTreeMap<String, Outline>,
    draft: &mut Draft,
) -> BTreeMap<&'a str, Vec<(&'a str, Said)>> {
    let mut declarers = BTreeMap::<&str, Vec<(&str, &Outline)>>::new();
    for (path, outline) in templates {
        for name in outline.template.parameters.keys() {
            declarers.entry(name.as_str()).or_default().push((path.as_str(), outline));
        }
    }
    let mut assigned = BTreeMap::<_, Vec<_>>::new();
    for file in repository.paths() {
        let says_so = file.to_lowercase().contains("param");
        let is_structured = STRUCTURED.contains(&extension(file));
        let is_candidate = is_structured || LINES.contains(&extension(file));
        if !is_candidate || draft.claimed.contains(file) || templates.contains_key(file) {
            continue;
        }
        let text = repository.glance(file);
        let is_sure = (says_so && is_structured) || text.contains("\"ParameterKey\"");
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
        if !is_sure && !words.any(|word| declarers.contains_key(word)) {
            continue;
        }
        let said = match read(repository, file, None) {
            Ok(said) => said,
            Err(problem) => {
                if is_sure || says_so {
                    draft.note(problem);
                }
                continue;
            }
        };
        let names: BTreeSet<_> = names(&said).into_iter().chain(said.previous.clone()).collect();
        let users = names.iter().filter_map(|name| declarers.get(name.as_str())).flatten();
        let mut fitting: BTreeMap<&str, &Outline> = users.copied().collect();
        let takes_all =
            |it: &Outline| names.iter().all(|name| it.template.parameters.contains_key(name));
        if !(is_sure || says_so) || fitting.values().any(|outline| takes_all(outline)) {
            fitting.retain(|_, outline| takes_all(outline));
        }
        let help = "List it under the `parameter_files` of its stack.";
        match nearest(file, fitting.into_keys()).as_slice() {
            [only] => assigned.entry(*only).or_default().push((file, said)),
            [] if names.is_empty() || !is_sure => {}
            [] => draft.note(gap(&top(file), "no template takes these parameters", help)),
            several => {
                let several = listed(several.iter().copied());
                draft.note(gap(
                    &top(file),
                    format!("these parameters fit each of {several}"),
                    help,
                ));
            }
        }
    }
    assigned
}

/// Those of `templates` that the path of `file` names, and among them those closest to it.
fn nearest<'a>(file: &str, templates: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let words = format!("-{}-", telling_words(file).join("-")).to_lowercase();
    let (mut best, mut found) = ((0, 0), Vec::new());
    for template in templates {
        let name = telling_words(&name_of(template)).join("-").to_lowercase();
        let named = if words.contains(&format!("-{name}-")) { name.len() } else { 0 };
        let folders = path::parent(template).split('/').zip(path::parent(file).split('/'));
        let score = (named, folders.take_while(|(ours, theirs)| ours == theirs).count());
        match score.cmp(&best) {
            Ordering::Greater => (best, found) = (score, vec![template]),
            Ordering::Equal => found.push(template),
            Ordering::Less => {}
        }
    }
    found
}
