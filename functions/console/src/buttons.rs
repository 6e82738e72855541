//! Buttons: the forms that pages show, and the commands that they become.

use std::collections::BTreeSet;

use askama::Template;
use askama::filters::HtmlSafe;
use axum::Form;
use axum::http::HeaderMap;
use axum::response::Redirect;
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::InstanceId;
use stackhook_domain::time::Timestamp;
use stackhook_driver::console::{self, MOST_MARKS, RunName, Wish};
use stackhook_forge::Access;

use crate::failure::{Failure, Result};
use crate::visit::{Fields, Visit, digest};

/// Of a name, a glob or a reason, in bytes.
const LONGEST_TEXT: usize = 2000;

#[derive(Template)]
#[template(path = "parts/button.html")]
pub(crate) struct Button {
    pub action: String,
    pub fields: Vec<(&'static str, String)>,
    label: String,
    /// `primary`, `danger` or nothing.
    class: &'static str,
}

impl HtmlSafe for Button {}

impl Visit {
    /// `None` for someone who cannot write.
    pub(crate) fn button(&self, label: &str, class: &'static str, wish: &Wish) -> Option<Button> {
        self.writes.then(|| {
            let mut fields = fields(wish);
            fields.push(("csrf", self.visitor.session.csrf.clone()));
            Button { action: self.href("command", &[]), fields, label: label.to_owned(), class }
        })
    }
}

fn fields(wish: &Wish) -> Vec<(&'static str, String)> {
    let lines = |run: &RunName, marks: &BTreeSet<Digest>| {
        let run = match run {
            RunName::Branch(name) => ("branch", name.clone()),
            RunName::Request(number) => ("request", number.to_string()),
        };
        vec![run, ("marks", marks.iter().map(Digest::to_string).collect::<Vec<_>>().join("."))]
    };
    let (word, mut fields) = match wish {
        Wish::Confirm { run, marks, seen } => {
            ("confirm", [lines(run, marks), vec![("seen", seen.0.to_string())]].concat())
        }
        Wish::Cancel { run, marks } => ("cancel", lines(run, marks)),
        Wish::PlanRollback { instance, to } => {
            let to = to.map(|to| to.to_string()).unwrap_or_default();
            ("plan-rollback", vec![("instance", instance.to_string()), ("to", to)])
        }
        Wish::RollBack { preview } => ("roll-back", vec![("preview", preview.to_string())]),
        // The person fills in the rest.
        Wish::Freeze { .. } => ("freeze", Vec::new()),
        Wish::Thaw { stacks } => ("thaw", vec![("stacks", stacks.clone().unwrap_or_default())]),
        Wish::Scan => ("scan", Vec::new()),
    };
    fields.push(("wish", word.to_owned()));
    fields
}

fn wish(form: &Fields) -> Option<Wish> {
    let marks = || {
        let marks: BTreeSet<_> =
            form.text("marks").split('.').map(digest).collect::<Option<_>>()?;
        (marks.len() <= MOST_MARKS).then_some(marks)
    };
    let text = |name| Some(form.text(name).trim()).filter(|text| text.len() <= LONGEST_TEXT);
    let stacks = || text("stacks").map(|text| (!text.is_empty()).then(|| text.to_owned()));
    Some(match form.text("wish") {
        "confirm" => {
            let seen = Timestamp(form.number("seen")?);
            Wish::Confirm { run: form.run()?, marks: marks()?, seen }
        }
        "cancel" => Wish::Cancel { run: form.run()?, marks: marks()? },
        "plan-rollback" => Wish::PlanRollback {
            instance: InstanceId::new(text("instance").filter(|name| !name.is_empty())?),
            to: form.given("to").map_or(Some(None), |to| digest(to).map(Some))?,
        },
        "roll-back" => Wish::RollBack { preview: form.number("preview")? },
        "freeze" => Wish::Freeze { stacks: stacks()?, reason: text("reason")?.to_owned() },
        "thaw" => Wish::Thaw { stacks: stacks()? },
        "scan" => Wish::Scan,
        _ => return None,
    })
}

pub(crate) async fn press(
    visit: Visit,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Result<Redirect> {
    let (visitor, repo) = (&visit.visitor, &visit.repo);
    visitor.check_form(&headers, form.text("csrf"))?;
    let Some(wish) = wish(&form) else {
        let why = "The form is incomplete, or a text in it is too long. Go back, and try again.";
        return Err(Failure::Invalid(why.to_owned()));
    };
    // The forge says who this is, so that not even a forged cookie can act in another's name.
    let (forge, token) = (&visitor.console.forge, &visitor.session.token);
    let user = forge.user(token).await.map_err(|error| visitor.failure(error))?;
    let access = forge.access(token, &user, repo).await.map_err(|error| visitor.failure(error))?;
    if access != Access::Write {
        let why = format!("Commands need write access to {repo}, and {} lacks it.", user.login);
        return Err(Failure::Forbidden(why));
    }
    tracing::info!(user = user.login, %repo, wish = form.text("wish"), "a button was pressed");
    let number = console::press(visit.platform(), repo, user, wish).await?;
    Ok(Redirect::to(&visit.href("command", &[("id", &number.to_string())])))
}
