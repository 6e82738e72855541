//! Folders that jobs keep for later ones, such as a tool's providers.
//!
//! Only jobs that apply in the same account write here, so what they plant gains them no rights.
//! A fault costs time, and never fails a job.

use std::fs::{self, File};
use std::path::Path;

use stackhook_order::layout;

use crate::context::Context;
use crate::tool::{Doing, Result};

impl Context {
    /// Fills `folder` with what the repository's cache has under `name`. False if it has nothing.
    pub(crate) async fn restore_cache(&self, name: &str, folder: &Path) -> bool {
        self.restore(name, folder).await.unwrap_or_else(|error| {
            self.log(&format!("The cache is not used. {error}"));
            false
        })
    }

    /// Keeps `folder` under `name`, for 30 days. It does nothing unless the purpose writes.
    pub(crate) async fn save_cache(&self, name: &str, folder: &Path) {
        if self.order.purpose.writes()
            && let Err(error) = self.save(name, folder).await
        {
            self.log(&format!("The cache is not saved. {error}"));
        }
    }

    async fn restore(&self, name: &str, folder: &Path) -> Result<bool> {
        let archive = tempfile::NamedTempFile::new_in(&self.scratch).doing("make a file")?;
        if !self.store.download(&self.cache_key(name), archive.path()).await? {
            return Ok(false);
        }
        fs::create_dir_all(folder).doing("make the cache's folder")?;
        let file = File::open(archive.path()).doing("open the cache")?;
        tar::Archive::new(file).unpack(folder).doing("unpack the cache")?;
        Ok(true)
    }

    async fn save(&self, name: &str, folder: &Path) -> Result<()> {
        let archive = tempfile::NamedTempFile::new_in(&self.scratch).doing("make a file")?;
        let mut tar = tar::Builder::new(archive.as_file());
        tar.follow_symlinks(false);
        tar.append_dir_all(".", folder).and_then(|()| tar.finish()).doing("pack the cache")?;
        self.store.upload(&self.cache_key(name), archive.path()).await
    }

    fn cache_key(&self, name: &str) -> String {
        let (prefix, name) = (&self.order.places.cache, layout::segment(name));
        format!("{prefix}{}/{name}.tar", std::env::consts::ARCH)
    }
}
