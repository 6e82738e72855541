//! An operation's files, read from where dispatch put them.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use stackhook_domain::ids::Repo;
use stackhook_domain::model::Cache;
use stackhook_domain::tree::File;

use crate::ports::engine::{Retry, Sources};
use crate::ports::store::StoreError;
use crate::{Platform, names};

/// Templates are shared by many instances; code is large and read once.
const LARGEST_CACHED: usize = 1 << 20;

pub(super) struct StoredSources<'a> {
    pub platform: &'a Platform,
    pub cache: &'a Cache,
    pub repo: &'a Repo,
}

#[async_trait]
impl Sources for StoredSources<'_> {
    async fn read(&self, file: &File) -> Result<Arc<[u8]>, Retry> {
        if let Some(content) = self.cache.get(&file.hash) {
            return Ok(content);
        }
        let name = names::source(self.repo, &file.hash);
        let content = present(&name, self.platform.objects.get(&name).await)?;
        if content.len() <= LARGEST_CACHED {
            self.cache.insert(file.hash.clone(), content.clone());
        }
        Ok(content)
    }

    async fn read_range(&self, file: &File, range: Range<usize>) -> Result<Arc<[u8]>, Retry> {
        let name = names::source(self.repo, &file.hash);
        present(&name, self.platform.objects.get_range(&name, range).await)
    }
}

fn present<T>(name: &str, answer: Result<Option<T>, StoreError>) -> Result<T, Retry> {
    let content = answer.map_err(|error| Retry(error.to_string()))?;
    content.ok_or_else(|| Retry(format!("{name} is missing from the bucket")))
}
