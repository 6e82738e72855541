//! The dependency graph, as a picture.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use stackhook_domain::ids::Identity;
use stackhook_domain::report::text::{cut, one_line};
use stackhook_driver::console::{self, Brief};

use super::layout::{self, Label, Node, Point};
use crate::failure::Result;
use crate::frame::{Page, Tab};
use crate::parts::{Badge, Flag, Tone, counted, grouped};
use crate::visit::Visit;

/// What fits in a box.
const LONGEST_NAME: usize = 22;

#[derive(Template)]
#[template(path = "graph.html")]
struct Graph<'a> {
    focus: &'a str,
    target: &'a str,
    targets: BTreeSet<&'a str>,
    boxes: Vec<Tile>,
    edges: Vec<(String, bool)>,
    width: usize,
    height: usize,
    /// How many stacks have no line, if any.
    alone: Option<String>,
}

struct Tile {
    name: String,
    state: String,
    title: String,
    tone: Tone,
    href: String,
    several: bool,
    x: usize,
    y: usize,
}

pub(crate) async fn show(visit: Visit) -> Result<Page> {
    let instances = console::overview(visit.platform(), &visit.repo).await?.instances;
    let live = instances.iter().any(|brief| brief.stage.is_moving());
    visit.frame("Graph", Tab::Graph).await?.live(live).around(&page(&visit, &instances))
}

fn page<'a>(visit: &'a Visit, instances: &'a [Brief]) -> Graph<'a> {
    let (focus, target) = (visit.query.text("q").trim(), visit.query.text("target"));
    let (chosen, alone) = choose(instances, &focus.to_lowercase(), target);
    let index: BTreeMap<_, _> = chosen.iter().zip(0..).map(|(it, at)| (&it.identity, at)).collect();
    let point = |brief: &&'a Brief| Point {
        stack: brief.instance.stack(),
        upstreams: brief.upstreams.iter().filter_map(|it| index.get(it)).copied().collect(),
    };
    let picture = layout::lay_out(&chosen.iter().map(point).collect::<Vec<_>>());
    Graph {
        focus,
        target,
        targets: instances.iter().map(|brief| brief.instance.target()).collect(),
        boxes: picture.nodes.iter().map(|node| tile(visit, node, &chosen)).collect(),
        edges: picture.edges,
        width: picture.width,
        height: picture.height,
        alone: (alone > 0).then(|| counted(alone, "stack")),
    }
}

/// The instances that are sought, with all that they come after, and all that comes after those
/// with `focus` in their name. Also how many stacks are left out, as they have no line.
fn choose<'a>(instances: &'a [Brief], focus: &str, target: &str) -> (Vec<&'a Brief>, usize) {
    let (mut up, mut down) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for brief in instances {
        for upstream in &brief.upstreams {
            up.entry(&brief.identity).or_default().push(upstream);
            down.entry(upstream).or_default().push(&brief.identity);
        }
    }
    let (roots, alone): (Vec<_>, Vec<_>) = (instances.iter())
        .filter(|brief| target.is_empty() || brief.instance.target() == target)
        .filter(|brief| focus.is_empty() || brief.instance.as_str().to_lowercase().contains(focus))
        .partition(|it| up.contains_key(&it.identity) || down.contains_key(&it.identity));
    let reach = |lines: &BTreeMap<&'a Identity, Vec<&'a Identity>>| {
        let mut open: Vec<_> = roots.iter().map(|brief| &brief.identity).collect();
        let mut found: BTreeSet<_> = open.iter().copied().collect();
        while let Some(identity) = open.pop() {
            open.extend(lines.get(identity).into_iter().flatten().filter(|it| found.insert(**it)));
        }
        found
    };
    let mut shown = reach(&up);
    if !focus.is_empty() {
        shown.extend(reach(&down));
    }
    let alone: BTreeSet<_> = alone.iter().map(|brief| brief.instance.stack()).collect();
    (instances.iter().filter(|brief| shown.contains(&brief.identity)).collect(), alone.len())
}

fn tile(visit: &Visit, node: &Node<'_>, chosen: &[&Brief]) -> Tile {
    let members: Vec<_> = node.members.iter().filter_map(|&at| chosen.get(at).copied()).collect();
    let stacks: BTreeSet<_> = members.iter().map(|brief| brief.instance.stack()).collect();
    let badges = members.iter().map(|brief| {
        let stage = Badge::from(&brief.stage);
        Flag::tags(brief).into_iter().fold(stage, Badge::min)
    });
    let badges: Vec<_> = badges.collect();
    let worst = badges.iter().copied().min().unwrap_or((Tone::Good, "live").into());
    let state = match (badges.iter().filter(|badge| **badge == worst).count(), members.as_slice()) {
        (_, [_]) => worst.word.to_owned(),
        (count, all) if count == all.len() => format!("{} {}", grouped(count), worst.word),
        (count, all) => format!("{} of {} {}", grouped(count), grouped(all.len()), worst.word),
    };
    let target = visit.query.text("target");
    let search = |text: &str| visit.href("stacks", &[("q", text), ("target", target)]);
    let (name, href) = match (node.label, members.as_slice()) {
        (Label::Stack(stack), [only]) => {
            (stack.to_owned(), visit.instance_link(&only.instance).href)
        }
        (Label::Stack(stack), _) => (stack.to_owned(), search(&format!("{stack}@"))),
        (Label::Family(family), _) => {
            (format!("{family}/* ({})", grouped(stacks.len())), search(&format!("{family}/")))
        }
        (Label::Several, _) => (counted(stacks.len(), "stack"), search("")),
    };
    let mut title = stacks.iter().take(20).copied().collect::<Vec<_>>().join(", ");
    title.extend((stacks.len() > 20).then_some(", …"));
    Tile {
        name: cut(&one_line(&name), LONGEST_NAME),
        title: one_line(&title),
        state,
        tone: worst.tone,
        href,
        several: stacks.len() > 1,
        x: node.x,
        y: node.y,
    }
}
