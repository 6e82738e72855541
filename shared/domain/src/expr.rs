//! Text in which some parts are looked up when an instance is planned or applied.

use serde::{Deserialize, Serialize, Serializer};

use crate::reference::Reference;
use crate::yaml::Literal;

/// A piece of an [`Expr`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Text that stands for itself, whatever it holds.
    Text(String),
    /// A value that is not in Git.
    Reference(Reference),
}

/// Literal text and references. Stored as a string when it has no reference.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "Stored")]
pub struct Expr {
    /// No text is empty or next to another, so equal meanings compare equal.
    parts: Vec<Part>,
}

impl Expr {
    /// Text with no reference. A `${{` in it is not expanded.
    pub fn literal(text: impl Into<String>) -> Self {
        Self::from_iter([Part::Text(text.into())])
    }

    /// The pieces, in order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Adds a piece at the end.
    pub fn push(&mut self, part: Part) {
        match (self.parts.last_mut(), part) {
            (_, Part::Text(text)) if text.is_empty() => {}
            (Some(Part::Text(last)), Part::Text(text)) => last.push_str(&text),
            (_, part) => self.parts.push(part),
        }
    }

    /// `items` in a row, with `separator` between them.
    pub fn join<'a>(items: impl IntoIterator<Item = &'a Self>, separator: &str) -> Self {
        let with_separator = |(index, item): (usize, &'a Self)| {
            let before = (index > 0).then(|| Part::Text(separator.to_owned()));
            before.into_iter().chain(item.parts.iter().cloned())
        };
        items.into_iter().enumerate().flat_map(with_separator).collect()
    }

    /// The references, in order.
    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(_) => None,
            Part::Reference(reference) => Some(reference),
        })
    }

    /// The text, if there is no reference.
    pub fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Whether any part is a secret.
    pub fn has_secret(&self) -> bool {
        self.references().any(Reference::is_secret)
    }

    /// The text, with each reference replaced by what `lookup` gives.
    pub fn render<S: AsRef<str>, E>(
        &self,
        mut lookup: impl FnMut(&Reference) -> Result<S, E>,
    ) -> Result<String, E> {
        let mut rendered = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => rendered.push_str(text),
                Part::Reference(reference) => rendered.push_str(lookup(reference)?.as_ref()),
            }
        }
        Ok(rendered)
    }
}

impl FromIterator<Part> for Expr {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        let mut expr = Self::default();
        parts.into_iter().for_each(|part| expr.push(part));
        expr
    }
}

impl From<Reference> for Expr {
    fn from(reference: Reference) -> Self {
        Self { parts: vec![Part::Reference(reference)] }
    }
}

impl Literal for Expr {
    fn literal(&self) -> Option<&str> {
        self.as_literal()
    }
}

/// As a user would write it.
impl std::fmt::Display for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(text),
            Part::Reference(reference) => write!(f, "${{{{ {reference} }}}}"),
        })
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Literal(String),
    Parts(Vec<Part>),
}

impl From<Stored> for Expr {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Literal(text) => Self::literal(text),
            Stored::Parts(parts) => parts.into_iter().collect(),
        }
    }
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_literal() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.collect_seq(&self.parts),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_stable() {
        let items = [Expr::literal("a"), Expr::default(), Reference::CommitSha.into()];
        let both = vec![Expr::literal("${{ x }}"), Expr::join(&items, ",")];
        let stored = r#"["${{ x }}",[{"text":"a,,"},{"reference":"commit_sha"}]]"#;
        assert_eq!(serde_json::to_string(&both).unwrap(), stored);
        assert_eq!(serde_json::from_str::<Vec<Expr>>(stored).unwrap(), both);
    }
}
