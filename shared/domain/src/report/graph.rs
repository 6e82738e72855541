//! The order of a run, as a small Mermaid picture.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use super::group::family;
use super::row::Row;
use crate::ids::InstanceId;

/// More would be a tangle.
const MAX_NODES: usize = 15;

/// The picture, if `rows` have an order and it is small. A `for_each` is one box.
pub(super) fn graph(rows: &[Row]) -> Option<String> {
    let node = |id: &InstanceId| InstanceId::of(&family(id.stack()), id.target());
    let present: BTreeSet<_> = rows.iter().map(|row| &row.instance).collect();
    let mut members = BTreeMap::<InstanceId, Vec<&InstanceId>>::new();
    let mut edges = BTreeSet::new();
    for row in rows {
        members.entry(node(&row.instance)).or_default().push(&row.instance);
        let upstreams = row.upstreams.iter().filter(|upstream| present.contains(upstream));
        edges.extend(upstreams.map(|upstream| (node(upstream), node(&row.instance))));
    }
    edges.retain(|(from, to)| from != to);
    let linked: BTreeSet<_> = edges.iter().flat_map(|(from, to)| [from, to]).collect();
    if linked.is_empty() || linked.len() > MAX_NODES {
        return None;
    }
    let number = |id| linked.iter().position(|node| *node == id).unwrap_or_default();
    let mut picture = String::from("```mermaid\nflowchart LR\n");
    for &id in &linked {
        let label = match members.get(id).map(Vec::as_slice) {
            Some([only]) => only.label().to_owned(),
            many => format!("{} × {}", many.map_or(0, <[_]>::len), id.label()),
        };
        _ = writeln!(picture, "  n{}[\"{}\"]", number(id), escape(&label));
    }
    for (from, to) in &edges {
        _ = writeln!(picture, "  n{} --> n{}", number(from), number(to));
    }
    Some(picture + "```\n")
}

fn escape(label: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || " -_./@*×".contains(c);
    label
        .chars()
        .map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
        .collect()
}
