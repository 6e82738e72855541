//! Reads a Helm chart's place and values.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, FileRef, Found, path};
use stackhook_domain::problem::{Location, quoted};
use stackhook_domain::yaml::Node;

use super::gather::Gatherer;
use super::keys::CHART;
use super::settings::{known_keys, required};
use crate::document::Template;
use crate::spec::{Chart, Source};

/// The file that makes a folder a chart.
pub(super) const FILE: &str = "Chart.yaml";

/// What `chart` says.
pub(super) fn remote(node: &Node<Expr>) -> Checked<Chart> {
    if node.as_scalar().is_some() {
        let problem = node.expected("`{ repo, name, version }`");
        return Err(problem.with_help("For a chart in this repository, use `path`.").into());
    }
    known_keys(node, &CHART)?;
    let text = |key: &str, is_valid: fn(&str) -> bool, help: &str| {
        let text = required(node, "`chart`", key)?;
        let at = node.get(key).unwrap_or(node);
        match is_valid(text) {
            true => Ok(text.to_owned()),
            false => Err(at
                .error(format!("{} cannot be a chart's `{key}`", quoted(text)))
                .with_help(help)),
        }
    };
    Ok(Chart::Remote {
        repo: text(
            "repo",
            is_repository,
            "Give an `https://` or `oci://` address with no password.",
        )?,
        name: text("name", is_word, "Use letters, digits, `.`, `-` and `_`.")?,
        version: text("version", is_exact, "Name one version, such as `1.2.3`, and no range.")?,
    })
}

fn is_repository(text: &str) -> bool {
    let rest = ["https://", "http://", "oci://"].iter().find_map(|start| text.strip_prefix(start));
    rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(['@', ' ']))
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
}

fn is_exact(version: &str) -> bool {
    let numbers = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    is_word(version) && numbers.split('.').count() == 3 && numbers.split('.').all(is_number)
}

/// Keeps the chart in `folder`, and the charts in the repository that it depends on.
pub(super) fn local(
    folder: String,
    at: &Location,
    gatherer: &mut Gatherer<'_, '_>,
) -> Checked<Chart> {
    let files = keep_all(&folder, "", at, gatherer)?;
    let (_, file) = gatherer.file(&folder, FILE, at)?;
    let documents = gatherer.parse(&file, at)?;
    let listed = documents.first().and_then(|root| root.get("dependencies"));
    let dependencies = listed.and_then(Node::as_list).unwrap_or_default();
    let field =
        |node: &Node, key| node.get(key).and_then(Node::as_str).unwrap_or_default().to_owned();
    let is_vendored = |dependency: &Node| {
        let name = field(dependency, "name");
        let is_archive = |rest: &str| {
            rest.trim_start_matches(['-', 'v']).starts_with(|c: char| c.is_ascii_digit())
        };
        let mut rests =
            files.keys().filter_map(|it| it.strip_prefix("charts/")?.strip_prefix(&name));
        rests.any(|rest| rest.starts_with('/') || is_archive(rest))
    };
    if dependencies.iter().all(is_vendored) {
        return Ok(Chart::Folder { path: folder, fetch_from: Vec::new() });
    }

    // Helm fetches all of them, or none.
    let mut fetch_from = BTreeSet::new();
    for dependency in dependencies {
        let (repository, at) = (field(dependency, "repository"), &dependency.location);
        if let Some(relative) = repository.strip_prefix("file://") {
            let kept = keep_all(&folder, relative, at, gatherer);
            gatherer.take(kept);
        } else if !is_exact(&field(dependency, "version")) && !files.contains_key("Chart.lock") {
            let warning = at.warning("a new version of this dependency would be deployed unseen");
            gatherer.warn(warning.with_help("Commit `Chart.lock`, or name one version."));
        }
        fetch_from.insert(repository);
    }
    Ok(Chart::Folder { path: folder, fetch_from: fetch_from.into_iter().collect() })
}

fn keep_all(
    folder: &str,
    relative: &str,
    at: &Location,
    gatherer: &mut Gatherer<'_, '_>,
) -> Checked<BTreeMap<String, FileRef>> {
    let (written, Found::Folder(found)) = gatherer.find(folder, relative, at)? else {
        return Err(at
            .error(format!("{} is a file, not a chart's folder", quoted(relative)))
            .into());
    };
    let files = gatherer.list(&found, at)?;
    files.iter().for_each(|(name, file)| gatherer.keep(&path::child(&written, name), file));
    Ok(files)
}

/// `chart` with the entry's values.
pub(super) fn with_values(
    chart: Chart,
    entry: &Entry<'_>,
    gatherer: &mut Gatherer<'_, '_>,
) -> Checked<Source> {
    let listed = entry.block.setting("value_files").map(Node::items).transpose()?;
    let mut value_files = Vec::new();
    for item in listed.unwrap_or_default() {
        let (written, file) = gatherer.file(entry.folder, item.text()?, &item.location)?;
        let read = gatherer.read(&written, &file, &item.location);
        gatherer.take(read);
        value_files.push(written);
    }
    let values = match entry.block.setting("values") {
        Some(node) if node.as_map().is_none() => {
            let problem = node.expected("a map of values");
            return Err(problem.with_help("Files of values go in `value_files`.").into());
        }
        Some(node) => Template::of(node),
        None => Template::Map(BTreeMap::new()),
    };
    Ok(Source::Helm { chart, value_files, values })
}
