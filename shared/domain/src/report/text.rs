//! Keeps other people's text as text.
//!
//! Forges leave mentions, references and markup alone inside code, so such text always goes there.

use std::fmt::Write as _;

use crate::time::Timestamp;

const MAX_INLINE: usize = 200;

/// `text` as a code span on one line.
pub fn code(text: &str) -> String {
    let text = without_fences(&cut(&one_line(text), MAX_INLINE));
    if text.trim().is_empty() {
        return "` `".to_owned();
    }
    if text.contains('`') { format!("`` {text} ``") } else { format!("`{text}`") }
}

/// Markdown made fit for a table cell, where `|` ends the cell even inside code.
pub fn cell(markdown: &str) -> String {
    // A backslash before the bar would escape ours, so the two are kept apart.
    markdown.replace("\\|", "\\\u{200b}|").replace('|', "\\|")
}

/// `text` as code inside HTML, such as a `<summary>`.
pub(super) fn html_code(text: &str) -> String {
    let mut html = String::from("<code>");
    for c in cut(&one_line(text), MAX_INLINE).chars() {
        match c {
            '&' | '<' | '>' | '"' | '@' | '`' => _ = write!(html, "&#{};", u32::from(c)),
            _ => html.push(c),
        }
    }
    html + "</code>"
}

/// A fenced block, built line by line.
///
/// Each line starts with a mark of ours, so none starts with `/`, which GitLab would run as a
/// quick action even in a fence, and none can close the fence.
#[derive(Debug, Default)]
pub struct Block(String);

impl Block {
    /// Adds `text`, with `mark` before each of its lines.
    pub fn push(&mut self, mark: &str, text: &str) {
        for line in text.lines() {
            let line = without_fences(&one_line(line));
            _ = writeln!(self.0, "{mark}{line}");
        }
    }

    /// Whether nothing was added.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its lines, for where there is no Markdown.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    /// The block, highlighted as `language`.
    pub fn fenced(&self, language: &str) -> String {
        format!("```{language}\n{}```\n", self.0)
    }
}

/// `text` in a block of its own.
pub fn quoted(text: &str) -> String {
    let mut block = Block::default();
    block.push(" ", text);
    block.fenced("text")
}

/// `text` without line breaks, control characters, or marks that reorder what is shown.
pub fn one_line(text: &str) -> String {
    let hidden = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if c.is_control() || hidden(c) { ' ' } else { c }).collect()
}

/// At most `limit` characters of `text`, ending in `…` if it had more.
pub fn cut(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// `1 instance`, `2 instances`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few of `names` as code, and how many more there are.
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a str>, shown: usize) -> String {
    let mut names = names.into_iter();
    let listed = names.by_ref().take(shown).map(code).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// `2025-01-31 09:30 UTC`. `None` past the end of the calendar.
pub(super) fn minute(time: Timestamp) -> Option<String> {
    let time = jiff::Timestamp::from_second(i64::try_from(time.seconds()).ok()?).ok()?;
    Some(time.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

/// Keeps backticks apart. Older GitLab takes three in a row for a fence, wherever they are.
fn without_fences(text: &str) -> String {
    text.replace("``", "`\u{200b}`\u{200b}")
}
