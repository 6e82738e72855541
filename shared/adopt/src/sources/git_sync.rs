//! The deployment files of CloudFormation's Git sync.

use stackhook_cloudformation::model::GIT_SYNC_KEYS;
use stackhook_domain::model::path;
use stackhook_domain::yaml::Node;

use super::templates::{self, Omitted, name_of, telling_words};
use super::{inside, parameter_files};
use crate::datum::Datum;
use crate::draft::{Draft, gap};
use crate::repository::{Repository, extension};

const UNNAMED: &str = "Git sync keeps the stack's name, region, branch and role in AWS";

pub(super) fn read(repository: &Repository<'_>, draft: &mut Draft) {
    for file in repository.paths().filter(|it| ["yaml", "yml", "json"].contains(&extension(it))) {
        let text = repository.glance(file);
        if draft.claimed.contains(file) || !GIT_SYNC_KEYS.iter().any(|key| text.contains(key)) {
            continue;
        }
        match repository.yaml(file) {
            Ok(root) => add(repository, file, &root, draft),
            // The other spellings are common words.
            Err(problem) if text.contains("template-file-path") => draft.note(problem),
            Err(_) => {}
        }
    }
}

fn add(repository: &Repository<'_>, file: &str, root: &Node, draft: &mut Draft) {
    let Some(node) = GIT_SYNC_KEYS.iter().find_map(|key| root.get(key)) else { return };
    let written = node.as_str().unwrap_or_default().trim_start_matches('/');
    let mut paths = ["", path::parent(file)].into_iter().filter_map(|it| path::join(it, written));
    let template = paths.find(|path| repository.has(path));
    let is_template = |path: &str| matches!(templates::outline(repository, path), Ok(Some(_)));
    if root.get("template-file-path").is_none() && !template.as_deref().is_some_and(is_template) {
        return;
    }
    draft.claimed.insert(file.to_owned());
    let Some(template) = template.or_else(|| draft.take(inside("", written, &node.location)))
    else {
        return;
    };
    let (own, of_template) = (name_of(file), name_of(&template));
    let name = match (own.contains(&of_template), telling_words(&own).is_empty()) {
        (true, _) => own,
        (false, true) => of_template,
        (false, false) => format!("{of_template}-{own}"),
    };
    let mut stack = templates::begin_unnamed(draft, &name, &node.location, UNNAMED);
    let help = "Turn it off for this stack before the first apply.";
    stack.note(gap(&node.location, "Git sync goes on deploying this file", help));
    stack.set("template", template.as_str());
    stack.set("parameter_files", Datum::list([file]));
    let family = templates::claim(repository, &template, draft);
    if let Some(said) = stack.need(parameter_files::read(repository, file, None)) {
        let template = family.get(&template).map(|outline| &outline.template);
        let (given, previous) =
            (parameter_files::names(&said), said.previous.into_iter().collect());
        templates::keep_parameters(&mut stack, template, &given, previous, Omitted::Reset);
    }
    stack.set("capabilities", templates::capabilities(&family));
    draft.stacks.push(stack);
}
