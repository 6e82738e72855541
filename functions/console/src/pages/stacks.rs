//! Stacks by targets.

use std::collections::BTreeSet;

use askama::Template;
use stackhook_domain::rules::Freeze;
use stackhook_driver::console::{self, Brief, Overview, RunName, Wish};

use crate::buttons::Button;
use crate::failure::Result;
use crate::frame::{Page, Tab};
use crate::parts::{Badge, Flag, Link, Pager, Tone, When, counted, grouped, pages};
use crate::visit::Visit;

/// Instances on one page.
const PAGE: usize = 600;
/// A row counts as at least this many, so that a page of one target is not endless.
const ROW: usize = 4;
/// More targets than this get no columns.
const COLUMNS: usize = 10;

#[derive(Template)]
#[template(path = "stacks.html")]
struct Stacks<'a> {
    size: String,
    /// Each with its head, and how many errors that has.
    branches: Vec<(Link, Option<Link>, usize)>,
    scanned: Option<When>,
    scanning: Option<String>,
    scan: Option<Button>,
    freeze: Option<Button>,
    freezes: Vec<Frozen<'a>>,
    filter: Filter<'a>,
    targets: BTreeSet<&'a str>,
    chips: Vec<Chip>,
    /// Empty if there are too many.
    columns: Vec<&'a str>,
    rows: Vec<Row<'a>>,
    pager: Pager,
}

struct Frozen<'a> {
    freeze: &'a Freeze,
    since: When,
    thaw: Option<Button>,
}

struct Chip {
    badge: Badge,
    count: String,
    href: String,
    current: bool,
}

struct Row<'a> {
    stack: &'a str,
    engine: &'a str,
    /// One list for each column. An instance has two cells while it gets a new physical name.
    cells: Vec<Vec<Cell<'a>>>,
}

struct Cell<'a> {
    target: &'a str,
    href: String,
    badge: Badge,
    tags: Vec<Badge>,
}

#[derive(Clone, Copy)]
struct Filter<'a> {
    search: &'a str,
    target: &'a str,
    show: &'a str,
}

impl Filter<'_> {
    fn href(self, visit: &Visit, page: &str) -> String {
        let Self { search, target, show } = self;
        visit.href("stacks", &[("q", search), ("target", target), ("show", show), ("page", page)])
    }

    /// Every word is in the instance's name, or in its account, region, engine or physical name.
    fn find(self, instances: &[Brief]) -> Vec<&Brief> {
        let search = self.search.to_lowercase();
        let words: Vec<_> = search.split_whitespace().take(10).collect();
        let has_words = |brief: &Brief| {
            let text = format!("{} {}", brief.instance, brief.identity).to_lowercase();
            words.iter().all(|word| text.contains(word))
        };
        let on_target = |it: &&Brief| self.target.is_empty() || it.instance.target() == self.target;
        instances.iter().filter(on_target).filter(|it| words.is_empty() || has_words(it)).collect()
    }

    fn chips(self, visit: &Visit, found: &[&Brief]) -> Vec<Chip> {
        let chip = |badge, count, show| Chip {
            badge,
            count: grouped(count),
            href: Filter { show, ..self }.href(visit, ""),
            current: show == self.show,
        };
        let flagged = Flag::ALL.into_iter().filter_map(|flag| {
            let (badge, count) = (flag.badge(), found.iter().filter(|it| flag.applies(it)).count());
            (count > 0 || badge.word == self.show).then(|| chip(badge, count, badge.word))
        });
        [chip((Tone::Idle, "all").into(), found.len(), "")].into_iter().chain(flagged).collect()
    }
}

pub(crate) async fn show(visit: Visit) -> Result<Page> {
    let overview = console::overview(visit.platform(), &visit.repo).await?;
    let live = overview.scan.progress.is_some()
        || overview.instances.iter().any(|brief| brief.stage.is_moving());
    visit.frame("Stacks", Tab::Stacks).await?.live(live).around(&page(&visit, &overview))
}

fn page<'a>(visit: &'a Visit, overview: &'a Overview) -> Stacks<'a> {
    let Overview { branches, instances, freezes, scan } = overview;
    let [search, target, show] = ["q", "target", "show"].map(|name| visit.query.text(name));
    let filter = Filter { search, target, show };
    let mut found = filter.find(instances);
    let chips = filter.chips(visit, &found);
    if let Some(flag) = Flag::ALL.into_iter().find(|flag| flag.badge().word == show) {
        found.retain(|brief| flag.applies(brief));
    }
    let stacks = found.chunk_by(|a, b| a.instance.stack() == b.instance.stack());
    let pages = pages(stacks.flat_map(|row| row.chunks(PAGE)), PAGE, |row| row.len().max(ROW));
    let number = visit.query.number("page").unwrap_or(1);
    let (rows, pager) = Pager::turn(pages, number, |page| filter.href(visit, page));
    let columns: BTreeSet<_> = found.iter().map(|brief| brief.instance.target()).collect();
    let columns = if columns.len() <= COLUMNS { Vec::from_iter(columns) } else { Vec::new() };
    let targets: BTreeSet<_> = instances.iter().map(|brief| brief.instance.target()).collect();
    let branches = branches.iter().map(|branch| {
        let run = visit.run_link(&RunName::Branch(branch.name.to_string()));
        (run, branch.head.as_ref().map(|head| visit.commit_link(head)), branch.errors)
    });
    let frozen = |freeze: &'a Freeze| {
        let thaw = Wish::Thaw { stacks: freeze.stacks.clone() };
        let thaw = visit.button("Thaw", "", &thaw).filter(|_| freeze.console);
        Frozen { freeze, since: visit.when(freeze.since), thaw }
    };
    let size = [(instances.len(), "instance"), (targets.len(), "target")];
    Stacks {
        size: size.map(|(number, noun)| counted(number, noun)).join(" on "),
        branches: branches.collect(),
        scanned: scan.ended.map(|ended| visit.when(ended)),
        scanning: scan.progress.map(|(done, left)| format!("{done} of {}", done + left)),
        scan: visit.button("Scan for drift", "", &Wish::Scan),
        freeze: visit.button("", "", &Wish::Freeze { stacks: None, reason: String::new() }),
        freezes: freezes.iter().map(frozen).collect(),
        rows: rows.into_iter().filter_map(|briefs| row(visit, briefs, &columns)).collect(),
        filter,
        targets,
        chips,
        columns,
        pager,
    }
}

fn row<'a>(visit: &Visit, briefs: &[&'a Brief], columns: &[&str]) -> Option<Row<'a>> {
    let cells = |column: Option<&str>| {
        let ours =
            briefs.iter().filter(|it| column.is_none_or(|name| it.instance.target() == name));
        let cell = |brief: &&'a Brief| Cell {
            target: brief.instance.target(),
            href: visit.instance_link(&brief.instance).href,
            badge: Badge::from(&brief.stage),
            tags: Flag::tags(brief),
        };
        ours.map(cell).collect()
    };
    let cells = match columns {
        [] => vec![cells(None)],
        _ => columns.iter().map(|column| cells(Some(column))).collect(),
    };
    let first = briefs.first()?;
    Some(Row { stack: first.instance.stack(), engine: first.identity.engine(), cells })
}
