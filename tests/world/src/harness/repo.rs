//! A repository, and what people do to its branches.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;

use super::api::text_at;
use super::git::WorkTree;
use super::{Delivery, ForgeKind, Person, World};
use crate::relay::SentHook;

/// The default branch.
pub const MAIN: &str = "main";

/// Paths and their contents. `$REPO` in a content becomes the repository's name, which keeps the
/// stacks of different tests apart.
pub type Files<'a> = &'a [(&'a str, &'a str)];

/// A repository on the forge, with a clone to work in.
#[derive(Clone)]
pub struct Repo {
    pub(super) world: World,
    /// The organisation or user that it belongs to.
    pub(super) namespace: String,
    name: String,
    /// Who pushes to it.
    pub(super) owner: Person,
    tree: Arc<WorkTree>,
}

impl World {
    /// Creates a private repository in the organisation, with a README on [`MAIN`].
    ///
    /// Its name is `purpose` and a random ending.
    pub async fn repository(&self, purpose: &str) -> Result<Repo> {
        let name = format!("{purpose}-{}", random_word());
        let org = &self.forge().org;
        let (path, body) = if self.forge().kind == ForgeKind::Gitlab {
            let group = self.api.get(&format!("groups/{org}")).await?;
            let project = json!({
                "name": name,
                "namespace_id": group["id"],
                "visibility": "private",
                "initialize_with_readme": true,
            });
            ("projects".into(), project)
        } else {
            let repository = json!({ "name": name, "private": true, "auto_init": true });
            (format!("orgs/{org}/repos"), repository)
        };
        self.api.call(Person::Admin, Method::POST, &path, body).await?;
        Repo::cloned(self, org, &name, Person::Author).await
    }
}

impl Repo {
    async fn cloned(world: &World, namespace: &str, name: &str, owner: Person) -> Result<Self> {
        let tree = WorkTree::new(world.forge(), &format!("{namespace}/{name}"), owner).await?;
        Ok(Self {
            world: world.clone(),
            namespace: namespace.into(),
            name: name.into(),
            owner,
            tree: Arc::new(tree),
        })
    }

    /// The world that it is in.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// Its name, which is what `$REPO` stands for.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its path on the forge: `acme/NAME`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The physical name `$REPO-stack`.
    pub fn stack(&self, stack: &str) -> String {
        format!("{}-{stack}", self.name)
    }

    /// The API path of `rest` under this repository, for [`super::ForgeApi`].
    pub fn api_path(&self, rest: &str) -> String {
        let root = match self.kind() {
            ForgeKind::Gitlab => format!("projects/{}", self.path().replace('/', "%2F")),
            _ => format!("repos/{}", self.path()),
        };
        if rest.is_empty() { root } else { format!("{root}/{rest}") }
    }

    pub(super) fn kind(&self) -> ForgeKind {
        self.world.forge().kind
    }

    /// The clone's folder, at the commit that was last made.
    pub fn work_tree(&self) -> PathBuf {
        self.tree.path()
    }

    /// Runs git in the clone, and returns what it printed.
    pub async fn git(&self, arguments: &[&str]) -> Result<String> {
        self.tree.git(arguments).await
    }

    /// Commits files to a branch, which starts from [`MAIN`] if it is new. Returns the commit.
    pub async fn push(&self, branch: &str, files: Files<'_>) -> Result<String> {
        self.edit(branch, |folder| self.write(folder, files)).await
    }

    /// Commits the removal of files. Returns the commit.
    pub async fn remove(&self, branch: &str, paths: &[&str]) -> Result<String> {
        let remove = |folder: &Path, path| fs::remove_file(folder.join(path));
        self.edit(branch, |folder| Ok(paths.iter().try_for_each(|path| remove(folder, path))?))
            .await
    }

    /// Commits whatever `change` does to the work tree. Returns the commit.
    pub async fn edit(
        &self,
        branch: &str,
        change: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<String> {
        let _in_use = self.tree.in_use.lock().await;
        self.check_out(branch).await?;
        let commit = self.commit(branch, change).await?;
        self.git(&["push", "--quiet", "origin", branch]).await?;
        Ok(commit)
    }

    /// Replaces a branch with one commit on top of `parent`. Returns the commit.
    pub async fn force_push(&self, branch: &str, parent: &str, files: Files<'_>) -> Result<String> {
        let _in_use = self.tree.in_use.lock().await;
        self.check_out(branch).await?;
        self.git(&["reset", "--quiet", "--hard", parent]).await?;
        let commit = self.commit(branch, |folder| self.write(folder, files)).await?;
        self.git(&["push", "--quiet", "--force", "origin", branch]).await?;
        Ok(commit)
    }

    /// Merges [`MAIN`] into a branch, whose side wins a conflict. Returns the commit.
    pub async fn update_branch(&self, branch: &str) -> Result<String> {
        let _in_use = self.tree.in_use.lock().await;
        self.check_out(branch).await?;
        self.git(&["merge", "--no-edit", "-Xours", &format!("origin/{MAIN}")]).await?;
        self.git(&["push", "--quiet", "origin", branch]).await?;
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// Deletes a branch on the forge.
    pub async fn delete_branch(&self, branch: &str) -> Result<()> {
        self.git(&["push", "--quiet", "--delete", "origin", branch]).await.map(drop)
    }

    /// The commit that a branch is at on the forge.
    pub async fn head(&self, branch: &str) -> Result<String> {
        let line = self.git(&["ls-remote", "origin", &format!("refs/heads/{branch}")]).await?;
        let commit = line.split_whitespace().next();
        commit.map(str::to_owned).with_context(|| format!("there is no branch {branch}"))
    }

    /// Puts the clone on a branch as the forge has it, or on a new one from [`MAIN`].
    pub async fn check_out(&self, branch: &str) -> Result<()> {
        self.git(&["fetch", "--quiet", "--prune", "origin"]).await?;
        let mut start = format!("origin/{branch}");
        if self.git(&["branch", "--remotes", "--list", &start]).await?.is_empty() {
            start = format!("origin/{MAIN}");
        }
        self.git(&["checkout", "--quiet", "--force", "-B", branch, &start]).await.map(drop)
    }

    /// Writes files under `folder`, with `$REPO` filled in.
    pub fn write(&self, folder: &Path, files: Files<'_>) -> Result<()> {
        for (path, content) in files {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, content.replace("$REPO", &self.name))?;
        }
        Ok(())
    }

    async fn commit(
        &self,
        branch: &str,
        change: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<String> {
        change(&self.work_tree())?;
        self.git(&["add", "--all"]).await?;
        // The word keeps two like commits of the same second apart.
        let message = format!("Change {branch} ({})", random_word());
        self.git(&["commit", "--quiet", "--allow-empty", "--message", &message]).await?;
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// Forks it into the namespace of `who`, who then pushes to the fork.
    pub async fn fork(&self, who: Person) -> Result<Self> {
        let path = self.api_path(if self.kind() == ForgeKind::Gitlab { "fork" } else { "forks" });
        let fork = self.world.api.call(who, Method::POST, &path, json!({})).await?;
        let name = text_at(&fork, &["/path", "/name"]);
        Self::cloned(&self.world, who.login(), &name, who).await
    }

    /// Sets what happens to its later hooks.
    pub async fn deliver_hooks(&self, delivery: Delivery) -> Result<()> {
        self.world.relay.deliver(&self.path(), delivery).await
    }

    /// Its hooks that have been lost or answered.
    pub async fn hooks(&self) -> Result<Vec<SentHook>> {
        self.world.relay.hooks(&self.path()).await
    }

    /// Waits until the hook for the push of `commit` has been lost or answered.
    pub async fn hook_for(&self, commit: &str) -> Result<SentHook> {
        self.wait_for(&format!("the hook for {commit}"), || async {
            Ok(self.hooks().await?.into_iter().find(|hook| hook.after.as_deref() == Some(commit)))
        })
        .await
    }

    /// The calls that stackhook has made to the forge about this repository, oldest first.
    pub async fn forge_calls(&self) -> Result<Vec<String>> {
        if self.kind() != ForgeKind::Gitea {
            return Ok(self.world.stand_in()?.calls(&self.path()).await?.log);
        }
        let mut calls = self.world.relay.calls().await?;
        calls.retain(|call| call.contains(&self.path()));
        Ok(calls)
    }
}

pub(super) fn random_word() -> String {
    std::iter::repeat_with(fastrand::lowercase).take(6).collect()
}
