//! The keys of an entry that name no file.

use std::collections::BTreeMap;
use std::time::Duration;

use stackhook_domain::digest::Digest;
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Cluster, Entry, duration};
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::shape::Shape;
use stackhook_domain::yaml::Node;

use super::keys::OUTPUT;
use crate::outputs::Output;

/// Helm's limit for a release.
const LONGEST_NAME: usize = 53;
const LONGEST_NAMESPACE: usize = 63;
/// What a name that is made for the user leaves free for a review environment's suffix.
const SUFFIX_ROOM: usize = 9;
const HEALTH_TIMEOUT: Duration = Duration::from_secs(600);

/// What an instance is called in its cluster.
pub(super) struct Names {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) copy_of: Option<String>,
}

/// The cluster's part of the physical name.
pub(super) fn cluster(entry: &Entry<'_>) -> Result<String, Problem> {
    match &entry.site.cluster {
        Some(Cluster::Eks(name)) => Ok(format!("eks:{name}")),
        Some(Cluster::Server { server, .. }) => {
            let written = server.as_literal().map_or_else(|| server.to_string(), str::to_lowercase);
            let address = written.trim_start_matches("https://").trim_end_matches('/');
            Ok(address.trim_end_matches(":443").to_owned())
        }
        None => {
            let cause = format!("the target {} has no `cluster`", quoted(entry.id.target()));
            Err(entry.block.error(cause).with_help(
                "Under `targets`, give it `cluster: { eks: NAME }` or `cluster: { server, ca, token }`.",
            ))
        }
    }
}

pub(super) fn names(entry: &Entry<'_>) -> Result<Names, Problem> {
    let suffix = entry.suffix;
    let label = |key: &str, longest: usize| {
        let read = |node: &Node<Expr>| {
            let (text, longest) = (node.text()?, longest.saturating_sub(suffix.len()));
            if text.len() <= longest && !text.is_empty() && as_label(text) == text {
                return Ok(text.to_owned());
            }
            let help =
                format!("Use up to {longest} of `a-z`, `0-9` and `-`, with no `-` at an end.");
            Err(node.error(format!("{} cannot be a `{key}`", quoted(text))).with_help(help))
        };
        entry.block.setting(key).map(read).transpose()
    };
    let name = label("name", LONGEST_NAME)?.unwrap_or_else(|| default_name(entry.id.stack()));
    let given = label("namespace", LONGEST_NAMESPACE)?;
    let original = given.clone().unwrap_or_else(|| "default".to_owned());
    if suffix.is_empty() {
        return Ok(Names { name, namespace: original, copy_of: None });
    }
    let namespace = format!("{}{suffix}", given.as_ref().unwrap_or(&name));
    Ok(Names { name: name + suffix, namespace, copy_of: Some(original) })
}

fn as_label(text: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    text.chars().map(allowed).collect::<String>().trim_matches('-').to_owned()
}

/// The stack's name as a label. If that loses too much, a digest keeps it apart from others.
fn default_name(stack: &str) -> String {
    const DIGITS: usize = 8;
    let (label, longest) = (as_label(stack), LONGEST_NAME - SUFFIX_ROOM);
    if stack.is_ascii() && !label.is_empty() && label.len() <= longest {
        return label;
    }
    let start: String = label.chars().take(longest - DIGITS - 1).collect();
    let end: String = Digest::of(stack).to_string().chars().take(DIGITS).collect();
    as_label(&format!("{start}-{end}"))
}

pub(super) fn health(block: &Node<Expr>) -> Result<Duration, Problem> {
    block.setting("health_timeout").map_or(Ok(HEALTH_TIMEOUT), |node| duration(node, 1))
}

pub(super) fn outputs(block: &Node<Expr>) -> Checked<BTreeMap<String, Output>> {
    let pairs = block.setting("outputs").map(Node::pairs).transpose()?.unwrap_or_default();
    pairs.iter().map(|pair| Ok((pair.key.to_string(), output(&pair.value)?))).collect()
}

fn output(node: &Node<Expr>) -> Checked<Output> {
    known_keys(node, &OUTPUT)?;
    let text = |key| required(node, "an output", key).map(str::to_owned);
    let namespace = node.setting("namespace").map(Node::text).transpose()?.map(str::to_owned);
    let output =
        Output { kind: text("kind")?, name: text("name")?, field: text("field")?, namespace };
    if output.kind == "Secret" {
        let problem = node.error("an output cannot come from a Secret");
        return Err(problem.with_help("Outputs are stored and shown as they are.").into());
    }
    Ok(output)
}

/// `node` must be a map with no other keys than those of `shape`.
pub(super) fn known_keys(node: &Node<Expr>, shape: &Shape) -> Checked<()> {
    node.pairs()?;
    let unknown = shape.unknown_keys(node);
    if unknown.is_empty() { Ok(()) } else { Err(unknown) }
}

pub(super) fn required<'a>(
    node: &'a Node<Expr>,
    place: &str,
    key: &str,
) -> Result<&'a str, Problem> {
    node.setting(key).ok_or_else(|| node.error(format!("{place} needs a `{key}`")))?.text()
}
