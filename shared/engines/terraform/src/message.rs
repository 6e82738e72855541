//! Reads what the tool prints when it fails.

use stackhook_domain::time::Timestamp;

/// How much of the errors goes into a cause. The log has the rest.
const CAUSE_LINES: usize = 40;

/// The errors in `text`, which has no colour, without their frames. All of it if none is named.
pub fn errors(text: &str) -> String {
    let mut lines: Vec<&str> = text.lines().filter_map(unframed).collect();
    let first = lines.iter().position(|line| line.starts_with("Error: "));
    lines.drain(..first.unwrap_or(lines.len().saturating_sub(CAUSE_LINES)));
    lines.dedup_by(|a, b| a.is_empty() && b.is_empty());
    if lines.len() > CAUSE_LINES {
        lines.truncate(CAUSE_LINES);
        lines.push("The log has the rest.");
    }
    lines.join("\n").trim().to_owned()
}

fn unframed(line: &str) -> Option<&str> {
    let line = line.trim_end();
    match line.strip_prefix('│') {
        Some(rest) => Some(rest.strip_prefix(' ').unwrap_or(rest)),
        None if line == "╷" => None,
        None => Some(if line == "╵" { "" } else { line }),
    }
}

/// A lock on a state that is in the way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    /// What `force-unlock` takes.
    pub id: String,
    /// The machine that took it.
    pub host: String,
    /// When.
    pub created: Timestamp,
}

impl Lock {
    /// Whether `errors` say that the state could not be locked, so that nothing was done.
    pub fn stopped(errors: &str) -> bool {
        errors.starts_with("Error: Error acquiring the state lock")
    }

    /// The lock that `errors` describe.
    pub fn read(errors: &str) -> Option<Self> {
        let (_, info) = errors.split_once("Lock Info:").filter(|_| Self::stopped(errors))?;
        let field = |name| info.lines().find_map(|line| line.trim().strip_prefix(name));
        // Go prints a time as `2026-01-31 12:00:00.5 +0000 UTC`.
        let mut words = field("Created:")?.split_whitespace();
        let created = format!("{}T{}{}", words.next()?, words.next()?, words.next()?);
        let created = created.parse::<jiff::Timestamp>().ok()?.as_millisecond();
        Some(Self {
            id: field("ID:")?.trim().to_owned(),
            host: field("Who:")?.rsplit_once('@')?.1.trim().to_owned(),
            created: Timestamp(created.try_into().ok()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_starts_at_the_first_error() {
        let said = "Some preamble.\n╷\n│ Error: Unclosed block\n│ \n│   on a.tf line 1:\n╵\n";
        assert_eq!(errors(said), "Error: Unclosed block\n\n  on a.tf line 1:");
        assert_eq!(errors("panic: oh\n"), "panic: oh");
    }

    #[test]
    fn a_lock_is_read_only_from_a_failure_to_take_it() {
        let said = "Error: Error acquiring the state lock\n\nError message: 412, RequestID: 7\n\
                    Lock Info:\n  ID:        ab-12\n  Who:       root@box\n  \
                    Created:   1970-01-01 01:00:02.5 +0100 CET\n";
        let lock = Lock { id: "ab-12".into(), host: "box".into(), created: Timestamp(2500) };
        assert_eq!(Lock::read(said), Some(lock));
        assert_eq!(Lock::read(&format!("Error: local-exec failed\n{said}")), None);
    }
}
