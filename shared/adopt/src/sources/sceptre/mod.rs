//! A Sceptre project: a stack for each of its stack configs, named by its path.

mod cascade;
mod entry;
mod jinja;
mod python;
mod resolvers;

use std::collections::{BTreeMap, BTreeSet};

use stackhook_cloudformation::model::KEY;
use stackhook_domain::model::path;

use self::cascade::Cascade;
use self::resolvers::Resolvers;
use super::upward;
use crate::Given;
use crate::draft::{Draft, gap};
use crate::repository::{Repository, extension, top};

pub(super) fn read(repository: &Repository<'_>, given: &Given, draft: &mut Draft) {
    let mut roots = BTreeSet::new();
    for file in repository.paths().filter(|file| extension(file) == "yaml") {
        if let Some(root) =
            upward(path::parent(file)).find(|folder| path::file_name(folder) == "config")
            && path::file_name(file) == cascade::GROUP_FILE
            && repository.glance(file).contains("project_code")
        {
            roots.insert(root);
        }
    }
    for root in &roots {
        project(repository, given, root, roots.len() > 1, draft);
    }
}

/// `root` is the project's `config` folder.
fn project(
    repository: &Repository<'_>,
    given: &Given,
    root: &str,
    is_one_of_many: bool,
    draft: &mut Draft,
) {
    let project = path::parent(root);
    let mut stacks = BTreeMap::new();
    for file in repository.below(root) {
        draft.claimed.insert(file.to_owned());
        let relative = path::relative(root, file);
        match relative.strip_suffix(".yaml") {
            Some(_) if path::file_name(file).starts_with("config.") => {}
            Some(name) => {
                let name = path::child(if is_one_of_many { project } else { "" }, name);
                stacks.insert(relative.clone(), draft.begin(&name, KEY, &top(file)));
            }
            None if repository.is_link(file) => {
                let help = "If it is a stack group, copy it here and run again.";
                draft.note(gap(&top(file), "this link is not followed", help));
            }
            None => {}
        }
    }
    let names = stacks.iter().map(|(path, stack)| (path.clone(), stack.name.clone())).collect();
    let mut cascade = Cascade::new(repository, root, given);
    let mut is_whole = true;
    for (relative, mut stack) in stacks {
        match stack.need(cascade.stack(&relative)) {
            Some(config) => {
                let resolvers =
                    Resolvers { repository, project, given, config: &config, names: &names };
                entry::fill(&mut stack, &relative, &resolvers, draft);
            }
            None => is_whole = false,
        }
        draft.stacks.push(stack);
    }
    for file in repository.below(&path::child(project, "templates")) {
        let is_template = matches!(super::templates::outline(repository, file), Ok(Some(_)));
        if draft.claimed.insert(file.to_owned()) && is_template && is_whole {
            draft.note(gap(&top(file), "no stack config names this template", "It is no stack."));
        }
    }
}
