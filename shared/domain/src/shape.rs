//! The maps of the config. Each is described once, for its reader and for the JSON Schema.

use crate::problem::Problem;
use crate::yaml::Node;

/// A map with fixed keys.
#[derive(Clone, Copy)]
pub struct Shape {
    /// What errors call it, such as "a stack".
    pub place: &'static str,
    keys: &'static [Key],
    shared: &'static [Key],
    pub(crate) one_of: &'static [&'static str],
}

/// One key of a [`Shape`].
#[derive(Clone, Copy)]
pub struct Key {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) about: &'static str,
    pub(crate) is_required: bool,
    pub(crate) is_expanded: bool,
}

/// What a value may be. The reader has the last word on anything finer.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Anything.
    Any,
    /// A single value, which is taken as it was typed.
    Text,
    /// A single value that matches this regular expression.
    Pattern(&'static str),
    /// `true` or `false`.
    Boolean,
    /// A whole number, from the first to the second.
    Number(i64, i64),
    /// One of the words of the table that the reader chooses from.
    Choice(&'static dyn Choices),
    /// A list, or one item alone if that is a single value.
    List(&'static Kind),
    /// A map whose keys the user chooses.
    Map(&'static Kind),
    /// A map with fixed keys.
    Shape(&'static Shape),
    /// Any of these.
    Either(&'static [Kind]),
    /// An entry under `stacks`: these keys, and one engine's.
    Stack(&'static Shape),
}

impl Kind {
    /// One text or a list of them.
    pub const TEXTS: Self = Self::List(&Self::Text);
    /// Texts by name.
    pub const NAMED_TEXTS: Self = Self::Map(&Self::Text);
    /// Any values by name.
    pub const VALUES: Self = Self::Map(&Self::Any);
    /// A whole number, zero or more.
    pub const COUNT: Self = Self::Number(0, u32::MAX as i64);
    /// A time such as `90s` or `1h30m`.
    pub const DURATION: Self = Self::Pattern("^( *[0-9]+ *[smhd])+$");
    /// A SHA-256 in hexadecimal.
    pub const SHA256: Self = Self::Pattern("^[0-9a-fA-F]{64}$");
}

/// A table for [`Node::choice`].
pub trait Choices {
    /// Its words.
    fn words(&self) -> Vec<&'static str>;
}

impl<T, const N: usize> Choices for [(&'static str, T); N] {
    fn words(&self) -> Vec<&'static str> {
        self.iter().map(|(word, _)| *word).collect()
    }
}

/// A key that may be left out. `about` is what an editor shows.
pub const fn key(name: &'static str, kind: Kind, about: &'static str) -> Key {
    Key { name, kind, about, is_required: false, is_expanded: false }
}

impl Key {
    /// The same, where it cannot be left out.
    #[must_use]
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    /// The same, where `${{ … }}` works in its value, at any depth. It does in an engine's block.
    #[must_use]
    pub(crate) const fn expanded(self) -> Self {
        Self { is_expanded: true, ..self }
    }
}

impl Shape {
    /// A map that has no other keys than these.
    pub const fn new(place: &'static str, keys: &'static [Key]) -> Self {
        Self { place, keys, shared: &[], one_of: &[] }
    }

    /// The same, with keys that other shapes have too.
    #[must_use]
    pub const fn sharing(self, shared: &'static [Key]) -> Self {
        Self { shared, ..self }
    }

    /// The same, where exactly one of these keys is set.
    #[must_use]
    pub const fn one_of(self, one_of: &'static [&'static str]) -> Self {
        Self { one_of, ..self }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.shared.iter().chain(self.keys)
    }

    /// The names of its keys.
    pub fn names(&self) -> Vec<&'static str> {
        self.keys().map(|key| key.name).collect()
    }

    /// An error for each key of `node` that it does not have.
    pub fn unknown_keys<T>(&self, node: &Node<T>) -> Vec<Problem> {
        node.unknown_keys(self.place, &self.names())
    }
}
