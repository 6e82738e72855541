//! Copies an instance's files to the bucket, since workers cannot reach the forge.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt as _, TryStreamExt as _, stream};
use stackhook_domain::ids::{Repo, Sha};
use stackhook_domain::model::{MAX_SOURCE_BYTES, is_lfs_pointer};
use stackhook_domain::tree::File;

use super::{ARCHIVE_FROM, CALLS_AT_ONCE, Library, by_commit};
use crate::error::{Error, Result};
use crate::names;
use crate::ports::forge::ForgeError;

const UPLOADS_AT_ONCE: usize = 32;
const STAGED_KEPT: usize = 200_000;

impl Library {
    /// Puts `files`, each from one of `commits`, into the bucket. The inner error says why they
    /// can never be.
    pub(crate) async fn stage(
        &self,
        repo: &Repo,
        commits: &[Sha],
        files: &BTreeMap<String, File>,
    ) -> Result<std::result::Result<(), String>> {
        let is_new = |hash: &Sha| !self.memory().staged.contains(&(repo.clone(), hash.clone()));
        let new = files.iter().map(|(path, file)| (path.clone(), file.hash.clone()));
        let new: Vec<_> = new.filter(|(_, hash)| is_new(hash)).collect();
        if new.is_empty() {
            return Ok(Ok(()));
        }
        let contents = match self.contents(repo, commits, new.clone()).await {
            Err(Error::Forge(ForgeError::Rejected(cause))) => return Ok(Err(cause)),
            contents => contents?,
        };
        if is_over_the_limit(&contents) {
            let limit = MAX_SOURCE_BYTES >> 20;
            return Ok(Err(format!("Its sources are over the limit of {limit} MB.")));
        }
        let pointer = |hash| contents.get(hash).is_some_and(|content| is_lfs_pointer(content));
        if let Some((path, _)) = new.iter().find(|(_, hash)| pointer(hash)) {
            return Ok(Err(format!("{path} is a Git LFS pointer. Commit the file itself.")));
        }
        let upload = |(hash, content): (Sha, Arc<[u8]>)| async move {
            self.platform.objects.put(&names::source(repo, &hash), content).await?;
            let staged = &mut self.memory().staged;
            if staged.len() >= STAGED_KEPT {
                staged.clear();
            }
            staged.insert((repo.clone(), hash));
            Ok::<_, Error>(())
        };
        stream::iter(contents).map(upload).buffered(UPLOADS_AT_ONCE).try_collect().await.map(Ok)
    }

    /// The files' content by hash. Code can be large, so what is fetched here is not cached,
    /// and nothing more is fetched once it is over the limit.
    async fn contents(
        &self,
        repo: &Repo,
        commits: &[Sha],
        mut files: Vec<(String, Sha)>,
    ) -> Result<BTreeMap<Sha, Arc<[u8]>>> {
        let cached =
            files.iter().filter_map(|(_, hash)| Some((hash.clone(), self.cache.get(hash)?)));
        let mut contents: BTreeMap<_, _> = cached.collect();
        files.retain(|(_, hash)| !contents.contains_key(hash));
        if files.is_empty() {
            return Ok(contents);
        }
        let commits = self.commits(repo, commits).await?;
        for ((commit, _), mut files) in by_commit(&commits, files) {
            if files.len() >= ARCHIVE_FROM {
                let paths = files.iter().map(|(path, _)| path.clone()).collect();
                let mut archive: BTreeMap<_, _> =
                    self.archive(repo, commit, paths).await?.into_iter().collect();
                contents.extend(files.iter().filter_map(|(_, hash)| archive.remove_entry(hash)));
                files.retain(|(_, hash)| !contents.contains_key(hash));
            }
            for few in files.chunks(CALLS_AT_ONCE) {
                if is_over_the_limit(&contents) {
                    return Ok(contents);
                }
                contents.extend(self.blobs(repo, commit, few.to_vec()).await?);
            }
        }
        Ok(contents)
    }
}

fn is_over_the_limit(contents: &BTreeMap<Sha, Arc<[u8]>>) -> bool {
    contents.values().map(|content| content.len() as u64).sum::<u64>() > MAX_SOURCE_BYTES
}
