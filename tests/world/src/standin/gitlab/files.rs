//! Reading single files, and making commits through the API.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Api, bad_parameter, error, missing, no_route};
use crate::standin::git::{Commit, Git};
use crate::standin::http::{Outcome, Reply, created, decode_base64, no_content, ok};
use crate::standin::keys::sha256;

/// Each path's new mode and blob, or none if it is deleted.
type Files<'a> = BTreeMap<&'a str, Option<(String, String)>>;

impl Api<'_> {
    pub(super) fn files(&mut self, file: &str, path: &[&str]) -> Outcome {
        let verb = match (self.method(), path) {
            ("GET", [] | ["raw"]) => return self.read_file(file, !path.is_empty()),
            ("POST", []) => "create",
            ("PUT", []) => "update",
            ("DELETE", []) => "delete",
            _ => return Err(no_route()),
        };
        let action = json!({
            "action": verb, "file_path": file, "content": self.call.text("content"),
            "encoding": self.call.text("encoding"),
        });
        self.commit_files(&[action])?;
        let answer = json!({ "file_path": file, "branch": self.required("branch")? });
        match verb {
            "create" => created(answer),
            "update" => ok(answer),
            _ => no_content(),
        }
    }

    fn read_file(&self, file: &str, raw: bool) -> Outcome {
        let name =
            if raw { self.call.text("ref").unwrap_or("HEAD") } else { self.required("ref")? };
        let (git, commit) = (&self.repo().git, self.commit_named(name)?);
        let entry = git.find(&commit.tree, file).ok_or_else(|| missing("File"))?;
        let bytes = git.read(&entry.sha, "blob").ok_or_else(|| missing("File"))?;
        if raw {
            return Ok(Reply::bytes(200, "text/plain", bytes));
        }
        ok(json!({
            "file_name": entry.name(), "file_path": file, "size": bytes.len(), "ref": name,
            "encoding": "base64", "content": STANDARD.encode(&bytes),
            "content_sha256": sha256(&bytes),
            "blob_id": entry.sha, "commit_id": commit.sha, "last_commit_id": commit.sha,
        }))
    }

    pub(super) fn commit_actions(&mut self) -> Outcome {
        let actions = self.call.json["actions"]
            .as_array()
            .ok_or_else(|| bad_parameter("actions is missing"))?;
        let commit = self.commit_files(actions)?;
        created(self.view().commit(self.repo(), &commit))
    }

    fn commit_files(&mut self, actions: &[Value]) -> Outcome<Arc<Commit>> {
        let (repo, branch, message) =
            (self.repo(), self.required("branch")?, self.required("commit_message")?);
        if !self.forge.may_push(self.user, repo.id, branch) {
            return Err(error(403, "403 Forbidden - You are not allowed to push into this branch"));
        }
        let start = self
            .call
            .text("start_sha")
            .or(self.call.text("start_branch"))
            .filter(|&start| start != branch);
        if start.is_some() && repo.branch(branch).is_some() && self.call.flag("force") != Some(true)
        {
            return Err(error(400, format!("A branch called '{branch}' already exists.")));
        }
        let parent = repo.resolve(start.unwrap_or(branch));
        if parent.is_none() && !repo.refs.is_empty() {
            return Err(error(400, "You can only create or edit files when you are on a branch"));
        }
        let mut files = Files::new();
        for action in actions {
            apply(&repo.git, parent.as_deref(), action, &mut files)?;
        }
        let edits = files
            .iter()
            .map(|(path, new)| (*path, new.as_ref().map(|(mode, sha)| (&**mode, sha.clone()))));
        let commit = self.forge.commit(
            repo.id,
            self.user,
            (branch, parent.as_deref()),
            message,
            edits.collect(),
        );
        commit.map_err(|why| error(400, why.to_string()))
    }
}

fn apply<'a>(
    git: &Git,
    parent: Option<&Commit>,
    action: &'a Value,
    files: &mut Files<'a>,
) -> Outcome<()> {
    let text = |name: &str| {
        action[name].as_str().ok_or_else(|| bad_parameter(&format!("{name} is missing")))
    };
    let (verb, path) = (text("action")?, text("file_path")?.trim_start_matches('/'));
    let source = if verb == "move" { text("previous_path")? } else { path };
    let committed = || git.find(&parent?.tree, source).map(|entry| (entry.mode, entry.sha));
    let old = files.get(source).cloned().unwrap_or_else(committed);
    let blob = || {
        let content = text("content")?;
        let bytes = if action["encoding"] == "base64" {
            decode_base64(content)
        } else {
            Some(content.into())
        };
        Outcome::Ok(git.write("blob", &bytes.ok_or_else(|| bad_parameter("content is invalid"))?)?)
    };
    let asked =
        action["execute_filemode"].as_bool().map(|runs| if runs { "100755" } else { "100644" });
    let new = match (verb, old) {
        ("create", Some(_)) => return Err(error(400, "A file with this name already exists")),
        ("create", None) => Some((asked.unwrap_or("100644").into(), blob()?)),
        (_, None) => return Err(error(400, "A file with this name doesn't exist")),
        ("update", Some((mode, _))) => Some((mode, blob()?)),
        ("move", Some((mode, sha))) => {
            Some((mode, if action["content"].is_null() { sha } else { blob()? }))
        }
        ("chmod", Some((mode, sha))) => Some((asked.map_or(mode, Into::into), sha)),
        ("delete", _) => None,
        _ => return Err(bad_parameter("action does not have a valid value")),
    };
    files.insert(source, None);
    files.insert(path, new);
    Ok(())
}
