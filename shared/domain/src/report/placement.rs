//! Where the stacks with `placement` go, and why.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use super::row::Row;
use super::text::code;
use crate::fleet::{Choices, Rated};

const MOST_STACKS: usize = 20;
const MOST_TARGETS: usize = 10;

/// The choices for the stacks in `rows`; `None` if none of them is placed.
pub(super) fn placement(rows: &[Row], choices: &Choices) -> Option<String> {
    let stacks: BTreeSet<_> = rows.iter().map(|row| row.instance.stack()).collect();
    let placed = choices
        .iter()
        .filter(|(stack, it)| stacks.contains(stack.as_str()) && !it.chosen.is_empty());
    let mut placed = placed.peekable();
    placed.peek()?;
    let mut text = "**Placement**, by the room at the time of each choice\n\n".to_owned();
    for (stack, choice) in placed.by_ref().take(MOST_STACKS) {
        _ = write!(text, "- {} goes to {}", code(stack), targets(&choice.chosen));
        if !choice.passed_over.is_empty() {
            _ = write!(text, ", and not to {}", targets(&choice.passed_over));
        }
        text.push('\n');
    }
    if let more @ 1.. = placed.count() {
        _ = writeln!(text, "- and {more} more");
    }
    Some(text + "\n")
}

fn targets(all: &[Rated]) -> String {
    let one = |Rated { target, room }: &Rated| match room {
        Some(Ok(room)) => format!("{} ({room})", code(target)),
        Some(Err(cause)) => format!("{} (not measured: {})", code(target), code(cause)),
        None => code(target),
    };
    let shown = all.iter().take(MOST_TARGETS).map(one).collect::<Vec<_>>().join(", ");
    match all.len().saturating_sub(MOST_TARGETS) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
