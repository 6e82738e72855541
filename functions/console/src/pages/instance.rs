//! One instance: what is live, what stands in its way, and its history.

use askama::Template;
use stackhook_domain::drift::{Change, Drifted};
use stackhook_domain::ids::InstanceId;
use stackhook_domain::plan::Value;
use stackhook_domain::report::drift::Finding;
use stackhook_domain::report::text::{code, cut, some_of};
use stackhook_domain::report::{Stage, Voice};
use stackhook_driver::console::{self, Brief, Detail, RunName, Wish};
use stackhook_driver::history;

use super::history::{Entries, people, start};
use crate::buttons::Button;
use crate::failure::{Failure, Result};
use crate::frame::{Page, Tab};
use crate::parts::{Badge, Flag, Link, Prose, Shown, When, cause, describe};
use crate::visit::Visit;

const PAGE: usize = 15;
const MOST_NEIGHBOURS: usize = 12;
const MOST_DIFFERENCES: usize = 200;
const LONGEST_VALUE: usize = 1000;

#[derive(Template)]
#[template(path = "instance.html")]
struct Instance<'a> {
    name: &'a str,
    /// `None` if no branch has it any more.
    now: Option<Now<'a>>,
    entries: Entries,
    older: Option<String>,
}

struct Now<'a> {
    brief: &'a Brief,
    badge: Badge,
    tags: Vec<Badge>,
    why: Option<Prose>,
    cause: Option<String>,
    run: Link,
    graph: String,
    /// Its commit, its time, and its plan and log.
    live: Option<(Link, When, String)>,
    running: Option<String>,
    hold: Option<Link>,
    /// Its commit, and who asked.
    pin: Option<(Link, String)>,
    /// Each with how many more there are.
    neighbours: [(&'static str, Vec<Link>, usize); 2],
    outputs: Vec<(&'a str, String)>,
    rulings: Vec<(Badge, &'a str, String)>,
    drift: Option<Drift>,
    roll_back: Option<Button>,
}

struct Drift {
    notes: Vec<Prose>,
    cause: Option<String>,
    /// A resource, a property, what was applied, and what is live.
    differences: Vec<(String, String, Shown, Shown)>,
}

pub(crate) async fn show(visit: Visit) -> Result<Page> {
    let (platform, repo) = (visit.platform(), &visit.repo);
    let id = InstanceId::new(visit.query.text("name"));
    let id = InstanceId::of(id.stack(), id.target());
    let (overview, history) = futures::try_join!(
        console::overview(platform, repo),
        history::page(platform, repo, Some(&id), start(&visit), PAGE),
    )?;
    // Under a new physical name it is there twice, and the one that is wanted comes first.
    let brief = overview.instances.iter().find(|brief| brief.instance == id);
    let detail = match brief {
        Some(brief) => console::detail(platform, repo, &brief.identity).await?,
        None if history.entries.is_empty() && history.older.is_none() => {
            return Err(Failure::Gone(
                "No branch has this instance yet. Its request's run shows its plan.",
            ));
        }
        None => Detail::default(),
    };
    let live = brief.map(|_| detail.live.as_ref().map(|live| live.operation));
    let older =
        |older: String| visit.href("instance", &[("name", id.as_str()), ("before", &older)]);
    let page = Instance {
        name: id.label(),
        now: brief.map(|brief| now(&visit, brief, &detail, &overview.instances)),
        entries: Entries::of(&visit, &history.entries, live),
        older: history.older.map(older),
    };
    let moving = detail.running.is_some() || brief.is_some_and(|brief| brief.stage.is_moving());
    visit.frame(id.label(), Tab::Stacks).await?.live(moving).around(&page)
}

fn now<'a>(visit: &Visit, brief: &'a Brief, detail: &'a Detail, all: &[Brief]) -> Now<'a> {
    let neighbours = |title, is_one: &dyn Fn(&Brief) -> bool| {
        let mut found = all.iter().filter(|other| is_one(other));
        let links =
            found.by_ref().take(MOST_NEIGHBOURS).map(|it| visit.instance_link(&it.instance));
        let links = links.collect();
        (title, links, found.count())
    };
    let live = detail.live.as_ref();
    let outputs = live.into_iter().flat_map(|live| &live.outputs);
    let rulings = live.into_iter().flat_map(|live| &live.rulings);
    let roll_back = detail.fallback.as_ref().and_then(|commit| {
        let wish = Wish::PlanRollback { instance: brief.instance.clone(), to: None };
        visit.button(&format!("Roll back to {}…", commit.short()), "", &wish)
    });
    Now {
        brief,
        badge: Badge::from(&brief.stage),
        tags: Flag::tags(brief),
        why: describe(&brief.stage, &visit.voice()),
        cause: if let Stage::Failed(text) = &brief.stage { Some(cause(text)) } else { None },
        run: visit.run_link(&RunName::Branch(brief.branch.to_string())),
        graph: visit.href("graph", &[("q", brief.instance.as_str())]),
        live: live.map(|live| {
            let operation = visit.operation_href(live.operation, None);
            (visit.commit_link(&live.commit), visit.when(live.at), operation)
        }),
        running: detail.running.map(|id| visit.operation_href(id, None)),
        hold: brief.held_by.map(|number| visit.run_link(&RunName::Request(number))),
        pin: brief.pin.as_ref().map(|pin| (visit.commit_link(&pin.commit), people(&pin.trail))),
        neighbours: [
            neighbours("Comes after", &|other| brief.upstreams.contains(&other.identity)),
            neighbours("Comes before", &|other| other.upstreams.contains(&brief.identity)),
        ],
        outputs: outputs.map(|(key, value)| (&**key, cut(value, LONGEST_VALUE))).collect(),
        rulings: rulings
            .map(|it| (it.standing.into(), &*it.policy, it.denials.join("; ")))
            .collect(),
        drift: brief.drift.as_deref().map(|finding| drift(finding, &visit.voice())),
        roll_back,
    }
}

fn drift(finding: &Finding, voice: &Voice) -> Drift {
    let mut notes = Vec::from_iter(finding.heal.as_ref().map(|heal| heal.describe(code, voice)));
    let found = finding.result.as_ref();
    let mut differences: Vec<_> =
        found.iter().flat_map(|it| &it.resources).flat_map(lines).collect();
    if differences.len() > MOST_DIFFERENCES {
        notes.push(format!("{} more differ.", differences.len() - MOST_DIFFERENCES));
        differences.truncate(MOST_DIFFERENCES);
    }
    if let Some(unchecked) = found.map(|it| &it.unchecked).ok().filter(|names| !names.is_empty()) {
        let names = some_of(unchecked.iter().map(String::as_str), 10);
        notes.push(format!("Could not be checked: {names}."));
    }
    let notes = notes.iter().map(|note| Prose::of(note)).collect();
    Drift { notes, cause: found.err().map(|text| cause(text)), differences }
}

fn lines(Drifted { name, change, .. }: &Drifted) -> Vec<(String, String, Shown, Shown)> {
    let word = |text: &str| Shown { text: text.to_owned(), class: "word" };
    let whole =
        |expected, actual| vec![(name.clone(), String::new(), word(expected), word(actual))];
    let brief = |value: &Value| {
        let shown = Shown::from(value);
        Shown { text: cut(&shown.text, LONGEST_VALUE), ..shown }
    };
    match change {
        Change::Deleted => whole("present", "deleted"),
        Change::Modified(properties) if properties.is_empty() => whole("as applied", "modified"),
        Change::Modified(properties) => (properties.iter())
            .map(|it| (name.clone(), it.path.clone(), brief(&it.expected), brief(&it.actual)))
            .collect(),
    }
}
