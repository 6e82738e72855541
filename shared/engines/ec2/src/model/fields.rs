//! Reads single values of an entry or of a file.

use stackhook_domain::expr::Expr;
use stackhook_domain::problem::{Problem, Problems, quoted};
use stackhook_domain::yaml::Node;

use super::spec::bucket_and_key;

/// A map whose problems are noted as it is read.
pub(super) struct Fields<'a, 'p> {
    map: &'a Node<Expr>,
    pub problems: &'p mut Problems,
}

impl<'a, 'p> Fields<'a, 'p> {
    /// `None` if `map` is no map or has a key that is not `known`. `place` reads like "a stack".
    pub(super) fn of(
        map: &'a Node<Expr>,
        place: &str,
        known: &[&str],
        problems: &'p mut Problems,
    ) -> Option<Self> {
        problems.take(map.pairs())?;
        let unknown = map.unknown_keys(place, known);
        problems.take(if unknown.is_empty() { Ok(()) } else { Err(unknown) })?;
        Some(Self { map, problems })
    }

    pub(super) fn node(&self, key: &str) -> Option<&'a Node<Expr>> {
        self.map.setting(key)
    }

    pub(super) fn optional<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&'a Node<Expr>) -> Result<T, Problem>,
    ) -> Option<T> {
        let node = self.node(key)?;
        self.problems.take(read(node))
    }

    pub(super) fn required<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&'a Node<Expr>) -> Result<T, Problem>,
    ) -> Option<T> {
        if self.node(key).is_none() {
            self.problems.add(self.map.error(format!("`{key}` is missing here")));
        }
        self.optional(key, read)
    }
}

/// A value that AWS shows, and so cannot hold a secret.
pub(super) fn public(node: &Node<Expr>) -> Result<Expr, Problem> {
    let value = node.scalar()?;
    if value.has_secret() {
        let problem = node.error("a secret cannot be used here: AWS would show it");
        return Err(problem.with_help("Have the machines read it when they need it."));
    }
    Ok(value.clone())
}

/// A name of at most `most` characters.
pub(super) fn name(node: &Node<Expr>, most: usize) -> Result<Expr, Problem> {
    let value = public(node)?;
    match value.as_literal().filter(|text| !(1..=most).contains(&text.chars().count())) {
        Some(text) => {
            Err(node.error(format!("{} is not a name of 1 to {most} characters", quoted(text))))
        }
        None => Ok(value),
    }
}

/// `s3://bucket/key`.
pub(super) fn s3_url(node: &Node<Expr>) -> Result<Expr, Problem> {
    let value = public(node)?;
    match value.as_literal().filter(|text| bucket_and_key(text).is_none()) {
        Some(text) => {
            Err(node.error(format!("expected `s3://bucket/key`, found {}", quoted(text))))
        }
        None => Ok(value),
    }
}

/// The address of `key` in `bucket`.
pub(super) fn url_of(bucket: &Expr, key: &Expr) -> Expr {
    Expr::join([&Expr::literal("s3:/"), bucket, key], "/")
}

/// AWS's word for the choice at `node`.
pub(super) fn word(node: &Node<Expr>, choices: &[(&str, &str)]) -> Result<String, Problem> {
    node.choice(choices).map(str::to_owned)
}
