//! The name that an installation goes by on a forge, so that several can serve one repository.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

const DEFAULT: &str = "stackhook";
const LONGEST: usize = 32;

/// Starts an installation's commands, statuses and hidden markers.
///
/// It has only lowercase letters, digits and `-`, so it is safe in Markdown and in a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(Arc<str>);

impl Default for Name {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let valid = text.starts_with(|c: char| c.is_ascii_lowercase())
            && text.len() <= LONGEST
            && text.chars().all(fits);
        valid
            .then(|| Self(text.into()))
            .ok_or("expected a lowercase letter, then up to 31 of them, digits or `-`")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Name {
    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Itself, unless it is the default, which goes without saying.
    pub fn custom(&self) -> Option<&str> {
        Some(self.as_str()).filter(|name| *name != DEFAULT)
    }

    /// The name of its status on a request's head.
    pub fn plan_status(&self) -> String {
        format!("{self}/plan")
    }

    /// The name of its status on what it applies.
    pub fn apply_status(&self) -> String {
        format!("{self}/apply")
    }

    /// The hidden start of its comment on a request.
    pub fn marker(&self) -> String {
        format!("<!-- {self} -->")
    }

    /// The hidden start of its issue about `topic`.
    pub fn marker_of(&self, topic: &str) -> String {
        format!("<!-- {self} {topic} -->")
    }

    /// What to type in a terminal to have this installation do `words`.
    pub(crate) fn command_line(&self, words: &str) -> String {
        match self.custom() {
            Some(name) => format!("stackhook {words} --installation {name}"),
            None => format!("stackhook {words}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_plain_word() {
        assert_eq!("stackhook".parse(), Ok(Name::default()));
        assert_eq!("infra-2".parse::<Name>().unwrap().plan_status(), "infra-2/plan");
        for bad in ["", "Prod", "2nd", "-a", "a b", "a/b", "a-->", "é", &"a".repeat(33)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }
}
