//! Reads the keys of an entry.

use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry};
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::yaml::Node;

use crate::Sources;

/// Pulumi takes 100, and a review environment adds a few.
const LONGEST_NAME: usize = 90;

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// What `read` makes of the value at `key`, unless that is absent or empty.
pub fn optional<'a, T>(
    block: &'a Node<Expr>,
    key: &str,
    read: impl FnOnce(&'a Node<Expr>) -> Result<T, Problem>,
) -> Result<Option<T>, Problem> {
    block.setting(key).map(read).transpose()
}

/// The `dir` that an entry of `engine` must have, and the path from the root that it names.
pub fn required_dir<'a>(
    entry: &Entry<'a>,
    engine: &str,
    help: &str,
) -> Checked<(&'a Node<Expr>, String)> {
    let Some(dir) = entry.block.setting("dir") else {
        return Err(entry.block.error(format!("`{engine}` needs a `dir`")).with_help(help).into());
    };
    Ok((dir, Sources::place(entry.folder, dir)?))
}

/// The text of `node`, which names an instance, a workspace or a stack, and so files too.
pub fn identifier(node: &Node<Expr>) -> Result<String, Problem> {
    let text = node.text()?;
    if text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_allowed)
        && text.len() <= LONGEST_NAME
    {
        return Ok(text.to_owned());
    }
    Err(node.error(format!("{} cannot be used as a name", quoted(text))).with_help(format!(
        "Write a letter or a digit followed by letters, digits, `.`, `_` and `-`, {LONGEST_NAME} \
         at most."
    )))
}

/// `text` with `-` for what a name cannot have.
pub fn sanitised(text: &str) -> String {
    text.replace(|c| !is_allowed(c), "-")
}
