//! The parts of the comment that go through its groups: risks, failures and differences.

use std::fmt::Write as _;

use super::Detail;
use crate::plan::{Data, Effect, Plan};
use crate::report::detail::{consequence, diff, verb};
use crate::report::group::Group;
use crate::report::log;
use crate::report::row::{Gate, Stage};
use crate::report::summary::totals;
use crate::report::text::{code, cut, quoted, some_of};
use crate::risk::removes;

/// Every action that removes something or changes access. No level leaves out a removal.
pub(super) fn risks(text: &mut String, groups: &[Group<'_>], detail: Detail) {
    let (mut removals, mut access) = (String::new(), Vec::new());
    for group in groups {
        let Some(plan) = &group.first.plan else { continue };
        let mut lines = removal_lines(plan, detail.members > 0).peekable();
        if lines.peek().is_some() {
            _ = writeln!(removals, "- {}", members(group, detail));
            lines.for_each(|line| _ = writeln!(removals, "  - {line}"));
        }
        let names = plan.actions.iter().filter(|action| action.security).map(|a| a.name.as_str());
        let names = some_of(names, detail.names);
        if !names.is_empty() {
            access.push(format!("- {}: {names}\n", group.title()));
        }
    }
    if !removals.is_empty() {
        _ = writeln!(text, "**Risky actions**\n\n{removals}");
    }
    if !access.is_empty() {
        let rest = access.len().saturating_sub(detail.lines);
        access.truncate(detail.lines);
        access.extend((rest > 0).then(|| format!("- and {rest} more\n")));
        _ = writeln!(text, "**IAM and security group changes**\n\n{}", access.concat());
    }
}

fn removal_lines(plan: &Plan, with_types: bool) -> impl Iterator<Item = String> {
    let whole = match plan.effect {
        Effect::Delete => Some("**delete the stack**, with all that is in it"),
        Effect::Recreate => Some("**delete the stack and create it again**"),
        _ => None,
    };
    let worth_a_line = move |data| plan.effect != Effect::Delete || data;
    let actions = plan.actions.iter().filter(|action| removes(action.verb));
    let actions = actions.filter(move |action| worth_a_line(action.data.is_some()));
    whole.map(str::to_owned).into_iter().chain(actions.map(move |action| {
        let stress = if action.data == Some(Data::Lost) { "**" } else { "" };
        let kind =
            if with_types { format!(" ({})", code(&action.resource_type)) } else { "".into() };
        let (verb, name) = (verb(action.verb), code(&action.name));
        format!("{stress}{verb}{stress} {name}{kind}{}", consequence(action))
    }))
}

pub(super) fn trouble(text: &mut String, groups: &[Group<'_>], detail: Detail) {
    let explanations = groups.iter().filter_map(|group| {
        let who = members(group, detail);
        Some(match &group.first.stage {
            Stage::Failed(cause) => {
                format!("{who} failed:\n\n{}", quoted(&cut(log::split(cause).0, detail.cause)))
            }
            Stage::Behind(inputs) => format!(
                "{who} is behind: the base branch has also changed {}. Update the branch.\n",
                some_of(inputs.iter().map(String::as_str), detail.names)
            ),
            Stage::Gated(Gate::Unshown(names)) if !names.is_empty() => format!(
                "{who} stopped before it changed anything. No request showed what happens to {}.\n",
                some_of(names.iter().map(String::as_str), detail.names)
            ),
            _ => return None,
        })
    });
    explanations.take(detail.lines).for_each(|explanation| _ = writeln!(text, "{explanation}"));
}

fn members(group: &Group<'_>, detail: Detail) -> String {
    match group.rows.len() {
        1 => group.title(),
        _ => format!("{} ({})", group.title(), group.names(detail.names)),
    }
}

pub(super) fn differences(text: &mut String, group: &Group<'_>, detail: Detail) {
    let mut body = String::new();
    if group.rows.len() > 1 {
        _ = writeln!(body, "{}\n", group.names(detail.names));
    }
    let mut written = Vec::new();
    for row in group.rows.iter().take(detail.members) {
        let block = row.plan.as_ref().map(|plan| diff(plan, detail.value)).unwrap_or_default();
        let fenced = block.fenced("diff");
        if block.is_empty() || (detail.members < usize::MAX && written.contains(&fenced)) {
            continue;
        }
        if group.rows.len() > 1 {
            _ = writeln!(body, "In {}{}:\n", code(row.instance.label()), log::markdown(row));
        }
        _ = writeln!(body, "{fenced}");
        written.push(fenced);
    }
    if !body.is_empty() {
        let changes = group.first.plan.as_ref().map(|plan| format!(": {}", totals([plan])));
        let each = if group.rows.len() > 1 && changes.is_some() { " each" } else { "" };
        let title = format!("{}{}{each}", group.html_title(), changes.unwrap_or_default());
        _ = writeln!(text, "<details><summary>{title}</summary>\n\n{body}</details>\n");
    }
}
