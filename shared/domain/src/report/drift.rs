//! The issue that lists a repository's drift.

use std::fmt::Write as _;

use serde::{Deserialize, Serialize};

use super::Voice;
use super::detail::{diff, value};
use super::row::{Gate, Wait};
use super::text::{cell, code, count, cut, quoted, some_of};
use crate::drift::{Change, Drift};
use crate::ids::InstanceId;
use crate::name::Name;
use crate::plan::Plan;

/// The start of the issue's text.
pub fn marker(name: &Name) -> String {
    name.marker_of("drift")
}

/// The issue's title.
pub fn title(name: &Name) -> String {
    format!("{name}: drift detected")
}

/// What a scan found out about an instance that is not simply in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The instance.
    pub instance: InstanceId,
    /// What differs; or why the check failed.
    pub result: Result<Drift, String>,
    /// Under `drift: heal`, why the drift is still there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heal: Option<Healing>,
}

/// Where the heal of an instance that has drifted stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Healing {
    /// It is running, or its result is being checked.
    Underway,
    /// It goes on by itself when this is over.
    Waiting(Wait),
    /// It waits for `stackhook apply` on the issue.
    Gated {
        /// Why.
        gate: Gate,
        /// What it would do.
        plan: Plan,
    },
    /// The instance's last apply did not succeed, so there is no good state to put back.
    Unsettled,
    /// It failed, for this cause.
    Failed(String),
    /// It ran, and the next check still found drift.
    Ineffective,
    /// These were healed three times within a day, so it has stopped.
    Fight(Vec<String>),
}

impl Healing {
    /// A sentence. `quote` makes a name safe for where it goes.
    pub fn describe(&self, quote: fn(&str) -> String, voice: &Voice) -> String {
        let listed = |paths: &[String]| {
            let more = if paths.len() > 5 { " and more" } else { "" };
            paths.iter().take(5).map(|path| quote(path)).collect::<Vec<_>>().join(", ") + more
        };
        let apply = quote(&format!("{} apply", voice.name));
        let confirm = format!("Comment {apply} on the drift issue to go ahead");
        match self {
            Self::Underway => "It is being healed.".into(),
            Self::Waiting(wait) => format!("The heal {}.", wait.describe(quote, voice.sigil)),
            Self::Gated { gate: Gate::Ignored(paths), .. } => format!(
                "The heal would also undo {}, which {} covers. {confirm}.",
                listed(paths),
                quote("ignore_drift")
            ),
            Self::Gated { .. } => {
                format!("The rule {} holds the heal back. {confirm}.", quote("confirm"))
            }
            Self::Unsettled => "It is not healed, because its last apply did not succeed.".into(),
            Self::Failed(cause) => format!("The heal failed: {}", quote(cause)),
            Self::Ineffective => "It was healed, and the check afterwards still found this.".into(),
            Self::Fight(paths) => format!(
                "stackhook is in a fight with something else, and has stopped: it healed {} three \
                 times within a day. Stop the other side, or use {}.",
                listed(paths),
                quote("ignore_drift")
            ),
        }
    }
}

impl Finding {
    /// Whether someone should look at it. Resources that cannot be checked are no such reason.
    pub fn needs_attention(&self) -> bool {
        !self.result.as_ref().is_ok_and(|drift| drift.resources.is_empty())
    }
}

/// The issue's text, in at most `limit` bytes.
pub fn issue(findings: &[&Finding], limit: usize, voice: &Voice) -> String {
    let findings: Vec<_> = findings.iter().filter(|finding| finding.needs_attention()).collect();
    let failed = findings.iter().filter(|finding| finding.result.is_err()).count();
    let (mut text, scan) = (marker(&voice.name) + "\n", voice.name.command_line("drift"));
    if findings.is_empty() {
        return text + "The last scan found no drift.\n";
    }
    let parts = [(findings.len() - failed, "drifted"), (failed, "could not be checked")];
    let parts = parts.iter().filter(|(number, _)| *number > 0);
    let parts: Vec<_> =
        parts.map(|(n, what)| format!("{} {what}", count(*n, "instance"))).collect();
    _ = writeln!(
        text,
        "**{}.** Undo the change, or put it in Git. This issue closes when a scan finds all in \
         order; `{scan}` starts one.\n",
        parts.join("; ")
    );
    let mut left_out = 0;
    for finding in findings {
        let section = section(finding, voice);
        if text.len() + section.len() + 200 <= limit {
            text += &section;
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        _ = writeln!(text, "{left_out} more do not fit here. `{scan}` lists them all.");
    }
    text
}

/// The part of the issue that is about one instance.
pub fn section(finding: &Finding, voice: &Voice) -> String {
    const LINES: usize = 50;
    let mut text = format!("### {}\n\n", code(finding.instance.label()));
    let drift = match &finding.result {
        Ok(drift) => drift,
        Err(cause) => return format!("{text}The check failed:\n\n{}\n", quoted(&cut(cause, 1000))),
    };
    let mut lines = Vec::new();
    for resource in &drift.resources {
        let name = format!("{} ({})", code(&resource.name), code(&resource.resource_type));
        match &resource.change {
            Change::Deleted => {
                lines.push([name, String::new(), "present".into(), "**deleted**".into()])
            }
            Change::Modified(properties) if properties.is_empty() => {
                lines.push([name, String::new(), String::new(), "modified".into()]);
            }
            Change::Modified(properties) => lines.extend(properties.iter().map(|property| {
                let [expected, actual] =
                    [&property.expected, &property.actual].map(|v| value(v, 200));
                [name.clone(), code(&property.path), code(&expected), code(&actual)]
            })),
        }
    }
    text += "| Resource | Property | Expected | Actual |\n| --- | --- | --- | --- |\n";
    for line in lines.iter().take(LINES) {
        _ = writeln!(text, "| {} |", line.each_ref().map(|part| cell(part)).join(" | "));
    }
    if lines.len() > LINES {
        _ = writeln!(text, "| and {} more | | | |", lines.len() - LINES);
    }
    if !drift.unchecked.is_empty() {
        let names = some_of(drift.unchecked.iter().map(String::as_str), 10);
        _ = writeln!(text, "\nCould not be checked: {names}.");
    }
    match &finding.heal {
        None => {}
        Some(Healing::Failed(cause)) => {
            _ = write!(text, "\nThe heal failed:\n\n{}", quoted(&cut(cause, 1000)));
        }
        Some(heal) => _ = writeln!(text, "\n{}", heal.describe(code, voice)),
    }
    if let Some(Healing::Gated { plan, .. }) = &finding.heal {
        _ = write!(text, "\n{}", diff(plan, 80).fenced("diff"));
    }
    text + "\n"
}
