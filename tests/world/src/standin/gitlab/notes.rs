//! Notes, and the quick actions in them.

use serde_json::{Value, json};

use super::view::{View, time};
use super::{Api, error, forbidden, no_route, not_found, number};
use crate::standin::Effect;
use crate::standin::core::text::{QuickAction, take_quick_actions};
use crate::standin::core::{Amendment, Comment, Level, Thread};
use crate::standin::http::{Outcome, Reply, created, no_content, ok};

pub(super) const LONGEST_TEXT: usize = 1_000_000;

impl Api<'_> {
    pub(super) fn notes(&mut self, id: u64, path: &[&str]) -> Outcome {
        let thread = &self.forge.threads[&id];
        match (self.method(), path) {
            ("GET", []) => {
                let mut notes: Vec<_> = thread.comments.iter().collect();
                if self.call.text("order_by") == Some("updated_at") {
                    notes.sort_by_key(|note| note.updated);
                }
                let hides = self.forge.faults(&self.repo().path).short_pages;
                self.list(&self.sorted(notes), |view, note| {
                    if hides && note.system { Value::Null } else { view.note(thread, note) }
                })
            }
            ("POST", []) => {
                let (body, actions) = self.note_body()?;
                let note = (!body.is_empty()).then(|| self.forge.add_comment(id, self.user, &body));
                self.run_quick_actions(id, actions);
                match note {
                    Some(note) => created(self.view().note(&self.forge.threads[&id], &note)),
                    None => Ok(Reply::json(202, json!({ "commands_changes": {}, "summary": [] }))),
                }
            }
            (_, [note]) => {
                let note = thread.comment(number(note)?).ok_or_else(not_found)?;
                if !self.call.is_write() {
                    return ok(self.view().note(thread, note));
                }
                if note.system || (note.author != self.user && !self.has(Level::Maintain)) {
                    return Err(forbidden());
                }
                self.change_note(id, note.id)
            }
            _ => Err(no_route()),
        }
    }

    fn change_note(&mut self, id: u64, note: u64) -> Outcome {
        match self.method() {
            "PUT" => {
                let (body, actions) = self.note_body()?;
                let note =
                    self.forge.edit_comment(id, note, self.user, &body).ok_or_else(not_found)?;
                self.run_quick_actions(id, actions);
                ok(self.view().note(&self.forge.threads[&id], &note))
            }
            "DELETE" => {
                self.forge.delete_comment(id, note, self.user);
                no_content()
            }
            _ => Err(no_route()),
        }
    }

    fn note_body(&self) -> Outcome<(String, Vec<QuickAction>)> {
        let body = self.required("body")?;
        let problem = match body.chars().count() {
            _ if body.trim().is_empty() => "can't be blank",
            0..=LONGEST_TEXT => return Ok(self.read_text(body)),
            _ => "is too long (maximum is 1000000 characters)",
        };
        Err(error(400, format!("400 Bad request - Note {{:note=>[\"{problem}\"]}}")))
    }

    pub(super) fn read_text(&self, text: &str) -> (String, Vec<QuickAction>) {
        take_quick_actions(text, self.is_legacy())
    }

    /// Notes each quick action, and carries out those that change what a test can see.
    pub(super) fn run_quick_actions(&mut self, id: u64, actions: Vec<QuickAction>) {
        for QuickAction { name, argument } in actions {
            let text = format!("/{name} {argument}").trim_end().into();
            self.forge.note_effect(self.repo().id, self.user, Effect::QuickAction, text);
            // GitLab passes over an action that the user may not take, or that fails.
            let _ = self.run_quick_action(id, &name, argument);
        }
    }

    fn run_quick_action(&mut self, id: u64, name: &str, argument: String) -> Outcome<()> {
        let is_request = self.forge.threads[&id].request.is_some();
        match name {
            _ if !self.may_change(id) => {}
            "close" => self.forge.close(id, self.user),
            "reopen" => drop(self.forge.reopen(id, self.user)?),
            "title" => {
                self.amend(id, Amendment { title: Some(argument), ..Amendment::default() })?
            }
            "merge" if is_request => self.merge(id)?,
            "approve" if is_request => self.approve(id)?,
            "unapprove" if is_request => self.unapprove(id)?,
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn noteable_type(thread: &Thread) -> &'static str {
    if thread.request.is_some() { "MergeRequest" } else { "Issue" }
}

impl View<'_> {
    pub(super) fn note(&self, thread: &Thread, note: &Comment) -> Value {
        json!({
            "id": note.id, "type": null, "body": note.body, "author": self.user(note.author),
            "created_at": time(note.created), "updated_at": time(note.updated),
            "system": note.system,
            "noteable_id": thread.id, "noteable_iid": thread.number, "project_id": thread.repo,
            "noteable_type": noteable_type(thread), "resolvable": false, "confidential": false,
            "attachment": null,
        })
    }
}
