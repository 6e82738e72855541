//! What has come of a button. Once it is carried out, this leads to the page that shows the effect.

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use stackhook_domain::report::totals;
use stackhook_driver::console::{self, Pressed, RunName, Wish};
use stackhook_driver::operator::{self, RollbackPlan};

use crate::buttons::Button;
use crate::failure::{Failure, Result};
use crate::frame::Tab;
use crate::parts::{Link, PlanView, Prose, cause};
use crate::visit::Visit;

#[derive(Template)]
#[template(path = "command.html")]
struct Command {
    title: &'static str,
    back: String,
    refusal: Option<Prose>,
    /// Why it has no answer yet.
    setback: Option<Prose>,
    /// Empty until a rollback's plans are made.
    drafts: Vec<Draft>,
    roll_back: Option<Button>,
}

struct Draft {
    instance: Link,
    commit: Link,
    /// With its totals, and whether all of it is shown.
    plan: std::result::Result<(String, PlanView, bool), String>,
}

pub(crate) async fn show(visit: Visit) -> Result<Response> {
    const UNKNOWN: &str =
        "There is no such command. One is kept for a day, and the history has it after that.";
    let (platform, repo) = (visit.platform(), &visit.repo);
    let number = visit.query.number("id").ok_or(Failure::Gone(UNKNOWN))?;
    let pressed = console::pressed(platform, repo, number).await?.ok_or(Failure::Gone(UNKNOWN))?;
    let (title, tab, back) = subject(&visit, &pressed);
    let mut page =
        Command { title, back, refusal: None, setback: None, drafts: Vec::new(), roll_back: None };
    match (pressed.answers.first(), pressed.preview) {
        (None, _) => page.setback = pressed.setback.as_deref().map(Prose::of),
        (Some(said), _) if said.refused => page.refusal = Some(Prose::of(&said.text)),
        (Some(_), Some(preview)) => {
            let plans =
                operator::rollback_plans(platform, repo, preview).await?.unwrap_or_default();
            let good = !plans.is_empty() && plans.iter().all(|it| it.plan.is_ok());
            page.roll_back =
                visit.button("Roll back", "danger", &Wish::RollBack { preview }).filter(|_| good);
            page.drafts = plans.iter().map(|plan| draft(&visit, plan)).collect();
        }
        (Some(_), None) => {
            let joint = if page.back.contains('?') { '&' } else { '?' };
            return Ok(
                Redirect::to(&format!("{}{joint}command={number}", page.back)).into_response()
            );
        }
    }
    let waits = page.refusal.is_none() && page.drafts.is_empty();
    Ok(visit.frame(title, tab).await?.live(waits).around(&page)?.into_response())
}

/// What it is called, and where its effect shows.
fn subject(visit: &Visit, pressed: &Pressed) -> (&'static str, Tab, String) {
    let stacks = || visit.href("stacks", &[]);
    match &pressed.wish {
        Wish::Confirm { run: run @ RunName::Request(_), .. } => {
            ("Apply", Tab::Runs, visit.run_link(run).href)
        }
        Wish::Confirm { run, .. } => ("Confirm", Tab::Runs, visit.run_link(run).href),
        Wish::Cancel { run, .. } => ("Cancel", Tab::Runs, visit.run_link(run).href),
        Wish::PlanRollback { instance, .. } => {
            ("Roll back", Tab::Stacks, visit.instance_link(instance).href)
        }
        Wish::RollBack { .. } => {
            let instance = pressed.answers.first().and_then(|said| said.instance.as_ref());
            (
                "Roll back",
                Tab::Stacks,
                instance.map_or_else(stacks, |it| visit.instance_link(it).href),
            )
        }
        Wish::Freeze { .. } => ("Freeze", Tab::Stacks, stacks()),
        Wish::Thaw { .. } => ("Thaw", Tab::Stacks, stacks()),
        Wish::Scan => ("Scan for drift", Tab::Stacks, stacks()),
    }
}

fn draft(visit: &Visit, RollbackPlan { instance, commit, plan }: &RollbackPlan) -> Draft {
    let plan = plan.as_ref().map_err(|text| cause(text)).map(|plan| {
        let (view, whole) = PlanView::of(plan);
        (totals([plan]), view, whole)
    });
    Draft { instance: visit.instance_link(instance), commit: visit.commit_link(commit), plan }
}
