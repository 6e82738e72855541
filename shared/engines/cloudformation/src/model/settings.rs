//! Reads the keys of an entry that do not depend on its template.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Map, Value};
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files};
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::yaml::{self, Literal, Node};
use url::Url;

use super::checks::Given;
use super::findings::Findings;
use super::keys::CAPABILITIES;
use super::{Spec, TemplateSource};

/// How the names of the planner's own stacks start.
const SCRATCH_PREFIX: &str = "stackhook-scratch-";

const MAX_NAME_CHARS: usize = 128;
const MAX_TAGS: usize = 50;
const MAX_TAG_KEY_CHARS: usize = 128;
const MAX_TAG_VALUE_CHARS: usize = 256;
const MAX_TOPICS_OR_ALARMS: usize = 5;
const MAX_MONITORING_MINUTES: u32 = 180;
const MAX_TIMEOUT_MINUTES: u32 = 24 * 60;
const MAX_POLICY_BYTES: usize = 16_384;

/// The stack's name in AWS.
pub(super) fn stack_name(entry: &Entry<'_>) -> Result<String, Problem> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let (name, at) = match entry.block.setting("name") {
        Some(node) => (public(node, "a stack's name").and(node.text())?.to_owned(), &node.location),
        None => (entry.id.stack().replace(|c| !is_allowed(c), "-"), &entry.block.location),
    };
    let fault = if let Some(c) = name.chars().find(|c| !is_allowed(*c)) {
        format!("has {}", quoted(&c.to_string()))
    } else if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        "does not start with a letter".to_owned()
    } else if name.len() > MAX_NAME_CHARS {
        format!("has {} characters", name.len())
    } else if name.len() + entry.suffix.len() > MAX_NAME_CHARS {
        format!("has no room for {}, which its review environment adds", quoted(entry.suffix))
    } else if name.starts_with(SCRATCH_PREFIX) {
        let problem = at.error(format!("names that start with `{SCRATCH_PREFIX}` are reserved"));
        return Err(problem.with_help("Plans delete such stacks. Choose another `name`."));
    } else {
        return Ok(name + entry.suffix);
    };
    Err(at.error(format!("the stack name {} {fault}", quoted(&name))).with_help(format!(
        "Set `name` to a letter followed by letters, digits and `-`, {MAX_NAME_CHARS} at most."
    )))
}

/// The template's address if it is remote, and `None` if it is a path.
pub(super) fn remote_template(
    block: &Node<Expr>,
    template: &Node<Expr>,
) -> Result<Option<TemplateSource>, Problem> {
    let (url, pin) = (template.text()?, block.setting("template_sha256"));
    if !url.contains("://") {
        return pin.map_or(Ok(None), |pin| {
            let problem = pin.error("`template_sha256` is only for a remote template");
            Err(problem.with_help("Remove it: the commit already fixes this file."))
        });
    }
    let parsed = Url::parse(url).ok().filter(|parsed| {
        (url.starts_with("s3://") || url.starts_with("https://"))
            && parsed.host_str().is_some_and(|host| !host.is_empty())
            && parsed.path().len() > 1
    });
    let Some(parsed) = parsed else {
        let problem = template.error(format!("{} is not a template's address", quoted(url)));
        return Err(problem.with_help("Write `s3://bucket/key` or `https://host/path`."));
    };
    if !parsed.username().is_empty() || parsed.password().is_some() {
        let problem = template.error("a template's address cannot hold a user or a password");
        return Err(Problem { source_line: None, ..problem });
    }
    let sha256 = pin.map(|pin| match pin.text()? {
        text if text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit()) => {
            Ok(text.to_lowercase())
        }
        _ => Err(pin.error("`template_sha256` must be 64 hexadecimal digits")),
    });
    Ok(Some(TemplateSource::Remote { url: url.to_owned(), sha256: sha256.transpose()? }))
}

/// What `.j2` templates are rendered with.
pub(super) fn template_vars(block: &Node<Expr>) -> Result<Map<String, Value>, Problem> {
    let vars = block.get("template_vars").map(Node::pairs).transpose()?.unwrap_or_default();
    vars.iter().map(|pair| Ok((pair.key.to_string(), json(&pair.value)?))).collect()
}

/// `node`, in which only what prints as it was typed is a number or a boolean.
fn json<T: Literal>(node: &Node<T>) -> Result<Value, Problem> {
    match &node.value {
        yaml::Value::Null => Ok(Value::Null),
        yaml::Value::Scalar { plain: false, .. } => Ok(node.text()?.into()),
        yaml::Value::Scalar { .. } => {
            let text = node.text()?;
            let typed = node.boolean().map(Value::Bool).ok().or_else(|| {
                let number = serde_json::from_str::<serde_json::Number>(text).ok()?;
                let is_exact = number.is_i64() || (number.is_f64() && !text.contains('e'));
                (is_exact && number.to_string() == text).then_some(Value::Number(number))
            });
            Ok(typed.unwrap_or_else(|| text.into()))
        }
        yaml::Value::List(items) => items.iter().map(json).collect(),
        yaml::Value::Map(pairs) => {
            pairs.iter().map(|pair| Ok((pair.key.to_string(), json(&pair.value)?))).collect()
        }
    }
}

/// A parameter's or tag's value: a list is joined with commas, and nothing is empty text.
pub(super) fn joined(node: &Node<Expr>) -> Result<Expr, Problem> {
    let items = node.items().map_err(|_| node.expected("a value or a list of values"))?;
    if let Some(tagged) = std::iter::once(node).chain(items).find(|node| node.tag.is_some()) {
        let tag = quoted(tagged.tag.as_deref().unwrap_or_default());
        let problem = tagged.error(format!("the YAML tag {tag} means nothing here"));
        return Err(problem.with_help("Use a `${{ … }}` reference, or put quotes around the text."));
    }
    Ok(Expr::join(items.iter().map(Node::scalar).collect::<Result<Vec<_>, _>>()?, ","))
}

/// The names under `keep_parameters`, each with its place.
pub(super) fn kept_parameters(block: &Node<Expr>) -> Result<BTreeMap<String, Location>, Problem> {
    let names = block.get("keep_parameters").map(Node::items).transpose()?.unwrap_or_default();
    names.iter().map(|name| Ok((name.text()?.to_owned(), name.location.clone()))).collect()
}

pub(super) fn capabilities(block: &Node<Expr>) -> Result<BTreeSet<String>, Problem> {
    let names = block.get("capabilities").map(Node::items).transpose()?.unwrap_or_default();
    names.iter().map(|name| name.choice(&CAPABILITIES).map(str::to_owned)).collect()
}

/// Refuses the tags that CloudFormation would, and those that would show a secret.
pub(super) fn check_tags(tags: &BTreeMap<String, Given>, findings: &mut Findings) {
    if let Some(extra) = tags.values().nth(MAX_TAGS) {
        let message = format!("the stack has {} tags, over the limit of {MAX_TAGS}", tags.len());
        return findings.add(extra.at.error(message));
    }
    let fits = |text: &str, limit| (1..=limit).contains(&text.chars().count());
    for (key, Given { value, at }) in tags {
        let fault = if value.has_secret() {
            findings.add(exposed(at, "a tag"));
            continue;
        } else if key.to_lowercase().starts_with("aws:") {
            "starts with `aws:`, which is reserved".to_owned()
        } else if !fits(key, MAX_TAG_KEY_CHARS) {
            format!("needs a key of 1 to {MAX_TAG_KEY_CHARS} characters")
        } else if value.as_literal().is_some_and(|text| !fits(text, MAX_TAG_VALUE_CHARS)) {
            format!("needs a value of 1 to {MAX_TAG_VALUE_CHARS} characters")
        } else {
            continue;
        };
        findings.add(at.error(format!("the tag {} {fault}", quoted(key))));
    }
}

/// A spec that has only the options of `entry`.
pub(super) fn options(entry: &Entry<'_>, files: &mut Files<'_>, findings: &mut Findings) -> Spec {
    let at = |key| entry.block.setting(key);
    let role = |node| arn(node, "iam", "a role's ARN");
    let topics = |node| few(node, |item| arn(item, "sns", "an SNS topic's ARN"));
    let alarms = |node| few(node, |item| public(item, "an alarm's name").cloned());
    let flag = |key, findings: &mut Findings| findings.take(at(key)?.boolean());
    let timeout =
        at("timeout").and_then(|node| findings.take(minutes(node, 1, MAX_TIMEOUT_MINUTES)));
    if let (Some(node), None) = (at("rollback_monitoring"), at("rollback_alarms")) {
        findings.add(node.error("`rollback_monitoring` needs `rollback_alarms` to watch"));
    }
    Spec {
        service_role: at("service_role").and_then(|node| findings.take(role(node))),
        stack_policy: at("stack_policy")
            .and_then(|node| findings.take(policy_setting(node, entry.folder, files))),
        termination_protection: flag("termination_protection", findings),
        notification_topics: at("notification_topics")
            .and_then(|node| findings.take(topics(node)))
            .unwrap_or_default(),
        rollback_alarms: at("rollback_alarms")
            .and_then(|node| findings.take(alarms(node)))
            .unwrap_or_default(),
        rollback_monitoring_minutes: at("rollback_monitoring")
            .and_then(|node| findings.take(minutes(node, 0, MAX_MONITORING_MINUTES))),
        timeout: timeout.map(|minutes| Duration::from_secs(u64::from(minutes) * 60)),
        import_existing: flag("import_existing", findings).unwrap_or(false),
        ..Spec::default()
    }
}

fn policy_setting(node: &Node<Expr>, folder: &str, files: &mut Files<'_>) -> Checked<String> {
    if node.as_scalar().is_none() {
        return Ok(stack_policy(node)?);
    }
    let file = files.file(folder, node.text()?, &node.location)?;
    Ok(stack_policy(&*files.yaml(&file, &node.location)?)?)
}

/// The policy `node`, as JSON.
pub(super) fn stack_policy<T: Literal>(node: &Node<T>) -> Result<String, Problem> {
    if node.get("Statement").is_none() {
        return Err(node.error("a stack policy needs a `Statement`"));
    }
    let text = json(node)?.to_string();
    if text.len() > MAX_POLICY_BYTES {
        let size = text.len();
        let message = format!("the policy has {size} bytes, over the limit of {MAX_POLICY_BYTES}");
        return Err(node.error(message));
    }
    Ok(text)
}

fn minutes(node: &Node<Expr>, least: u32, most: u32) -> Result<u32, Problem> {
    let text = node.text()?;
    let seconds = text.parse::<SignedDuration>().ok().map(|time| time.as_secs());
    let minutes = seconds.filter(|seconds| seconds % 60 == 0).map(|seconds| seconds / 60);
    let minutes = minutes.and_then(|minutes| u32::try_from(minutes).ok());
    minutes.filter(|minutes| (least..=most).contains(minutes)).ok_or_else(|| {
        node.error(format!("{} is not a time of {least} to {most} whole minutes", quoted(text)))
            .with_help("Write it like `30m` or `1h30m`.")
    })
}

fn few(
    node: &Node<Expr>,
    read: impl Fn(&Node<Expr>) -> Result<Expr, Problem>,
) -> Result<Vec<Expr>, Problem> {
    let items = node.items()?;
    match items.get(MAX_TOPICS_OR_ALARMS) {
        Some(extra) => {
            Err(extra.error(format!("CloudFormation takes at most {MAX_TOPICS_OR_ALARMS}")))
        }
        None => items.iter().map(read).collect(),
    }
}

fn arn(node: &Node<Expr>, service: &str, what: &str) -> Result<Expr, Problem> {
    let value = public(node, what)?;
    let is_arn = |text: &&str| {
        let parts: Vec<&str> = text.splitn(6, ':').collect();
        matches!(parts[..], ["arn", _, found, _, _, name] if found == service && !name.is_empty())
    };
    match value.as_literal().filter(|text| !is_arn(text)) {
        Some(text) => Err(node.error(format!("expected {what}, found {}", quoted(text)))),
        None => Ok(value.clone()),
    }
}

/// A value that AWS shows to anyone who can describe the stack.
fn public<'a>(node: &'a Node<Expr>, what: &str) -> Result<&'a Expr, Problem> {
    let value = node.scalar()?;
    if value.has_secret() { Err(exposed(&node.location, what)) } else { Ok(value) }
}

fn exposed(at: &Location, what: &str) -> Problem {
    at.error(format!("a secret cannot be part of {what}"))
        .with_help("AWS would show it. Only a `NoEcho` parameter can take a secret.")
}
