//! Plans and results, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::PathBuf;

use anstyle::Style;
use serde::Serialize;
use stackhook_domain::ids::InstanceId;
use stackhook_domain::plan::Plan;
use stackhook_domain::report::text::count;
use stackhook_domain::report::{Row, Stage, Voice, totals};
use stackhook_domain::workspace::Workspace;

use crate::differences::{self, GREEN, PLAIN, RED, YELLOW};
use crate::output::printable;
use crate::status;

const BOLD: Style = Style::new().bold();

#[derive(Serialize)]
pub(super) struct Object<'a> {
    name: &'a str,
    target: &'a str,
    engine: &'a str,
    account: &'a str,
    region: &'a str,
    physical_name: &'a str,
    state: &'static str,
    detail: String,
    plan: Option<&'a Plan>,
}

pub(super) fn json<'a>(rows: &'a [Row], workspace: &'a Workspace) -> Vec<Object<'a>> {
    let object = |Row { instance, stage, plan, .. }: &'a Row| {
        let identity = &workspace.get(instance)?.identity;
        Some(Object {
            name: instance.stack(),
            target: instance.target(),
            engine: identity.engine(),
            account: identity.account(),
            region: identity.region(),
            physical_name: identity.name(),
            state: state(stage),
            detail: status::detail(stage, &Voice::default()),
            plan: plan.as_ref(),
        })
    };
    rows.iter().filter_map(object).collect()
}

fn state(stage: &Stage) -> &'static str {
    match stage {
        Stage::Planned => "planned",
        Stage::UpToDate => "unchanged",
        stage => status::state(stage),
    }
}

pub(super) fn style_of(stage: &Stage) -> Style {
    match stage {
        Stage::Failed(_) => RED,
        Stage::Applied => GREEN,
        stage if stage.is_bad() => YELLOW,
        _ => PLAIN,
    }
}

/// `rows` and their totals under `title`, without what `shown` has said already.
pub(super) fn text(
    rows: &[Row],
    shown: &[Row],
    title: &str,
    log_of: &dyn Fn(&InstanceId) -> Option<PathBuf>,
) -> String {
    let shown: BTreeMap<_, _> =
        shown.iter().map(|row| (&row.instance, row.plan.as_ref())).collect();
    let mut text = String::new();
    for row in rows {
        let seen = shown.get(&row.instance).copied().flatten();
        let mut body = details(row, seen);
        if let Stage::Failed(_) = row.stage {
            body.extend(
                log_of(&row.instance).map(|file| (PLAIN, format!("Log: {}", file.display()))),
            );
        }
        let is_news =
            row.stage != Stage::UpToDate && (row.stage != Stage::Applied || seen.is_none());
        if is_news || !body.is_empty() {
            let (style, heading) = (style_of(&row.stage).bold(), printable(&heading(row)));
            _ = writeln!(text, "{style}{heading}{style:#}");
            for (style, line) in body {
                _ = writeln!(text, "  {style}{}{style:#}", printable(&line));
            }
            text.push('\n');
        }
    }
    text + &format!("{BOLD}{}{BOLD:#}\n", summary(rows, title))
}

fn heading(Row { instance, stage, plan, .. }: &Row) -> String {
    let words = match (stage, plan) {
        (Stage::Planned, Some(plan)) if !plan.changes() => "due, with an empty plan".to_owned(),
        (Stage::Planned, Some(plan)) => totals([plan]),
        (Stage::Applied, Some(plan)) => format!("applied: {}", totals([plan])),
        _ => stage.describe(str::to_owned, &Voice::default()),
    };
    format!("{}: {words}", instance.label())
}

fn details(Row { stage, plan, .. }: &Row, seen: Option<&Plan>) -> Vec<(Style, String)> {
    let mut lines = Vec::new();
    if let Some(plan) = plan.as_ref().filter(|plan| seen != Some(plan)) {
        if plan.changes() && (seen.is_none() || stage.is_bad()) {
            lines.extend(differences::lines(plan));
        }
        let is_new = |warning: &&String| seen.is_none_or(|seen| !seen.warnings.contains(warning));
        let rulings = plan.rulings.iter().filter(|_| seen.is_none()).flat_map(|it| it.notes(stage));
        let notes = plan.warnings.iter().filter(is_new).cloned().chain(rulings);
        lines.extend(notes.map(|note| (PLAIN, format!("note: {note}"))));
    }
    if let Stage::Failed(cause) = stage {
        lines.extend(cause.lines().map(|line| (PLAIN, line.to_owned())));
    }
    lines
}

fn summary(rows: &[Row], title: &str) -> String {
    let changing =
        || rows.iter().filter(|row| matches!(row.stage, Stage::Planned | Stage::Applied));
    let mut parts = Vec::new();
    if changing().next().is_some() {
        let what = totals(changing().filter_map(|row| row.plan.as_ref()));
        parts.push(format!("{} ({what})", count(changing().count(), "instance")));
    } else if rows.iter().all(|row| row.stage.is_good()) {
        return format!("No changes: {} up to date.", count(rows.len(), "instance"));
    } else {
        parts.push("nothing".to_owned());
    }
    for word in ["unchanged", "failed", "skipped", "cancelled"] {
        let number = rows.iter().filter(|row| state(&row.stage) == word).count();
        parts.extend((number > 0).then(|| format!("{number} {word}")));
    }
    format!("{title}: {}.", parts.join(", "))
}

#[cfg(test)]
mod tests {
    use stackhook_domain::plan::{Action, Difference, Effect, Value, Verb};

    use super::*;

    #[test]
    fn no_text_of_a_repository_or_a_target_reaches_the_terminal_as_an_escape() {
        let hostile = || "a\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}b".to_owned();
        let (before, after) = (Value::Text(hostile()), Value::Hidden);
        let action = Action {
            verb: Verb::Update,
            resource_type: hostile(),
            name: hostile(),
            data: None,
            security: false,
            differences: vec![Difference { path: hostile(), before, after, replaces: false }],
        };
        let (actions, warnings) = (vec![action], vec![hostile()]);
        let plan = Some(Plan { effect: Effect::Update, actions, warnings, ..Plan::default() });
        let rows =
            [Stage::Planned, Stage::Failed(hostile()), Stage::Skipped(hostile())].map(|stage| {
                let instance = InstanceId::of(&hostile(), "prod");
                Row { instance, stage, plan: plan.clone(), upstreams: Vec::new() }
            });
        let mut printed = text(&rows, &[], "Plan", &|_| Some(hostile().into()));
        assert!(printed.contains(&format!("{YELLOW}! update")) && printed.contains("(secret)"));
        for own in [BOLD, GREEN, YELLOW, RED].map(|style| style.to_string()) {
            printed = printed.replace(&own, "").replace(&format!("{BOLD:#}"), "");
        }
        assert!(
            !printed.contains(|c: char| c == '\u{202e}' || c.is_control() && c != '\n'),
            "{printed:?}"
        );
    }
}
