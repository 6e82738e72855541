//! What the tests of Terraform and Pulumi share.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use stackhook_world::harness::{APPLY, Author, Repo, Request, State, World};
use stackhook_world::tools::checkout;
use tempfile::TempDir;

/// A repository's files, to be edited and pushed.
#[derive(Clone, Default)]
pub struct Project(BTreeMap<String, String>);

impl Project {
    pub fn example(name: &str) -> Result<Self> {
        let root = checkout().join("examples").join(name);
        let (mut project, mut folders) = (Self::default(), vec![root.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if path.is_dir() {
                    folders.push(path);
                } else {
                    let name = path.strip_prefix(&root)?.display().to_string();
                    project.0.insert(name, fs::read_to_string(&path)?);
                }
            }
        }
        Ok(project)
    }

    pub fn with(mut self, path: &str, content: &str) -> Self {
        self.0.insert(path.to_owned(), content.to_owned());
        self
    }

    #[track_caller]
    pub fn edit(self, path: &str, old: &str, new: &str) -> Self {
        assert_has(&self.0[path], &[old]);
        let content = self.0[path].replace(old, new);
        self.with(path, &content)
    }

    /// Adds `keys`, one to a line, to the entry whose `dir` is `dir`.
    #[track_caller]
    pub fn keys(self, dir: &str, keys: &str) -> Self {
        let line = format!("      dir: {dir}\n");
        let keys: String = keys.lines().map(|key| format!("      {key}\n")).collect();
        self.edit("stackhook.yaml", &line, &format!("{line}{keys}"))
    }

    pub fn files(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(path, content)| (path.as_str(), content.as_str())).collect()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The row of `stack` in `stackhook status`, once it is applied.
pub async fn applied_row(repo: &Repo, stack: &str) -> Result<Value> {
    let probe = || async {
        let rows = repo.cli(&["status", "--json"]).await?.json()?;
        let mut rows = rows.as_array().into_iter().flatten();
        Ok(rows.find(|row| row["name"] == stack && row["state"] == "applied").cloned())
    };
    repo.wait_for("the applied instance", probe).await
}

pub async fn put_secret(world: &World, name: &str, value: &str) -> Result<()> {
    let put = world.ssm().put_parameter().name(format!("/stackhook/secrets/{name}")).value(value);
    put.r#type("SecureString".into()).overwrite(true).send().await?;
    Ok(())
}

pub fn s3(world: &World) -> aws_sdk_s3::Client {
    let config = aws_sdk_s3::config::Builder::from(world.sdk_config()).force_path_style(true);
    aws_sdk_s3::Client::from_conf(config.build())
}

/// The objects of `bucket` below `prefix`, as text.
pub async fn objects(
    world: &World,
    bucket: &str,
    prefix: &str,
) -> Result<BTreeMap<String, String>> {
    let (s3, mut objects) = (s3(world), BTreeMap::new());
    for object in s3.list_objects_v2().bucket(bucket).prefix(prefix).send().await?.contents() {
        let key = object.key().context("an object with no key")?;
        let body = s3.get_object().bucket(bucket).key(key).send().await?.body.collect().await?;
        objects.insert(key.to_owned(), String::from_utf8_lossy(&body.to_vec()).into_owned());
    }
    Ok(objects)
}

/// The repository's stored plans, results, logs and the tools' own documents.
pub async fn records(repo: &Repo) -> Result<BTreeMap<String, String>> {
    let (world, mut records) = (repo.world(), BTreeMap::new());
    let bucket = world.installed("BucketName").await?;
    for kind in ["plans", "applies"] {
        records.extend(objects(world, &bucket, &format!("{kind}/{}/", repo.path())).await?);
    }
    Ok(records)
}

/// Fails if a secret is in a record, a comment or a function's log.
pub async fn assert_unseen(repo: &Repo, secrets: &[&str]) -> Result<()> {
    let mut texts: Vec<String> = records(repo).await?.into_values().collect();
    for thread in repo.request_threads().await? {
        texts.extend(thread.comments().await?.into_iter().map(|comment| comment.body));
    }
    for text in texts.iter().chain(&repo.world().logs()) {
        assert!(!secrets.iter().any(|secret| text.contains(secret)), "a secret is in:\n{text}");
    }
    Ok(())
}

/// Says `stackhook apply` on a merged request whose apply has failed, and waits for success.
pub async fn apply_again(request: &Request, commit: &str) -> Result<()> {
    assert_has(&request.ask(Author, "stackhook apply").await?.body, &["Applying"]);
    let repo = request.repo();
    repo.status_where(commit, APPLY, |status| status.state != State::Failure).await?;
    repo.applied(commit).await.map(drop)
}

/// Holds an apply half-way: it makes the file `reached`, and waits for the file `open`.
pub struct Gate(TempDir);

impl Gate {
    pub fn new() -> Result<Self> {
        Ok(Self(TempDir::new()?))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// A shell command that waits there.
    pub fn command(&self) -> String {
        let folder = self.folder().display();
        format!("cd {folder}; touch reached; while [ -e reached -a ! -e open ]; do sleep 0.1; done")
    }

    pub async fn reached(&self, repo: &Repo) -> Result<()> {
        let reached = || async { Ok(self.folder().join("reached").exists()) };
        repo.wait_until("the apply to be half-way", reached).await
    }

    pub fn open(&self) -> Result<()> {
        Ok(fs::write(self.folder().join("open"), "")?)
    }

    /// Takes away the machine of the apply that waits there, and sees the commit fail.
    pub async fn kill(&self, repo: &Repo, commit: &str) -> Result<()> {
        self.reached(repo).await?;
        let proxy = repo.world().proxy()?;
        for build in proxy.builds_of(repo.name()).await? {
            proxy.kill_build(&build).await?;
        }
        repo.status_ends(commit, APPLY, State::Failure).await?;
        self.open()
    }
}

pub async fn make_bucket(world: &World, name: &str) -> Result<()> {
    s3(world).create_bucket().bucket(name).send().await?;
    Ok(())
}
