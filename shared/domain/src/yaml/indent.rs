//! Mends continued lines that are indented too little.
//!
//! YAML wants the later lines of a quoted text, `[ ]` or `{ }` indented past their key. Most
//! parsers do not insist, so templates are written without. Leading spaces mean nothing there,
//! and adding some changes no value.

use std::collections::BTreeMap;

use saphyr_parser::{Marker, ScanError};

/// Each mend costs a new parse; this bounds the bytes parsed in all.
const BUDGET_BYTES: usize = 16 << 20;

/// A text, with spaces added to some of its lines.
pub(super) struct Indented {
    pub(super) text: String,
    /// By line number.
    added: BTreeMap<usize, usize>,
    parsed_bytes: usize,
}

impl Indented {
    pub(super) fn new(text: &str) -> Self {
        Self { text: text.to_owned(), added: BTreeMap::new(), parsed_bytes: 0 }
    }

    /// The column of `marker` in the text as it was written, counted from 1.
    pub(super) fn column(&self, marker: &Marker) -> usize {
        (marker.col() + 1).saturating_sub(self.added.get(&marker.line()).copied().unwrap_or(0))
    }

    /// Indents the lines that `error` is about. `None` if that would not help.
    pub(super) fn mend(&mut self, error: &ScanError) -> Option<()> {
        let (line, column) = (error.marker().line(), error.marker().col());
        let lines = match error.info() {
            "invalid indentation" | "invalid indentation in flow construct" => line..=line,
            "invalid indentation in quoted scalar" => line + 1..=self.closing_line(line, column)?,
            _ => return None,
        };
        let margin = |text: &str| text.len() - text.trim_start_matches([' ', '-', '?']).len();
        let written =
            self.text.lines().zip(1..).take(line).filter(|(_, at)| !self.added.contains_key(at));
        let width = written.map(|(text, _)| margin(text)).max()? + 2;
        self.parsed_bytes += self.text.len() + width * lines.clone().count();
        if self.parsed_bytes > BUDGET_BYTES || lines.clone().all(|at| self.added.contains_key(&at))
        {
            return None;
        }
        let mut mended = String::new();
        for (text, at) in self.text.split_inclusive('\n').zip(1..) {
            if lines.contains(&at) {
                *self.added.entry(at).or_default() += width;
                mended.extend(std::iter::repeat_n(' ', width));
            }
            mended.push_str(text);
        }
        self.text = mended;
        Some(())
    }

    /// The line that closes the quote at this place.
    fn closing_line(&self, mut line: usize, column: usize) -> Option<usize> {
        let lines = self.text.split_inclusive('\n').skip(line.checked_sub(1)?);
        let mut characters = lines.flat_map(str::chars).skip(column).peekable();
        let quote = characters.next()?;
        loop {
            match characters.next()? {
                '\n' => line += 1,
                '\\' if quote == '"' => _ = characters.next_if(|next| *next != '\n'),
                '\'' if quote == '\'' && characters.next_if_eq(&quote).is_some() => {}
                other if other == quote => return Some(line),
                _ => {}
            }
        }
    }
}
