//! `atlantis.yaml`: a stack for each project, under the project's name.

mod workflow;

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::model::path;
use stackhook_domain::pattern::Pattern;
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::Node;
use stackhook_terraform::{DEFAULT_WORKSPACE, KEY};

use super::terraform::{Modules, set_version};
use super::{inside, spelled};
use crate::datum::Datum;
use crate::draft::{Draft, Stack, gap, unread};
use crate::repository::{Repository, top};

/// What is carried over, or is how stackhook works anyway.
const KEYS: [&str; 8] = [
    "abort_on_execution_order_fail",
    "autodiscover",
    "automerge",
    "parallel_apply",
    "parallel_plan",
    "projects",
    "version",
    "workflows",
];
const PROJECT_KEYS: [&str; 11] = [
    "apply_requirements",
    "autoplan",
    "branch",
    "depends_on",
    "dir",
    "execution_order_group",
    "name",
    "terraform_distribution",
    "terraform_version",
    "workflow",
    "workspace",
];

/// Which folders Atlantis deals with.
#[derive(Default)]
pub(super) struct Discovery {
    listed: BTreeSet<String>,
    /// Where it is said that no others are looked for.
    closed: Option<Location>,
    ignored: Vec<(String, Location)>,
}

impl Discovery {
    pub(super) fn is_listed(&self, folder: &str) -> bool {
        self.listed.contains(folder)
    }

    /// Why Atlantis leaves `folder` alone, if it does.
    pub(super) fn passes_over(&self, folder: &str) -> Option<Problem> {
        let ignored = self.ignored.iter().find(|(glob, _)| {
            matches(glob, folder) || glob.strip_suffix("/**").is_some_and(|it| matches(it, folder))
        });
        let at = self.closed.as_ref().or(ignored.map(|(_, at)| at))?;
        let message = format!("Atlantis does not deploy {}", quoted(spelled(folder)));
        Some(gap(at, message, "Bring the stack back if stackhook should."))
    }
}

/// Whether `folder` matches a glob in which only `**` spans folders.
fn matches(glob: &str, folder: &str) -> bool {
    let is_as_deep = glob.contains("**") || glob.split('/').count() == folder.split('/').count();
    is_as_deep && Pattern::new(glob).is_ok_and(|pattern| pattern.matches(folder))
}

fn list<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.get(key).and_then(|it| it.items().ok()).unwrap_or_default()
}

fn setting<'a>(node: &'a Node, key: &str) -> Option<(&'a str, &'a Location)> {
    let node = node.get(key)?;
    Some((node.as_str()?, &node.location))
}

/// Where `key` is set to one of `words`, in any letter case.
fn set_to<'a>(node: &'a Node, key: &str, words: [&str; 3]) -> Option<&'a Location> {
    let (value, at) = setting(node, key)?;
    words.iter().any(|word| value.eq_ignore_ascii_case(word)).then_some(at)
}

pub(super) fn read(repository: &Repository<'_>, modules: &Modules, draft: &mut Draft) -> Discovery {
    let mut discovery = Discovery::default();
    let Some(file) = ["atlantis.yaml", "atlantis.yml"].into_iter().find(|it| repository.has(it))
    else {
        return discovery;
    };
    draft.atlantis_comments = true;
    let root = draft.take(repository.yaml(file));
    let Some(root) = root.filter(|root| draft.take(root.pairs()).is_some()) else {
        discovery.closed = Some(top(file));
        return discovery;
    };
    draft.automerge = set_to(&root, "automerge", ["true", "yes", "on"]).is_some();
    draft.notes.extend(unread(&root, "Atlantis", &KEYS));

    let mut projects = Vec::new();
    let listed = root.get("projects").and_then(|projects| draft.take(projects.items()));
    for project in listed.unwrap_or_default() {
        let Some((dir, at)) = setting(project, "dir") else {
            draft.note(gap(
                &project.location,
                "this project has no `dir`",
                "Add its stack by hand.",
            ));
            continue;
        };
        let Some(dir) = draft.take(inside("", dir, at)) else { continue };
        let mut folders = vec![dir.clone()];
        if dir.contains(['*', '?', '[']) {
            folders = modules.by_folder.keys().filter(|it| matches(&dir, it)).cloned().collect();
        }
        if folders.is_empty() {
            draft.note(gap(at, "this matches no folder with code", "Nothing was written for it."));
        }
        for folder in folders {
            projects.push((project, stack(repository, modules, &root, project, &folder, draft)));
            discovery.listed.insert(folder);
        }
    }
    order(&mut projects);

    let settings = root.get("autodiscover");
    let mode = settings.and_then(|it| setting(it, "mode"));
    discovery.closed = match mode {
        Some(("enabled", _)) => None,
        Some(("disabled", at)) => Some(at.clone()),
        _ => root.get("projects").filter(|_| !projects.is_empty()).map(|it| it.location.clone()),
    };
    let ignored = settings.into_iter().flat_map(|settings| list(settings, "ignore_paths"));
    discovery.ignored =
        ignored.filter_map(|it| Some((it.as_str()?.to_owned(), it.location.clone()))).collect();
    draft.stacks.extend(projects.into_iter().map(|(_, stack)| stack));
    discovery
}

fn stack(
    repository: &Repository<'_>,
    modules: &Modules,
    root: &Node,
    project: &Node,
    folder: &str,
    draft: &mut Draft,
) -> Stack {
    let workspace = setting(project, "workspace").map_or(DEFAULT_WORKSPACE, |(name, _)| name);
    let base = if folder.is_empty() { KEY } else { folder };
    let wanted = match (setting(project, "name"), workspace) {
        (Some((name, _)), _) => name.to_owned(),
        (None, DEFAULT_WORKSPACE) => base.to_owned(),
        (None, _) => format!("{base}-{workspace}"),
    };
    let mut stack = draft.begin(&wanted, KEY, &project.location);
    if let Some((name, at)) = setting(project, "name").filter(|(name, _)| *name != stack.name) {
        let message =
            format!("the project {} is called {} here", quoted(name), quoted(&stack.name));
        stack.note(gap(at, message, "Use that name after `-p`."));
    }
    let mut steps = workflow::read(repository, root, project, folder, &mut stack);
    modules.complete(repository, folder, !steps.backend_config.is_empty(), &mut stack);
    if workspace != DEFAULT_WORKSPACE {
        stack.set("workspace", workspace);
    }
    if let Some((tool, _)) = setting(project, "terraform_distribution") {
        stack.set("tool", tool);
    }
    if let Some((version, at)) = setting(project, "terraform_version") {
        set_version(&mut stack, version, at);
    }
    // Atlantis adds this file last, so it wins.
    let own = path::child(folder, &format!("env/{workspace}.tfvars"));
    steps.var_files.extend(Some(own).filter(|file| repository.has(file)));
    stack.set("var_files", Datum::list(steps.var_files));
    stack.set("vars", Datum::map(steps.vars));
    stack.set("backend_config", Datum::map(steps.backend_config));
    stack.set("env", Datum::map(steps.env));

    if let Some((regex, at)) = setting(project, "branch") {
        branch(&mut stack, regex, at);
    }
    if let Some(autoplan) = project.get("autoplan") {
        watch(repository, &mut stack, autoplan, folder);
    }
    for requirement in list(project, "apply_requirements") {
        match requirement.as_str().unwrap_or_default() {
            "approved" => stack.needs_approval = true,
            // A request is planned as it would merge.
            "undiverged" => {}
            other => {
                let message = format!("the requirement {} has no counterpart", quoted(other));
                let help = "With the rule `apply: on_merge`, the forge's own checks decide.";
                stack.note(gap(&requirement.location, message, help));
            }
        }
    }
    stack.notes.extend(unread(project, "Atlantis", &PROJECT_KEYS));
    stack
}

fn branch(stack: &mut Stack, regex: &str, at: &Location) {
    let bare = regex.trim_matches('/').trim_start_matches('^').trim_end_matches('$');
    let name = bare.replace("\\/", "/");
    let is_part = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    if name.split('/').all(is_part) {
        stack.place.branch = Some(name);
    } else if !["", ".*", ".+"].contains(&bare) {
        let message = format!("{} is not one branch", quoted(regex));
        stack.set_aside(gap(at, message, "Give the stack a target that follows its `branch`."));
    }
}

/// All of the project's folder counts anyway, and so do the local modules that it calls.
fn watch(repository: &Repository<'_>, stack: &mut Stack, autoplan: &Node, folder: &str) {
    if let Some(at) = set_to(autoplan, "enabled", ["false", "no", "off"]) {
        let help = "The rule `apply: manual` keeps a merge from applying it.";
        stack.doubt(gap(at, "stackhook plans every stack that a request changes", help));
    }
    for pattern in list(autoplan, "when_modified") {
        let (text, at) = (pattern.as_str().unwrap_or_default(), &pattern.location);
        if text.starts_with('!') {
            let message = format!("the exclusion {} has no counterpart", quoted(text));
            stack.note(gap(at, message, "A change to those files is planned too."));
        } else if let Some(glob) =
            path::join(folder, text).filter(|it| !path::is_within(it, folder))
            && (glob.contains(['*', '?', '[']) || repository.tree.get(&glob).is_some())
        {
            stack.watch.push(glob);
        }
    }
}

/// Sets `depends_on` from the projects' own, and from the group that runs before theirs.
fn order(projects: &mut [(&Node, Stack)]) {
    let group = |project: &Node| {
        setting(project, "execution_order_group")
            .and_then(|(it, _)| it.parse::<i64>().ok())
            .unwrap_or(0)
    };
    let mut names = BTreeMap::new();
    let mut groups = BTreeMap::<Option<String>, BTreeMap<i64, Vec<String>>>::new();
    for (project, stack) in projects.iter() {
        names.extend(
            setting(project, "name").map(|(name, _)| (name.to_owned(), stack.name.clone())),
        );
        if stack.is_active() {
            let of_branch = groups.entry(stack.place.branch.clone()).or_default();
            of_branch.entry(group(project)).or_default().push(stack.name.clone());
        }
    }
    for (project, stack) in projects {
        let earlier =
            groups.get(&stack.place.branch).and_then(|it| it.range(..group(project)).next_back());
        stack.depends_on.extend(earlier.into_iter().flat_map(|(_, names)| names.clone()));
        for wanted in list(project, "depends_on") {
            let name = wanted.as_str().unwrap_or_default();
            match names.get(name) {
                Some(name) => _ = stack.depends_on.insert(name.clone()),
                None => {
                    let message = format!("there is no project {}", quoted(name));
                    stack.doubt(gap(&wanted.location, message, "Set `depends_on` by hand."));
                }
            }
        }
    }
}
