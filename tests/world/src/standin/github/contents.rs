//! Files, commits and comparisons.

use std::sync::Arc;

use serde_json::{Value, json};

use super::view::View;
use super::{Api, error, not_found};
use crate::standin::core::{Level, Repo, Thread};
use crate::standin::git::{Commit, Entry};
use crate::standin::http::{Outcome, Reply, decode_base64, encode, extend, ok};
use crate::standin::keys::base64_lines;

const MOST_COMMITS: usize = 250;
const MOST_FILES: usize = 300;
const MOST_IN_FOLDER: usize = 1_000;
const LARGEST_INLINE: usize = 1 << 20;

impl Api<'_> {
    pub(super) fn contents(&mut self, path: &[&str]) -> Outcome {
        let (repo, view) = (self.repo(), self.view());
        match (self.method(), path) {
            ("GET", ["tarball", name @ ..]) => self.archive_link("tar.gz", &name.join("/")),
            ("GET", ["zipball", name @ ..]) => self.archive_link("zip", &name.join("/")),
            ("GET", ["readme"]) => self.read_file("README.md"),
            ("GET", ["contents", file @ ..]) => self.read_file(&file.join("/")),
            ("PUT" | "DELETE", ["contents", file @ ..]) => self.write_file(&file.join("/")),
            ("GET", ["compare", range @ ..]) => self.compare(&range.join("/")),
            ("GET", ["commits", ..]) if repo.refs.is_empty() => {
                Err(error(409, "Git Repository is empty."))
            }
            ("GET", ["commits"]) => {
                let head =
                    repo.resolve(self.call.text("sha").unwrap_or("HEAD")).ok_or_else(not_found)?;
                let mut commits = repo.git.range(&[], &head.sha);
                commits.reverse();
                self.list(&commits, |view, commit| view.commit(repo, commit))
            }
            ("GET", ["commits", sha, "pulls"]) => {
                let requests = self.requests_with(&self.commit_named(sha)?.sha);
                self.list(&requests, |view, thread| view.pull(thread))
            }
            ("GET", ["commits", name @ ..]) => {
                let commit = self.commit_named(&name.join("/"))?;
                if self.call.header("accept").is_some_and(|accept| accept.ends_with(".sha")) {
                    return Ok(Reply::bytes(200, "application/vnd.github.sha", &*commit.sha));
                }
                let changes = repo.git.changes_of(&commit);
                let files =
                    changes.iter().take(MOST_FILES).map(|c| view.file(repo, &commit.sha, c));
                ok(extend(view.commit(repo, &commit), json!({ "files": files.collect::<Value>() })))
            }
            _ => Err(not_found()),
        }
    }

    pub(super) fn commit_named(&self, name: &str) -> Outcome<Arc<Commit>> {
        let missing = || error(422, &format!("No commit found for SHA: {name}"));
        self.repo().resolve(name).ok_or_else(missing)
    }

    /// The merged requests that brought a commit; off the default branch, open ones too.
    fn requests_with(&self, sha: &str) -> Vec<&Thread> {
        let repo = self.repo();
        let landed = repo.resolve("HEAD").is_some_and(|tip| repo.git.contains(&tip.sha, sha));
        let has_it = |thread: &&Thread| {
            let own = || thread.request().version().commits(&repo.git).iter().any(|c| c.sha == sha);
            match thread.merged() {
                Some(merged) => merged.tip == sha || own(),
                None => thread.is_open() && !landed && own(),
            }
        };
        self.forge.requests_of(repo.id).filter(has_it).collect()
    }

    fn compare(&self, range: &str) -> Outcome {
        let (repo, view) = (self.repo(), self.view());
        let (base, head) = range.split_once("...").ok_or_else(not_found)?;
        let side = |name| {
            let (repo, name) = self.in_network(name)?;
            repo.resolve(name)
        };
        let (base, head) = side(base).zip(side(head)).ok_or_else(not_found)?;
        let apart =
            || error(404, &format!("No common ancestor between {} and {}.", base.sha, head.sha));
        let merge_base = repo.git.merge_base(&base.sha, &head.sha).ok_or_else(apart)?;
        let ahead = repo.git.range(&[&base.sha], &head.sha);
        let behind = repo.git.range(&[&head.sha], &base.sha).len();
        let status = match (ahead.len(), behind) {
            (0, 0) => "identical",
            (_, 0) => "ahead",
            (0, _) => "behind",
            _ => "diverged",
        };
        let mut changes = repo.git.changes(Some(&merge_base.sha), &head.sha);
        changes.truncate(if self.call.number("page").unwrap_or(1) > 1 { 0 } else { MOST_FILES });
        let (url, html) = view.urls(repo);
        let html = format!("{html}/compare/{}", encode(range));
        let files = changes.iter().map(|change| view.file(repo, &head.sha, change));
        let summary = json!({
            "url": format!("{url}/compare/{}", encode(range)), "html_url": html,
            "permalink_url": html,
            "diff_url": format!("{html}.diff"), "patch_url": format!("{html}.patch"),
            "base_commit": view.commit(repo, &base),
            "merge_base_commit": view.commit(repo, &merge_base),
            "status": status, "ahead_by": ahead.len(), "behind_by": behind,
            "total_commits": ahead.len(),
            "files": files.collect::<Value>(),
        });
        let wrap = |commits| extend(summary, json!({ "commits": commits }));
        if self.call.text("page").or(self.call.text("per_page")).is_some() {
            return self.list_in(&ahead, |view, commit| view.commit(repo, commit), wrap);
        }
        let newest = &ahead[ahead.len().saturating_sub(MOST_COMMITS)..];
        ok(wrap(newest.iter().map(|commit| view.commit(repo, commit)).collect()))
    }

    /// Splits `OWNER:BRANCH` into that owner's fork and the branch. A bare name is in this one.
    pub(super) fn in_network<'n>(&self, name: &'n str) -> Option<(&Repo, &'n str)> {
        let Some((owner, branch)) = name.split_once(':') else { return Some((self.repo(), name)) };
        let (id, owner) = (self.repo().id, self.owner_named(owner).ok()?);
        let is_related = |repo: &Repo| repo.id == id || repo.forked_from == Some(id);
        let repo =
            self.forge.repos.values().find(|repo| repo.owner == owner && is_related(repo))?;
        Some((repo, branch.rsplit(':').next()?))
    }

    fn read_file(&self, path: &str) -> Outcome {
        let (repo, view) = (self.repo(), self.view());
        let name = self.call.text("ref").unwrap_or(&repo.default_branch);
        let commit = repo.resolve(name).ok_or_else(not_found)?;
        let entry = repo.git.find(&commit.tree, path).ok_or_else(not_found)?;
        if entry.is_tree() {
            let entries = repo.git.list(&entry.sha, &entry.path, false);
            return ok(entries
                .iter()
                .take(MOST_IN_FOLDER)
                .map(|e| view.content(repo, name, e))
                .collect());
        }
        let bytes = repo.git.read(&entry.sha, "blob").unwrap_or_default();
        if self.wants_raw() {
            return Ok(Reply::bytes(200, "application/vnd.github.raw", bytes));
        }
        let content = match bytes.len() {
            0..=LARGEST_INLINE => {
                json!({ "encoding": "base64", "content": base64_lines(&bytes, 60) })
            }
            _ => json!({ "encoding": "none", "content": "" }),
        };
        ok(extend(view.content(repo, name, &entry), content))
    }

    fn write_file(&mut self, path: &str) -> Outcome {
        self.require(Level::Write)?;
        let (repo, id, message) = (self.repo(), self.repo().id, self.required("message")?);
        let branch = self.optional("branch").unwrap_or(repo.default_branch.clone());
        let parent = repo.branch(&branch).and_then(|sha| repo.git.commit(sha));
        if parent.is_none() && !repo.refs.is_empty() {
            return Err(error(404, &format!("Branch {branch} not found")));
        }
        if !self.forge.may_push(self.user, id, &branch) {
            return Err(error(409, "Changes must be made through a pull request."));
        }
        let old = parent.as_ref().and_then(|parent| repo.git.find(&parent.tree, path));
        match &old {
            None if self.method() == "DELETE" => return Err(not_found()),
            Some(old) if old.sha != self.required("sha")? => {
                return Err(error(
                    409,
                    &format!("{path} does not match {}", self.required("sha")?),
                ));
            }
            _ => {}
        }
        let mut new = None;
        if self.method() == "PUT" {
            let bytes = decode_base64(self.required("content")?);
            let bytes = bytes.ok_or_else(|| error(422, "content is not valid Base64"))?;
            new = Some((
                old.as_ref().map_or("100644", |old| &old.mode),
                repo.git.write("blob", &bytes)?,
            ));
        }
        let commit = self.forge.commit(
            id,
            self.user,
            (&branch, parent.as_deref()),
            message,
            vec![(path, new)],
        );
        let commit = commit.map_err(|why| error(422, &why.to_string()))?;
        let (repo, view) = (self.repo(), self.view());
        let content =
            repo.git.find(&commit.tree, path).map(|entry| view.content(repo, &branch, &entry));
        let body = json!({ "content": content, "commit": view.git_commit(repo, &commit) });
        Ok(Reply::json(if old.is_some() { 200 } else { 201 }, body))
    }
}

impl View<'_> {
    fn content(&self, repo: &Repo, name: &str, entry: &Entry) -> Value {
        let ((url, html), path, name) = (self.urls(repo), encode(&entry.path), encode(name));
        let git = format!("{url}/git/{}s/{}", entry.kind(), entry.sha);
        let (url, page) =
            (format!("{url}/contents/{path}?ref={name}"), format!("{html}/blob/{name}/{path}"));
        let file = repo.git.header(&entry.sha).filter(|_| !entry.is_tree());
        json!({
            "type": if entry.is_tree() { "dir" } else { "file" }, "name": entry.name(),
            "path": entry.path, "sha": entry.sha, "size": file.as_ref().map_or(0, |file| file.size),
            "url": url, "git_url": git, "html_url": page,
            "download_url": file.map(|_| format!("{html}/raw/{name}/{path}")),
            "_links": { "self": url, "git": git, "html": page },
        })
    }
}
