//! The one comment on a request, and the issue that stands in for it after a direct push.

mod sections;
mod unplanned;

use std::collections::BTreeMap;
use std::fmt::Write as _;

use self::sections::{differences, risks, trouble};
pub use self::unplanned::{broken, fork_note};
use super::Voice;
use super::graph::graph;
use super::group::{Group, groups};
use super::log;
use super::matrix::matrix;
use super::placement::placement;
use super::review::Review;
use super::row::{Row, Stage};
use super::summary::{Standing, Summary, totals};
use super::text::{Block, cell, code, count, cut};
use crate::fleet::Choices;
use crate::ids::Sha;
use crate::name::Name;
use crate::policy;
use crate::problem::Problem;

/// What a report is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// An open request's plan, with whatever it applied early.
    Plan,
    /// A request that was closed without merging.
    Closed,
    /// A branch's applies.
    Apply,
}

/// A run, ready to be written down.
pub struct Report<'a> {
    /// The hidden first line, by which the text is found again.
    pub marker: &'a str,
    /// What it is about.
    pub subject: Subject,
    /// The commit that was planned or applied.
    pub commit: &'a Sha,
    /// The branch that it goes to.
    pub branch: &'a str,
    /// The instances, in apply order.
    pub rows: &'a [Row],
    /// Warnings about the config.
    pub warnings: &'a [Problem],
    /// Where the stacks with `placement` go.
    pub choices: &'a Choices,
    /// The request's review environment.
    pub review: Option<&'a Review>,
    /// Who writes it.
    pub voice: Voice,
}

/// How much of each part is written.
#[derive(Clone, Copy)]
struct Detail {
    /// Characters of a value; 0 leaves the values out.
    value: usize,
    /// Members of a group whose differences are shown.
    members: usize,
    /// Names listed for a group.
    names: usize,
    /// Lines of the table, and failures with their cause.
    lines: usize,
    /// Characters of a failure's cause.
    cause: usize,
}

const EVERYTHING: Detail = Detail {
    value: usize::MAX,
    members: usize::MAX,
    names: usize::MAX,
    lines: usize::MAX,
    cause: usize::MAX,
};

/// Tried in turn, until the text fits.
const LEVELS: [Detail; 5] = [
    Detail { value: 400, members: 3, names: 1000, lines: usize::MAX, cause: 3000 },
    Detail { value: 80, members: 1, names: 20, lines: usize::MAX, cause: 1000 },
    Detail { value: 0, members: 1, names: 5, lines: 200, cause: 500 },
    Detail { value: 0, members: 0, names: 5, lines: 50, cause: 300 },
    Detail { value: 0, members: 0, names: 3, lines: 5, cause: 200 },
];

impl Report<'_> {
    /// The whole report, however long.
    pub fn full(&self) -> String {
        self.write(&groups(self.rows), EVERYTHING)
    }

    /// The report in at most `limit` bytes, and whether it leaves something out.
    ///
    /// If it does, it points to `full_at`, where the caller stores [`Report::full`].
    pub fn fitted(&self, limit: usize, full_at: &str) -> (String, bool) {
        let groups = groups(self.rows);
        let pointer = format!(
            "\nSome detail is left out. For the full plan: {}\n",
            code(&format!("aws s3 cp {full_at} -"))
        );
        let room = limit.saturating_sub(pointer.len());
        let mut text = String::new();
        for (level, detail) in LEVELS.into_iter().enumerate() {
            text = self.write(&groups, detail);
            if text.len() <= room {
                let whole = level == 0 && groups.iter().all(|g| g.rows.len() <= detail.members);
                if whole && text == self.write(&groups, EVERYTHING) {
                    return (text, false);
                }
                return (text + &pointer, true);
            }
        }
        (overflow(&text, room) + &pointer, true)
    }

    fn write(&self, groups: &[Group<'_>], detail: Detail) -> String {
        let mut text = format!("{}\n{}\n\n", self.marker, self.heading());
        if !groups.is_empty() {
            self.table(&mut text, groups, detail);
        }
        text += &self.next_step();
        text.extend(self.way_to_waive());
        risks(&mut text, groups, detail);
        trouble(&mut text, groups, detail);
        if let Some(review) = self.review {
            review.write(&mut text, &self.voice);
        }
        if detail.members > 0 {
            text.extend(placement(self.rows, self.choices));
            text.extend(matrix(self.rows));
            self.warnings(&mut text, detail);
            text.extend(graph(self.rows).map(|picture| picture + "\n"));
            for group in groups.iter().take(detail.lines) {
                differences(&mut text, group, detail);
            }
        }
        text
    }

    fn heading(&self) -> String {
        let early =
            self.rows.iter().any(|row| matches!(row.stage, Stage::Applying(_) | Stage::Applied));
        let state = match (self.subject, Summary::of(self.rows, &self.voice).standing) {
            (Subject::Closed, _) => "Closed without merging",
            (Subject::Plan, Standing::Moving) if early => "Early apply in progress",
            (Subject::Plan, Standing::Succeeded) if early => "Plan, applied before the merge",
            (Subject::Plan, Standing::Moving) => "Plan in progress",
            (Subject::Plan, Standing::Failed) => "Plan with failures",
            (Subject::Plan, _) => "Plan",
            (Subject::Apply, Standing::Moving) => "Apply in progress",
            (Subject::Apply, Standing::Parked) => "Apply waiting",
            (Subject::Apply, Standing::Failed) => "Apply failed",
            (Subject::Apply, Standing::Succeeded) => "Applied",
        };
        let (commit, branch) = (code(self.commit.short()), code(self.branch));
        let link = if self.subject == Subject::Apply { "on" } else { "as merged into" };
        let sum = match self.rows.len() {
            0 => "No stack is affected.".to_owned(),
            size => {
                let plans = self.rows.iter().filter_map(|row| row.plan.as_ref());
                let mut plans = plans.peekable();
                let sum = plans.peek().is_some().then(|| format!(": {}", totals(plans)));
                format!("**{}{}**", count(size, "instance"), sum.unwrap_or_default())
            }
        };
        format!("### {state}: {commit} {link} {branch}{}\n\n{sum}", signature(&self.voice.name))
    }

    fn table(&self, text: &mut String, groups: &[Group<'_>], detail: Detail) {
        *text += "| Instance | Changes | State |\n| --- | --- | --- |\n";
        for group in groups.iter().take(detail.lines) {
            let Row { plan, stage, .. } = group.first;
            let each = if group.rows.len() > 1 { " each" } else { "" };
            let changes = plan.as_ref().map(|plan| totals([plan]) + each).unwrap_or_default();
            let state = stage.describe(code, &self.voice);
            let state = if stage.is_bad() { format!("**{state}**") } else { state };
            let log = if detail.members > 0 { log::markdown(group.first) } else { String::new() };
            _ = writeln!(text, "| {} | {changes} | {}{log} |", cell(&group.title()), cell(&state));
        }
        let rest: usize = groups.iter().skip(detail.lines).map(|group| group.rows.len()).sum();
        if rest > 0 {
            _ = writeln!(text, "| and {rest} more | | |");
        }
        text.push('\n');
    }

    fn next_step(&self) -> String {
        let any = |test: fn(&Stage) -> bool| self.rows.iter().any(|row| test(&row.stage));
        let name = &self.voice.name;
        match self.subject {
            Subject::Closed if any(|stage| *stage == Stage::Applied) => {
                "What this request applied goes back to its branch's state.\n\n".into()
            }
            Subject::Apply if any(|stage| matches!(stage, Stage::Gated(_))) => {
                format!("Comment `{name} apply` to go ahead.\n\n")
            }
            Subject::Apply if any(Stage::is_bad) => {
                format!("Push a fix, or comment `{name} apply` to try again.\n\n")
            }
            Subject::Apply if any(Stage::is_deferred) => format!(
                "It goes ahead by itself. A hotfix passes with `{name} apply --emergency \
                 REASON`.\n\n"
            ),
            Subject::Plan if any(|stage| *stage == Stage::Applied) => {
                "This request holds what it applied until it is merged, closed or unlocked.\n\n"
                    .into()
            }
            _ => String::new(),
        }
    }

    fn way_to_waive(&self) -> Option<String> {
        let mut plans = self.rows.iter().filter_map(|row| row.plan.as_ref());
        let denied = plans.any(|plan| policy::refusal(&plan.rulings).is_some());
        let name = &self.voice.name;
        (denied && self.subject != Subject::Closed).then(|| {
            format!("A policy's owner can let it pass with `{name} waive POLICY REASON`.\n\n")
        })
    }

    fn warnings(&self, text: &mut String, detail: Detail) {
        let mut whose = BTreeMap::<String, Vec<&str>>::new();
        for (row, plan) in self.rows.iter().filter_map(|row| Some((row, row.plan.as_ref()?))) {
            let rulings = plan.rulings.iter().flat_map(|ruling| ruling.notes(&row.stage));
            for warning in plan.warnings.iter().cloned().chain(rulings) {
                whose.entry(warning).or_default().push(row.instance.label());
            }
        }
        let mut block = Block::default();
        for (warning, names) in whose.iter().take(detail.lines) {
            let more =
                if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { "".into() };
            let name = names.first().copied().unwrap_or_default();
            block.push(" ", &cut(&format!("{name}{more}: {warning}"), detail.cause));
        }
        for warning in self.warnings.iter().take(detail.names) {
            block.push(" ", &cut(&warning.to_string(), detail.cause));
        }
        if !block.is_empty() {
            _ = writeln!(text, "**Notes**\n\n{}", block.fenced("text"));
        }
    }
}

/// Tells the comments of two installations apart, which may share an account on the forge.
fn signature(name: &Name) -> String {
    name.custom().map(|name| format!(" ({name})")).unwrap_or_default()
}

/// The last resort, when the risky actions alone are too many: as many whole lines as fit.
fn overflow(text: &str, room: usize) -> String {
    const NOTICE: &str = "\n**There are more risky actions than fit here. Read the full plan.**\n";
    let mut kept = String::new();
    for line in text.lines().take_while(|line| !line.starts_with("```")) {
        if kept.len() + line.len() + 1 + NOTICE.len() > room {
            break;
        }
        _ = writeln!(kept, "{line}");
    }
    kept + NOTICE
}
