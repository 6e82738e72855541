//! Pulumi projects: a stack for each `Pulumi.STACK.yaml`.

use stackhook_domain::model::path;
use stackhook_domain::problem::quoted;
use stackhook_domain::yaml::Node;

use super::spelled;
use crate::draft::{Draft, Stack, gap};
use crate::repository::{Repository, extension, top};

/// The runtimes that Pulumi publishes an image `pulumi/pulumi-RUNTIME` for.
const RUNTIMES: [&str; 5] = ["dotnet", "go", "java", "nodejs", "python"];

pub(super) fn read(repository: &Repository<'_>, draft: &mut Draft) {
    let is_project = |file: &&str| ["Pulumi.yaml", "Pulumi.yml"].contains(&path::file_name(file));
    for file in repository.paths().filter(is_project) {
        let Some(project) = draft.take(repository.yaml(file)) else { continue };
        let folder = path::parent(file);
        let text = |key: &str| project.get(key).and_then(Node::as_str);
        let name = text("name").unwrap_or("pulumi");
        let home =
            path::join(folder, text("stackConfigDir").unwrap_or_default()).unwrap_or_default();
        let ending = format!(".{}", extension(file));
        let stacks: Vec<_> = (repository.names_in(&home).into_iter())
            .filter_map(|it| Some((it.strip_prefix("Pulumi.")?.strip_suffix(&ending)?, it)))
            .collect();
        if stacks.is_empty() {
            let mut stack = draft.begin(name, "pulumi", &top(file));
            let help = "Set `stack` to the name that `pulumi stack ls` gives.";
            stack.doubt(gap(&top(file), "no `Pulumi.STACK.yaml` names a stack", help));
            complete(&mut stack, folder, &project);
            draft.stacks.push(stack);
        }
        for (own, settings) in stacks {
            let settings = path::child(&home, settings);
            let mut stack = draft.begin(&format!("{name}/{own}"), "pulumi", &top(&settings));
            complete(&mut stack, folder, &project);
            stack.set("stack", own);
            if let Some(settings) = stack.need(repository.yaml(&settings)) {
                add_settings(&mut stack, &settings);
            }
            draft.stacks.push(stack);
        }
    }
}

fn complete(stack: &mut Stack, folder: &str, project: &Node) {
    stack.set("dir", spelled(folder));
    let runtime = project.get("runtime").map(|it| it.get("name").unwrap_or(it));
    match runtime.and_then(Node::as_str).unwrap_or_default() {
        "yaml" => stack.set("image", "pulumi/pulumi-base"),
        known if RUNTIMES.contains(&known) => stack.set("image", format!("pulumi/pulumi-{known}")),
        other => {
            let message = format!("no image is known for the runtime {}", quoted(other));
            let at = &runtime.unwrap_or(project).location;
            stack.doubt(gap(at, message, "Set `image` to one that has it."));
        }
    }
    if project.get("backend").and_then(|backend| backend.get("url")).is_none() {
        let message =
            "the project does not say where its state is, so stackhook starts an empty one";
        let help = "Set `backend` to what `pulumi login` was given, or use `stackhook state push`.";
        stack.doubt(gap(&project.location, message, help));
    }
}

fn add_settings(stack: &mut Stack, settings: &Node) {
    let config = |key: &str| {
        let node = settings.get("config")?.get(key)?;
        Some((node.as_str()?, &node.location))
    };
    if let Some((region, at)) = config("aws:region") {
        stack.set_region(region, at);
    }
    if let Some((profile, at)) = config("aws:profile") {
        stack.set_profile(profile, at);
    }
    if let Some(salt) = settings.get("encryptionsalt") {
        let help = "Store it as a secret, and refer to it as `PULUMI_CONFIG_PASSPHRASE` in `env`.";
        stack.doubt(gap(&salt.location, "the stack's passphrase is not in the repository", help));
    }
}
