//! What stands around every page.

use std::time::Duration;

use askama::Template;
use axum::response::Html;
use stackhook_driver::console::{self, Said};

use crate::assets;
use crate::failure::{Failure, Result};
use crate::parts::{Link, Prose};
use crate::session::Session;
use crate::visit::Visit;

/// For this long after a button, its effects may still be on their way.
const AFTERMATH: Duration = Duration::from_secs(20);

pub(crate) type Page = Html<String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tab {
    Stacks,
    Graph,
    Runs,
    History,
}

const TABS: [(Tab, &str, &str); 4] = [
    (Tab::Stacks, "Stacks", "stacks"),
    (Tab::Graph, "Graph", "graph"),
    (Tab::Runs, "Runs", "runs"),
    (Tab::History, "History", "history"),
];

#[derive(Template)]
#[template(path = "frame.html")]
pub(crate) struct Frame<'a> {
    title: &'a str,
    version: &'static str,
    session: Option<&'a Session>,
    repo: Option<Link>,
    /// With whether it is the current one.
    tabs: Vec<(Link, bool)>,
    /// The answer to the button that led here.
    notice: Option<Prose>,
    /// Whether the page keeps itself up to date.
    live: bool,
    content: String,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(title: &'a str) -> Self {
        Self {
            title,
            version: assets::VERSION.as_str(),
            session: None,
            repo: None,
            tabs: Vec::new(),
            notice: None,
            live: false,
            content: String::new(),
        }
    }

    pub(crate) fn signed_in(self, session: &'a Session) -> Self {
        Self { session: Some(session), ..self }
    }

    pub(crate) fn live(self, live: bool) -> Self {
        Self { live: self.live || live, ..self }
    }

    pub(crate) fn around(self, content: &impl Template) -> Result<Page> {
        let content = content.render().map_err(Failure::internal)?;
        Self { content, ..self }.render().map(Html).map_err(Failure::internal)
    }
}

impl Visit {
    pub(crate) async fn frame<'a>(&'a self, title: &'a str, current: Tab) -> Result<Frame<'a>> {
        let pressed = match self.query.number("command") {
            Some(number) => console::pressed(self.platform(), &self.repo, number).await?,
            None => None,
        };
        let pressed = pressed.filter(|pressed| pressed.user.id == self.visitor.session.user.id);
        let said = pressed.as_ref().and_then(|pressed| pressed.answers.last());
        let tab = |&(tab, name, page)| (Link::new(name, self.href(page, &[])), tab == current);
        Ok(Frame {
            repo: Some(Link::new(self.repo.as_str(), self.href("stacks", &[]))),
            tabs: TABS.iter().map(tab).collect(),
            notice: said.map(|Said { text, .. }| Prose::of(text)),
            live: pressed.is_some_and(|it| self.visitor.now().since(it.at) < AFTERMATH),
            ..Frame::new(title).signed_in(&self.visitor.session)
        })
    }
}
