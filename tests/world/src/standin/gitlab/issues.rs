//! Issues, and the listing and editing that they share with merge requests.

use serde_json::{Value, json};

use super::notes::LONGEST_TEXT;
use super::view::{View, time};
use super::{Api, bad_parameter, forbidden, invalid, no_route, not_found, number};
use crate::standin::core::text::QuickAction;
use crate::standin::core::{Amendment, Draft, Level, Thread};
use crate::standin::http::{Outcome, created, extend, ok};

const LONGEST_TITLE: usize = 255;

impl Api<'_> {
    pub(super) fn issues(&mut self, path: &[&str]) -> Outcome {
        let repo = self.repo().id;
        match (self.method(), path) {
            _ if !self.repo().has_issues => Err(forbidden()),
            ("GET", []) => {
                let issues = self.forge.threads_of(repo).filter(|thread| thread.request.is_none());
                self.list(&self.arrange(issues)?, |view, thread| view.issue(thread))
            }
            ("POST", []) => {
                let (draft, actions) = self.draft()?;
                let id = self.forge.open(repo, self.user, draft, None)?;
                self.run_quick_actions(id, actions);
                created(self.view().issue(&self.forge.threads[&id]))
            }
            (method, [iid, rest @ ..]) => {
                let id = self
                    .forge
                    .find_thread(repo, number(iid)?, Some(false))
                    .ok_or_else(not_found)?;
                match (method, rest) {
                    (_, ["notes", rest @ ..]) => return self.notes(id, rest),
                    ("GET", []) => {}
                    ("PUT", []) => self.change_thread(id, None)?,
                    _ => return Err(no_route()),
                }
                ok(self.view().issue(&self.forge.threads[&id]))
            }
            _ => Err(no_route()),
        }
    }

    /// Applies the filters and the order that both lists have.
    pub(super) fn arrange<'t>(
        &self,
        threads: impl Iterator<Item = &'t Thread>,
    ) -> Outcome<Vec<&'t Thread>> {
        let state = self.call.text("state").unwrap_or("all");
        if !matches!(state, "all" | "opened" | "closed" | "locked" | "merged") {
            return Err(bad_parameter("state does not have a valid value"));
        }
        let (updated, created) = (self.time("updated_after")?, self.time("created_after")?);
        let (labels, iids) =
            (self.call.names("labels").unwrap_or_default(), self.call.list("iids[]"));
        let says = |thread: &Thread, part| {
            thread.title.contains(part)
                || thread.body.as_ref().is_some_and(|body| body.contains(part))
        };
        let fits = |thread: &&Thread| {
            (state == "all" || state == state_of(thread))
                && updated.is_none_or(|since| thread.updated >= since)
                && created.is_none_or(|since| thread.created >= since)
                && labels.iter().all(|label| thread.labels.contains(label))
                && (iids.is_empty() || iids.contains(&&*thread.number.to_string()))
                && self.call.allows("author_id", &thread.author.to_string())
                && self.call.allows("author_username", self.forge.path_of(thread.author))
                && (self.call.text("scope") != Some("created_by_me") || thread.author == self.user)
                && self.call.text("search").is_none_or(|part| says(thread, part))
        };
        let mut threads: Vec<_> = threads.filter(fits).collect();
        if self.call.text("order_by") == Some("updated_at") {
            threads.sort_by_key(|thread| thread.updated);
        }
        Ok(self.sorted(threads))
    }

    /// The description without its quick actions, and those.
    fn description(&self) -> Outcome<(Option<String>, Vec<QuickAction>)> {
        for (field, most) in [("title", LONGEST_TITLE), ("description", LONGEST_TEXT)] {
            if self.call.text(field).is_some_and(|text| text.chars().count() > most) {
                return Err(invalid(field, format!("is too long (maximum is {most} characters)")));
            }
        }
        let (text, actions) =
            self.call.text("description").map(|text| self.read_text(text)).unzip();
        Ok((text, actions.unwrap_or_default()))
    }

    pub(super) fn draft(&self) -> Outcome<(Draft, Vec<QuickAction>)> {
        let ((body, actions), title) = (self.description()?, self.required("title")?.into());
        Ok((Draft { title, body, labels: self.call.names("labels").unwrap_or_default() }, actions))
    }

    pub(super) fn may_change(&self, id: u64) -> bool {
        let thread = &self.forge.threads[&id];
        thread.author == self.user
            || self.has(if thread.request.is_some() { Level::Write } else { Level::Read })
    }

    /// Applies the `PUT` of an issue or a request.
    pub(super) fn change_thread(&mut self, id: u64, target: Option<String>) -> Outcome<()> {
        if !self.may_change(id) {
            return Err(forbidden());
        }
        let ((body, actions), title) = (self.description()?, self.optional("title"));
        self.amend(id, Amendment { title, body, labels: self.call.names("labels"), target })?;
        match self.call.text("state_event") {
            Some("close") => self.forge.close(id, self.user),
            Some("reopen") => drop(self.forge.reopen(id, self.user)?),
            Some(_) => return Err(bad_parameter("state_event does not have a valid value")),
            None => {}
        }
        self.run_quick_actions(id, actions);
        Ok(())
    }

    /// A request is a draft exactly when its title says so.
    pub(super) fn amend(&mut self, id: u64, amendment: Amendment) -> Outcome<()> {
        self.forge.amend(id, self.user, amendment)?;
        let draft = self.is_draft(&self.forge.threads[&id].title);
        if let Some(request) = &mut self.forge.thread_mut(id).request {
            request.draft = draft;
        }
        Ok(())
    }

    pub(super) fn is_draft(&self, title: &str) -> bool {
        let title = title.trim_start().to_lowercase();
        let starts = |marks: &[&str]| marks.iter().any(|mark| title.starts_with(mark));
        starts(&["draft:", "[draft]", "(draft)"])
            || (self.is_legacy() && starts(&["wip:", "[wip]"]))
    }
}

pub(super) fn state_of(thread: &Thread) -> &'static str {
    match (thread.merged(), thread.closed) {
        (Some(_), _) => "merged",
        (None, Some(_)) => "closed",
        (None, None) => "opened",
    }
}

impl View<'_> {
    pub(super) fn thread_page(&self, thread: &Thread) -> String {
        let kind = if thread.request.is_some() { "merge_requests" } else { "issues" };
        self.page_of(&format!("{}/-/{kind}/{}", self.forge.repos[&thread.repo].path, thread.number))
    }

    /// The fields that an issue and a request have in common.
    pub(super) fn thread(&self, thread: &Thread) -> Value {
        let short =
            format!("{}{}", if thread.request.is_some() { '!' } else { '#' }, thread.number);
        let full = format!("{}{short}", self.forge.repos[&thread.repo].path);
        json!({
            "id": thread.id, "iid": thread.number, "project_id": thread.repo, "title": thread.title,
            "description": thread.body, "state": state_of(thread),
            "author": self.user(thread.author),
            "created_at": time(thread.created), "updated_at": time(thread.updated),
            "closed_at": thread.closed.filter(|_| thread.merged().is_none()).map(time),
            "labels": thread.labels, "milestone": null, "assignee": null, "assignees": [],
            "user_notes_count": thread.comments.iter().filter(|note| !note.system).count(),
            "upvotes": 0, "downvotes": 0, "discussion_locked": null,
            "web_url": self.thread_page(thread),
            "references": { "short": short, "relative": short, "full": full },
        })
    }

    fn issue(&self, thread: &Thread) -> Value {
        extend(self.thread(thread), json!({ "confidential": false, "type": "ISSUE" }))
    }
}
