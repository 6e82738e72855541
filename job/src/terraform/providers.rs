//! The lock file, and the cache of the providers that it names.

use std::fs;
use std::path::PathBuf;

use stackhook_domain::tree::blob_hash;

use super::cli::Cli;
use crate::context::Context;
use crate::tool::{Doing, Result};

const LOCK_FILE: &str = ".terraform.lock.hcl";
const CACHE_VARIABLE: &str = "TF_PLUGIN_CACHE_DIR";

/// What is known of a root module's providers before `init`.
pub(super) struct Providers {
    is_locked: bool,
    /// The name and the folder of a cache that `init` fills for the first time.
    unsaved: Option<(String, PathBuf)>,
}

impl Providers {
    /// Fetches the cache. The tool uses only what matches the lock file, so without one there is none.
    pub(super) async fn restore(cx: &Context, cli: &mut Cli) -> Result<Self> {
        let lock = fs::read(cx.folder().join(LOCK_FILE)).ok();
        let mut providers = Self { is_locked: lock.is_some(), unsaved: None };
        if let Some(lock) = lock.filter(|_| cx.variable(CACHE_VARIABLE).is_none()) {
            let name = format!("providers-{}", blob_hash(&lock));
            let folder = cx.scratch().join("providers");
            fs::create_dir_all(&folder).doing("make a folder for the providers")?;
            cli.set(CACHE_VARIABLE, &folder);
            if !cx.restore_cache(&name, &folder).await {
                providers.unsaved = Some((name, folder));
            }
        }
        Ok(providers)
    }

    /// Says so if `init` had to choose the providers' versions.
    pub(super) fn warning(&self, cx: &Context) -> Option<String> {
        (!self.is_locked && cx.folder().join(LOCK_FILE).exists()).then(|| {
            format!(
                "No {LOCK_FILE} is committed, so providers are not cached, and the apply may choose \
                 newer ones than this plan did."
            )
        })
    }

    pub(super) async fn save(self, cx: &Context) {
        if let Some((name, folder)) = self.unsaved.filter(|_| cx.go_on().is_ok()) {
            cx.save_cache(&name, &folder).await;
        }
    }
}
