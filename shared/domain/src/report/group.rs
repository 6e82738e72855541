//! Puts instances with the same change together, the riskiest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::row::{Row, Stage};
use super::text::{code, html_code, some_of};
use crate::plan::{Action, Data, Effect, Plan, Verb};
use crate::risk::removes;

/// Fewer alike than this read better one by one.
const SMALLEST_GROUP: usize = 4;

/// Instances that stand alike and have the same actions. Their values may differ.
pub(super) struct Group<'a> {
    pub first: &'a Row,
    pub rows: Vec<&'a Row>,
}

/// Failures are alike by their cause, whatever their logs.
type Shape<'a> =
    (Result<&'a Stage, &'a str>, Option<Effect>, Vec<(&'a str, &'a str, Verb, Option<Data>, bool)>);

pub(super) fn groups(rows: &[Row]) -> Vec<Group<'_>> {
    let mut alike = BTreeMap::<Shape<'_>, Vec<(usize, &Row)>>::new();
    for (position, row) in rows.iter().enumerate() {
        alike.entry(shape(row)).or_default().push((position, row));
    }
    let mut groups = Vec::new();
    for members in alike.values() {
        let size = if members.len() < SMALLEST_GROUP { 1 } else { members.len() };
        for chunk in members.chunks(size) {
            if let Some(&(position, first)) = chunk.first() {
                let rows = chunk.iter().map(|&(_, row)| row).collect();
                groups.push((position, Group { first, rows }));
            }
        }
    }
    groups.sort_by_key(|(position, group)| (Reverse(urgency(group.first)), *position));
    groups.into_iter().map(|(_, group)| group).collect()
}

fn shape(row: &Row) -> Shape<'_> {
    let actions = row.plan.iter().flat_map(|plan| &plan.actions);
    let actions = actions.map(|a| (&*a.name, &*a.resource_type, a.verb, a.data, a.security));
    let stage = match &row.stage {
        Stage::Failed(cause) => Err(super::log::split(cause).0),
        other => Ok(other),
    };
    (stage, row.plan.as_ref().map(|plan| plan.effect), actions.collect())
}

fn urgency(row: &Row) -> (bool, bool, bool, bool) {
    let any = |test: fn(&Action) -> bool| row.plan.iter().flat_map(|p| &p.actions).any(test);
    let loses = any(|action| action.data == Some(Data::Lost)) || deletes(row.plan.as_ref());
    let stuck = matches!(row.stage, Stage::Failed(_) | Stage::Behind(_) | Stage::Gated(_));
    (loses, stuck, any(|action| removes(action.verb)), any(|action| action.security))
}

fn deletes(plan: Option<&Plan>) -> bool {
    plan.is_some_and(|plan| plan.effect == Effect::Delete)
}

impl Group<'_> {
    /// `network`, or `480 × tenant/*`, as Markdown.
    pub(super) fn title(&self) -> String {
        self.titled(code)
    }

    /// The same, as HTML.
    pub(super) fn html_title(&self) -> String {
        self.titled(html_code)
    }

    /// The first few members.
    pub(super) fn names(&self, shown: usize) -> String {
        some_of(self.rows.iter().map(|row| row.instance.label()), shown)
    }

    fn titled(&self, quote: fn(&str) -> String) -> String {
        let size = self.rows.len();
        let name = family(self.first.instance.stack());
        if size == 1 {
            quote(self.first.instance.label())
        } else if self.rows.iter().all(|row| family(row.instance.stack()) == name) {
            format!("{size} × {}", quote(&name))
        } else {
            format!("{size} instances")
        }
    }
}

/// `tenant/*` for all that one `for_each` makes; otherwise the stack's name.
pub(super) fn family(stack: &str) -> String {
    stack.split_once('/').map_or_else(|| stack.to_owned(), |(entry, _)| format!("{entry}/*"))
}
