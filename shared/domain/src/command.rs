//! The commands that people give in comments.

/// Whether a comment is meant for stackhook: its first word is `stackhook`, `/stackhook` or
/// `@stackhook`, in any letter case.
pub fn addressed(comment: &str) -> bool {
    words(comment).next().is_some_and(|word| {
        word.strip_prefix(['/', '@']).unwrap_or(word).eq_ignore_ascii_case("stackhook")
    })
}

/// The words of the first line that has any. People often paste a command with its backticks.
fn words(comment: &str) -> impl Iterator<Item = &str> {
    let line = comment.trim_start_matches('\u{feff}').trim_start().lines().next();
    line.unwrap_or_default().trim().trim_matches('`').split_whitespace()
}
