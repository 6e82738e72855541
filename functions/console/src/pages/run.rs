//! One run: each instance's plan, the logs of those at work, and the buttons.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use stackhook_domain::digest::Digest;
use stackhook_domain::plan::Plan;
use stackhook_domain::report::{Stage, totals};
use stackhook_driver::console::{self, Line, MOST_MARKS, RunName, RunView, Wish};
use stackhook_driver::history::{self, Entry};

use super::history::Entries;
use super::runs::Gist;
use crate::buttons::Button;
use crate::failure::{Failure, Result};
use crate::frame::{Page, Tab};
use crate::parts::{
    Badge, Link, LogView, PLAN_BUDGET, Pager, PlanView, Prose, cause, counted, describe, pages,
};
use crate::visit::Visit;

/// A longer run shows first what needs someone, and not what is applied first.
const IN_ORDER: usize = 20;
const MOST_LOGS: usize = 3;
const RECENT: usize = 15;
/// So a page has no more lines than one button can carry.
const LINE_WEIGHT: usize = PLAN_BUDGET / MOST_MARKS;

#[derive(Template)]
#[template(path = "run.html")]
struct Run {
    title: String,
    gist: Gist,
    commit: Link,
    /// For a request: its author, its branch and its page on the forge.
    request: Option<(String, Link, Link)>,
    buttons: Vec<Button>,
    /// Whether there would be buttons for someone who can write.
    read_only: bool,
    problems: Vec<String>,
    cards: Vec<Card>,
    pager: Pager,
    recent: Option<Entries>,
}

/// Instances with the same stage and the same plan.
struct Group<'a> {
    first: &'a Line,
    lines: Vec<&'a Line>,
    plan: Option<PlanView>,
    /// Whether all of the plan is on the page.
    whole: bool,
}

struct Card {
    id: String,
    badge: Badge,
    /// Each with its whole plan and log.
    members: Vec<(Link, Option<String>)>,
    changes: String,
    why: Option<Prose>,
    cause: Option<String>,
    plan: Option<PlanView>,
    whole: bool,
    log: Option<LogView>,
    buttons: Vec<Button>,
}

pub(crate) async fn show(visit: Visit) -> Result<Page> {
    const UNKNOWN: &str =
        "stackhook has no such run. A request's is kept for 90 days after it ends.";
    let name = visit.query.run().ok_or(Failure::Gone(UNKNOWN))?;
    let run = console::run(visit.platform(), &visit.repo, &name).await?;
    let run = run.ok_or(Failure::Gone(UNKNOWN))?;
    let (link, gist) = (visit.run_link(&name), Gist::of(&run, &visit.voice()));
    let weight = |group: &Group<'_>| {
        group.lines.len() * LINE_WEIGHT + group.plan.as_ref().map_or(0, PlanView::weight)
    };
    let (pages, number) = (pages(groups(&run), PLAN_BUDGET, weight), visit.query.number("page"));
    let href = |page: &str| format!("{}&page={page}", link.href);
    let (groups, pager) = Pager::turn(pages, number.unwrap_or(1), href);
    let lines: Vec<_> = groups.iter().flat_map(|group| &group.lines).copied().collect();
    let (several, mut cards, mut logs) = (groups.len() > 1, Vec::new(), 0);
    for group in groups {
        let stage = &group.first.row.stage;
        let has_log = matches!(stage, Stage::Planning(_) | Stage::Applying(_) | Stage::Failed(_));
        let log = match group.first.operation.filter(|_| has_log && logs < MOST_LOGS) {
            Some(id) => {
                logs += 1;
                history::transcript(visit.platform(), &visit.repo, id, None).await?
            }
            None => None,
        };
        let mut card = card(&visit, &run, group, several);
        if let Some(transcript) = log {
            card.log = LogView::tail(&transcript.log);
            // An apply's plan reaches its run only when it ends.
            card.plan = card.plan.or(transcript.plan.map(|plan| PlanView::of(&plan).0));
        }
        cards.push(card);
    }
    let (title, request) = match name {
        RunName::Branch(_) => (format!("Apply of {}", link.text), None),
        RunName::Request(number) => {
            let branch = visit.run_link(&RunName::Branch(run.branch.clone()));
            let request =
                (run.author.clone().unwrap_or_default(), branch, visit.request_link(number));
            (format!("Plan of {}", link.text), Some(request))
        }
    };
    let page = Run {
        commit: visit.commit_link(&run.head),
        buttons: buttons(&visit, &run, &lines, true),
        read_only: !visit.writes && lines.iter().any(|line| line.confirm.or(line.cancel).is_some()),
        problems: run.problems.iter().map(ToString::to_string).collect(),
        recent: if gist.moving { None } else { recent(&visit, &run).await? },
        title,
        gist,
        request,
        cards,
        pager,
    };
    visit.frame(&page.title, Tab::Runs).await?.live(page.gist.moving).around(&page)
}

fn groups(run: &RunView) -> Vec<Group<'_>> {
    let (mut places, mut all) = (BTreeMap::new(), Vec::<Vec<&Line>>::new());
    for line in &run.lines {
        let plan = line.row.plan.as_ref().map(|plan| Plan { log: None, ..plan.clone() });
        let key = (&line.row.stage, serde_json::to_string(&plan).unwrap_or_default());
        let place = *places.entry(key).or_insert(all.len());
        match all.get_mut(place) {
            Some(lines) => lines.push(line),
            None => all.push(vec![line]),
        }
    }
    let mut groups = Vec::new();
    for lines in all.iter().flat_map(|lines| lines.chunks(MOST_MARKS)) {
        let Some(&first) = lines.first() else { continue };
        let (plan, whole) = first.row.plan.as_ref().map(PlanView::of).unzip();
        groups.push(Group { first, lines: lines.to_vec(), plan, whole: whole.unwrap_or(true) });
    }
    if groups.len() > IN_ORDER {
        groups.sort_by_key(|group| Badge::from(&group.first.row.stage).tone);
    }
    groups
}

fn card(visit: &Visit, run: &RunView, group: Group<'_>, several: bool) -> Card {
    let Group { first: Line { row, identity, .. }, lines, plan, whole } = group;
    let member = |line: &&Line| {
        let operation = line.operation.map(|id| visit.operation_href(id, None));
        (visit.instance_link(&line.row.instance), operation)
    };
    let each = if lines.len() > 1 { " each" } else { "" };
    Card {
        id: Digest::of(identity.as_str()).to_string(),
        badge: Badge::from(&row.stage),
        members: lines.iter().map(member).collect(),
        changes: row.plan.as_ref().map(|plan| totals([plan]) + each).unwrap_or_default(),
        why: describe(&row.stage, &visit.voice()),
        cause: if let Stage::Failed(text) = &row.stage { Some(cause(text)) } else { None },
        buttons: if several { buttons(visit, run, &lines, false) } else { Vec::new() },
        log: None,
        plan,
        whole,
    }
}

/// The buttons for `lines`, which are `all` that the page shows or those of one card.
fn buttons(visit: &Visit, run: &RunView, lines: &[&Line], all: bool) -> Vec<Button> {
    let marks = |mark: fn(&Line) -> Option<Digest>| -> BTreeSet<_> {
        lines.iter().filter_map(|line| mark(line)).collect()
    };
    let any = |test: fn(&Stage) -> bool| {
        lines.iter().any(|line| line.confirm.is_some() && test(&line.row.stage))
    };
    let label = |verb: &str, count: usize| match count {
        2.. if all => format!("{verb} {}", counted(count, "instance")),
        _ => verb.to_owned(),
    };
    let gated = any(|stage| matches!(stage, Stage::Gated(_)));
    let ended = any(|stage| matches!(stage, Stage::Failed(_) | Stage::Cancelled));
    let verb = match run.name {
        RunName::Request(_) if any(|_| true) => Some("Apply"),
        _ if gated && ended => Some("Confirm or retry"),
        _ if gated => Some("Confirm"),
        _ if ended => Some("Retry"),
        _ => None,
    };
    let cancel = Some(marks(|line| line.cancel)).filter(|marks| !marks.is_empty());
    let cancel = cancel.and_then(|marks| {
        visit.button(
            &label("Cancel", marks.len()),
            "",
            &Wish::Cancel { run: run.name.clone(), marks },
        )
    });
    let confirm = verb.and_then(|verb| {
        let (marks, seen) = (marks(|line| line.confirm), visit.visitor.now());
        let mut label = label(verb, marks.len());
        label.extend((all && run.author.is_some()).then_some(" before merging"));
        let class = if all { "primary" } else { "" };
        visit.button(&label, class, &Wish::Confirm { run: run.name.clone(), marks, seen })
    });
    cancel.into_iter().chain(confirm).collect()
}

/// What the latest entries of the history have of this run.
async fn recent(visit: &Visit, run: &RunView) -> Result<Option<Entries>> {
    let mut entries =
        history::page(visit.platform(), &visit.repo, None, None, RECENT).await?.entries;
    entries.retain(|Entry { trail, operation, .. }| match &run.name {
        RunName::Branch(name) => operation.as_ref().is_some_and(|deed| deed.branch == *name),
        RunName::Request(number) => trail.request == Some(*number),
    });
    Ok((!entries.is_empty()).then(|| Entries::of(visit, &entries, None)))
}
