//! The hooks that GitHub sends.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::view::{View, node, time};
use crate::standin::core::{
    Comment, Event, Forge, INSTALLATION_ID, Repo, Step, Thread, Webhook, What,
};
use crate::standin::git::{Commit, Signature, ZEROS};
use crate::standin::http::extend;
use crate::standin::{Sent, keys};

const MOST_COMMITS: usize = 2_048;

/// What a hook is sent for an event, if anything.
pub(in crate::standin) fn announce(forge: &Forge, hook: &Webhook, event: &Event) -> Option<Sent> {
    let view = View { forge, web: &forge.url, viewer: event.actor, version: None };
    let repo = forge.repos.get(&event.repo);
    let (name, mut payload) = match &event.what {
        What::Ping { .. } => (
            "ping",
            json!({ "zen": "Keep it simple.", "hook_id": hook.id, "hook": view.hook(hook) }),
        ),
        What::Push { name, before, after, .. } => {
            let pusher = &forge.users[&event.actor];
            let pusher = json!({ "pusher": { "name": pusher.login, "email": pusher.email() } });
            ("push", extend(push(&view, repo?, name, before, after), pusher))
        }
        What::Thread(thread, step) => thread_event(&view, forge.threads.get(thread)?, step)?,
    };
    if name != "ping" && !hook.wants(name) {
        return None;
    }
    payload["sender"] = view.user(event.actor);
    if let Some(repo) = repo {
        payload["repository"] = view.repo(repo);
        // In a push alone, these two times are numbers.
        if name == "push" {
            payload["repository"]["created_at"] = repo.created.as_second().into();
            payload["repository"]["pushed_at"] = repo.pushed.as_second().into();
        }
    }
    if repo.is_none_or(|repo| repo.owner == forge.org) {
        payload["organization"] = view.org(forge.org);
    }
    if hook.built_in && forge.app.is_some() {
        payload["installation"] =
            json!({ "id": INSTALLATION_ID, "node_id": node(INSTALLATION_ID) });
    }

    let (mut body, mut kind) = (payload.to_string(), "application/json");
    if hook.form {
        body =
            form_urlencoded::Serializer::new(String::new()).append_pair("payload", &body).finish();
        kind = "application/x-www-form-urlencoded";
    }
    let mut headers = BTreeMap::from([
        ("content-type".into(), kind.into()),
        ("user-agent".into(), "GitHub-Hookshot/standin".into()),
        ("x-github-event".into(), name.into()),
        ("x-github-delivery".into(), keys::uuid()),
        ("x-github-hook-id".into(), hook.id.to_string()),
    ]);
    if let Some(secret) = &hook.secret {
        let signature = hex::encode(keys::hmac_sha256(secret.as_bytes(), body.as_bytes()));
        headers.insert("x-hub-signature-256".into(), format!("sha256={signature}"));
    }
    Some(Sent { event: name.into(), headers, body, status: None })
}

fn push(view: &View, repo: &Repo, name: &str, before: &str, after: &str) -> Value {
    let (created, deleted) = (before == ZEROS, after == ZEROS);
    let others =
        repo.refs.iter().filter(|(other, _)| *other != name && other.starts_with("refs/heads/"));
    let known = if created { others.map(|(_, sha)| &**sha).collect() } else { vec![before] };
    let commits = repo.git.range(&known, after);
    let commits = commits.iter().take(MOST_COMMITS).map(|commit| pushed_commit(view, repo, commit));
    json!({
        "ref": name, "before": before, "after": after, "created": created, "deleted": deleted,
        "forced": !created && !deleted && !repo.git.contains(after, before), "base_ref": null,
        "compare": format!("{}/compare/{}...{}", view.urls(repo).1, &before[..12], &after[..12]),
        "commits": commits.collect::<Value>(),
        "head_commit": repo.git.commit(after).map(|commit| pushed_commit(view, repo, &commit)),
    })
}

fn pushed_commit(view: &View, repo: &Repo, commit: &Commit) -> Value {
    let changes = repo.git.changes_of(commit);
    let paths = |status| {
        changes.iter().filter(|c| c.status() == status).map(|c| &*c.path).collect::<Value>()
    };
    let person = |person: &Signature| json!({ "name": person.name, "email": person.email });
    json!({
        "id": commit.sha, "tree_id": commit.tree, "distinct": true,
        "message": commit.message.trim_end(), "timestamp": time(commit.committer.at),
        "url": format!("{}/commit/{}", view.urls(repo).1, commit.sha),
        "author": person(&commit.author), "committer": person(&commit.committer),
        "added": paths("added"), "removed": paths("removed"), "modified": paths("modified"),
    })
}

fn thread_event(view: &View, thread: &Thread, step: &Step) -> Option<(&'static str, Value)> {
    let own = |action: &str, more: Value| {
        let (name, subject) = match thread.request {
            Some(_) => (
                "pull_request",
                json!({ "number": thread.number, "pull_request": view.full_pull(thread) }),
            ),
            None => ("issues", json!({ "issue": view.issue(thread) })),
        };
        (name, extend(extend(json!({ "action": action }), subject), more))
    };
    let commented = |action: &str, comment: &Comment, more: Value| {
        let fields = json!({
            "action": action, "issue": view.issue(thread), "comment": view.comment(thread, comment),
        });
        ("issue_comment", extend(fields, more))
    };
    let reviewed = |action: &str, review| {
        let mut review = view.review(thread, review);
        review["state"] = review["state"].as_str().map(str::to_lowercase).into();
        let fields =
            json!({ "action": action, "review": review, "pull_request": view.pull(thread) });
        ("pull_request_review", fields)
    };
    Some(match step {
        Step::Opened => own("opened", Value::Null),
        Step::Closed | Step::Merged => own("closed", Value::Null),
        Step::Reopened => own("reopened", Value::Null),
        Step::Draft(true) => own("converted_to_draft", Value::Null),
        Step::Draft(false) => own("ready_for_review", Value::Null),
        Step::NewHead { before, after } => {
            own("synchronize", json!({ "before": before, "after": after }))
        }
        Step::Edited { title, body, target } => {
            let texts = [("title", title), ("body", body)].into_iter();
            let mut changes: Value = texts
                .filter_map(|(name, old)| Some((name, json!({ "from": old.as_ref()? }))))
                .collect();
            if let Some(target) = target {
                let sha = view.forge.repos[&thread.repo].branch(target).unwrap_or(ZEROS);
                changes["base"] = json!({ "ref": { "from": target }, "sha": { "from": sha } });
            }
            own("edited", json!({ "changes": changes }))
        }
        Step::Commented(comment) => commented("created", comment, Value::Null),
        Step::CommentEdited { comment, before } => {
            commented("edited", comment, json!({ "changes": { "body": { "from": before } } }))
        }
        Step::CommentDeleted(comment) => commented("deleted", comment, Value::Null),
        Step::Reviewed(review) => reviewed("submitted", review),
        Step::Dismissed(review) => reviewed("dismissed", review),
        Step::Queued { name, sha } => {
            let repo = &view.forge.repos[&thread.repo];
            let commit = repo.git.commit(sha)?;
            let group = json!({
                "head_sha": sha, "head_ref": name, "base_sha": commit.parents.first(),
                "base_ref": format!("refs/heads/{}", thread.request().target),
                "head_commit": pushed_commit(view, repo, &commit),
            });
            ("merge_group", json!({ "action": "checks_requested", "merge_group": group }))
        }
    })
}
