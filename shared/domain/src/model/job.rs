//! Reads the keys that a `build` shares with the engines that run as jobs.

use std::collections::BTreeMap;

use crate::expr::Expr;
use crate::problem::{Problem, quoted};
use crate::yaml::Node;

/// The job sets these itself, to give each tool the right credentials.
const RESERVED_VARIABLES: [&str; 2] = ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"];

/// The name of a container image.
pub fn image(node: &Node<Expr>) -> Result<String, Problem> {
    let image = node.text()?;
    if !image.is_empty() && image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
    {
        return Ok(image.to_owned());
    }
    let problem = node.error(format!("{} is not the name of an image", quoted(image)));
    Err(problem.with_help("Write it as `docker pull` takes it: `registry/name:tag`."))
}

/// Environment variables.
pub fn variables(node: &Node<Expr>) -> Result<BTreeMap<String, Expr>, Problem> {
    let mut variables = BTreeMap::new();
    for pair in node.pairs()? {
        let name = &*pair.key;
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        {
            let problem = pair.location.error(format!("{} cannot name a variable", quoted(name)));
            return Err(problem.with_help("Use letters, digits and `_`, and no digit first."));
        }
        if RESERVED_VARIABLES.contains(&name) {
            let problem = pair.location.error(format!("the job sets `{name}` itself"));
            return Err(problem.with_help("To add a profile, append to that file in `setup`."));
        }
        let value = if pair.value.is_null() { &Expr::default() } else { pair.value.scalar()? };
        variables.insert(name.to_owned(), value.clone());
    }
    Ok(variables)
}

/// Shell commands. They take no reference, so that no value is ever read as shell code.
pub fn commands(node: &Node<Expr>) -> Result<Vec<String>, Problem> {
    let command = |item: &Node<Expr>| {
        if item.as_map().is_some() {
            let problem = item.expected("a command");
            return Err(problem.with_help("Put quotes around a command that has `: ` in it."));
        }
        item.scalar()?.as_literal().map(str::to_owned).ok_or_else(|| {
            item.error("a command cannot hold a value that is looked up later")
                .with_help("Pass it in `env`, and write `\"$NAME\"` here.")
        })
    };
    node.items()?.iter().map(command).collect()
}
