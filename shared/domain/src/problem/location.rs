//! Places in a user's file.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::{LONGEST_QUOTE, Problem, Severity};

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
