//! A `template` that is the input of `CreateStack`, as GitLab's EC2 pipeline has it.
//!
//! Its fields stand in for the keys that the entry leaves out.

use std::sync::Arc;

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Files, path};
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::yaml::{self, Node, Pair, Value};

/// The fields that mean the same as a key of the entry.
const RENAMED: [(&str, &str); 6] = [
    ("Capabilities", "capabilities"),
    ("EnableTerminationProtection", "termination_protection"),
    ("NotificationARNs", "notification_topics"),
    ("RoleARN", "service_role"),
    ("StackName", "name"),
    ("TemplateURL", "template"),
];

/// The fields that are read as from a parameter file.
pub(super) const VALUES: [&str; 2] = ["Parameters", "Tags"];

/// A type of its own, since parsed files are remembered by type.
struct Input(Option<Node>);

/// Whether `root` is such an input. `Resources` marks a template.
pub(super) fn is_input(root: &Node) -> bool {
    let has = |key| root.get(key).is_some();
    (has("TemplateBody") || has("TemplateURL")) && !has("Resources")
}

/// The template that is written out inside `root`, if that is such an input.
pub(super) fn inline_template(root: &Node) -> Option<&str> {
    let body = root.get("TemplateBody").filter(|_| is_input(root))?.as_str();
    body.filter(|body| !body.is_empty() && !body.starts_with("file://"))
}

/// The entry's block with what its `template` adds; `None` if that is a plain template.
pub(super) fn complete(entry: &Entry<'_>, files: &mut Files<'_>) -> Checked<Option<Node<Expr>>> {
    let Some((template, input)) = open(entry, files) else { return Ok(None) };
    let Input(Some(root)) = &*input else { return Ok(None) };
    let mut pairs = entry.block.pairs()?.to_vec();
    let mut listed = vec![template.clone()];
    listed.extend_from_slice(entry.block.get("parameter_files").map_or(Ok(&[][..]), Node::items)?);
    let listed = Node { value: Value::List(listed.into()), ..template.clone() };
    put(&mut pairs, "parameter_files", listed);

    let is_blank = |node: &Node| {
        node.is_null() || node.as_str() == Some("") || node.as_list().is_some_and(<[_]>::is_empty)
    };
    for field in root.pairs()?.iter().filter(|field| !is_blank(&field.value)) {
        let Some((key, value)) = translate(field, template, entry, files)? else { continue };
        if key == "template" || entry.block.setting(key).is_none() {
            put(&mut pairs, key, value);
        }
    }
    Ok(Some(Node { value: Value::Map(pairs.into()), ..entry.block.clone() }))
}

/// What cannot be read here is reported when it is read as a template.
fn open<'a>(entry: &Entry<'a>, files: &mut Files<'_>) -> Option<(&'a Node<Expr>, Arc<Input>)> {
    let template = entry.block.setting("template")?;
    let relative = template.as_str().filter(|it| it.ends_with(".json") && !it.contains("://"))?;
    let file = files.file(entry.folder, relative, &template.location).ok()?;
    let read = |bytes: &[u8]| Ok(Input(yaml::parse(&file.path, bytes).ok().filter(is_input)));
    Some((template, files.parsed(&file, &template.location, read).ok()?))
}

fn put(pairs: &mut Vec<Pair<Expr>>, key: &str, value: Node<Expr>) {
    pairs.retain(|pair| &*pair.key != key);
    pairs.push(Pair { key: key.into(), location: value.location.clone(), value });
}

/// The entry's key and value for `field`; `None` if it needs none.
fn translate(
    field: &Pair,
    template: &Node<Expr>,
    entry: &Entry<'_>,
    files: &mut Files<'_>,
) -> Checked<Option<(&'static str, Node<Expr>)>> {
    let Pair { key, value, .. } = field;
    if let Some((_, own)) = RENAMED.iter().find(|(name, _)| *name == &**key) {
        return Ok(Some((own, entry.expander.expand(value, files)?)));
    }
    let text = |text: String| Node {
        location: value.location.clone(),
        tag: None,
        value: Value::Scalar { text: Expr::literal(text), plain: false },
    };
    Ok(match &**key {
        "TemplateBody" => {
            let beside = path::parent(template.text()?);
            let file = value.text()?.strip_prefix("file://");
            file.map(|file| ("template", text(path::child(beside, file))))
        }
        "TimeoutInMinutes" => Some(("timeout", text(format!("{}m", value.number()?)))),
        "StackPolicyBody" => {
            let policy = yaml::parse(value.location.file(), value.text()?.as_bytes())?;
            Some(("stack_policy", entry.expander.expand(&policy, files)?))
        }
        // These two say what stackhook does anyway.
        "DisableRollback" if !value.boolean()? => None,
        "OnFailure" if value.text()? == "ROLLBACK" => None,
        key if VALUES.contains(&key) => None,
        _ => return Err(unsupported(field).into()),
    })
}

fn unsupported(field: &Pair) -> Problem {
    let message = format!("stackhook cannot honour {} in a stack's input", quoted(&field.key));
    field.location.error(message).with_help("Remove it, or use a key of the stack's entry.")
}
