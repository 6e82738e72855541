//! Where a job on this machine keeps things.
//!
//! | Keys | Place |
//! | --- | --- |
//! | `state/` | the user's bucket. Without one, or if it fails, a state is rescued to the folder |
//! | `jobs/cache/` | the folder |
//! | the rest | memory, which the worker shares |

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use aws_config::{Region, SdkConfig};
use stackhook_driver::ports::store::Objects;
use stackhook_engines::UserBucket;
use stackhook_job::tool::{Doing as _, Error, Result};
use stackhook_job::{Object, Store};
use stackhook_order::layout::RESCUED;
use stackhook_stateful::state::CURRENT;

const STATE: &str = "state/";
const CACHE: &str = "jobs/cache/";

pub(super) struct Depot {
    pub(super) memory: Arc<dyn Objects>,
    bucket: Option<Box<dyn Store>>,
    root: PathBuf,
}

impl Depot {
    pub(super) fn new(
        aws: &SdkConfig,
        memory: Arc<dyn Objects>,
        bucket: Option<&UserBucket>,
    ) -> Self {
        let bucket = bucket.map(|UserBucket { name, region }| {
            let there = aws.to_builder().region(Region::new(region.clone())).build();
            stackhook_job::bucket(&there, name)
        });
        let stated =
            std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let usual = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".local/state");
        Self { memory, bucket, root: stated.unwrap_or_else(usual).join("stackhook") }
    }

    /// The path of `name` in the folder, which only the user can enter. Its parent is made.
    pub(super) fn place(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        let parent = path.parent().unwrap_or(&self.root);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(parent);
        made.doing(&format!("make {}; XDG_STATE_HOME names another place", parent.display()))?;
        Ok(path)
    }

    fn bucket_for(&self, key: &str) -> Option<&dyn Store> {
        self.bucket.as_deref().filter(|_| key.starts_with(STATE))
    }

    /// The file that has `key`, if one does.
    fn file(&self, key: &str) -> Option<PathBuf> {
        is_lasting(key).then(|| self.root.join(key)).filter(|file| file.is_file())
    }

    /// Whole or not at all, since another job may read it at any moment.
    fn keep(&self, key: &str, write: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
        let file = self.place(key)?;
        let kept = tempfile::NamedTempFile::new_in(&self.root).and_then(|draft| {
            write(draft.path())?;
            draft.persist(&file).map(drop).map_err(|failure| failure.error)
        });
        kept.doing(&format!("write {}", file.display()))
    }
}

fn is_lasting(key: &str) -> bool {
    key.starts_with(STATE) || key.starts_with(CACHE)
}

#[async_trait]
impl Store for Depot {
    async fn get(&self, key: &str) -> Result<Option<Object>> {
        let content = match (self.file(key), self.bucket_for(key)) {
            (Some(file), _) => Some(fs::read(&file).doing(&format!("read {}", file.display()))?),
            (None, Some(bucket)) => return bucket.get(key).await,
            (None, None) => self.memory.get(key).await.doing("read")?.map(|it| it.to_vec()),
        };
        Ok(content.map(|content| Object { content, tag: String::new() }))
    }

    async fn put(&self, key: &str, content: Vec<u8>) -> Result<()> {
        match self.bucket_for(key) {
            Some(bucket) => bucket.put(key, content).await,
            None if is_lasting(key) => self.keep(key, |draft| fs::write(draft, content)),
            None => self.memory.put(key, content.into()).await.doing("write"),
        }
    }

    async fn replace(
        &self,
        key: &str,
        content: Vec<u8>,
        tag: Option<&str>,
    ) -> Result<Option<String>> {
        self.bucket_for(key).ok_or_else(no_bucket)?.replace(key, content, tag).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        match (self.file(key), self.bucket_for(key)) {
            (Some(file), _) => fs::remove_file(&file).doing(&format!("remove {}", file.display())),
            (None, Some(bucket)) => bucket.delete(key).await,
            (None, None) => self.memory.delete(key).await.doing("delete"),
        }
    }

    /// Jobs list only folders of their state that have no folders in them.
    async fn list(&self, start: &str) -> Result<Vec<String>> {
        let mut keys = match self.bucket_for(start) {
            Some(bucket) => bucket.list(start).await?,
            None => Vec::new(),
        };
        let files = match self.root.join(start).read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(keys),
            files => files.doing(&format!("list {}", self.root.join(start).display()))?,
        };
        keys.extend(files.flatten().map(|file| format!("{start}{}", file.file_name().display())));
        Ok(keys)
    }

    async fn download(&self, key: &str, file: &Path) -> Result<bool> {
        if let Some(kept) = self.file(key) {
            return fs::copy(&kept, file).doing(&format!("copy {}", kept.display())).map(|_| true);
        }
        let Some(object) = self.get(key).await? else { return Ok(false) };
        fs::write(file, object.content).doing(&format!("write {}", file.display())).map(|()| true)
    }

    async fn upload(&self, key: &str, file: &Path) -> Result<()> {
        if let Some(bucket) = self.bucket_for(key) {
            let uploaded = bucket.upload(key, file).await;
            if uploaded.is_ok() || !key.contains(&format!("/{RESCUED}")) {
                return uploaded;
            }
        }
        match is_lasting(key) {
            true => self.keep(key, |draft| fs::copy(file, draft).map(drop)),
            false => {
                self.put(key, fs::read(file).doing(&format!("read {}", file.display()))?).await
            }
        }
    }

    fn address(&self, key: &str) -> String {
        match self.bucket_for(key).filter(|_| self.file(key).is_none()) {
            Some(bucket) => bucket.address(key),
            None => self.root.join(key).display().to_string(),
        }
    }

    /// A state is kept under its repository's name, which a new `origin` or folder name changes.
    async fn admit_new_state(&self, prefix: &str) -> Result<()> {
        let bucket = self.bucket_for(prefix).ok_or_else(no_bucket)?;
        let own = format!("{prefix}{CURRENT}");
        let Some((_, instance)) = in_repository(&own) else { return Ok(()) };
        let keys = bucket.list(STATE).await?;
        match keys.iter().filter_map(|key| in_repository(key)).find(|(_, it)| *it == instance) {
            None => Ok(()),
            Some((repo, _)) => Err(Error::Failed(format!(
                "The bucket has a state for this stack, under another repository's name. If it is \
                 the same stack, pass --repo {}. Otherwise give this one another `name`.",
                repo.replace('~', "/")
            ))),
        }
    }
}

/// The repository's part of a state's key, and the rest.
fn in_repository(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix(STATE)?.split_once('/')
}

fn no_bucket() -> Error {
    Error::failed(
        "Its state has no place to be kept: it names no backend, and there is no installation. \
         Pass --bucket NAME, the same each time, or give it a backend.",
    )
}
