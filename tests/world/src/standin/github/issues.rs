//! Issues, and the comments and events of issues and requests alike.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::view::{View, node, time};
use super::{Api, error, invalid, not_found, number};
use crate::standin::core::{Amendment, Comment, Draft, Event, Level, Step, Thread, What};
use crate::standin::http::{Outcome, created, encode, extend, no_content, ok};

const LONGEST_BODY: usize = 65_536;
const LONGEST_TITLE: usize = 256;

impl<'a> Api<'a> {
    pub(super) fn issues(&mut self, path: &[&str]) -> Outcome {
        let repo = self.repo().id;
        match (self.method(), path) {
            ("GET", []) => self.list_issues(),
            ("POST", []) if !self.repo().has_issues => {
                Err(error(410, "Issues has been disabled in this repository."))
            }
            ("POST", []) => {
                let id = self.forge.open(repo, self.user, self.draft()?, None)?;
                created(self.view().issue(&self.forge.threads[&id]))
            }
            ("GET", ["comments"]) => self.list_comments(self.forge.threads_of(repo), true),
            (_, ["comments", id]) => self.comment(number(id)?),
            (_, [issue, rest @ ..]) => {
                let id =
                    self.forge.find_thread(repo, number(issue)?, None).ok_or_else(not_found)?;
                self.issue(id, rest)
            }
            _ => Err(not_found()),
        }
    }

    fn issue(&mut self, id: u64, path: &[&str]) -> Outcome {
        let thread = &self.forge.threads[&id];
        match (self.method(), path) {
            ("GET", []) => ok(self.view().issue(thread)),
            ("PATCH", []) => {
                self.change_thread(id, None)?;
                ok(self.view().issue(&self.forge.threads[&id]))
            }
            ("GET", ["comments"]) => self.list_comments([thread].into_iter(), false),
            ("POST", ["comments"]) => {
                let comment = self.forge.add_comment(id, self.user, self.comment_body()?);
                created(self.view().comment(&self.forge.threads[&id], &comment))
            }
            ("GET", ["events" | "timeline"]) => {
                let view = self.view();
                let events = self.forge.events.iter().filter_map(|e| view.issue_event(thread, e));
                self.list(&events.collect::<Vec<_>>(), |_, event| event.clone())
            }
            _ => Err(not_found()),
        }
    }

    fn since(&self) -> Outcome<impl Fn(Timestamp) -> bool + use<>> {
        let since = self.call.time("since", invalid("Issue", "since", "since is not ISO 8601"))?;
        Ok(move |at: Timestamp| since.is_none_or(|since| at.as_second() >= since.as_second()))
    }

    fn list_issues(&self) -> Outcome {
        let (is_recent, labels) = (self.since()?, self.call.names("labels").unwrap_or_default());
        let wanted = |thread: &&Thread| {
            is_recent(thread.updated)
                && self.call.allows("creator", self.forge.path_of(thread.author))
                && labels.iter().all(|label| thread.labels.contains(label))
        };
        let threads = self.arrange(self.forge.threads_of(self.repo().id).filter(wanted), true);
        self.list(&threads, |view, thread| view.issue(thread))
    }

    /// Applies `state`, `sort` and `direction`.
    pub(super) fn arrange<'t>(
        &self,
        threads: impl Iterator<Item = &'t Thread>,
        newest_first: bool,
    ) -> Vec<&'t Thread> {
        let state = self.call.text("state").unwrap_or("open");
        let fits = |thread: &&Thread| state == "all" || thread.is_open() == (state == "open");
        let mut threads: Vec<_> = threads.filter(fits).collect();
        if self.call.text("sort") == Some("updated") {
            threads.sort_by_key(|thread| thread.updated);
        }
        if self.call.text("direction").map_or(newest_first, |way| way == "desc") {
            threads.reverse();
        }
        threads
    }

    fn list_comments<'t>(
        &self,
        threads: impl Iterator<Item = &'t Thread>,
        sortable: bool,
    ) -> Outcome {
        let is_recent = self.since()?;
        let all = threads.flat_map(|thread| thread.comments.iter().map(move |c| (thread, c)));
        let mut comments: Vec<_> = all.filter(|(_, comment)| is_recent(comment.updated)).collect();
        comments.sort_by_key(|(_, comment)| comment.id);
        if let Some(sort) = self.call.text("sort").filter(|_| sortable) {
            if sort == "updated" {
                comments.sort_by_key(|(_, comment)| comment.updated);
            }
            if self.call.text("direction") == Some("desc") {
                comments.reverse();
            }
        }
        self.list(&comments, |view, (thread, comment)| view.comment(thread, comment))
    }

    fn comment(&mut self, id: u64) -> Outcome {
        let found = self.forge.threads_of(self.repo().id).find_map(|t| Some((t, t.comment(id)?)));
        let (thread, comment) = found.ok_or_else(not_found)?;
        if self.method() == "GET" {
            return ok(self.view().comment(thread, comment));
        }
        let thread = thread.id;
        self.require_author_or_writer(comment.author)?;
        match self.method() {
            "PATCH" => {
                let comment = self.forge.edit_comment(thread, id, self.user, self.comment_body()?);
                ok(self
                    .view()
                    .comment(&self.forge.threads[&thread], &comment.ok_or_else(not_found)?))
            }
            "DELETE" => {
                self.forge.delete_comment(thread, id, self.user);
                no_content()
            }
            _ => Err(not_found()),
        }
    }

    fn require_author_or_writer(&self, author: u64) -> Outcome<()> {
        let allowed = author == self.user || self.has(Level::Write);
        allowed.then_some(()).ok_or_else(|| error(403, "Must have write access to the repository."))
    }

    fn comment_body(&self) -> Outcome<&'a str> {
        self.check_lengths("IssueComment")?;
        let body = Some(self.required("body")?).filter(|body| !body.trim().is_empty());
        body.ok_or_else(|| invalid("IssueComment", "body", "Body cannot be blank"))
    }

    fn check_lengths(&self, resource: &str) -> Outcome<()> {
        for (field, most) in [("title", LONGEST_TITLE), ("body", LONGEST_BODY)] {
            if self.call.text(field).is_some_and(|text| text.chars().count() > most) {
                let why = format!("{field} is too long (maximum is {most} characters)");
                return Err(invalid(resource, field, why));
            }
        }
        Ok(())
    }

    pub(super) fn draft(&self) -> Outcome<Draft> {
        self.check_lengths("Issue")?;
        Ok(Draft {
            title: self.required("title")?.into(),
            body: self.optional("body").filter(|body| !body.is_empty()),
            labels: self.call.names("labels").unwrap_or_default(),
        })
    }

    /// Applies the `PATCH` of an issue or a request.
    pub(super) fn change_thread(&mut self, id: u64, target: Option<String>) -> Outcome<()> {
        self.require_author_or_writer(self.forge.threads[&id].author)?;
        self.check_lengths("Issue")?;
        let (title, body, labels) =
            (self.optional("title"), self.optional("body"), self.call.names("labels"));
        self.forge.amend(id, self.user, Amendment { title, body, labels, target })?;
        match self.call.text("state") {
            Some("closed") => self.forge.close(id, self.user),
            Some("open") if self.forge.reopen(id, self.user)? => {}
            Some(_) => return Err(invalid("Issue", "state", "state cannot be changed")),
            None => {}
        }
        Ok(())
    }
}

impl View<'_> {
    /// The fields that an issue and a request have in common.
    pub(super) fn thread(&self, thread: &Thread) -> Value {
        let (repo, number) = (&self.forge.repos[&thread.repo], thread.number);
        let (url, html) = self.urls(repo);
        let page = if thread.request.is_some() { "pull" } else { "issues" };
        let label = |(index, name): (usize, &String)| {
            json!({
                "id": index + 1, "node_id": node(name), "name": name, "color": "ededed",
                "url": format!("{url}/labels/{}", encode(name)), "default": false,
                "description": "",
                "archived_at": null, "archived_by": null,
            })
        };
        json!({
            "id": thread.id, "node_id": node(thread.id), "number": number, "title": thread.title,
            "body": thread.body, "user": self.user(thread.author), "locked": false,
            "state": if thread.is_open() { "open" } else { "closed" }, "milestone": null,
            "labels": thread.labels.iter().enumerate().map(label).collect::<Value>(),
            "assignee": null, "assignees": [], "html_url": format!("{html}/{page}/{number}"),
            "comments_url": format!("{url}/issues/{number}/comments"),
            "created_at": time(thread.created), "updated_at": time(thread.updated),
            "closed_at": thread.closed.map(time), "active_lock_reason": null,
            "author_association": self.association(thread.author, repo),
        })
    }

    pub(super) fn issue(&self, thread: &Thread) -> Value {
        let (repo, html) = self.urls(&self.forge.repos[&thread.repo]);
        let (number, url) = (thread.number, format!("{repo}/issues/{}", thread.number));
        let fields = json!({
            "url": url, "repository_url": repo, "labels_url": format!("{url}/labels{{/name}}"),
            "events_url": format!("{url}/events"), "comments": thread.comments.len(),
        });
        let mut issue = extend(self.thread(thread), fields);
        if let Some(request) = &thread.request {
            let html = format!("{html}/pull/{number}");
            issue["draft"] = request.draft.into();
            issue["pull_request"] = json!({
                "url": format!("{repo}/pulls/{number}"), "html_url": html,
                "diff_url": format!("{html}.diff"), "patch_url": format!("{html}.patch"),
                "merged_at": thread.merged().map(|merged| time(merged.at)),
            });
        }
        issue
    }

    pub(super) fn comment(&self, thread: &Thread, comment: &Comment) -> Value {
        let (repo, id, number) = (&self.forge.repos[&thread.repo], comment.id, thread.number);
        let (url, html) = self.urls(repo);
        let page = if thread.request.is_some() { "pull" } else { "issues" };
        let app = self.forge.users[&comment.author].is_app().then(|| self.app());
        json!({
            "id": id, "node_id": node(id), "body": comment.body, "user": self.user(comment.author),
            "url": format!("{url}/issues/comments/{id}"),
            "issue_url": format!("{url}/issues/{number}"),
            "html_url": format!("{html}/{page}/{number}#issuecomment-{id}"),
            "created_at": time(comment.created), "updated_at": time(comment.updated),
            "author_association": self.association(comment.author, repo),
            "performed_via_github_app": app,
        })
    }

    fn issue_event(&self, thread: &Thread, event: &Event) -> Option<Value> {
        let repo = &self.forge.repos[&thread.repo];
        let What::Thread(id, step) = &event.what else { return None };
        let (name, commit) = match step {
            _ if *id != thread.id => return None,
            Step::Closed => ("closed", None),
            Step::Reopened => ("reopened", None),
            Step::Merged => ("merged", Some(&thread.merged()?.tip)),
            Step::Draft(true) => ("convert_to_draft", None),
            Step::Draft(false) => ("ready_for_review", None),
            Step::Edited { target: Some(_), .. } => ("base_ref_changed", None),
            Step::Queued { .. } => ("added_to_merge_queue", None),
            Step::NewHead { before, after } if !repo.git.contains(after, before) => {
                ("head_ref_force_pushed", Some(after))
            }
            _ => return None,
        };
        let url = self.urls(repo).0;
        Some(json!({
            "id": event.id, "node_id": node(event.id), "event": name,
            "actor": self.user(event.actor),
            "url": format!("{url}/issues/events/{}", event.id), "created_at": time(event.at),
            "commit_id": commit, "commit_url": commit.map(|sha| format!("{url}/commits/{sha}")),
            "performed_via_github_app": null,
        }))
    }
}
