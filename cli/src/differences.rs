//! A plan's differences, in colour.

use anstyle::{AnsiColor, Style};
use stackhook_domain::plan::Plan;
use stackhook_domain::report::diff;

/// How much of a value a plan shows.
const VALUE_LIMIT: usize = 200;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const RED: Style = AnsiColor::Red.on_default();

/// Their lines, which have yet to be made printable.
pub(crate) fn lines(plan: &Plan) -> Vec<(Style, String)> {
    let block = diff(plan, VALUE_LIMIT);
    // They are written for Markdown, which keeps backticks apart.
    block.lines().map(|line| (style_of_line(line), line.replace("`\u{200b}", "`"))).collect()
}

fn style_of_line(line: &str) -> Style {
    match line.split_at_checked(2) {
        Some(("+ ", _)) => GREEN,
        Some(("- ", _)) => RED,
        Some(("! ", rest)) if rest.starts_with("replace") || rest.starts_with("may replace") => RED,
        Some(("! ", _)) => YELLOW,
        _ => PLAIN,
    }
}
