//! Globs, as users write them for stacks and files.

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::problem::quoted;

/// Keeps the compiled form of any glob small enough to build.
const LONGEST_PATTERN: usize = 1024;

/// How many `{` a glob may have, which bounds their nesting.
const MOST_ALTERNATIVES: usize = 16;

/// A name or a glob. `*` matches any text, `/` included.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    /// `None` for a plain name, which is far cheaper.
    glob: Option<GlobMatcher>,
}

impl Pattern {
    /// Compiles `text`, or says what is wrong with it.
    pub fn new(text: &str) -> Result<Self, String> {
        let text: String = text.nfc().collect();
        if !text.contains(['*', '?', '[', '{']) {
            return Ok(Self { text, glob: None });
        }
        if text.len() > LONGEST_PATTERN || text.matches('{').count() > MOST_ALTERNATIVES {
            return Err(format!("the glob {} is too long", quoted(&text)));
        }
        match GlobBuilder::new(&text).backslash_escape(true).empty_alternates(true).build() {
            Ok(glob) => Ok(Self { text, glob: Some(glob.compile_matcher()) }),
            Err(error) => Err(format!("{} is not a valid glob: {}", quoted(&text), error.kind())),
        }
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether it can match more than one name.
    pub(crate) fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// Whether it matches all of `name`, however the accents in it are encoded.
    pub fn matches(&self, name: &str) -> bool {
        let test = |name: &str| {
            name == self.text || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
        };
        if name.is_ascii() { test(name) } else { test(&name.nfc().collect::<String>()) }
    }

    /// Whether it matches `stack`, or the `for_each` entry that `stack` comes from.
    pub fn matches_stack(&self, stack: &str) -> bool {
        let mut entries = stack.match_indices('/').filter_map(|(at, _)| stack.get(..at));
        self.matches(stack) || entries.any(|entry| self.matches(entry))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(&text)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}
