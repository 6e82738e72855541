//! One plan or apply of one instance, with its whole plan and its log.

use askama::Template;
use stackhook_domain::report::totals;
use stackhook_domain::time::Timestamp;
use stackhook_driver::console::RunName;
use stackhook_driver::history::{self, Entry, LogState, Transcript};

use super::history::people;
use crate::failure::{Failure, Result};
use crate::frame::{Page, Tab};
use crate::parts::{Badge, Link, LogView, PlanView, Prose, When, cause, describe};
use crate::visit::{Visit, digest};

#[derive(Template)]
#[template(path = "operation.html")]
struct Operation {
    kind: &'static str,
    instance: Option<Link>,
    badge: Badge,
    commit: Link,
    why: Option<Prose>,
    remark: Option<String>,
    record: Option<Record>,
    /// With its totals.
    plan: Option<(String, PlanView)>,
    log: Option<LogView>,
    running: bool,
}

/// What the history adds.
struct Record {
    who: String,
    request: Option<Link>,
    reason: Option<String>,
    ended: When,
    took: String,
}

pub(crate) async fn show(visit: Visit) -> Result<Page> {
    const UNKNOWN: &str = "This operation has not begun, stood back before it had a plan, or is \
                           older than the history.";
    let query = &visit.query;
    let id = digest(query.text("id")).ok_or(Failure::Gone(UNKNOWN))?;
    let end = query.number("end").map(Timestamp);
    let transcript = history::transcript(visit.platform(), &visit.repo, id, end).await?;
    let Transcript { plans, commit, plan, log, entry } =
        transcript.ok_or(Failure::Gone(UNKNOWN))?;
    let href = |name: &str, page: &str| format!("{}&{name}={page}", visit.operation_href(id, end));
    let (badge, why, remark) = match &log.state {
        LogState::Running(stage) => (Badge::from(stage), describe(stage, &visit.voice()), None),
        LogState::Ended(verdict, remark) => ((*verdict).into(), None, remark.as_deref().map(cause)),
    };
    let kind = if plans { "plan" } else { "apply" };
    let page = Operation {
        kind: entry.as_ref().map_or(kind, |entry| entry.trail.kind.word()),
        instance: log.instance.as_ref().map(|instance| visit.instance_link(instance)),
        commit: visit.commit_link(&commit),
        record: entry.map(|entry| record(&visit, entry)),
        plan: plan.map(|plan| {
            let number = query.number("page").unwrap_or(1);
            (totals([&plan]), PlanView::page(&plan, number, |page| href("page", page)))
        }),
        log: LogView::part(&log, query.number("part"), |part| href("part", part)),
        running: matches!(log.state, LogState::Running(_)),
        badge,
        why,
        remark,
    };
    let title = format!("{} {}", page.kind, log.instance.as_ref().map_or("", |it| it.label()));
    let tab = if page.record.is_some() { Tab::History } else { Tab::Runs };
    visit.frame(&title, tab).await?.live(page.running).around(&page)
}

fn record(visit: &Visit, Entry { trail, started, ended, .. }: Entry) -> Record {
    let took = match ended.since(started).as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds => format!("{} min", seconds / 60),
    };
    let request = trail.request.map(|number| visit.run_link(&RunName::Request(number)));
    Record { who: people(&trail), request, reason: trail.reason, ended: visit.when(ended), took }
}
