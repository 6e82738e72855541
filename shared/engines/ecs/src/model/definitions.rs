//! Reads the task definition's file and the service definition's, as written or as ECS describes.

use std::collections::BTreeMap;

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files};
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::yaml::Node;

use super::checks::Flaw;
use super::document::{Document, Reader};
use super::settings::checked_name;
use super::shapes::{self, Shape};
use super::spec::Definition;

/// What only ECS sets.
const TASK_READ_ONLY: [&str; 9] = [
    "compatibilities",
    "deleteRequestedAt",
    "deregisteredAt",
    "registeredAt",
    "registeredBy",
    "requiresAttributes",
    "revision",
    "status",
    "taskDefinitionArn",
];

/// What only ECS sets, and what the config says.
const SERVICE_READ_ONLY: [&str; 19] = [
    "clientToken",
    "cluster",
    "clusterArn",
    "createdAt",
    "createdBy",
    "currentServiceDeployment",
    "currentServiceRevisions",
    "deployments",
    "events",
    "pendingCount",
    "platformFamily",
    "resourceManagementType",
    "roleArn",
    "runningCount",
    "serviceArn",
    "serviceName",
    "status",
    "taskDefinition",
    "taskSets",
];

/// A definition, and where its parts were written.
pub(super) struct Source {
    root: Node<Expr>,
    members: BTreeMap<String, Document>,
}

impl Source {
    pub(super) fn definition(&self) -> Definition {
        let path = self.root.location.file().to_owned();
        Definition { path, document: Document::Map(self.members.clone()) }
    }

    /// `flaw`, at the nearest place that the file has.
    pub(super) fn locate(&self, flaw: Flaw) -> Problem {
        let mut node = &self.root;
        for step in flaw.path.split('/') {
            let item = || node.as_list()?.get(step.parse::<usize>().ok()?);
            let Some(inner) = node.get(step).or_else(item) else { break };
            node = inner;
        }
        let at = &node.location;
        let problem = if flaw.is_error { at.error(flaw.message) } else { at.warning(flaw.message) };
        problem.with_help(flaw.help)
    }
}

fn load(entry: &Entry<'_>, path: &Node<Expr>, files: &mut Files<'_>) -> Checked<Node<Expr>> {
    if path.text()?.ends_with(".jsonnet") {
        let problem = path.error("Jsonnet is not read");
        return Err(problem.with_help("Commit the JSON that it gives, or write YAML.").into());
    }
    let file = files.file(entry.folder, path.text()?, &path.location)?;
    let root = files.yaml(&file, &path.location)?;
    entry.expander.expand(&root, files)
}

fn read(
    reader: &mut Reader,
    root: Node<Expr>,
    kind: &str,
    place: &str,
    skipped: &[&str],
) -> Option<Source> {
    let Shape::Structure(fields) = Shape::of(kind) else { return None };
    let members = reader.members(&root, place, fields, skipped)?;
    Some(Source { root, members })
}

/// The task definition, with its `images` and its family's suffix. `service` is the default family.
pub(super) fn task(
    entry: &Entry<'_>,
    service: &str,
    files: &mut Files<'_>,
    reader: &mut Reader,
) -> Option<Source> {
    let Some(path) = entry.block.setting("task_definition") else {
        let problem = entry.block.error("`ecs` needs a `task_definition`");
        reader.problems.push(problem.with_help("Give its path, relative to this file."));
        return None;
    };
    let file = reader.take(load(entry, path, files))?;
    let wrapped = file.get("taskDefinition").filter(|inner| inner.as_map().is_some());
    let root = wrapped.unwrap_or(&file).clone();
    let mut source = read(reader, root, shapes::TASK, "the task definition", &TASK_READ_ONLY)?;
    if wrapped.is_some() {
        reader.problems.extend(file.unknown_keys("the file", &["taskDefinition", "tags"]));
        let tags = file.setting("tags").and_then(|tags| reader.read(tags, "tags", "[Tag]"));
        source.members.extend(tags.map(|tags| ("tags".to_owned(), tags)));
    }
    // Every other check would follow from this one.
    if source.root.setting("containerDefinitions").is_none() {
        reader
            .problems
            .push(source.root.error("the task definition has no `containerDefinitions`"));
        return None;
    }
    let family = match source.root.setting("family") {
        Some(node) => {
            let written = reader.take(node.text())?;
            reader.take(checked_name("family", written, entry.suffix, &node.location))?
        }
        None => service.to_owned(),
    };
    source.members.insert("family".to_owned(), Document::text(family));
    drop_reserved_tags(&mut source);
    if let Some(images) = entry.block.setting("images") {
        override_images(&mut source, images, reader);
    }
    Some(source)
}

fn override_images(task: &mut Source, images: &Node<Expr>, reader: &mut Reader) {
    let Some(Document::List(containers)) = task.members.get_mut("containerDefinitions") else {
        return;
    };
    let mut by_name = BTreeMap::new();
    for container in containers {
        if let Document::Map(members) = container
            && let Some(Document::Fixed(serde_json::Value::String(name))) = members.get("name")
        {
            by_name.insert(name.clone(), members);
        }
    }
    for pair in reader.take(images.pairs()).unwrap_or_default() {
        let image = reader.read(&pair.value, "images", "text");
        if let Some(container) = by_name.get_mut(&*pair.key) {
            container.extend(image.map(|image| ("image".to_owned(), image)));
        } else {
            let message = format!("the task definition has no container {}", quoted(&pair.key));
            let names = by_name.keys().map(String::as_str);
            reader.problems.push(pair.location.error(message).suggesting(&pair.key, names));
        }
    }
}

pub(super) fn service(
    entry: &Entry<'_>,
    path: &Node<Expr>,
    files: &mut Files<'_>,
    reader: &mut Reader,
) -> Option<Source> {
    let file = reader.take(load(entry, path, files))?;
    let described = match file.get("services").and_then(Node::as_list) {
        Some([only]) => Some(only),
        Some(all) => {
            let problem = file.error(format!("the file describes {} services", all.len()));
            reader.problems.push(problem.with_help("Keep one in it."));
            return None;
        }
        None => file.get("service").filter(|inner| inner.as_map().is_some()),
    };
    if described.is_some() {
        reader.problems.extend(file.unknown_keys("the file", &["service", "services", "failures"]));
    }
    let root = described.unwrap_or(&file).clone();
    let mut source =
        read(reader, root, shapes::SERVICE, "the service definition", &SERVICE_READ_ONLY)?;
    drop_reserved_tags(&mut source);
    Some(source)
}

/// A description has the tags that AWS added, which nobody else may set.
fn drop_reserved_tags(source: &mut Source) {
    if let Some(Document::List(tags)) = source.members.get_mut("tags") {
        tags.retain(|tag| !crate::json::text(&tag.outline(), "key").starts_with("aws:"));
    }
}
