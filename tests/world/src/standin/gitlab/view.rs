//! GitLab's JSON for people, groups, projects and commits.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::standin::core::{Forge, Level, Repo, last_part};
use crate::standin::git::{Change, Commit};
use crate::standin::http::extend;

pub(super) const MOST_FILES: usize = 1_000;

pub(super) struct View<'a> {
    pub forge: &'a Forge,
    pub web: &'a str,
    pub viewer: u64,
}

pub(super) fn time(at: Timestamp) -> String {
    format!("{at:.3}")
}

impl View<'_> {
    /// Adds fields that 13.12 did not have.
    pub(super) fn with_recent(&self, fields: Value, recent: Value) -> Value {
        if self.forge.options.legacy { fields } else { extend(fields, recent) }
    }

    pub(super) fn page_of(&self, path: &str) -> String {
        format!("{}/{path}", self.web)
    }

    pub(super) fn user(&self, id: u64) -> Value {
        let login = &self.forge.users[&id].login;
        json!({
            "id": id, "username": login, "name": login, "state": "active", "avatar_url": null,
            "web_url": self.page_of(login),
        })
    }

    pub(super) fn profile(&self, id: u64) -> Value {
        let user = &self.forge.users[&id];
        let fields = json!({
            "email": user.email(), "bot": user.is_bot, "is_admin": user.is_admin(),
            "namespace_id": id, "created_at": time(self.forge.started),
        });
        extend(self.user(id), fields)
    }

    pub(super) fn member(&self, id: u64, level: Level) -> Value {
        extend(self.user(id), json!({ "access_level": level as u8, "expires_at": null }))
    }

    /// A group, or a user's own namespace.
    pub(super) fn namespace(&self, id: u64) -> Value {
        let (path, group) = (self.forge.path_of(id), self.forge.groups.get(&id));
        json!({
            "id": id, "name": group.map_or(path, |group| &group.name), "path": last_part(path),
            "kind": if group.is_some() { "group" } else { "user" }, "full_path": path,
            "full_name": path.replace('/', " / "),
            "parent_id": group.and_then(|group| group.parent),
            "visibility": "private", "description": "", "avatar_url": null,
            "web_url": self.page_of(path), "created_at": time(self.forge.started),
        })
    }

    pub(super) fn project(&self, repo: &Repo) -> Value {
        let parent = repo.forked_from.and_then(|id| self.forge.repos.get(&id));
        let access =
            |level: Level| (level > Level::None).then(|| json!({ "access_level": level as u8 }));
        let own = repo.members.get(&self.viewer).copied().unwrap_or(Level::None);
        let settings = json!({
            "visibility": if repo.private { "private" } else { "public" },
            "archived": repo.archived,
            "empty_repo": repo.refs.is_empty(), "issues_enabled": repo.has_issues,
            "merge_requests_enabled": true,
            "import_status": if parent.is_some() { "finished" } else { "none" },
            "merge_method": if repo.fast_forward { "ff" } else { "merge" },
            "only_allow_merge_if_pipeline_succeeds": repo.needs_pipeline,
            "permissions": {
                "project_access": access(own),
                "group_access": access(self.forge.level_in(self.viewer, repo.owner)),
            },
        });
        let mut project = extend(self.simple_project(repo), settings);
        if let Some(parent) = parent {
            project["forked_from_project"] = self.simple_project(parent);
        }
        project
    }

    fn simple_project(&self, repo: &Repo) -> Value {
        let url = self.page_of(&repo.path);
        let threads = self.forge.threads_of(repo.id).map(|thread| thread.updated);
        // An empty project had no default branch in 13.12.
        let has_branch = !(self.forge.options.legacy && repo.refs.is_empty());
        json!({
            "id": repo.id, "name": repo.name(), "path": repo.name(),
            "description": repo.description,
            "path_with_namespace": repo.path, "name_with_namespace": repo.path.replace('/', " / "),
            "default_branch": has_branch.then_some(&repo.default_branch), "web_url": url,
            "http_url_to_repo": format!("{url}.git"), "avatar_url": null, "tag_list": [],
            "ssh_url_to_repo": format!("git@localhost:{}.git", repo.path),
            "namespace": self.namespace(repo.owner), "created_at": time(repo.created),
            "last_activity_at": time(threads.fold(repo.pushed, Timestamp::max)),
        })
    }

    pub(super) fn commit(&self, repo: &Repo, commit: &Commit) -> Value {
        let offset = |at| time(at).replace('Z', "+00:00");
        let (author, committer) = (&commit.author, &commit.committer);
        json!({
            "id": commit.sha, "short_id": commit.sha[..8], "parent_ids": commit.parents,
            "title": commit.title(), "message": commit.message, "created_at": offset(committer.at),
            "author_name": author.name, "author_email": author.email,
            "authored_date": offset(author.at), "committer_name": committer.name,
            "committer_email": committer.email, "committed_date": offset(committer.at),
            "web_url": self.page_of(&format!("{}/-/commit/{}", repo.path, commit.sha)),
        })
    }

    pub(super) fn commits(&self, repo: &Repo, commits: &[std::sync::Arc<Commit>]) -> Value {
        commits.iter().map(|commit| self.commit(repo, commit)).collect()
    }

    /// A changed file, without its patch, as GitLab shows one that it has collapsed.
    pub(super) fn diff(&self, change: &Change) -> Value {
        json!({
            "old_path": change.path, "new_path": change.path, "new_file": change.before.is_none(),
            "deleted_file": change.after.is_none(), "renamed_file": false, "diff": "",
            "a_mode": change.modes[0], "b_mode": change.modes[1],
        })
    }

    /// As many changed files as GitLab shows.
    pub(super) fn diffs(&self, changes: &[Change]) -> Value {
        changes.iter().take(MOST_FILES).map(|change| self.diff(change)).collect()
    }
}
