//! Branches, trees, blobs, archives, commits and comparisons.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::view::{MOST_FILES, View};
use super::{Api, bad_parameter, error, forbidden, missing, no_route};
use crate::standin::core::{Repo, Thread};
use crate::standin::git::{Commit, Entry};
use crate::standin::http::{Outcome, Reply, created, extend, no_content, ok};

impl Api<'_> {
    pub(super) fn repository(&mut self, path: &[&str]) -> Outcome {
        let (repo, view) = (self.repo(), self.view());
        let blob = |sha| repo.git.read(sha, "blob").ok_or_else(|| missing("Blob"));
        match (self.method(), path) {
            ("GET", ["branches"]) => {
                let part = self.call.text("search").unwrap_or_default();
                let sought = |name: &str| {
                    part.strip_prefix('^').map_or(name.contains(part), |p| name.starts_with(p))
                };
                let branches: Vec<_> = repo.branches().filter(|(name, _)| sought(name)).collect();
                self.list(&branches, |view, (name, _)| json!(view.branch(repo, name)))
            }
            ("GET", ["branches", name]) => {
                ok(view.branch(repo, name).ok_or_else(|| missing("Branch"))?)
            }
            ("POST", ["branches"]) => {
                let (name, start) = (self.required("branch")?, self.required("ref")?);
                if repo.branch(name).is_some() {
                    return Err(error(400, "Branch already exists"));
                }
                let start =
                    repo.resolve(start).ok_or_else(|| error(400, "Invalid reference name"))?;
                self.move_branch(name, Some(&start.sha))?;
                created(json!(self.view().branch(self.repo(), name)))
            }
            ("DELETE", ["branches", name]) => {
                repo.branch(name).ok_or_else(|| missing("Branch"))?;
                self.move_branch(name, None)?;
                no_content()
            }
            ("GET", ["tree"]) => self.tree(),
            ("GET", ["blobs", sha, "raw"]) => Ok(Reply::bytes(200, "text/plain", blob(sha)?)),
            ("GET", ["blobs", sha]) => {
                // Text that is not UTF-8 is taken for Latin-1 and converted; only `raw` is exact.
                let mut bytes = blob(sha)?;
                if !bytes.contains(&0) && str::from_utf8(&bytes).is_err() {
                    bytes = bytes.into_iter().map(char::from).collect::<String>().into();
                }
                let content = STANDARD.encode(&bytes);
                ok(json!({
                    "sha": sha, "size": bytes.len(), "encoding": "base64", "content": content,
                }))
            }
            ("GET", [name]) if name.starts_with("archive") => self.archive(name),
            ("GET", ["merge_base"]) => {
                let [one, other] = self.call.list("refs[]")[..] else {
                    return Err(error(400, "Provide at least 2 refs"));
                };
                let find = |name| {
                    repo.resolve(name)
                        .ok_or_else(|| error(400, format!("Could not find ref: {name}")))
                };
                let base = repo.git.merge_base(&find(one)?.sha, &find(other)?.sha);
                ok(view.commit(repo, &*base.ok_or_else(|| missing("Merge Base"))?))
            }
            ("GET", ["compare"]) => self.compare(),
            ("GET", ["commits"]) => {
                let head = repo.resolve(self.call.text("ref_name").unwrap_or("HEAD"));
                let mut commits =
                    head.map(|head| repo.git.range(&[], &head.sha)).unwrap_or_default();
                commits.reverse();
                self.list(&commits, |view, commit| view.commit(repo, commit))
            }
            ("GET", ["commits", name, rest @ ..]) => self.commit(&*self.commit_named(name)?, rest),
            ("POST", ["commits"]) => self.commit_actions(),
            (_, ["files", file, rest @ ..]) => self.files(file, rest),
            _ => Err(no_route()),
        }
    }

    pub(super) fn commit_named(&self, name: &str) -> Outcome<Arc<Commit>> {
        self.repo().resolve(name).ok_or_else(|| missing("Commit"))
    }

    fn move_branch(&mut self, name: &str, sha: Option<&str>) -> Outcome<()> {
        let id = self.repo().id;
        if !self.forge.may_push(self.user, id, name) {
            return Err(forbidden());
        }
        self.forge
            .set_branch(id, self.user, name, sha)
            .map_err(|_| error(400, "Branch name is invalid"))
    }

    fn tree(&self) -> Outcome {
        let repo = self.repo();
        let commit =
            repo.resolve(self.call.text("ref").unwrap_or("HEAD")).ok_or_else(|| missing("Tree"))?;
        let folder = repo.git.find(&commit.tree, self.call.text("path").unwrap_or_default());
        let recursive = self.call.flag("recursive").unwrap_or(false);
        let mut entries = match folder.filter(Entry::is_tree) {
            Some(folder) => repo.git.list(&folder.sha, &folder.path, recursive),
            None if self.is_legacy() => Vec::new(),
            None => return Err(missing("invalid revision or path")),
        };
        entries.sort_by_key(|entry| (!entry.is_tree(), entry.kind()));
        let show = |entry: &Entry| {
            json!({
                "id": entry.sha, "name": entry.name(), "type": entry.kind(), "path": entry.path,
                "mode": entry.mode,
            })
        };
        match self.call.text("pagination").filter(|_| !self.is_legacy()) {
            None | Some("legacy") => self.list(&entries, |_, entry| show(entry)),
            Some("none") if recursive => ok(entries.iter().map(show).collect()),
            Some("none") => {
                Err(bad_parameter("recursive cannot be \"false\" when pagination is \"none\""))
            }
            Some("keyset") => {
                let token = |entry: &Entry| STANDARD.encode(&entry.path);
                let last = self
                    .call
                    .text("page_token")
                    .map(|t| entries.iter().position(|e| token(e) == t));
                let start = last.map_or(Some(0), |last| Some(last? + 1));
                let rest = &entries[start.ok_or_else(|| error(400, "page_token is invalid"))?..];
                let (page, more) = rest.split_at(self.page(0).size.min(rest.len()));
                let reply = Reply::json(200, page.iter().map(show).collect());
                Ok(match page.last().filter(|_| !more.is_empty()) {
                    Some(last) => {
                        let next = self.call.url_with("page_token", &token(last));
                        reply.with("link", format!("<{next}>; rel=\"next\""))
                    }
                    None => reply,
                })
            }
            Some(_) => Err(bad_parameter("pagination does not have a valid value")),
        }
    }

    fn archive(&self, name: &str) -> Outcome {
        let format = match name {
            "archive" | "archive.tar.gz" | "archive.tgz" => "tar.gz",
            "archive.tar" => "tar",
            "archive.zip" => "zip",
            _ => return Err(no_route()),
        };
        let (repo, asked) =
            (self.repo(), self.call.text("sha").unwrap_or(&self.repo().default_branch));
        let commit = repo.resolve(asked).ok_or_else(|| missing("File"))?;
        // 13.12 had no `path`, and ignores it.
        let path = self.call.text("path").filter(|path| !path.is_empty() && !self.is_legacy());
        repo.git.find(&commit.tree, path.unwrap_or_default()).ok_or_else(|| missing("File"))?;
        let parts = [Some(repo.name()), Some(asked), Some(&commit.sha), path];
        let top = parts.into_iter().flatten().collect::<Vec<_>>().join("-").replace('/', "-");
        Ok(Reply::bytes(
            200,
            "application/octet-stream",
            repo.git.archive(&commit.sha, format, &top, path)?,
        ))
    }

    fn compare(&self) -> Outcome {
        let (repo, view) = (self.repo(), self.view());
        let side = |name| repo.resolve(self.required(name)?).ok_or_else(|| missing("Ref"));
        let (from, to) = (side("from")?, side("to")?);
        let base = repo
            .git
            .merge_base(&from.sha, &to.sha)
            .filter(|_| self.call.flag("straight") != Some(true));
        let changes = repo.git.changes(Some(&base.as_ref().unwrap_or(&from).sha), &to.sha);
        let commits = repo.git.range(&[&from.sha], &to.sha);
        ok(json!({
            "commit": commits.last().map(|commit| view.commit(repo, commit)),
            "commits": view.commits(repo, &commits), "diffs": view.diffs(&changes),
            "compare_timeout": changes.len() > MOST_FILES, "compare_same_ref": from.sha == to.sha,
        }))
    }

    fn commit(&self, commit: &Commit, path: &[&str]) -> Outcome {
        let (repo, view, sha) = (self.repo(), self.view(), &commit.sha);
        match path {
            [] => {
                let pipeline = repo.pipelines.iter().rfind(|pipeline| pipeline.sha == *sha);
                let pipeline = json!(pipeline.map(|pipeline| view.pipeline(repo, pipeline)));
                let fields = json!({
                    "project_id": repo.id, "status": pipeline["status"], "last_pipeline": pipeline,
                });
                ok(extend(view.commit(repo, commit), fields))
            }
            ["diff"] => self.list(&repo.git.changes_of(commit), |view, change| view.diff(change)),
            ["refs"] => {
                let branches: Vec<_> =
                    repo.branches().filter(|(_, head)| repo.git.contains(head, sha)).collect();
                self.list(&branches, |_, (name, _)| json!({ "type": "branch", "name": name }))
            }
            ["merge_requests"] => {
                let has_it = |thread: &&Thread| {
                    let made = thread
                        .merged()
                        .into_iter()
                        .flat_map(|m| [&m.merge_commit, &m.squash_commit]);
                    made.flatten().any(|made| made == sha)
                        || thread
                            .request()
                            .version()
                            .commits(&repo.git)
                            .iter()
                            .any(|c| c.sha == *sha)
                };
                let requests: Vec<_> =
                    self.forge.requests_of(repo.id).rev().filter(has_it).collect();
                self.list(&requests, |view, thread| view.request(thread))
            }
            _ => Err(no_route()),
        }
    }
}

impl View<'_> {
    fn branch(&self, repo: &Repo, name: &str) -> Option<Value> {
        let commit = repo.git.commit(repo.branch(name)?)?;
        Some(json!({
            "name": name, "commit": self.commit(repo, &commit),
            "default": name == repo.default_branch,
            "protected": repo.protected.contains_key(name),
            "can_push": self.forge.may_push(self.viewer, repo.id, name),
            "web_url": self.page_of(&format!("{}/-/tree/{name}", repo.path)),
        }))
    }
}
