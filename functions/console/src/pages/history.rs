//! What was done to a repository, newest first.

use askama::Template;
use askama::filters::HtmlSafe;
use stackhook_domain::digest::Digest;
use stackhook_domain::report::text::{cut, one_line};
use stackhook_domain::report::totals;
use stackhook_driver::console::{RunName, Wish};
use stackhook_driver::history::{self, Entry, Kind, Trail, Verdict};

use crate::buttons::Button;
use crate::failure::Result;
use crate::frame::{Page, Tab};
use crate::parts::{Badge, Link, When};
use crate::visit::Visit;

const PAGE: usize = 40;

#[derive(Template)]
#[template(path = "history.html")]
struct History {
    entries: Entries,
    older: Option<String>,
}

#[derive(Template)]
#[template(path = "parts/entries.html")]
pub(super) struct Entries {
    rows: Vec<Row>,
    /// Whether they are all about the page's own instance.
    of_one: bool,
}

impl HtmlSafe for Entries {}

struct Row {
    /// `None` for an event, which ran nothing.
    ran: Option<(Badge, String)>,
    kind: &'static str,
    instance: Option<Link>,
    what: String,
    commit: Option<Link>,
    request: Option<Link>,
    who: String,
    ended: When,
    roll_back: Option<Button>,
}

/// Who asked for it and who approved it.
pub(super) fn people(Trail { asked_by, approved_by, .. }: &Trail) -> String {
    // An operator is an ARN, whose last part is their name or their session's.
    let asked = asked_by.as_deref().and_then(|name| name.rsplit('/').next()).map(str::to_owned);
    let approved =
        (!approved_by.is_empty()).then(|| format!("approved by {}", approved_by.join(", ")));
    asked.into_iter().chain(approved).collect::<Vec<_>>().join(", ")
}

impl Entries {
    /// On an instance's page, `live` is the operation that deployed what is live, and each other
    /// that succeeded can be gone back to.
    pub(super) fn of(visit: &Visit, entries: &[Entry], live: Option<Option<Digest>>) -> Self {
        let row = |entry: &Entry| {
            let Entry { id, trail, instance, ended, verdict, detail, operation, .. } = entry;
            let plan = operation.as_ref().and_then(|deed| deed.plan.as_ref());
            let first_line = detail.as_deref().and_then(|text| text.lines().next());
            let what = first_line.map(str::to_owned).or(plan.map(|plan| totals([plan])));
            let reason = trail.reason.as_ref().map(|reason| format!("“{reason}”"));
            let what = what.into_iter().chain(reason).collect::<Vec<_>>().join(" · ");
            let deployed = *verdict == Verdict::Succeeded && operation.is_some();
            let earlier =
                deployed && trail.kind != Kind::Delete && live.is_some_and(|it| it != Some(*id));
            let roll_back = instance.clone().filter(|_| earlier).and_then(|instance| {
                visit.button(
                    "Roll back to this…",
                    "",
                    &Wish::PlanRollback { instance, to: Some(*id) },
                )
            });
            Row {
                ran: operation
                    .as_ref()
                    .map(|_| ((*verdict).into(), visit.operation_href(*id, Some(*ended)))),
                kind: trail.kind.word(),
                instance: instance.as_ref().map(|instance| visit.instance_link(instance)),
                what: cut(&one_line(&what), 160),
                commit: operation.as_ref().map(|deed| visit.commit_link(deed.commit())),
                request: trail.request.map(|number| visit.run_link(&RunName::Request(number))),
                who: people(trail),
                ended: visit.when(*ended),
                roll_back,
            }
        };
        Self { rows: entries.iter().map(row).collect(), of_one: live.is_some() }
    }
}

/// Where a page of the history starts. The name of no entry is longer.
pub(super) fn start(visit: &Visit) -> Option<&str> {
    visit.query.given("before").filter(|name| name.len() <= 500)
}

pub(crate) async fn show(visit: Visit) -> Result<Page> {
    let page = history::page(visit.platform(), &visit.repo, None, start(&visit), PAGE).await?;
    let older = page.older.map(|older| visit.href("history", &[("before", &older)]));
    let entries = Entries::of(&visit, &page.entries, None);
    visit.frame("History", Tab::History).await?.around(&History { entries, older })
}
