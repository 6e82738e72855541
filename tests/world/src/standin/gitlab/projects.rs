//! A project's settings, forks, protected branches and events.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::view::{View, time};
use super::{Api, error, forbidden, invalid, no_route, not_found};
use crate::standin::core::{Event, Level, Protection, Step, What};
use crate::standin::git::ZEROS;
use crate::standin::http::{Outcome, Reply, created, extend, no_content, ok};

impl Api<'_> {
    pub(super) fn project(&mut self, path: &[&str]) -> Outcome {
        let (id, repo) = (self.repo().id, self.repo());
        match (self.method(), path) {
            ("GET", []) => ok(self.view().project(repo)),
            ("GET", ["forks"]) => self.list_projects(|fork| fork.forked_from == Some(id)),
            ("POST", ["fork"]) => self.fork(),
            ("GET", ["events"]) => self.events(),
            ("GET", ["protected_branches"]) => self
                .list(&repo.protected.iter().collect::<Vec<_>>(), |_, (name, rule)| {
                    protection(name, rule)
                }),
            ("GET", ["protected_branches", name]) => {
                ok(protection(name, repo.protected.get(*name).ok_or_else(not_found)?))
            }
            ("GET", _) => Err(no_route()),
            _ => self.administer(id, path),
        }
    }

    fn administer(&mut self, id: u64, path: &[&str]) -> Outcome {
        self.require(Level::Maintain)?;
        match (self.method(), path) {
            ("PUT", []) => {
                self.apply_settings(id)?;
                ok(self.view().project(self.repo()))
            }
            ("DELETE", []) => {
                self.require(Level::Admin)?;
                self.forge.delete_repo(id, self.user);
                Ok(error(202, "202 Accepted"))
            }
            ("POST", [verb @ ("archive" | "unarchive")]) => {
                self.forge.repo_mut(id).archived = *verb == "archive";
                created(self.view().project(self.repo()))
            }
            ("POST", ["share"]) => {
                let group =
                    self.group_named(&self.call.number("group_id").unwrap_or(0).to_string())?;
                let level = self.granted_level("group_access", None)?;
                self.forge.repo_mut(id).members.insert(group, level);
                created(json!({ "project_id": id, "group_id": group, "group_access": level as u8 }))
            }
            ("POST", ["protected_branches"]) => {
                // Level 0 lets no one in; here that is all but the owners.
                let level = |name| {
                    let level = self.granted_level(name, Some(Level::Maintain))?;
                    Outcome::Ok(if level == Level::None { Level::Admin } else { level })
                };
                let (push, merge) = (level("push_access_level")?, level("merge_access_level")?);
                let (name, rule) =
                    (self.required("name")?, Protection { push, merge, checks: Vec::new() });
                let shown = protection(name, &rule);
                self.forge.repo_mut(id).protected.insert(name.into(), rule);
                created(shown)
            }
            ("DELETE", ["protected_branches", name]) => {
                self.forge.repo_mut(id).protected.remove(*name).ok_or_else(not_found)?;
                no_content()
            }
            _ => Err(no_route()),
        }
    }

    /// Where a new project goes: the namespace that the call names, or the user's own.
    fn destination(&self) -> Outcome<u64> {
        let id = self.call.number("namespace_id").or(self.call.number("namespace"));
        let name = id
            .map(|id| id.to_string())
            .or(self.optional("namespace_path"))
            .or(self.optional("namespace"));
        let owner = name.map_or(Ok(self.user), |name| self.namespace_named(&name))?;
        if self.forge.level_in(self.user, owner) < Level::Write {
            Err(forbidden())
        } else {
            Ok(owner)
        }
    }

    pub(super) fn create_project(&mut self) -> Outcome {
        let name = self.required("path").or_else(|_| self.required("name"))?.replace(' ', "-");
        let id = self
            .forge
            .add_repo(self.destination()?, &name, None)
            .map_err(|why| invalid("path", why))?;
        self.apply_settings(id)?;
        if self.call.flag("initialize_with_readme") == Some(true) {
            self.forge.add_readme(id, self.user)?;
        }
        created(self.view().project(&self.forge.repos[&id]))
    }

    fn apply_settings(&mut self, id: u64) -> Outcome<()> {
        let (call, description, paid) =
            (self.call, self.optional("description"), self.forge.options.paid);
        if let Some(branch) = call.text("default_branch") {
            let repo = &self.forge.repos[&id];
            if !repo.refs.is_empty() && repo.branch(branch).is_none() {
                return Err(invalid("base", format!("branch '{branch}' does not exist")));
            }
            self.forge.set_default_branch(id, branch)?;
        }
        let repo = self.forge.repo_mut(id);
        repo.description = description.or(repo.description.take());
        repo.private = call.text("visibility").map_or(repo.private, |seen| seen == "private");
        repo.has_issues = call.flag("issues_enabled").unwrap_or(repo.has_issues);
        repo.fast_forward = call.text("merge_method").map_or(repo.fast_forward, |way| way == "ff");
        repo.needs_pipeline =
            call.flag("only_allow_merge_if_pipeline_succeeds").unwrap_or(repo.needs_pipeline);
        if let Some(count) = call.number("approvals_before_merge").filter(|_| paid) {
            repo.needs_approvals = count as usize;
        }
        Ok(())
    }

    fn fork(&mut self) -> Outcome {
        let (parent, name) =
            (self.repo().id, self.optional("path").unwrap_or(self.repo().name().into()));
        let taken = |why: anyhow::Error| Reply { status: 409, ..invalid("path", why) };
        let id = self.forge.add_repo(self.destination()?, &name, Some(parent)).map_err(taken)?;
        created(self.view().project(&self.forge.repos[&id]))
    }

    fn events(&self) -> Outcome {
        // `after` and `before` are dates, and neither day is included.
        let day = |at: jiff::Timestamp| {
            at.as_second().div_euclid(SignedDuration::from_hours(24).as_secs())
        };
        let (after, before) = (self.time("after")?.map(day), self.time("before")?.map(day));
        let in_time = |at| after.is_none_or(|d| day(at) > d) && before.is_none_or(|d| day(at) < d);
        let view = self.view();
        let events =
            self.forge.events.iter().filter(|e| Some(e.repo) == self.repo && in_time(e.at));
        let events = events.filter_map(|event| view.event(event)).filter(|(action, event)| {
            let target = event["target_type"].as_str().unwrap_or_default();
            let wanted = self.call.text("target_type").map(|kind| kind.replace('_', ""));
            self.call.allows("action", action)
                && wanted.is_none_or(|kind| kind.eq_ignore_ascii_case(target))
        });
        self.list(&self.sorted(events.collect()), |_, (_, event)| event.clone())
    }
}

fn protection(name: &str, rule: &Protection) -> Value {
    json!({
        "name": name, "push_access_levels": [{ "access_level": rule.push as u8 }],
        "merge_access_levels": [{ "access_level": rule.merge as u8 }],
    })
}

impl View<'_> {
    /// An event, after the name by which it is filtered. Edits leave none.
    fn event(&self, event: &Event) -> Option<(&'static str, Value)> {
        let (action, name, target) = match &event.what {
            What::Push { name, before, after, .. } => {
                let (verb, action) = match (before == ZEROS, after == ZEROS) {
                    (true, _) => ("pushed new", "created"),
                    (_, true) => ("deleted", "removed"),
                    _ => ("pushed to", "pushed"),
                };
                let [from, to] = [before, after].map(|sha| Some(sha).filter(|sha| *sha != ZEROS));
                let data = json!({
                    "action": action, "commit_from": from, "commit_to": to,
                    "ref_type": if name.starts_with("refs/tags/") { "tag" } else { "branch" },
                    "ref": name.splitn(3, '/').last(),
                });
                ("pushed", verb, json!({ "push_data": data }))
            }
            What::Thread(thread, step) => {
                let thread = self.forge.threads.get(thread)?;
                let target = json!({
                    "target_id": thread.id, "target_iid": thread.number,
                    "target_title": thread.title,
                    "target_type": super::notes::noteable_type(thread),
                });
                match step {
                    Step::Opened => ("created", "opened", target),
                    Step::Closed => ("closed", "closed", target),
                    Step::Reopened => ("reopened", "opened", target),
                    Step::Merged => ("merged", "accepted", target),
                    Step::Reviewed(_) => ("approved", "approved", target),
                    Step::Commented(note) => {
                        let note = thread.comment(note.id)?;
                        let fields = json!({
                            "target_id": note.id, "target_iid": note.id, "target_type": "Note",
                            "note": self.note(thread, note),
                        });
                        ("commented", "commented on", extend(target, fields))
                    }
                    _ => return None,
                }
            }
            What::Ping { .. } => return None,
        };
        let fields = json!({
            "id": event.id, "project_id": event.repo, "action_name": name,
            "created_at": time(event.at),
            "author": self.user(event.actor), "author_id": event.actor,
            "author_username": self.forge.path_of(event.actor),
            "target_id": null, "target_iid": null, "target_type": null, "target_title": null,
        });
        Some((action, extend(fields, target)))
    }
}
