//! The tree, and reading it with errors that say where.

use std::sync::Arc;

use crate::problem::{Location, Problem, quoted};

/// The text of a scalar, which may hold references that are looked up later.
pub trait Literal {
    /// The text, if all of it is known.
    fn literal(&self) -> Option<&str>;
}

impl Literal for Arc<str> {
    fn literal(&self) -> Option<&str> {
        Some(self)
    }
}

/// A value and where it was written. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Node<T = Arc<str>> {
    /// Where it starts.
    pub location: Location,
    /// Its tag as written, such as `!Ref`. YAML's own type tags are applied and left out.
    pub tag: Option<Arc<str>>,
    /// Its content.
    pub value: Value<T>,
}

/// The content of a [`Node`].
#[derive(Clone, Debug)]
pub enum Value<T = Arc<str>> {
    /// Nothing, `~` or `null`, with no quotes and no tag.
    Null,
    /// Text, a number or a boolean.
    Scalar {
        /// As it was typed, with escapes undone.
        text: T,
        /// Whether it had no quotes, and so may mean a number or a boolean.
        plain: bool,
    },
    /// A list.
    List(Arc<[Node<T>]>),
    /// A map, in the order written, with merge keys applied. No key occurs twice.
    Map(Arc<[Pair<T>]>),
}

/// A member of a map.
#[derive(Clone, Debug)]
pub struct Pair<T = Arc<str>> {
    /// The key.
    pub key: Arc<str>,
    /// Where the key is.
    pub location: Location,
    /// The value.
    pub value: Node<T>,
}

impl<T> Node<T> {
    /// An error at this node.
    pub fn error(&self, message: impl Into<String>) -> Problem {
        self.location.error(message)
    }

    /// An error that says what this should have been, such as "a list".
    pub fn expected(&self, wanted: &str) -> Problem {
        let found = match self.value {
            Value::Null => "nothing",
            Value::Scalar { .. } => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        self.error(format!("expected {wanted}, found {found}"))
    }

    /// Whether there is no value.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// The value at `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_map()?.iter().find(|pair| &*pair.key == key).map(|pair| &pair.value)
    }

    /// The value at `key`, unless it is absent or empty.
    pub fn setting(&self, key: &str) -> Option<&Self> {
        self.get(key).filter(|node| !node.is_null())
    }

    /// The members, if this is a map.
    pub fn as_map(&self) -> Option<&[Pair<T>]> {
        if let Value::Map(pairs) = &self.value { Some(pairs) } else { None }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Self]> {
        if let Value::List(items) = &self.value { Some(items) } else { None }
    }

    /// The text, if this is a scalar.
    pub fn as_scalar(&self) -> Option<&T> {
        if let Value::Scalar { text, .. } = &self.value { Some(text) } else { None }
    }

    /// The members of a map. Null has none; anything else is an error.
    pub fn pairs(&self) -> Result<&[Pair<T>], Problem> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Map(pairs) => Ok(pairs),
            _ => Err(self.expected("a map of `key: value`")),
        }
    }

    /// The items of a list. Null has none, and a scalar is a list of itself.
    pub fn items(&self) -> Result<&[Self], Problem> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Scalar { .. } => Ok(std::slice::from_ref(self)),
            Value::List(items) => Ok(items),
            Value::Map(_) => Err(self.expected("a list")),
        }
    }

    /// The text of a scalar; anything else is an error.
    pub fn scalar(&self) -> Result<&T, Problem> {
        self.as_scalar().ok_or_else(|| self.expected("a single value"))
    }

    /// An error for each key of this map that is not `known`. `place` reads like "a stack".
    pub fn unknown_keys(&self, place: &str, known: &[&str]) -> Vec<Problem> {
        let pairs = self.as_map().unwrap_or_default().iter();
        pairs
            .filter(|pair| !known.contains(&&*pair.key))
            .map(|pair| {
                let message = format!("unknown key {} in {place}", quoted(&pair.key));
                pair.location.error(message).suggesting(&pair.key, known.iter().copied())
            })
            .collect()
    }
}

impl<T: Literal> Node<T> {
    /// The text, if this is a scalar whose text is known.
    pub fn as_str(&self) -> Option<&str> {
        self.as_scalar()?.literal()
    }

    /// The text of a scalar, which must be known from the repository alone.
    pub fn text(&self) -> Result<&str, Problem> {
        self.scalar()?.literal().ok_or_else(|| {
            self.error("this value must be known before anything is deployed").with_help(
                "Only `each.*`, `target.*`, `file.*` and `stacks.NAME.name` can be used here.",
            )
        })
    }

    /// `true` or `false`.
    pub fn boolean(&self) -> Result<bool, Problem> {
        match self.text()? {
            "true" | "True" | "TRUE" => Ok(true),
            "false" | "False" | "FALSE" => Ok(false),
            other => {
                Err(self.error(format!("expected `true` or `false`, found {}", quoted(other))))
            }
        }
    }

    /// A whole number, zero or more.
    pub fn number(&self) -> Result<u32, Problem> {
        let text = self.text()?;
        text.parse()
            .map_err(|_| self.error(format!("expected a whole number, found {}", quoted(text))))
    }

    /// The value that goes with this scalar's text among `choices`.
    pub fn choice<C: Copy>(&self, choices: &[(&str, C)]) -> Result<C, Problem> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| *name == text);
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            self.error(format!("unknown value {}", quoted(text)))
                .suggesting(text, choices.iter().map(|(name, _)| *name))
        })
    }
}
