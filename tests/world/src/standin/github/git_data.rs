//! The Git database: refs, commits, trees and blobs; and archives, which come from another host.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::view::{View, node};
use super::{Api, error, not_found};
use crate::standin::core::{Forge, Level, Repo};
use crate::standin::gate::{Gate, Visit};
use crate::standin::git::{Edit, Entry};
use crate::standin::http::{
    Call, Outcome, Reply, created, decode_base64, encode, no_content, ok, strings,
};
use crate::standin::keys::{base64_lines, sha256};

/// The path under which the download host serves archives.
pub(in crate::standin) const DOWNLOADS: &str = "/_codeload";

const MOST_ENTRIES: usize = 100_000;
const LARGEST_TREE: usize = 7_000_000;
const LARGEST_BLOB: usize = 100 << 20;
const LINK_SECONDS: i64 = 300;

impl Api<'_> {
    pub(super) fn git_data(&mut self, path: &[&str]) -> Outcome {
        let (repo, view) = (self.repo(), self.view());
        if repo.refs.is_empty() {
            return Err(error(409, "Git Repository is empty."));
        }
        match (self.method(), path) {
            ("GET", ["ref" | "refs", name @ ..]) if repo.refs.contains_key(&full_name(name)) => {
                ok(view.reference(repo, &full_name(name)))
            }
            ("GET", ["refs" | "matching-refs", prefix @ ..]) => {
                let prefix = full_name(prefix);
                let names: Vec<_> = repo.refs.keys().filter(|n| n.starts_with(&prefix)).collect();
                if names.is_empty() && path[0] == "refs" {
                    return Err(not_found());
                }
                self.list(&names, |view, name| view.reference(repo, name))
            }
            ("GET", ["commits", sha]) => {
                ok(view.git_commit(repo, &*repo.git.commit(sha).ok_or_else(not_found)?))
            }
            ("GET", ["trees", name @ ..]) => {
                // Any value turns recursion on, even `0` or `false`.
                ok(self.tree(&name.join("/"), self.call.text("recursive").is_some())?)
            }
            ("GET", ["blobs", sha]) => self.blob(sha),
            _ => self.write_git_data(path),
        }
    }

    fn tree(&self, name: &str, recursive: bool) -> Outcome<Value> {
        let (repo, url) = (self.repo(), self.view().urls(self.repo()).0);
        let (name, folder) = name.split_once(':').unwrap_or((name, ""));
        let commit = repo.resolve(name);
        let root = repo.git.find(commit.as_ref().map_or(name, |commit| &commit.tree), folder);
        let root = root.filter(|root| repo.git.tree(&root.sha).is_some()).ok_or_else(not_found)?;
        // Asked for a commit, GitHub repeats the commit's id rather than give its tree's.
        let sha = commit.filter(|_| folder.is_empty()).map_or(root.sha.clone(), |c| c.sha.clone());

        let lowered = self.forge.faults(&repo.path).tree_cap.filter(|_| recursive);
        let entries = repo.git.list(&root.sha, "", recursive);
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            bytes += entry.path.len() + 28;
            bytes <= LARGEST_TREE
        };
        let show = |entry: &Entry| {
            let (kind, sha) = (entry.kind(), &entry.sha);
            let mut shown =
                json!({ "path": entry.path, "mode": entry.mode, "type": kind, "sha": sha });
            if kind != "commit" {
                shown["url"] = format!("{url}/git/{kind}s/{sha}").into();
            }
            if kind == "blob" {
                shown["size"] = repo.git.header(sha).map_or(0, |header| header.size).into();
            }
            shown
        };
        let kept = entries.iter().take(lowered.unwrap_or(MOST_ENTRIES)).take_while(fits);
        let shown: Vec<_> = kept.map(show).collect();
        let truncated = shown.len() < entries.len();
        let mut tree =
            json!({ "sha": sha, "url": format!("{url}/git/trees/{sha}"), "truncated": truncated });
        tree["tree"] = shown.into();
        Ok(tree)
    }

    fn blob(&self, sha: &str) -> Outcome {
        if sha.len() != 40 {
            return Err(error(422, "The sha parameter must be exactly 40 characters."));
        }
        let bytes = self.repo().git.read(sha, "blob").ok_or_else(not_found)?;
        if bytes.len() > LARGEST_BLOB {
            return Err(error(403, "This API returns blobs up to 100 MB in size."));
        }
        if self.wants_raw() {
            return Ok(Reply::bytes(200, "application/vnd.github.raw", bytes));
        }
        ok(json!({
            "sha": sha, "node_id": node(sha), "size": bytes.len(), "encoding": "base64",
            "url": format!("{}/git/blobs/{sha}", self.view().urls(self.repo()).0),
            "content": base64_lines(&bytes, 60),
        }))
    }

    pub(super) fn wants_raw(&self) -> bool {
        self.call.header("accept").is_some_and(|accept| accept.contains(".raw"))
    }

    fn write_git_data(&mut self, path: &[&str]) -> Outcome {
        self.require(Level::Write)?;
        let (repo, json) = (self.repo(), &self.call.json);
        let unknown = |what: &str| error(422, &format!("{what} does not exist"));
        match (self.method(), path) {
            ("POST", ["refs"]) => {
                let name = self.required("ref")?;
                if repo.refs.contains_key(name) {
                    return Err(error(422, "Reference already exists"));
                }
                self.move_ref(name, Some(self.required("sha")?))?;
                created(self.view().reference(self.repo(), name))
            }
            ("PATCH", ["refs", name @ ..]) => {
                let (name, sha) = (full_name(name), self.required("sha")?);
                let old = repo.refs.get(&name).ok_or_else(|| unknown("Reference"))?;
                if json["force"] != true && !repo.git.contains(sha, old) {
                    return Err(error(422, "Update is not a fast forward"));
                }
                self.move_ref(&name, Some(sha))?;
                ok(self.view().reference(self.repo(), &name))
            }
            ("DELETE", ["refs", name @ ..]) => {
                repo.refs.get(&full_name(name)).ok_or_else(|| unknown("Reference"))?;
                self.move_ref(&full_name(name), None)?;
                no_content()
            }
            ("POST", ["blobs"]) => {
                let content = self.required("content")?;
                let is_encoded = json["encoding"] == "base64";
                let bytes = if is_encoded { decode_base64(content) } else { Some(content.into()) };
                let bytes = bytes.ok_or_else(|| error(422, "content is not valid Base64"))?;
                let sha = repo.git.write("blob", &bytes)?;
                let url = format!("{}/git/blobs/{sha}", self.view().urls(repo).0);
                created(json!({ "sha": sha, "url": url }))
            }
            ("POST", ["trees"]) => {
                let entries =
                    json["tree"].as_array().ok_or_else(|| error(422, "Invalid tree info"))?;
                let edits = entries.iter().map(|entry| edit_of(repo, entry)).collect::<Option<_>>();
                let edits = edits.ok_or_else(|| error(422, "Invalid tree info"))?;
                let base = json["base_tree"].as_str();
                let commit = base.and_then(|sha| repo.git.commit(sha));
                let tree = repo.git.edit(commit.as_ref().map(|c| &*c.tree).or(base), edits);
                created(self.tree(&tree.map_err(|why| error(422, &why.to_string()))?, false)?)
            }
            ("POST", ["commits"]) => {
                let (tree, message) = (self.required("tree")?, self.required("message")?);
                repo.git.tree(tree).ok_or_else(|| unknown("Tree SHA"))?;
                let parents = strings(&json["parents"]).unwrap_or_default();
                let parents: Vec<_> = parents.iter().map(String::as_str).collect();
                if parents.iter().any(|sha| repo.git.commit(sha).is_none()) {
                    return Err(unknown("Parent SHA"));
                }
                let person = self.forge.signature(self.user);
                let commit = repo.git.write_commit(tree, &parents, (&person, &person), message)?;
                created(self.view().git_commit(repo, &commit))
            }
            _ => Err(not_found()),
        }
    }

    fn move_ref(&mut self, name: &str, sha: Option<&str>) -> Outcome<()> {
        let id = self.repo().id;
        let commit = sha.map(|sha| self.repo().git.commit(sha));
        let commit =
            commit.map(|c| c.ok_or_else(|| error(422, "Object does not exist"))).transpose()?;
        let may_move = match name.strip_prefix("refs/heads/") {
            Some(branch) => self.forge.may_push(self.user, id, branch),
            None => name.starts_with("refs/") && !name.starts_with("refs/pull/"),
        };
        if !may_move {
            return Err(error(422, &format!("{name} is protected, or not a valid ref name.")));
        }
        let moved = self.forge.set_ref(id, self.user, name, commit.as_ref().map(|c| &*c.sha));
        moved.map_err(|why| error(422, &why.to_string()))
    }

    pub(super) fn archive_link(&self, format: &str, name: &str) -> Outcome {
        let repo = self.repo();
        let commit =
            repo.resolve(if name.is_empty() { "HEAD" } else { name }).ok_or_else(not_found)?;
        let expires = Timestamp::now().as_second() + LINK_SECONDS;
        let path =
            format!("{DOWNLOADS}/{}/{format}/{}/{}/{expires}", repo.id, commit.sha, self.user);
        let link =
            format!("{}{path}?token={}", self.forge.downloads_url, link_token(self.forge, &path));
        Ok(Reply::empty(302).with("location", link))
    }
}

fn full_name(parts: &[&str]) -> String {
    format!("refs/{}", parts.join("/"))
}

fn edit_of<'a>(repo: &Repo, entry: &'a Value) -> Option<Edit<'a>> {
    let (path, mode) = (entry["path"].as_str()?, entry["mode"].as_str()?);
    let sha = match (entry["content"].as_str(), entry["sha"].as_str()) {
        (Some(content), _) => repo.git.write("blob", content.as_bytes()).ok()?,
        (None, Some(sha)) if mode == "160000" && sha.len() == 40 => sha.into(),
        (None, Some(sha)) => repo.git.header(sha)?.sha,
        (None, None) => return Some((path, None)),
    };
    let modes = ["100644", "100755", "120000", "040000", "160000"];
    modes.contains(&mode).then_some((path, Some((mode, sha))))
}

fn link_token(forge: &Forge, path: &str) -> String {
    sha256(format!("{} {path}", forge.started).as_bytes())
}

/// Serves the address that `tarball` and `zipball` redirect to.
pub(in crate::standin) fn download(forge: &mut Forge, gate: &mut Gate, call: &Call) -> Reply {
    let parts: Vec<_> = call.path.split('/').collect();
    let [_, _, repo, format, sha, user, expires] = parts[..] else { return not_found() };
    let is_good = call.text("token") == Some(&link_token(forge, &call.path))
        && expires.parse().is_ok_and(|expires: i64| Timestamp::now().as_second() <= expires);
    let repo = repo.parse().ok().and_then(|id| forge.repos.get(&id)).filter(|_| is_good);
    let Some(repo) = repo else { return not_found() };
    let top = format!("{}-{}", repo.path.replace('/', "-"), &sha[..7]);
    let kind = if format == "zip" { "application/zip" } else { "application/x-gzip" };
    let archive = repo.git.archive(sha, format, &top, None);
    let outcome = archive.map(|bytes| Reply::bytes(200, kind, bytes)).map_err(Reply::from);
    let bot = user.parse().is_ok_and(|user| forge.users[&user].is_bot);
    let visit = Visit { bot, repo: repo.path.clone(), needs: None };
    gate.served(forge, &visit, call, outcome)
}

impl View<'_> {
    fn reference(&self, repo: &Repo, name: &str) -> Value {
        let (url, sha) = (self.urls(repo).0, &repo.refs[name]);
        let kind = repo.git.header(sha).map_or("commit".into(), |header| header.kind);
        json!({
            "ref": name, "node_id": node(name), "url": format!("{url}/git/{}", encode(name)),
            "object": { "type": kind, "sha": sha, "url": format!("{url}/git/{kind}s/{sha}") },
        })
    }
}
