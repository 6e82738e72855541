//! An operation's files, read from where dispatch put them.

use std::sync::Arc;

use async_trait::async_trait;
use stackhook_domain::ids::Repo;
use stackhook_domain::model::Cache;
use stackhook_domain::tree::File;

use crate::ports::engine::{Retry, Sources};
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
        let content = self.platform.objects.get(&name).await.map_err(|e| Retry(e.to_string()))?;
        let content = content.ok_or_else(|| Retry(format!("{name} is missing from the bucket")))?;
        if content.len() <= LARGEST_CACHED {
            self.cache.insert(file.hash.clone(), content.clone());
        }
        Ok(content)
    }
}
