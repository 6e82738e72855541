//! What is wrong with a user's file: where, why, and what to do.

mod location;
mod names;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::location::Location;
pub use self::names::{is_invisible, listed, nearest, quoted};

/// Longer lines are not quoted, and longer names are cut.
const LONGEST_QUOTE: usize = 240;

/// How many problems with one place or one message are shown, if there are over twice as many.
const SHOWN_ALIKE: usize = 5;

/// How many problems are shown in all.
const SHOWN_PROBLEMS: usize = 100;

/// Whether a problem stops the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Nothing is planned until it is fixed.
    Error,
    /// Probably a mistake, but the meaning is clear.
    Warning,
}

/// One fault in one place. Problems sort by severity, then by place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Problem {
    /// Whether it stops the work.
    pub severity: Severity,
    /// The file's path in the repository.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
    /// The cause: lower case, with no full stop.
    pub message: String,
    /// What to do: whole sentences.
    pub help: Option<String>,
    /// The line's text, unless it is very long.
    pub source_line: Option<String>,
}

impl Problem {
    /// Says what to do.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Offers the candidate nearest to `name`, and lists the candidates if none is near.
    #[must_use]
    pub fn suggesting<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        let candidates: Vec<&str> = candidates.into_iter().collect();
        match nearest(name, candidates.iter().copied()) {
            Some(near) => self.with_help(format!("Did you mean {}?", quoted(near))),
            None if candidates.is_empty() => self,
            None => self.with_help(format!("Choose from {}.", listed(candidates))),
        }
    }

    /// Whether it stops the work.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}: {}", self.file, self.line, self.column, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, ". {help}"))
    }
}

/// Lets `?` pass one problem on as a list.
impl From<Problem> for Vec<Problem> {
    fn from(problem: Problem) -> Self {
        vec![problem]
    }
}

/// Collects problems, so that reading goes on after the first.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    pub(crate) list: Vec<Problem>,
    /// Also set by a failure that brought no problem of its own.
    pub(crate) failed: bool,
}

impl Problems {
    /// Notes errors or warnings.
    pub fn add(&mut self, problems: impl Into<Vec<Problem>>) {
        let problems = problems.into();
        self.failed |= problems.iter().any(Problem::is_error);
        self.list.extend(problems);
    }

    /// The value of `result`, or `None` with its problems noted.
    pub fn take<T>(&mut self, result: Result<T, impl Into<Vec<Problem>>>) -> Option<T> {
        self.failed |= result.is_err();
        result.map_err(|problems| self.add(problems)).ok()
    }

    /// The warnings if nothing failed, and otherwise every problem.
    pub fn finish(self) -> Result<Vec<Problem>, Vec<Problem>> {
        if self.failed { Err(self.list) } else { Ok(self.list) }
    }

    /// `value`, unless something failed.
    pub(crate) fn or<T>(self, value: T) -> Result<T, Vec<Problem>> {
        if self.failed { Err(self.list) } else { Ok(value) }
    }
}

/// Sorts problems and keeps a readable number of them. What is left out is counted.
pub fn condense(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort();
    problems.dedup();
    let problems = thin(problems, SHOWN_ALIKE, |p| (p.severity, p.file.clone(), p.line, p.column));
    let problems = thin(problems, SHOWN_ALIKE, |p| (p.severity, p.message.clone()));
    thin(problems, SHOWN_PROBLEMS / 2, |p| p.severity)
}

/// Cuts each group that has over twice `shown` problems down to `shown`.
fn thin<K: Ord>(problems: Vec<Problem>, shown: usize, group: fn(&Problem) -> K) -> Vec<Problem> {
    let mut groups: BTreeMap<K, Vec<Problem>> = BTreeMap::new();
    for problem in problems {
        groups.entry(group(&problem)).or_default().push(problem);
    }
    for alike in groups.values_mut().filter(|alike| alike.len() > 2 * shown) {
        let left_out = alike.split_off(shown).len();
        if let Some(last) = alike.last_mut() {
            let help = last.help.take().map(|help| help + " ").unwrap_or_default();
            last.help = Some(format!("{help}At least {left_out} more are not shown."));
        }
    }
    let mut kept: Vec<Problem> = groups.into_values().flatten().collect();
    kept.sort();
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_shows_place_cause_and_help() {
        let at = Location::start_of("a.yaml", "one\n  tmplate: x\n").at(2, 3);
        let problem = at.error("unknown key").suggesting("tmplate", ["name", "template"]);
        assert_eq!(problem.to_string(), "a.yaml:2:3: unknown key. Did you mean `template`?");
        assert_eq!(problem.source_line.as_deref(), Some("  tmplate: x"));
    }

    #[test]
    fn only_near_names_are_offered() {
        assert_eq!(nearest("VPCID", ["SubnetId", "VpcId"]), Some("VpcId"));
        assert_eq!(nearest("netwrok", ["networks", "network"]), Some("network"));
        assert_eq!(nearest("database", ["network"]), None);
    }

    #[test]
    fn invisible_characters_are_spelled_out() {
        assert_eq!(quoted("\u{a0}é\u{1b}"), "`\\u{a0}é\\u{1b}`");
    }
}
