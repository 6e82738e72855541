//! Results go to standard output and everything else to standard error. Colour follows the
//! terminal and `NO_COLOR`.

use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;
use stackhook_domain::problem::{Problem, Severity, is_invisible};

const BOLD: Style = Style::new().bold();
const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const MARGIN: Style = AnsiColor::Blue.on_default().bold();

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
    }
}

/// Prints a result as JSON.
pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Prints rows under their headings, in columns.
pub(crate) fn table<const N: usize>(headings: [&str; N], rows: &[[String; N]]) -> Result<()> {
    let mut widths = headings.map(str::len);
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |cells: [&str; N]| {
        let padded = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        printable(padded.collect::<String>().trim_end())
    };
    let body: String =
        rows.iter().map(|row| line(row.each_ref().map(String::as_str)) + "\n").collect();
    print(&format!("{BOLD}{}{BOLD:#}\n{body}", line(headings)))
}

/// Tells the user something that is not the result.
pub(crate) fn note(text: &str) {
    tell(&format!("{BOLD}note:{BOLD:#} {}\n", printable(text)));
}

/// Says why a command failed.
pub(crate) fn error(error: &anyhow::Error) {
    tell(&format!("{ERROR}error:{ERROR:#} {}\n", printable(&format!("{error:#}"))));
}

/// Shows each problem with its line of source.
pub(crate) fn problems(problems: &[Problem]) {
    tell(&problems.iter().map(annotated).collect::<String>());
}

/// Writes to standard error as it is.
pub(crate) fn tell(text: &str) {
    // There is nowhere left to report that standard error is closed.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

fn annotated(problem: &Problem) -> String {
    let Problem { severity, file, line, column, message, help, source_line } = problem;
    let (word, style) = match severity {
        Severity::Error => ("error", ERROR),
        Severity::Warning => ("warning", WARNING),
    };
    let margin = " ".repeat(line.to_string().len());
    let mut text = format!(
        "{style}{word}:{style:#} {BOLD}{}{BOLD:#}\n{margin}{MARGIN}-->{MARGIN:#} {}:{line}:{column}\n",
        printable(message),
        printable(file),
    );
    if let Some(source) = source_line {
        let source = printable(source);
        let indent: String =
            source.chars().take((*column as usize).saturating_sub(1)).map(|_| ' ').collect();
        text += &format!("{MARGIN}{line} |{MARGIN:#} {source}\n");
        text += &format!("{margin} {MARGIN}|{MARGIN:#} {indent}{style}^{style:#}\n");
    }
    if let Some(help) = help {
        text += &format!("{margin} {MARGIN}={MARGIN:#} {}\n", printable(help));
    }
    text + "\n"
}

/// Text from a repository must not move the cursor or change colours. Keeps every position.
pub(crate) fn printable(text: &str) -> String {
    let shown = |c| match c {
        '\t' | '\n' => ' ',
        _ if is_invisible(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(shown).collect()
}
