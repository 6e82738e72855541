//! The hooks that GitLab sends.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::issues::state_of;
use super::notes::noteable_type;
use super::view::{View, time};
use crate::standin::core::{Comment, Event, Forge, Repo, Scope, Step, Thread, Webhook, What};
use crate::standin::git::{Commit, ZEROS};
use crate::standin::http::{decode_base64, extend};
use crate::standin::{Sent, keys};

const MOST_COMMITS: usize = 20;
const MOST_BRANCHES: usize = 3;

/// What a hook is sent for an event, if anything.
pub(in crate::standin) fn announce(forge: &Forge, hook: &Webhook, event: &Event) -> Option<Sent> {
    let view = View { forge, web: &forge.url, viewer: event.actor };
    let repo = forge.repos.get(&event.repo)?;
    let payload = match &event.what {
        What::Push { name, before, after, branches } if *branches <= MOST_BRANCHES => {
            view.push(repo, name, before, after)
        }
        What::Thread(thread, step) => view.thread_event(forge.threads.get(thread)?, step)?,
        _ => return None,
    };
    let (setting, mut name) = match payload["object_kind"].as_str()? {
        "push" => ("push_events", "Push Hook"),
        "tag_push" => ("tag_push_events", "Tag Push Hook"),
        "merge_request" => ("merge_requests_events", "Merge Request Hook"),
        "note" if hook.scope != Scope::System => ("note_events", "Note Hook"),
        "issue" if hook.scope != Scope::System => ("issues_events", "Issue Hook"),
        _ => return None,
    };
    if !hook.wants(setting) {
        return None;
    }
    let project = view.hook_project(repo);
    let repository = json!({
        "name": repo.name(), "url": project["url"], "description": repo.description,
        "homepage": project["web_url"],
    });
    let mut payload = extend(payload, json!({ "project": project, "repository": repository }));
    if hook.scope == Scope::System {
        name = "System Hook";
        // A system hook's push has no commits, and in older versions no `object_kind`.
        if let Some(fields) =
            payload.as_object_mut().filter(|fields| fields.contains_key("commits"))
        {
            fields.insert("commits".into(), json!([]));
            fields.retain(|key, _| key != "object_kind" || !forge.options.legacy);
        }
    }
    let body = payload.to_string();
    Some(Sent {
        event: name.into(),
        headers: headers(forge, hook, name, &body),
        body,
        status: None,
    })
}

fn headers(forge: &Forge, hook: &Webhook, event: &str, body: &str) -> BTreeMap<String, String> {
    let mut headers =
        vec![("content-type", "application/json".into()), ("x-gitlab-event", event.to_owned())];
    headers.extend(hook.secret.clone().map(|secret| ("x-gitlab-token", secret)));
    if !forge.options.legacy {
        let (id, now) = (keys::uuid(), Timestamp::now().as_second());
        if let Some(token) = &hook.signing_token {
            let key = token
                .strip_prefix("whsec_")
                .and_then(decode_base64)
                .unwrap_or(token.clone().into());
            let signature = keys::hmac_sha256(&key, format!("{id}.{now}.{body}").as_bytes());
            headers.push(("webhook-signature", format!("v1,{}", STANDARD.encode(signature))));
        }
        headers.extend([
            ("idempotency-key", id.clone()),
            ("webhook-id", id),
            ("webhook-timestamp", now.to_string()),
            ("x-gitlab-event-uuid", keys::uuid()),
            ("x-gitlab-instance", forge.url.clone()),
        ]);
    }
    headers.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

impl View<'_> {
    fn hook_time(&self, at: Timestamp) -> String {
        if self.forge.options.legacy { at.strftime("%F %T UTC").to_string() } else { time(at) }
    }

    fn hook_project(&self, repo: &Repo) -> Value {
        let (url, ssh) = (self.page_of(&repo.path), format!("git@localhost:{}.git", repo.path));
        json!({
            "id": repo.id, "name": repo.name(), "description": repo.description, "web_url": url,
            "homepage": url, "git_http_url": format!("{url}.git"), "http_url": format!("{url}.git"),
            "git_ssh_url": ssh, "ssh_url": ssh, "url": ssh, "avatar_url": null,
            "namespace": self.namespace(repo.owner)["name"], "path_with_namespace": repo.path,
            "default_branch": repo.default_branch,
            "visibility_level": if repo.private { 0 } else { 20 },
        })
    }

    fn hook_user(&self, id: u64) -> Value {
        let login = self.forge.path_of(id);
        json!({
            "id": id, "name": login, "username": login, "avatar_url": null, "email": "[REDACTED]",
        })
    }

    fn hook_commit(&self, repo: &Repo, commit: &Commit) -> Value {
        json!({
            "id": commit.sha, "message": commit.message, "title": commit.title(),
            "timestamp": commit.committer.at.strftime("%FT%T+00:00").to_string(),
            "url": self.page_of(&format!("{}/-/commit/{}", repo.path, commit.sha)),
            "author": { "name": commit.author.name, "email": commit.author.email },
        })
    }

    fn push(&self, repo: &Repo, name: &str, before: &str, after: &str) -> Value {
        let kind = if name.starts_with("refs/tags/") { "tag_push" } else { "push" };
        let is_default = name.strip_prefix("refs/heads/") == Some(&repo.default_branch);
        let start = repo.branch(&repo.default_branch).filter(|_| before == ZEROS && !is_default);
        let commits = repo.git.range(&[start.unwrap_or(before)], after);
        let show = |commit: &std::sync::Arc<Commit>| {
            let changes = repo.git.changes_of(commit);
            let paths = |status| {
                changes.iter().filter(|c| c.status() == status).map(|c| &*c.path).collect::<Value>()
            };
            let lists = ["added", "modified", "removed"].map(|status| (status, paths(status)));
            extend(self.hook_commit(repo, commit), lists.into_iter().collect::<Value>())
        };
        let (user, newest) =
            (self.forge.path_of(self.viewer), commits.len().saturating_sub(MOST_COMMITS));
        json!({
            "object_kind": kind, "event_name": kind, "ref": name, "before": before, "after": after,
            "checkout_sha": repo.git.commit(after).map(|commit| commit.sha.clone()),
            "message": null,
            "user_id": self.viewer, "user_name": user, "user_username": user, "user_avatar": null,
            "project_id": repo.id, "total_commits_count": commits.len(),
            "commits": commits[newest..].iter().map(show).collect::<Value>(),
        })
    }

    fn attributes(&self, thread: &Thread) -> Value {
        let repo = &self.forge.repos[&thread.repo];
        let fields = json!({
            "id": thread.id, "iid": thread.number, "title": thread.title,
            "description": thread.body,
            "state": state_of(thread), "author_id": thread.author, "url": self.thread_page(thread),
            "created_at": self.hook_time(thread.created),
            "updated_at": self.hook_time(thread.updated),
        });
        let Some(request) = &thread.request else {
            return extend(fields, json!({ "project_id": repo.id }));
        };
        let source = self.forge.repos.get(&request.source_repo);
        let head = repo.git.commit(request.head());
        let more = json!({
            "source_branch": request.source, "source_project_id": request.source_repo,
            "source": source.map(|repo| self.hook_project(repo)),
            "target_branch": request.target, "target_project_id": repo.id,
            "target": self.hook_project(repo),
            "last_commit": head.map(|commit| self.hook_commit(repo, &commit)),
            "merge_commit_sha": thread.merged().map(|merged| &merged.merge_commit),
            "merge_status": "unchecked", "work_in_progress": request.draft,
        });
        self.with_recent(extend(fields, more), json!({ "draft": request.draft }))
    }

    fn thread_event(&self, thread: &Thread, step: &Step) -> Option<Value> {
        let kind = if thread.request.is_some() { "merge_request" } else { "issue" };
        let required = self.forge.repos[&thread.repo].needs_approvals;
        let given = || thread.request().reviews.len();
        let (mut attributes, mut changes) = (self.attributes(thread), json!({}));
        attributes["action"] = match step {
            Step::Opened => "open",
            Step::Closed => "close",
            Step::Reopened => "reopen",
            Step::Merged => "merge",
            Step::Reviewed(_) if given() < required => "approval",
            Step::Reviewed(_) => "approved",
            Step::Dismissed(_) if required > 0 && given() + 1 != required => "unapproval",
            Step::Dismissed(_) => "unapproved",
            Step::NewHead { before, .. } => {
                attributes["oldrev"] = json!(before);
                "update"
            }
            Step::Edited { title, body, target } => {
                for (name, old) in
                    [("title", title), ("description", body), ("target_branch", target)]
                {
                    if old.is_some() {
                        changes[name] = json!({ "previous": old, "current": attributes[name] });
                    }
                }
                "update"
            }
            Step::Commented(note) => return Some(self.note_event(thread, kind, note, "create")),
            Step::CommentEdited { comment, .. } if !self.forge.options.legacy => {
                return Some(self.note_event(thread, kind, comment, "update"));
            }
            _ => return None,
        }
        .into();
        Some(json!({
            "object_kind": kind, "event_type": kind, "user": self.hook_user(self.viewer),
            "object_attributes": attributes, "changes": changes, "labels": [],
        }))
    }

    /// Its `user` is the note's author, whoever edited it.
    fn note_event(&self, thread: &Thread, kind: &str, note: &Comment, action: &str) -> Value {
        let attributes = json!({
            "id": note.id, "note": note.body, "author_id": note.author, "project_id": thread.repo,
            "noteable_id": thread.id, "noteable_type": noteable_type(thread), "system": false,
            "created_at": self.hook_time(note.created), "updated_at": self.hook_time(note.updated),
            "url": format!("{}#note_{}", self.thread_page(thread), note.id),
        });
        json!({
            "object_kind": "note", "event_type": "note", "user": self.hook_user(note.author),
            "project_id": thread.repo, kind: self.attributes(thread),
            "object_attributes": self.with_recent(attributes, json!({ "action": action })),
        })
    }
}
