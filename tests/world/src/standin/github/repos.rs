//! A repository's settings, forks, collaborators and branches.

use serde_json::{Value, json};

use super::view::{View, permissions, role_name};
use super::{Api, error, invalid, not_found};
use crate::standin::core::{Level, Protection, Repo};
use crate::standin::http::{Outcome, Reply, created, encode, extend, no_content, ok, strings};

impl Api<'_> {
    pub(super) fn repository(&mut self, path: &[&str]) -> Outcome {
        let (id, repo) = (self.repo().id, self.repo());
        match (self.method(), path) {
            ("GET", []) => ok(self.view().full_repo(repo)),
            ("GET", ["installation"]) => Err(super::apps::no_jwt()),
            ("GET", ["forks"]) => self.list_repos(|fork| fork.forked_from == Some(id)),
            ("POST", ["forks"]) => self.fork(),
            ("GET", ["branches"]) => {
                let branches: Vec<_> = repo.branches().collect();
                self.list(&branches, |view, (name, sha)| json!({
                    "name": name, "protected": repo.protected.contains_key(*name),
                    "commit": { "sha": sha, "url": format!("{}/commits/{sha}", view.urls(repo).0) },
                }))
            }
            ("GET", ["branches", name @ .., "protection"]) if !name.is_empty() => {
                self.require(Level::Admin)?;
                let protection = self.view().protection(repo, &name.join("/"));
                ok(protection.ok_or_else(|| error(404, "Branch not protected"))?)
            }
            ("GET", ["branches", name @ ..]) => {
                let branch = self.view().branch(repo, &name.join("/"));
                ok(branch.ok_or_else(|| error(404, "Branch not found"))?)
            }
            ("GET", ["collaborators", ..]) if !self.has(Level::Write) => {
                Err(error(403, "Must have push access to view collaborator permission."))
            }
            ("GET", ["collaborators"]) => {
                let users = self.forge.users.values().filter(|user| !user.is_app()).map(|u| u.id);
                let users: Vec<_> =
                    users.filter(|&u| self.forge.level(u, id) > Level::None).collect();
                self.list(&users, |view, &user| view.collaborator(repo, user))
            }
            ("GET", ["collaborators", login]) => {
                match self.forge.level(self.user_named(login)?, id) {
                    Level::None => Err(not_found()),
                    _ => no_content(),
                }
            }
            ("GET", ["collaborators", login, "permission"]) => {
                let user = self.forge.find_user(login);
                let user = user.ok_or_else(|| error(404, &format!("{login} is not a user")))?;
                let user = self.view().collaborator(repo, user);
                let role = &user["role_name"];
                let permission = if role == "maintain" { json!("write") } else { role.clone() };
                ok(json!({ "permission": permission, "role_name": role, "user": user }))
            }
            _ => self.administer(path),
        }
    }

    fn administer(&mut self, path: &[&str]) -> Outcome {
        self.require(Level::Admin)?;
        let id = self.repo().id;
        match (self.method(), path) {
            ("PATCH", []) => {
                if let Some(branch) = self.call.text("default_branch") {
                    let missing = || invalid("Repository", "default_branch", "no such branch");
                    self.repo().branch(branch).ok_or_else(missing)?;
                    self.forge.set_default_branch(id, branch)?;
                }
                self.apply_settings(id);
                ok(self.view().full_repo(self.repo()))
            }
            ("DELETE", []) => {
                self.forge.delete_repo(id, self.user);
                no_content()
            }
            ("PUT", ["collaborators", login]) => {
                let (user, level) = (self.user_named(login)?, self.granted_level(Level::Write)?);
                self.forge.repo_mut(id).members.insert(user, level);
                no_content()
            }
            ("DELETE", ["collaborators", login]) => {
                let user = self.user_named(login)?;
                self.forge.repo_mut(id).members.remove(&user);
                no_content()
            }
            ("PUT", ["branches", name @ .., "protection"]) => {
                let (name, rules) = (name.join("/"), &self.call.json["required_status_checks"]);
                self.repo().branch(&name).ok_or_else(|| error(404, "Branch not found"))?;
                let mut checks = strings(&rules["contexts"]).unwrap_or_default();
                let more = rules["checks"].as_array().into_iter().flatten();
                checks.extend(more.filter_map(|check| Some(check["context"].as_str()?.to_owned())));
                let protection = Protection { push: Level::Admin, merge: Level::Write, checks };
                self.forge.repo_mut(id).protected.insert(name.clone(), protection);
                ok(json!(self.view().protection(self.repo(), &name)))
            }
            ("DELETE", ["branches", name @ .., "protection"]) => {
                self.forge.repo_mut(id).protected.remove(&name.join("/"));
                no_content()
            }
            _ => Err(not_found()),
        }
    }

    pub(super) fn create_repo(&mut self, owner: u64) -> Outcome {
        let id = self.forge.add_repo(owner, self.required("name")?, None);
        let id = id.map_err(|why| invalid("Repository", "name", format!("name {why}")))?;
        self.forge.repo_mut(id).private = false;
        self.apply_settings(id);
        if self.call.flag("auto_init") == Some(true) {
            self.forge.add_readme(id, self.user)?;
        }
        created(self.view().full_repo(&self.forge.repos[&id]))
    }

    fn apply_settings(&mut self, id: u64) {
        let (call, description) = (self.call, self.optional("description"));
        let repo = self.forge.repo_mut(id);
        let hidden = call.text("visibility").map(|visibility| visibility != "public");
        repo.private = hidden.or(call.flag("private")).unwrap_or(repo.private);
        repo.has_issues = call.flag("has_issues").unwrap_or(repo.has_issues);
        repo.archived = call.flag("archived").unwrap_or(repo.archived);
        repo.description = description.or(repo.description.take());
    }

    fn fork(&mut self) -> Outcome {
        let owner =
            self.call.text("organization").map_or(Ok(self.user), |o| self.owner_named(o))?;
        if self.forge.level_in(self.user, owner) < Level::Write {
            return Err(error(403, "You cannot fork this repository to the selected destination."));
        }
        let (parent, name) = (Some(self.repo().id), self.repo().name().to_owned());
        let known = self.forge.repos.values().find(|r| r.owner == owner && r.forked_from == parent);
        let id = match known {
            Some(fork) => fork.id,
            None => {
                let fork =
                    self.forge.add_repo(owner, self.call.text("name").unwrap_or(&name), parent);
                fork.map_err(|why| invalid("Repository", "name", format!("name {why}")))?
            }
        };
        Ok(Reply::json(202, self.view().full_repo(&self.forge.repos[&id])))
    }
}

impl View<'_> {
    fn collaborator(&self, repo: &Repo, user: u64) -> Value {
        let everyone = if repo.private { Level::None } else { Level::Read };
        let level = self.forge.level(user, repo.id).max(everyone);
        let role = json!({ "role_name": role_name(level), "permissions": permissions(level) });
        extend(self.user(user), role)
    }

    fn branch(&self, repo: &Repo, name: &str) -> Option<Value> {
        let (commit, (url, html)) = (repo.git.commit(repo.branch(name)?)?, self.urls(repo));
        let url = format!("{url}/branches/{}", encode(name));
        Some(json!({
            "name": name, "commit": self.commit(repo, &commit),
            "_links": { "self": url, "html": format!("{html}/tree/{}", encode(name)) },
            "protected": repo.protected.contains_key(name),
            "protection": self.protection(repo, name).unwrap_or(json!({ "enabled": false })),
            "protection_url": format!("{url}/protection"),
        }))
    }

    fn protection(&self, repo: &Repo, name: &str) -> Option<Value> {
        let contexts = &repo.protected.get(name)?.checks;
        let url = format!("{}/branches/{}/protection", self.urls(repo).0, encode(name));
        let checks = contexts.iter().map(|context| json!({ "context": context, "app_id": null }));
        Some(json!({
            "url": url, "enabled": true,
            "required_status_checks": {
                "url": format!("{url}/required_status_checks"), "strict": false,
                "contexts_url": format!("{url}/required_status_checks/contexts"),
                "contexts": contexts, "checks": checks.collect::<Value>(),
            },
        }))
    }
}
