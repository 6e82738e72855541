//! GitHub's JSON for people, repositories and commits.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::standin::core::{Forge, Group, Level, Repo, last_part};
use crate::standin::git::{Change, Commit, Signature};
use crate::standin::http::{encode, extend};

/// Each is `NAME_url`, and what it adds to the account's address.
const USER_LINKS: &str = "followers=followers following=following{/other_user} \
    gists=gists{/gist_id} starred=starred{/owner}{/repo} subscriptions=subscriptions \
    organizations=orgs repos=repos events=events{/privacy} received_events=received_events";
const ORG_LINKS: &str = "repos=repos events=events hooks=hooks issues=issues \
    members=members{/member} public_members=public_members{/member}";
const REPO_LINKS: &str = "archive={archive_format}{/ref} assignees=assignees{/user} \
    blobs=git/blobs{/sha} branches=branches{/branch} collaborators=collaborators{/collaborator} \
    comments=comments{/number} commits=commits{/sha} compare=compare/{base}...{head} \
    contents=contents/{+path} contributors=contributors deployments=deployments \
    downloads=downloads events=events forks=forks git_commits=git/commits{/sha} \
    git_refs=git/refs{/sha} git_tags=git/tags{/sha} hooks=hooks \
    issue_comment=issues/comments{/number} issue_events=issues/events{/number} \
    issues=issues{/number} keys=keys{/key_id} labels=labels{/name} languages=languages \
    merges=merges milestones=milestones{/number} \
    notifications=notifications{?since,all,participating} pulls=pulls{/number} \
    releases=releases{/id} stargazers=stargazers statuses=statuses/{sha} subscribers=subscribers \
    subscription=subscription tags=tags teams=teams trees=git/trees{/sha}";

pub(super) struct View<'a> {
    pub forge: &'a Forge,
    pub web: &'a str,
    pub viewer: u64,
    /// The API version that was asked for.
    pub version: Option<&'a str>,
}

/// GitHub's times are whole seconds.
pub(super) fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub(super) fn node(id: impl ToString) -> String {
    STANDARD.encode(id.to_string())
}

pub(super) fn role_name(level: Level) -> &'static str {
    match level {
        Level::None => "none",
        Level::Guest | Level::Read => "read",
        Level::Write => "write",
        Level::Maintain => "maintain",
        Level::Admin => "admin",
    }
}

pub(super) fn permissions(level: Level) -> Value {
    json!({
        "admin": level >= Level::Admin, "maintain": level >= Level::Maintain,
        "push": level >= Level::Write, "triage": level >= Level::Write, "pull": true,
    })
}

fn link_fields(url: &str, links: &str) -> Value {
    let pairs = links.split(' ').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, path)| (format!("{name}_url"), format!("{url}/{path}"))).collect()
}

impl View<'_> {
    pub(super) fn api(&self, path: &str) -> String {
        format!("{}/api/v3/{path}", self.web)
    }

    /// The addresses of a repository in the API and on the web.
    pub(super) fn urls(&self, repo: &Repo) -> (String, String) {
        (self.api(&format!("repos/{}", repo.path)), format!("{}/{}", self.web, repo.path))
    }

    /// A user, or an organisation where it stands for one.
    pub(super) fn user(&self, id: u64) -> Value {
        let (login, user) = (self.forge.path_of(id), self.forge.users.get(&id));
        let kind = user.map_or("Organization", |user| if user.is_app() { "Bot" } else { "User" });
        let url = self.api(&format!("users/{}", encode(login)));
        let fields = json!({
            "login": login, "id": id, "node_id": node(id), "type": kind, "url": url,
            "avatar_url": format!("{}/avatars/u/{id}", self.web), "gravatar_id": "",
            "html_url": format!("{}/{}", self.web, encode(login)),
            "site_admin": user.is_some_and(|user| user.is_admin()),
        });
        extend(fields, link_fields(&url, USER_LINKS))
    }

    pub(super) fn profile(&self, id: u64) -> Value {
        let started = time(self.forge.started);
        let fields = json!({
            "name": self.forge.path_of(id), "email": self.forge.users.get(&id).map(|u| u.email()),
            "bio": null, "blog": "", "company": null, "hireable": null, "location": null,
            "followers": 0, "following": 0, "public_gists": 0, "public_repos": 0,
            "created_at": started, "updated_at": started,
        });
        extend(self.user(id), fields)
    }

    pub(super) fn org(&self, id: u64) -> Value {
        let (login, started) = (self.forge.path_of(id), time(self.forge.started));
        let url = self.api(&format!("orgs/{login}"));
        let fields = json!({
            "login": login, "name": login, "id": id, "node_id": node(id), "type": "Organization",
            "url": url, "html_url": format!("{}/{login}", self.web), "description": null,
            "avatar_url": format!("{}/avatars/u/{id}", self.web),
            "has_organization_projects": false, "has_repository_projects": false,
            "public_repos": 0, "public_gists": 0, "followers": 0, "following": 0,
            "created_at": started, "updated_at": started, "archived_at": null,
        });
        extend(fields, link_fields(&url, ORG_LINKS))
    }

    pub(super) fn team(&self, team: &Group) -> Value {
        let (org, slug) = (team.parent.unwrap_or(self.forge.org), last_part(&team.path));
        let path = format!("orgs/{}/teams/{slug}", self.forge.path_of(org));
        let (url, started) = (self.api(&path), time(self.forge.started));
        json!({
            "id": team.id, "node_id": node(team.id), "name": team.name, "slug": slug, "url": url,
            "html_url": format!("{}/{path}", self.web), "description": null, "parent": null,
            "members_url": format!("{url}/members{{/member}}"), "members_count": team.members.len(),
            "repositories_url": format!("{url}/repos"), "repos_count": 0, "permission": "pull",
            "privacy": "closed", "type": "organization", "organization": self.org(org),
            "created_at": started, "updated_at": started,
        })
    }

    pub(super) fn repo(&self, repo: &Repo) -> Value {
        let (url, html) = self.urls(repo);
        let forks = self.forge.repos.values().filter(|r| r.forked_from == Some(repo.id)).count();
        let open = self.forge.threads_of(repo.id).filter(|thread| thread.is_open()).count();
        let names = json!({
            "id": repo.id, "node_id": node(repo.id), "name": repo.name(), "full_name": repo.path,
            "owner": self.user(repo.owner), "description": repo.description, "url": url,
            "html_url": html, "svn_url": html, "clone_url": format!("{html}.git"),
            "git_url": format!("git://localhost/{}.git", repo.path), "mirror_url": null,
            "ssh_url": format!("git@localhost:{}.git", repo.path), "homepage": null,
            "created_at": time(repo.created), "updated_at": time(repo.created),
            "pushed_at": time(repo.pushed), "language": null, "license": null, "topics": [],
        });
        let settings = json!({
            "private": repo.private, "visibility": if repo.private { "private" } else { "public" },
            "fork": repo.forked_from.is_some(), "default_branch": repo.default_branch,
            "archived": repo.archived, "disabled": false, "has_issues": repo.has_issues,
            "has_downloads": false, "has_projects": false, "has_wiki": false, "has_pages": false,
            "has_discussions": false, "allow_merge_commit": true, "allow_squash_merge": true,
            "allow_rebase_merge": true, "allow_forking": true,
            "permissions": permissions(self.forge.level(self.viewer, repo.id)),
        });
        let counts = json!({
            "forks": forks, "forks_count": forks, "network_count": forks, "size": repo.refs.len(),
            "open_issues": open, "open_issues_count": open, "stargazers_count": 0, "watchers": 0,
            "watchers_count": 0, "subscribers_count": 0,
        });
        [settings, counts, link_fields(&url, REPO_LINKS)].into_iter().fold(names, extend)
    }

    pub(super) fn full_repo(&self, repo: &Repo) -> Value {
        let mut full = self.repo(repo);
        if let Some(parent) = repo.forked_from.and_then(|id| self.forge.repos.get(&id)) {
            full =
                extend(full, json!({ "parent": self.repo(parent), "source": self.repo(parent) }));
        }
        if self.forge.groups.contains_key(&repo.owner) {
            full["organization"] = self.user(repo.owner);
        }
        full
    }

    pub(super) fn association(&self, user: u64, repo: &Repo) -> &'static str {
        match (self.forge.level_in(user, repo.owner), self.forge.level(user, repo.id)) {
            _ if user == repo.owner => "OWNER",
            (_, Level::None) => "NONE",
            (Level::None, _) => "COLLABORATOR",
            _ => "MEMBER",
        }
    }

    /// A commit as the Git database shows it.
    pub(super) fn git_commit(&self, repo: &Repo, commit: &Commit) -> Value {
        let ((url, html), sha) = (self.urls(repo), &commit.sha);
        let person =
            |p: &Signature| json!({ "name": p.name, "email": p.email, "date": time(p.at) });
        let parent = |sha: &String| {
            json!({
                "sha": sha, "url": format!("{url}/git/commits/{sha}"),
                "html_url": format!("{html}/commit/{sha}"),
            })
        };
        let fields = json!({
            "node_id": node(sha), "message": commit.message.trim_end(),
            "author": person(&commit.author), "committer": person(&commit.committer),
            "tree": { "sha": commit.tree, "url": format!("{url}/git/trees/{}", commit.tree) },
            "parents": commit.parents.iter().map(parent).collect::<Value>(),
            "verification": {
                "verified": false, "reason": "unsigned", "signature": null, "payload": null,
                "verified_at": null,
            },
        });
        extend(parent(sha), fields)
    }

    pub(super) fn commit(&self, repo: &Repo, commit: &Commit) -> Value {
        let (url, html) = self.urls(repo);
        let account = |person: &Signature| {
            let user = self.forge.users.values().find(|user| user.email() == person.email);
            user.map(|user| self.user(user.id))
        };
        let link = |sha: &String| {
            json!({
                "sha": sha, "url": format!("{url}/commits/{sha}"),
                "html_url": format!("{html}/commit/{sha}"),
            })
        };
        let mut inner = extend(self.git_commit(repo, commit), json!({ "comment_count": 0 }));
        if let Some(inner) = inner.as_object_mut() {
            inner.retain(|key, _| !matches!(&**key, "sha" | "node_id" | "html_url" | "parents"));
        }
        let fields = json!({
            "node_id": node(&commit.sha), "commit": inner,
            "comments_url": format!("{url}/commits/{}/comments", commit.sha),
            "author": account(&commit.author), "committer": account(&commit.committer),
            "parents": commit.parents.iter().map(link).collect::<Value>(),
        });
        extend(link(&commit.sha), fields)
    }

    pub(super) fn file(&self, repo: &Repo, head: &str, change: &Change) -> Value {
        let ((url, html), path) = (self.urls(repo), encode(&change.path));
        let (additions, deletions) = repo.git.line_counts(change);
        json!({
            "sha": change.after.as_ref().or(change.before.as_ref()), "filename": change.path,
            "status": change.status(), "additions": additions, "deletions": deletions,
            "changes": additions + deletions, "blob_url": format!("{html}/blob/{head}/{path}"),
            "raw_url": format!("{html}/raw/{head}/{path}"),
            "contents_url": format!("{url}/contents/{path}?ref={head}"),
        })
    }
}
