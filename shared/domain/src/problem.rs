//! What is wrong with a user's file: where, why, and what to do.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

/// Longer lines are not quoted, and longer names are cut.
const LONGEST_QUOTE: usize = 240;

/// How many names a suggestion lists.
const LISTED_NAMES: usize = 20;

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

/// A file's path and text, shared by the locations in it.
#[derive(Debug)]
struct Source {
    path: Arc<str>,
    text: Arc<str>,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    fn line(&self, number: u32) -> Option<&str> {
        let starts = self.line_starts.get_or_init(|| {
            let ends = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(ends).collect()
        });
        let start = *starts.get((number as usize).checked_sub(1)?)?;
        let end = starts.get(number as usize).copied().unwrap_or(self.text.len());
        self.text.get(start..end).filter(|line| line.len() <= LONGEST_QUOTE).map(str::trim_end)
    }
}

/// A place in a file. It is cheap to clone.
#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    /// Counted from 1.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
}

impl Location {
    /// The start of the file at `path`. Its `text`, which may be empty, is quoted in problems.
    pub fn start_of(path: &str, text: impl Into<Arc<str>>) -> Self {
        let source = Source { path: path.into(), text: text.into(), line_starts: OnceLock::new() };
        Self { source: Arc::new(source), line: 1, column: 1 }
    }

    /// Another place in the same file.
    #[must_use]
    pub fn at(&self, line: usize, column: usize) -> Self {
        let counted = |number: usize| u32::try_from(number.max(1)).unwrap_or(u32::MAX);
        Self { source: self.source.clone(), line: counted(line), column: counted(column) }
    }

    /// The file's path in the repository.
    pub fn file(&self) -> &str {
        &self.source.path
    }

    /// The text of this line, unless it is empty or very long.
    pub fn source_line(&self) -> Option<&str> {
        self.source.line(self.line).filter(|line| !line.is_empty())
    }

    /// An error here.
    pub fn error(&self, message: impl Into<String>) -> Problem {
        Problem {
            severity: Severity::Error,
            file: self.source.path.clone(),
            line: self.line,
            column: self.column,
            message: message.into(),
            help: None,
            source_line: self.source_line().map(str::to_owned),
        }
    }

    /// A warning here.
    pub fn warning(&self, message: impl Into<String>) -> Problem {
        Problem { severity: Severity::Warning, ..self.error(message) }
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (self.line, self.column, self.file()) == (other.line, other.column, other.file())
    }
}

impl Eq for Location {}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line)
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}:{}", self.column)
    }
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST_QUOTE {
        return None;
    }
    let name = name.to_lowercase();
    let allowed = (name.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= allowed * 2)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A user's text in backticks, cut if long, with invisible characters spelled out.
pub fn quoted(text: &str) -> String {
    let mut shown = String::from("`");
    for (count, c) in text.chars().enumerate() {
        if count == LONGEST_QUOTE {
            shown.push('…');
            break;
        } else if is_invisible(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown + "`"
}

/// Whether a reader would miss `c`, or take it for a space.
pub fn is_invisible(c: char) -> bool {
    let formatting =
        matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}');
    c.is_control() || (c.is_whitespace() && c != ' ') || formatting || c == '\u{feff}'
}

/// Names in backticks, between commas. A long list is cut, and says how much is left out.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(LISTED_NAMES).map(quoted).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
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
