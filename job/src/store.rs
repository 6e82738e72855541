//! Where a job reads and writes objects.

use std::path::Path;

use async_trait::async_trait;

use crate::tool::Result;

/// An object's content, and the tag that tells this version from others.
#[derive(Clone)]
pub struct Object {
    /// Its bytes.
    pub content: Vec<u8>,
    /// Its ETag.
    pub tag: String,
}

/// The installation's bucket, or what stands for it.
#[async_trait]
pub trait Store: Send + Sync {
    /// The object `key`, if there is one.
    async fn get(&self, key: &str) -> Result<Option<Object>>;

    /// Writes an object.
    async fn put(&self, key: &str, content: Vec<u8>) -> Result<()>;

    /// Writes an object only if it has `tag`, or with `None` if there is none. Gives the new tag,
    /// or `None` if it is otherwise.
    async fn replace(
        &self,
        key: &str,
        content: Vec<u8>,
        tag: Option<&str>,
    ) -> Result<Option<String>>;

    /// Deletes an object, if there is one.
    async fn delete(&self, key: &str) -> Result<()>;

    /// The keys that start with `start`.
    async fn list(&self, start: &str) -> Result<Vec<String>>;

    /// Copies an object to `file`. False if there is none.
    async fn download(&self, key: &str, file: &Path) -> Result<bool>;

    /// Copies `file` to an object.
    async fn upload(&self, key: &str, file: &Path) -> Result<()>;

    /// Where people find an object.
    fn address(&self, key: &str) -> String;

    /// Fails if a managed state, which is not there yet, must not be begun below `prefix`.
    async fn admit_new_state(&self, _prefix: &str) -> Result<()> {
        Ok(())
    }
}
