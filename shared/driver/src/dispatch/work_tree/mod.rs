//! Plans and applies a user's work tree: on their machine, or through an installation.
//!
//! Both ways plan alike. [`Local`] steps the operations itself, over a store in memory. [`Remote`]
//! hands them to the installation, so that nothing there depends on the user's process.

mod course;
mod forecast;
pub(crate) mod lineup;
mod local;
mod remote;
mod shipping;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt as _, TryStreamExt as _, stream};
use stackhook_domain::ids::{InstanceId, Repo, Sha};
use stackhook_domain::reference::Values;
use stackhook_domain::report::Stage;
use stackhook_domain::workspace::{Instance, Workspace};

pub use self::forecast::Forecast;
pub use self::local::{Local, Spawn};
pub use self::remote::{Remote, owned_elsewhere};
pub use self::shipping::Offer;
use crate::error::{Error, Result};
use crate::instance::Version;
use crate::ports::engine::Desired;
use crate::record::Stowed;
use crate::{Platform, names};

const UPLOADS_AT_ONCE: usize = 32;

/// The user's files and their history.
pub trait Checkout {
    /// The content of each file, given by path and hash.
    fn read(&self, files: &[(String, Sha)]) -> std::result::Result<Vec<Arc<[u8]>>, String>;

    /// Whether `commit` is the one that is checked out, or one of its ancestors.
    fn contains(&self, commit: &Sha) -> bool;
}

/// The person who waits.
#[async_trait]
pub trait Terminal: Send + Sync {
    /// Tells where an instance stands. The same may be told again.
    fn show(&self, instance: &InstanceId, stage: &Stage);

    /// Whether they want it all stopped.
    fn is_interrupted(&self) -> bool;

    /// Ready once they do.
    async fn interrupted(&self);
}

/// What is to be planned or applied.
pub struct WorkTree<'a> {
    /// All that it has.
    pub workspace: &'a Workspace,
    /// The instances that were asked for, in apply order.
    pub chosen: Vec<&'a Instance>,
    /// The commit that is checked out.
    pub commit: Sha,
    /// Its files.
    pub checkout: &'a dyn Checkout,
}

impl WorkTree<'_> {
    /// Puts the files of `instances` where workers read them, but for those that are `there`.
    async fn stage(
        &self,
        platform: &Platform,
        repo: &Repo,
        instances: &[&Instance],
        there: &mut BTreeSet<Sha>,
    ) -> Result<()> {
        let files = instances.iter().flat_map(|instance| &instance.files);
        let new: BTreeMap<_, _> = files
            .filter(|(_, file)| !there.contains(&file.hash))
            .map(|(path, file)| (&file.hash, path))
            .collect();
        let new: Vec<_> =
            new.into_iter().map(|(hash, path)| (path.clone(), hash.clone())).collect();
        let unreadable = |cause| Error::Unreadable { name: "the work tree".to_owned(), cause };
        let contents = self.checkout.read(&new).map_err(unreadable)?;
        let uploads = new.iter().zip(contents).map(async |((_, hash), content)| {
            platform.objects.put(&names::source(repo, hash), content).await
        });
        stream::iter(uploads).buffer_unordered(UPLOADS_AT_ONCE).try_collect::<()>().await?;
        there.extend(new.into_iter().map(|(_, hash)| hash));
        Ok(())
    }

    async fn version(
        &self,
        platform: &Platform,
        repo: &Repo,
        instance: &Instance,
        values: Values,
    ) -> Result<Version> {
        let (spec, files) = (instance.spec.unpack(), instance.files.clone());
        let desired = Desired { spec, files, values, verify: instance.verify.clone() };
        Ok(Version {
            instance: instance.id.clone(),
            commit: self.commit.clone(),
            source: instance.source,
            desired: Stowed::new(platform, &desired, |d| names::desired(repo, d)).await?,
        })
    }
}
