//! CloudFormation templates that no tool's file names.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_cloudformation::model::{Outline, Said};
use stackhook_domain::model::path;
use stackhook_domain::problem::quoted;

use super::parameter_files;
use super::templates::{self, Omitted, name_of, telling_words};
use crate::datum::Datum;
use crate::draft::{Draft, gap};
use crate::repository::{Repository, extension, stem, top};

/// Of two files that differ only in this, the earlier is taken for the source of the other.
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "template", "json"];

/// What a parameter file is called whose values the others start from.
const SHARED: [&str; 6] = ["base", "common", "default", "defaults", "global", "shared"];

const UNNAMED: &str = "nothing in the repository says which stack this is deployed as";

pub(super) fn read(repository: &Repository<'_>, draft: &mut Draft) {
    let mut found = find(repository, draft);
    let nested: Vec<_> =
        found.iter().flat_map(|(path, it)| templates::children(path, it)).collect();
    draft.claimed.extend(nested);
    for (path, twin) in twins(&found) {
        let message = format!("this is taken for a copy of {}, and is no stack", quoted(&twin));
        draft.note(gap(
            &top(&path),
            message,
            "If this one is deployed, name it as the `template`.",
        ));
        draft.claimed.insert(path);
    }
    found.retain(|path, _| !draft.claimed.contains(path));
    if found.is_empty() {
        return;
    }
    let mut parents = BTreeMap::<&str, Vec<&str>>::new();
    for (path, outline) in &found {
        for name in &outline.uploaded {
            parents.entry(name.as_str()).or_default().push(path.as_str());
        }
    }

    let names = names(&found);
    let mut assigned = parameter_files::assign(repository, &found, draft);
    for ((path, outline), name) in found.iter().zip(&names) {
        let mut parents = parents.get(path::file_name(path)).into_iter().flatten();
        if let Some(parent) = parents.find(|parent| **parent != path.as_str()) {
            let message = format!("this is no stack: {} nests an upload of it", quoted(parent));
            let help = "Write its path as the `TemplateURL` there, and stackhook uploads it.";
            draft.note(gap(&top(path), message, help));
            continue;
        }
        let files = assigned.remove(path.as_str()).unwrap_or_default();
        let (shared, own): (Vec<_>, Vec<_>) = files.iter().partition(|(file, _)| {
            variant(file, path).last().is_some_and(|word| SHARED.contains(word))
        });
        if own.is_empty() {
            add(repository, (path, outline), name, &shared, draft);
        }
        for file in own {
            let files = [shared.as_slice(), &[file]].concat();
            let name = format!("{name}-{}", variant(file.0, path).join("-"));
            add(repository, (path, outline), &name, &files, draft);
        }
    }
}

/// Every template that is not claimed.
fn find(repository: &Repository<'_>, draft: &mut Draft) -> BTreeMap<String, Outline> {
    let mut found = BTreeMap::new();
    for path in repository.paths().filter(|path| EXTENSIONS.contains(&extension(path))) {
        if draft.claimed.contains(path) || repository.is_link(path) {
            continue;
        }
        let text = repository.glance(path);
        if !(text.contains("Resources") && text.contains("::")) {
            continue;
        }
        match templates::outline(repository, path) {
            Ok(outline) => found.extend(outline.map(|outline| (path.to_owned(), outline))),
            Err(problem) if text.contains("AWS::") => {
                draft.claimed.insert(path.to_owned());
                draft.note(problem);
            }
            Err(_) => {}
        }
    }
    found
}

/// Each template that has the name and the resources of one in another syntax, with that one.
fn twins(found: &BTreeMap<String, Outline>) -> Vec<(String, String)> {
    let twin = |(path, outline): (&String, &Outline)| {
        let earlier = EXTENSIONS.iter().take_while(|ending| **ending != extension(path));
        let mut others = earlier
            .map(|ending| path::child(path::parent(path), &format!("{}.{ending}", stem(path))));
        let is_alike =
            |other: &Outline| other.template.resources.keys().eq(outline.template.resources.keys());
        Some((path.clone(), others.find(|other| found.get(other).is_some_and(is_alike))?))
    };
    found.iter().filter_map(twin).collect()
}

/// A name for each template. Those that would share one get the folders that they do not share.
fn names(found: &BTreeMap<String, Outline>) -> Vec<String> {
    let folders = |path| path::parent(path).split('/');
    let mut common = BTreeMap::<String, BTreeSet<&str>>::new();
    for path in found.keys() {
        let own: BTreeSet<_> = folders(path.as_str()).collect();
        common.entry(name_of(path)).and_modify(|shared| *shared = &*shared & &own).or_insert(own);
    }
    let mut names = Vec::new();
    for path in found.keys() {
        let name = name_of(path);
        let is_own = |folder: &&str| common.get(&name).is_some_and(|it| !it.contains(folder));
        let words: Vec<_> = folders(path.as_str()).filter(is_own).flat_map(telling_words).collect();
        names.push([words, vec![name.as_str()]].concat().join("-"));
    }
    names
}

/// What the path of a parameter file says that its template's does not, such as `prod`.
fn variant<'a>(file: &'a str, template: &str) -> Vec<&'a str> {
    let known = telling_words(template);
    let mut words = telling_words(file);
    words.retain(|word| !known.iter().any(|other| other.eq_ignore_ascii_case(word)));
    words
}

fn add(
    repository: &Repository<'_>,
    (path, outline): (&str, &Outline),
    name: &str,
    files: &[&(&str, Said)],
    draft: &mut Draft,
) {
    let origin = top(files.last().map_or(path, |(file, _)| *file));
    let mut stack = templates::begin_unnamed(draft, name.trim_matches('-'), &origin, UNNAMED);
    stack.set("template", path);
    stack.set("parameter_files", Datum::list(files.iter().map(|(file, _)| *file)));
    let given = files.iter().flat_map(|(_, said)| parameter_files::names(said)).collect();
    let previous: BTreeSet<_> = files.iter().flat_map(|(_, said)| said.previous.clone()).collect();
    templates::keep_parameters(
        &mut stack,
        Some(&outline.template),
        &given,
        previous,
        Omitted::Reset,
    );
    stack.set("capabilities", templates::capabilities(&templates::claim(repository, path, draft)));
    draft.stacks.push(stack);
}
