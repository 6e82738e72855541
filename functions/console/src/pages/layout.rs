//! Lays a dependency graph out in columns, upstreams on the left. Pure.
//!
//! A box is a stack on all its targets. Many stacks of one family, or with the same upstreams,
//! share a box, so that the picture's size does not grow with the number of tenants.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

/// A larger family in one column shares a box.
const FAMILY: usize = 5;
/// In a taller column, stacks with the same upstreams share a box.
const CROWD: usize = 14;
const MOST_BOXES: usize = 24;
const MOST_COLUMNS: usize = 30;

pub(super) const WIDTH: usize = 200;
pub(super) const HEIGHT: usize = 48;
const GAP: usize = 72;
const SPACE: usize = 14;
const MARGIN: usize = 24;

/// An instance. Others name it by its place in the list.
pub(super) struct Point<'a> {
    pub stack: &'a str,
    pub upstreams: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Label<'a> {
    Stack(&'a str),
    /// The stacks whose names start with this and a slash.
    Family(&'a str),
    Several,
}

#[derive(Debug)]
pub(super) struct Node<'a> {
    pub label: Label<'a>,
    pub members: Vec<usize>,
    pub x: usize,
    pub y: usize,
}

#[derive(Debug, Default)]
pub(super) struct Picture<'a> {
    pub nodes: Vec<Node<'a>>,
    /// SVG paths, each with whether it ends at a box.
    pub edges: Vec<(String, bool)>,
    pub width: usize,
    pub height: usize,
}

/// A box, before it has a place.
struct Unit<'a> {
    label: Label<'a>,
    members: Vec<usize>,
    /// The boxes that it comes after, by their numbers.
    after: BTreeSet<usize>,
}

/// Each point's column: one past its farthest upstream. A cycle, which no valid config has, stays
/// in the first.
fn depths(points: &[Point<'_>]) -> Vec<usize> {
    let mut dependents = BTreeMap::<usize, Vec<usize>>::new();
    for (index, point) in points.iter().enumerate() {
        point.upstreams.iter().for_each(|&up| dependents.entry(up).or_default().push(index));
    }
    let mut state: Vec<_> = points.iter().map(|point| (point.upstreams.len(), 0)).collect();
    let roots = points.iter().enumerate().filter(|(_, point)| point.upstreams.is_empty());
    let mut ready: Vec<_> = roots.map(|(index, _)| (index, 0)).collect();
    while let Some((index, depth)) = ready.pop() {
        for &dependent in dependents.get(&index).into_iter().flatten() {
            if let Some((unmet, own)) = state.get_mut(dependent) {
                (*unmet, *own) = (*unmet - 1, (*own).max(depth + 1));
                ready.extend((*unmet == 0).then_some((dependent, *own)));
            }
        }
    }
    state.into_iter().map(|(_, depth)| depth.min(MOST_COLUMNS - 1)).collect()
}

/// Merges the units that have the same key, where there are more than `most` of them.
fn fold<'a, K: Ord>(
    units: Vec<Unit<'a>>,
    most: usize,
    key: impl Fn(&Unit<'a>) -> Option<K>,
    label: impl Fn(&K) -> Label<'a>,
) -> Vec<Unit<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    units.into_iter().for_each(|unit| groups.entry(key(&unit)).or_default().push(unit));
    let merge = |(key, units): (Option<K>, Vec<Unit<'a>>)| match key {
        Some(key) if units.len() > most => vec![merged(label(&key), units)],
        _ => units,
    };
    groups.into_iter().flat_map(merge).collect()
}

fn merged<'a>(label: Label<'a>, units: Vec<Unit<'a>>) -> Unit<'a> {
    let after = units.iter().flat_map(|unit| &unit.after).copied().collect();
    Unit { label, after, members: units.into_iter().flat_map(|unit| unit.members).collect() }
}

fn crowded_out(units: Vec<Unit<'_>>) -> Vec<Unit<'_>> {
    let mut units = fold(
        units,
        FAMILY,
        |unit| match unit.label {
            Label::Stack(stack) => Some(stack.rsplit_once('/')?.0),
            _ => None,
        },
        |family| Label::Family(family),
    );
    if units.len() > CROWD {
        let key =
            |unit: &Unit<'_>| matches!(unit.label, Label::Stack(_)).then(|| unit.after.clone());
        units = fold(units, FAMILY, key, |_| Label::Several);
    }
    if units.len() > MOST_BOXES {
        let rest = units.split_off(MOST_BOXES - 1);
        units.push(merged(Label::Several, rest));
    }
    units
}

/// The boxes of each column. They are numbered in this order.
fn columns<'a>(points: &[Point<'a>]) -> Vec<Vec<Unit<'a>>> {
    let mut stacks = BTreeMap::<usize, BTreeMap<&str, Vec<usize>>>::new();
    for ((index, point), depth) in points.iter().enumerate().zip(depths(points)) {
        stacks.entry(depth).or_default().entry(point.stack).or_default().push(index);
    }
    let (mut columns, mut box_of, mut number) = (Vec::new(), BTreeMap::new(), 0);
    for column in stacks.into_values() {
        let unit = |(stack, members): (&'a str, Vec<usize>)| {
            let upstreams =
                members.iter().filter_map(|&it| points.get(it)).flat_map(|it| &it.upstreams);
            let after = upstreams.filter_map(|upstream| box_of.get(upstream)).copied().collect();
            Unit { label: Label::Stack(stack), members, after }
        };
        let units = crowded_out(column.into_iter().map(unit).collect());
        for unit in &units {
            box_of.extend(unit.members.iter().map(|&member| (member, number)));
            number += 1;
        }
        columns.push(units);
    }
    columns
}

/// A box, or the lane in which the lines from an earlier box pass a column.
struct Slot<'a> {
    /// The box's number.
    number: usize,
    unit: Option<Unit<'a>>,
    /// The heights at which its lines leave the column before.
    from: Vec<usize>,
}

impl Slot<'_> {
    fn height(&self) -> usize {
        SPACE + if self.unit.is_some() { HEIGHT } else { 0 }
    }
}

pub(super) fn lay_out<'a>(points: &[Point<'a>]) -> Picture<'a> {
    let columns = columns(points);
    // For each box, the last column that it has a line to.
    let mut reach = BTreeMap::new();
    for (at, units) in columns.iter().enumerate() {
        reach.extend(units.iter().flat_map(|unit| &unit.after).map(|&source| (source, at)));
    }
    let (mut first, mut heights) = (0, Vec::new());
    for (at, units) in columns.iter().enumerate() {
        let lanes = reach.range(..first).filter(|(_, last)| **last > at).count();
        heights.push(lanes * SPACE + units.len() * (HEIGHT + SPACE));
        first += units.len();
    }
    let tallest = heights.iter().copied().max().unwrap_or_default();
    let mut picture = Picture {
        width: (columns.len() * (WIDTH + GAP) + 2 * MARGIN).saturating_sub(GAP),
        height: tallest + 2 * MARGIN,
        ..Picture::default()
    };
    let mut exits = BTreeMap::<usize, usize>::new();
    for (at, (units, height)) in columns.into_iter().zip(heights).enumerate() {
        let passing = exits.iter().filter(|(number, _)| reach.get(*number) > Some(&at));
        let mut slots: Vec<_> =
            passing.map(|(&number, &y)| Slot { number, unit: None, from: vec![y] }).collect();
        for (number, unit) in (picture.nodes.len()..).zip(units) {
            let from = unit.after.iter().filter_map(|source| exits.get(source)).copied().collect();
            slots.push(Slot { number, unit: Some(unit), from });
        }
        // Near what it comes after, so that few lines cross.
        slots.sort_by_key(|slot| slot.from.iter().sum::<usize>().checked_div(slot.from.len()));
        let x = MARGIN + at * (WIDTH + GAP);
        exits = picture.place(slots, x, MARGIN + (tallest - height) / 2);
    }
    picture
}

impl<'a> Picture<'a> {
    /// Draws a column from `top` down, and gives the heights at which lines leave it.
    fn place(&mut self, slots: Vec<Slot<'a>>, x: usize, mut top: usize) -> BTreeMap<usize, usize> {
        let mut exits = BTreeMap::new();
        for slot in slots {
            let middle = top + slot.height() / 2;
            top += slot.height();
            exits.insert(slot.number, middle);
            for from in slot.from {
                let (start, bend) = (x.saturating_sub(GAP), x.saturating_sub(GAP / 2));
                let mut path =
                    format!("M{start} {from}C{bend} {from} {bend} {middle} {x} {middle}");
                if slot.unit.is_none() {
                    _ = write!(path, "h{WIDTH}");
                }
                self.edges.push((path, slot.unit.is_some()));
            }
            let node =
                |Unit { label, members, .. }| Node { label, members, x, y: middle - HEIGHT / 2 };
            self.nodes.extend(slot.unit.map(node));
        }
        exits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn points<'a>(
        names: &'a [String],
        upstreams: impl FnMut(usize) -> Vec<usize>,
    ) -> Vec<Point<'a>> {
        let all = names.iter().zip((0..).map(upstreams));
        all.map(|(stack, upstreams)| Point { stack, upstreams }).collect()
    }

    #[test]
    fn five_hundred_tenants_are_one_box_with_a_line_past_the_database() {
        let tenants = (0..500).map(|number| format!("tenant/t{number}"));
        let names: Vec<_> = ["net".into(), "db".into()].into_iter().chain(tenants).collect();
        let picture = lay_out(&points(&names, |index| (0..index.min(2)).collect()));
        let labels: Vec<_> = picture.nodes.iter().map(|it| (it.label, it.members.len())).collect();
        let expected =
            [(Label::Stack("net"), 1), (Label::Stack("db"), 1), (Label::Family("tenant"), 500)];
        assert_eq!(labels, expected);
        let arrows: Vec<_> = picture.edges.iter().map(|(_, ends)| *ends).collect();
        assert_eq!((arrows.len(), arrows.iter().filter(|ends| **ends).count()), (4, 3));
    }

    #[test]
    fn any_graph_has_each_instance_once_in_boxes_that_fit_and_do_not_overlap() {
        for seed in 0..60 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let name = |index| format!("{}s{index}", ["", "a/", "b/"][rng.usize(..3)]);
            let names: Vec<_> = (0..seed as usize * 4).map(name).collect();
            let upstreams = |index: usize| {
                let picks = (0..index.min(rng.usize(..3))).map(|_| rng.usize(..index));
                picks.collect::<BTreeSet<_>>().into_iter().collect()
            };
            let points = points(&names, upstreams);
            let picture = lay_out(&points);
            let places = picture.nodes.iter().flat_map(|it| it.members.iter().map(|&m| (m, it.x)));
            let x_of: BTreeMap<_, _> = places.clone().collect();
            assert_eq!((places.count(), x_of.len()), (names.len(), names.len()), "seed {seed}");
            for (index, point) in points.iter().enumerate() {
                assert!(point.upstreams.iter().all(|up| x_of[up] < x_of[&index]), "seed {seed}");
            }
            for (at, node) in picture.nodes.iter().enumerate() {
                assert!(node.x + WIDTH <= picture.width && node.y + HEIGHT <= picture.height);
                let overlaps =
                    |other: &Node| other.x == node.x && other.y.abs_diff(node.y) < HEIGHT;
                assert!(!picture.nodes[..at].iter().any(overlaps), "seed {seed}");
            }
        }
    }
}
