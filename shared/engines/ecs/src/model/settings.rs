//! Reads the keys of an entry that are not files.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Entry, duration};
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::Node;

use super::checks::{container_names, is_essential};
use super::document::{Document, Reader};
use super::keys::BEFORE_DEPLOY;
use super::spec::BeforeDeploy;
use crate::json::{items, short, text};

const MAX_NAME_CHARS: usize = 255;
const TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LOG_LINES: u32 = 20;
pub(super) const MAX_LOG_LINES: u32 = 100;

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// `name` and `suffix` together, if ECS takes that as the name of a `what`.
pub(super) fn checked_name(
    what: &str,
    name: &str,
    suffix: &str,
    at: &Location,
) -> Result<String, Problem> {
    let whole = format!("{name}{suffix}");
    if !name.is_empty() && whole.len() <= MAX_NAME_CHARS && whole.chars().all(is_allowed) {
        return Ok(whole);
    }
    Err(at
        .error(format!("{} is not a name for a {what}", quoted(&whole)))
        .with_help(format!("Use 1 to {MAX_NAME_CHARS} letters, digits, `-` and `_`.")))
}

/// Which service an entry means.
pub(super) struct Address {
    pub(super) cluster: Document,
    pub(super) service: String,
    /// What tells it from the others of its account and region.
    pub(super) physical_name: String,
}

pub(super) fn address(entry: &Entry<'_>, reader: &mut Reader) -> Option<Address> {
    let (written, at) = match entry.block.setting("service") {
        Some(node) => (reader.take(node.text())?.to_owned(), &node.location),
        None => (entry.id.stack().replace(|c| !is_allowed(c), "-"), &entry.block.location),
    };
    let Some(node) = entry.block.setting("cluster") else {
        let problem = entry.block.error("`ecs` needs a `cluster`");
        reader.problems.push(problem.with_help("Give its name or its ARN."));
        return None;
    };
    let service = reader.take(checked_name("service", &written, entry.suffix, at))?;
    // A cluster's name and its ARN give one physical name. What a reference gives is not known yet.
    let physical_name = match node.as_str() {
        Some(cluster) => {
            let name = if cluster.starts_with("arn:") { short(cluster) } else { cluster };
            format!("{}/{service}", reader.take(checked_name("cluster", name, "", &node.location))?)
        }
        None => service.clone(),
    };
    Some(Address { cluster: reader.read(node, "cluster", "text")?, service, physical_name })
}

pub(super) fn timeout(block: &Node<Expr>) -> Result<Duration, Problem> {
    block.setting("timeout").map_or(Ok(TIMEOUT), |node| duration(node, 1))
}

pub(super) fn log_lines(block: &Node<Expr>) -> Result<u32, Problem> {
    let Some(node) = block.setting("log_lines") else { return Ok(LOG_LINES) };
    match node.number()? {
        lines @ ..=MAX_LOG_LINES => Ok(lines),
        _ => Err(node.error(format!("`log_lines` is at most {MAX_LOG_LINES}"))),
    }
}

/// A one-off run of `task` with another command.
pub(super) fn before_deploy(
    node: &Node<Expr>,
    task: &Value,
    reader: &mut Reader,
) -> Option<BeforeDeploy> {
    reader.take(node.pairs())?;
    reader.problems.extend(BEFORE_DEPLOY.unknown_keys(node));
    let name = reader.take(container(node, task))?;
    let command =
        node.setting("command").filter(|it| it.as_list().is_some_and(|it| !it.is_empty()));
    let Some(command) = command else {
        let problem = node.error("`before_deploy` needs a `command` that is a list");
        reader.problems.push(problem.with_help("Write it like `command: [bin/migrate, --all]`."));
        return None;
    };
    let mut members = BTreeMap::from([
        ("name".to_owned(), Document::text(name)),
        ("command".to_owned(), reader.read(command, "command", "[text]")?),
    ]);
    if let Some(node) = node.setting("env")
        && let Document::Map(variables) = reader.read(node, "env", "{text}")?
    {
        let pair = |(name, value): (String, Document)| {
            Document::Map([("name".into(), Document::text(name)), ("value".into(), value)].into())
        };
        members.insert(
            "environment".to_owned(),
            Document::List(variables.into_iter().map(pair).collect()),
        );
    }
    Some(BeforeDeploy { container: Document::Map(members), timeout: reader.take(timeout(node))? })
}

/// The container that runs the command. The task ends with it, so it must be essential.
fn container<'a>(node: &Node<Expr>, task: &'a Value) -> Result<&'a str, Problem> {
    let essential = items(task, "containerDefinitions").iter().filter(|it| is_essential(it));
    let essential: Vec<_> = essential.map(|container| text(container, "name")).collect();
    let Some(named) = node.setting("container") else {
        return match essential.as_slice() {
            [only] => Ok(only),
            _ => Err(node
                .error("`before_deploy` needs a `container`, since several are essential")
                .suggesting("", essential.iter().copied())),
        };
    };
    let name = named.text()?;
    essential.iter().copied().find(|known| *known == name).ok_or_else(|| {
        let fault = if container_names(task).any(|known| known == name) {
            "is not essential, so the task would not end with it"
        } else {
            "is not in the task definition"
        };
        let problem = named.error(format!("the container {} {fault}", quoted(name)));
        problem.suggesting(name, essential.iter().copied())
    })
}
