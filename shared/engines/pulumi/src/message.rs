//! Reads what the tool prints when it fails.

use stackhook_domain::time::Timestamp;

/// How much of the errors goes into a cause. A traceback ends with what matters.
const CAUSE_LINES: usize = 40;

/// What went wrong, from a command's two streams, which have no colour.
pub fn errors(stdout: &str, stderr: &str) -> String {
    let diagnostics = stdout.lines().skip_while(|line| line.trim_end() != "Diagnostics:").skip(1);
    let diagnostics = diagnostics.take_while(|line| line.is_empty() || line.starts_with(' '));
    let lines = diagnostics.chain(stderr.lines()).map(str::trim_end);
    let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
    lines.get(lines.len().saturating_sub(CAUSE_LINES)..).unwrap_or_default().join("\n")
}

/// A lock in a backend that is a bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    /// The machine that took it.
    pub host: String,
    /// When.
    pub created: Timestamp,
}

impl Lock {
    /// The locks that stopped a command. Empty unless every one of them can be read.
    pub fn all(errors: &str) -> Vec<Self> {
        let Some((_, list)) = errors.split_once("the stack is currently locked by") else {
            return Vec::new();
        };
        let locks = list.lines().filter_map(|line| line.split_once(": created by "));
        locks.map(|(_, owner)| Self::read(owner)).collect::<Option<_>>().unwrap_or_default()
    }

    /// Reads `root@box (pid 7) at 2026-01-31T12:00:00Z`.
    fn read(owner: &str) -> Option<Self> {
        let (who, _) = owner.split_once(" (pid ")?;
        let created = owner.rsplit_once(" at ")?.1.trim().parse::<jiff::Timestamp>().ok()?;
        let created = Timestamp(created.as_millisecond().try_into().ok()?);
        Some(Self { host: who.rsplit_once('@')?.1.to_owned(), created })
    }
}
