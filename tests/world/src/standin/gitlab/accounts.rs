//! The version, users, groups, members and lists of projects.

use serde_json::json;

use super::view::time;
use super::{Api, bad_parameter, error, forbidden, invalid, missing, no_route, not_found, number};
use crate::standin::core::{Group, Level, Members, Repo, Scope};
use crate::standin::http::{Outcome, created, no_content, ok};

impl Api<'_> {
    pub(super) fn accounts(&mut self, path: &[&str]) -> Outcome {
        let (forge, view) = (&*self.forge, self.view());
        match (self.method(), path) {
            ("GET", ["version"]) => {
                let number = if self.is_legacy() { "13.12.15" } else { "18.5.0" };
                let version = format!("{number}{}", if forge.options.paid { "-ee" } else { "" });
                let fields = json!({ "version": version, "revision": "0000000" });
                ok(view.with_recent(fields, json!({ "enterprise": forge.options.paid })))
            }
            ("GET", ["user"]) => ok(view.profile(self.user)),
            ("GET", ["personal_access_tokens", "self"]) if !self.is_legacy() => ok(json!({
                "id": self.user, "user_id": self.user, "name": "token", "scopes": ["api"],
                "active": true, "revoked": false, "expires_at": null,
                "created_at": time(forge.started),
            })),
            ("GET", ["users"]) => {
                let named = self.call.text("username").map(|login| forge.find_user(login));
                let wanted = |id: &&u64| {
                    let has_email = self.call.allows("search", &forge.users[id].email());
                    named.is_none_or(|named| named == Some(**id))
                        && (has_email || self.is_sought(forge.path_of(**id)))
                };
                self.list(&forge.users.keys().filter(wanted).collect::<Vec<_>>(), |v, id| {
                    v.user(**id)
                })
            }
            ("GET", ["users", user]) => ok(view.user(self.user_named(user)?)),
            ("GET", ["users", user, "projects"]) => {
                let user = self.user_named(user)?;
                self.list_projects(|repo| repo.owner == user)
            }
            ("GET", ["namespaces"]) => {
                let all = forge.groups.keys().chain([&self.user]).copied();
                let joined = all.filter(|&id| forge.level_in(self.user, id) > Level::None);
                let ids: Vec<_> = joined.filter(|&id| self.is_sought(forge.path_of(id))).collect();
                self.list(&ids, |view, &id| view.namespace(id))
            }
            ("GET", ["namespaces", name]) => ok(view.namespace(self.namespace_named(name)?)),
            ("GET", ["projects"]) => self.list_projects(|_| true),
            ("POST", ["projects"]) => self.create_project(),
            ("GET", ["groups"]) => self.list_groups(|_| true),
            ("POST", ["groups"]) => self.create_group(),
            (_, ["groups", name, rest @ ..]) => self.group(self.group_named(name)?, rest),
            (_, ["hooks", ..]) if !forge.users[&self.user].is_admin() => Err(forbidden()),
            (_, ["hooks", rest @ ..]) => self.hooks(Scope::System, rest),
            _ => Err(no_route()),
        }
    }

    fn is_sought(&self, name: &str) -> bool {
        self.call
            .text("search")
            .is_none_or(|part| name.to_lowercase().contains(&part.to_lowercase()))
    }

    fn user_named(&self, name: &str) -> Outcome<u64> {
        let by_id = name.parse().ok().filter(|id| self.forge.users.contains_key(id));
        by_id.or_else(|| self.forge.find_user(name)).ok_or_else(|| missing("User"))
    }

    pub(super) fn group_named(&self, name: &str) -> Outcome<u64> {
        let by_id = name.parse().ok().filter(|id| self.forge.groups.contains_key(id));
        let group = by_id.or_else(|| self.forge.find_group(name));
        group
            .filter(|&id| self.forge.level_in(self.user, id) > Level::None)
            .ok_or_else(|| missing("Group"))
    }

    pub(super) fn namespace_named(&self, name: &str) -> Outcome<u64> {
        self.group_named(name).or_else(|_| self.user_named(name)).map_err(|_| missing("Namespace"))
    }

    pub(super) fn list_projects(&self, wanted: impl Fn(&Repo) -> bool) -> Outcome {
        let joined = self.call.flag("membership").filter(|&only| only).map(|_| Level::Guest as u64);
        let least = self.call.number("min_access_level").or(joined).unwrap_or(0);
        let fits = |repo: &&Repo| {
            wanted(repo)
                && self.forge.can_see(self.user, repo.id)
                && self.forge.level(self.user, repo.id) as u64 >= least
                && self.call.flag("archived").is_none_or(|archived| archived == repo.archived)
                && self.call.number("id_after").is_none_or(|id| repo.id > id)
                && self.is_sought(repo.name())
        };
        let mut repos: Vec<_> = self.forge.repos.values().filter(fits).collect();
        if matches!(self.call.text("order_by"), Some("name" | "path")) {
            repos.sort_by_key(|repo| repo.name());
        }
        self.list(&self.sorted(repos), |view, repo| view.project(repo))
    }

    fn list_groups(&self, wanted: impl Fn(&Group) -> bool) -> Outcome {
        let joined = |group: &&Group| self.forge.level_in(self.user, group.id) > Level::None;
        let groups = self.forge.groups.values().filter(joined);
        let groups: Vec<_> = groups.filter(|g| wanted(g) && self.is_sought(&g.path)).collect();
        self.list(&groups, |view, group| view.namespace(group.id))
    }

    fn create_group(&mut self) -> Outcome {
        let (name, slug) = (self.required("name")?, self.required("path")?);
        let parent = self
            .call
            .number("parent_id")
            .map(|id| self.group_named(&id.to_string()))
            .transpose()?;
        if parent.is_some_and(|parent| self.forge.level_in(self.user, parent) < Level::Maintain) {
            return Err(forbidden());
        }
        let path = parent.map_or(slug.into(), |id| format!("{}/{slug}", self.forge.path_of(id)));
        if slug.contains('/')
            || self.forge.find_group(&path).or(self.forge.find_user(&path)).is_some()
        {
            return Err(invalid("path", "has already been taken, or is not valid"));
        }
        let id = self.forge.add_group(parent, slug, name);
        self.forge.group_mut(id).members.insert(self.user, Level::Admin);
        created(self.view().namespace(id))
    }

    fn group(&mut self, id: u64, path: &[&str]) -> Outcome {
        let is_below = |owner| self.forge.lineage(owner).any(|group| group.id == id);
        match (self.method(), path) {
            ("GET", []) => ok(self.view().namespace(id)),
            ("GET", ["subgroups"]) => self.list_groups(|group| group.parent == Some(id)),
            ("GET", ["descendant_groups"]) => self.list_groups(|g| g.id != id && is_below(g.id)),
            ("GET", ["projects"]) if self.call.flag("include_subgroups") == Some(true) => {
                self.list_projects(|repo| is_below(repo.owner))
            }
            ("GET", ["projects"]) => self.list_projects(|repo| repo.owner == id),
            (_, ["members", rest @ ..]) => self.members(id, rest),
            (_, ["hooks", rest @ ..]) if self.forge.options.paid => {
                let is_owner = self.forge.level_in(self.user, id) == Level::Admin;
                if is_owner { self.hooks(Scope::Group(id), rest) } else { Err(forbidden()) }
            }
            _ => Err(no_route()),
        }
    }

    /// The members of a project or a group. Only `all` has those who inherit.
    pub(super) fn members(&mut self, id: u64, path: &[&str]) -> Outcome {
        let forge = &*self.forge;
        let (inherits, path) =
            path.strip_prefix(&["all"]).map_or((false, path), |rest| (true, rest));
        let direct =
            forge.repos.get(&id).map_or_else(|| &forge.groups[&id].members, |r| &r.members);
        let whole = |user| {
            if self.repo.is_some() { forge.level(user, id) } else { forge.level_in(user, id) }
        };
        let member = |user: u64| {
            let level = if inherits { whole(user) } else { *direct.get(&user)? };
            (level > Level::None && forge.users.contains_key(&user))
                .then(|| self.view().member(user, level))
        };
        match (self.method(), path) {
            ("GET", []) => {
                let is_sought = |id: &&u64| {
                    self.call.text("query").is_none_or(|q| forge.path_of(**id).contains(q))
                };
                let members: Vec<_> =
                    forge.users.keys().filter(is_sought).filter_map(|&id| member(id)).collect();
                self.list(&members, |_, member| member.clone())
            }
            ("GET", [user]) => ok(member(number(user)?).ok_or_else(not_found)?),
            _ if inherits => Err(no_route()),
            _ if whole(self.user) < Level::Maintain => Err(forbidden()),
            ("POST", []) => {
                let user = self
                    .call
                    .number("user_id")
                    .map(|id| id.to_string())
                    .or(self.optional("username"));
                let user =
                    self.user_named(&user.ok_or_else(|| bad_parameter("user_id is missing"))?)?;
                if member(user).is_some() {
                    return Err(error(409, "Member already exists"));
                }
                let level = self.granted_level("access_level", None)?;
                self.members_mut(id).insert(user, level);
                created(self.view().member(user, level))
            }
            (_, [user]) if member(number(user)?).is_none() => Err(not_found()),
            ("PUT", [user]) => {
                let (user, level) = (number(user)?, self.granted_level("access_level", None)?);
                self.members_mut(id).insert(user, level);
                ok(self.view().member(user, level))
            }
            ("DELETE", [user]) => {
                self.members_mut(id).remove(&number(user)?);
                no_content()
            }
            _ => Err(no_route()),
        }
    }

    fn members_mut(&mut self, id: u64) -> &mut Members {
        match self.repo {
            Some(repo) => &mut self.forge.repo_mut(repo).members,
            None => &mut self.forge.group_mut(id).members,
        }
    }

    pub(super) fn granted_level(&self, name: &str, default: Option<Level>) -> Outcome<Level> {
        let levels =
            [Level::None, Level::Guest, Level::Read, Level::Write, Level::Maintain, Level::Admin];
        let asked = self.call.number(name);
        let level =
            asked.map_or(default, |asked| levels.into_iter().find(|&level| level as u64 == asked));
        level.ok_or_else(|| bad_parameter(&format!("{name} does not have a valid value")))
    }
}
