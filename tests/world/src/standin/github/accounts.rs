//! Users, the organisation, its teams, and lists of repositories.

use serde_json::json;

use super::view::View;
use super::{Api, error, invalid, not_accessible, not_found};
use crate::standin::core::{Level, Repo, Scope};
use crate::standin::http::{Outcome, created, no_content, ok};

impl Api<'_> {
    pub(super) fn accounts(&mut self, path: &[&str]) -> Outcome {
        let forge = &*self.forge;
        match (self.method(), path) {
            ("GET", ["meta"]) => ok(json!({ "verifiable_password_authentication": false })),
            (_, ["user", ..]) if self.is_app() => Err(not_accessible(true)),
            ("GET", ["user"]) => ok(self.view().profile(self.user)),
            ("GET", ["user", "orgs"]) => {
                let joined =
                    Some(forge.org).filter(|&org| forge.level_in(self.user, org) > Level::None);
                self.list(joined.as_slice(), |view, &org| view.org(org))
            }
            ("GET", ["user", "repos"]) => {
                self.list_repos(|repo| forge.level(self.user, repo.id) > Level::None)
            }
            ("POST", ["user", "repos"]) => self.create_repo(self.user),
            ("GET", ["users", login]) => ok(self.view().profile(self.owner_named(login)?)),
            ("GET", ["users", login, "repos"]) => {
                let owner = self.owner_named(login)?;
                self.list_repos(|repo| repo.owner == owner && !repo.private)
            }
            ("GET", ["installation", "repositories"]) if self.is_app() => {
                let repos: Vec<_> = forge.repos.values().filter(|r| r.owner == forge.org).collect();
                let wrap = |page| {
                    json!({
                        "total_count": repos.len(), "repository_selection": "all",
                        "repositories": page,
                    })
                };
                self.list_in(&repos, |view, repo| view.repo(repo), wrap)
            }
            ("GET", ["installation", "repositories"]) => {
                Err(error(403, "You must authenticate with an installation access token."))
            }
            (_, ["app", ..] | ["orgs" | "users", _, "installation"]) => Err(super::apps::no_jwt()),
            (_, ["orgs", name, rest @ ..]) => {
                let org = forge.find_group(name).ok_or_else(not_found)?;
                self.organisation(org, rest)
            }
            _ => Err(not_found()),
        }
    }

    pub(super) fn owner_named(&self, login: &str) -> Outcome<u64> {
        self.forge.find_group(login).map_or_else(|| self.user_named(login), Ok)
    }

    pub(super) fn list_repos(&self, wanted: impl Fn(&Repo) -> bool) -> Outcome {
        let visible = |repo: &&Repo| wanted(repo) && self.forge.can_see(self.user, repo.id);
        let mut repos: Vec<_> = self.forge.repos.values().filter(visible).collect();
        let sort = self.call.text("sort").unwrap_or("created");
        match sort {
            "full_name" => repos.sort_by_key(|repo| repo.path.to_lowercase()),
            "pushed" => repos.sort_by_key(|repo| repo.pushed),
            _ => {}
        }
        if self.call.text("direction").map_or(sort != "full_name", |way| way == "desc") {
            repos.reverse();
        }
        self.list(&repos, |view, repo| view.repo(repo))
    }

    fn organisation(&mut self, org: u64, path: &[&str]) -> Outcome {
        let (forge, level) = (&*self.forge, self.forge.level_in(self.user, org));
        let members = forge.groups[&org].members.keys().copied();
        let members: Vec<_> = members.filter(|user| !forge.users[user].is_app()).collect();
        match (self.method(), path) {
            ("GET", []) => ok(self.view().org(org)),
            ("GET", ["repos"]) => self.list_repos(|repo| repo.owner == org),
            _ if level == Level::None => Err(not_found()),
            ("POST", ["repos"]) if level >= Level::Write => self.create_repo(org),
            ("GET", ["members"]) => self.list(&members, |view, &user| view.user(user)),
            ("GET", ["members", login]) if members.contains(&self.user_named(login)?) => {
                no_content()
            }
            (_, ["hooks", rest @ ..]) if level == Level::Admin => {
                self.hooks(Scope::Group(org), rest)
            }
            _ if self.call.is_write() && level < Level::Admin => {
                Err(error(403, "You must be an admin of this organization."))
            }
            ("GET", ["teams"]) => {
                let teams: Vec<_> =
                    forge.groups.values().filter(|g| g.parent == Some(org)).collect();
                self.list(&teams, |view, team| view.team(team))
            }
            ("POST", ["teams"]) => {
                let name = self.required("name")?;
                let slug = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
                if self.team(org, &slug).is_ok() {
                    return Err(invalid("Team", "name", "Name must be unique for this org"));
                }
                let team = self.forge.add_group(Some(org), &slug, name);
                created(self.view().team(&self.forge.groups[&team]))
            }
            (_, ["teams", slug, rest @ ..]) => self.teams(self.team(org, slug)?, rest),
            _ => Err(not_found()),
        }
    }

    fn team(&self, org: u64, slug: &str) -> Outcome<u64> {
        self.forge.find_group(&format!("{}/{slug}", self.forge.path_of(org))).ok_or_else(not_found)
    }

    fn teams(&mut self, id: u64, path: &[&str]) -> Outcome {
        let team = &self.forge.groups[&id];
        let url = format!("{}{}", self.call.web, self.call.path);
        let membership = json!({ "url": url, "role": "member", "state": "active" });
        match (self.method(), path) {
            ("GET", []) => ok(self.view().team(team)),
            ("GET", ["members"]) => {
                let members: Vec<_> = team.members.keys().copied().collect();
                self.list(&members, |view: &View, &user| view.user(user))
            }
            ("GET", ["memberships", login])
                if team.members.contains_key(&self.user_named(login)?) =>
            {
                ok(membership)
            }
            ("PUT", ["memberships", login]) => {
                let user = self.user_named(login)?;
                self.forge.group_mut(id).members.insert(user, Level::Read);
                ok(membership)
            }
            ("DELETE", ["memberships", login]) => {
                let user = self.user_named(login)?;
                self.forge.group_mut(id).members.remove(&user);
                no_content()
            }
            ("PUT", ["repos", owner, name]) => {
                let repo =
                    self.forge.find_repo(&format!("{owner}/{name}")).ok_or_else(not_found)?;
                let level = self.granted_level(Level::Read)?;
                self.forge.repo_mut(repo).members.insert(id, level);
                no_content()
            }
            _ => Err(not_found()),
        }
    }

    pub(super) fn granted_level(&self, default: Level) -> Outcome<Level> {
        match self.call.text("permission") {
            None => Ok(default),
            Some("pull" | "triage") => Ok(Level::Read),
            Some("push") => Ok(Level::Write),
            Some("maintain") => Ok(Level::Maintain),
            Some("admin") => Ok(Level::Admin),
            Some(_) => Err(invalid("Repository", "permission", "permission is not a role")),
        }
    }
}
