//! Reaches targets with a person's own credentials, where there is no installation.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use aws_config::SdkConfig;
use stackhook_domain::ids::Identity;

use crate::artifacts::Artifacts;
use crate::fault::Fault;
use crate::target::Target;

/// Whoever runs the command line.
#[derive(Clone, Debug)]
pub struct User {
    /// The account of their credentials. No other is reached.
    pub account: String,
    /// Where their uploads go.
    pub bucket: Option<UserBucket>,
    /// Where remote templates may come from: hosts, and `s3://` buckets.
    pub template_hosts: Vec<String>,
}

/// A bucket in the user's account.
#[derive(Clone, Debug)]
pub struct UserBucket {
    /// Its name.
    pub name: String,
    /// Its region.
    pub region: String,
}

/// The user's account, by region. All operations share each region's clients.
pub(crate) struct Reach {
    user: User,
    regions: Mutex<BTreeMap<String, Arc<Target>>>,
}

impl Reach {
    pub(crate) fn new(user: User) -> Self {
        Self { user, regions: Mutex::default() }
    }

    pub(crate) fn target(&self, own: &SdkConfig, place: &Identity) -> Result<Arc<Target>, Fault> {
        let (account, wanted) = (&self.user.account, place.account());
        if wanted != account {
            return Err(Fault::permanent(format!(
                "It is in account {wanted}, and your credentials are for {account}."
            )));
        }
        let mut regions = self.regions.lock().unwrap_or_else(PoisonError::into_inner);
        let make = || Arc::new(Target::with(account, own.clone())).in_region(place.region());
        Ok(Arc::clone(regions.entry(place.region().to_owned()).or_insert_with(make)))
    }

    /// For code, which has to be in the region that runs it.
    pub(crate) fn artifacts(&self, target: Arc<Target>) -> Result<Artifacts, Fault> {
        match &self.user.bucket {
            None => Err(no_bucket()),
            Some(UserBucket { name, region }) if region != target.region() => {
                Err(Fault::permanent(format!(
                    "Its code has to be in a bucket in {}, and {name} is in {region}. Apply each \
                     region's stacks with a --bucket of that region.",
                    target.region()
                )))
            }
            Some(bucket) => Ok(Artifacts::new(target, bucket.name.clone())),
        }
    }

    /// Most templates need no bucket, so its lack shows only in an upload.
    pub(crate) fn documents(&self, target: Arc<Target>) -> Artifacts {
        match &self.user.bucket {
            Some(UserBucket { name, region }) => {
                Artifacts::new(target.in_region(region), name.clone())
            }
            None => Artifacts::new(target, String::new()),
        }
    }
}

pub(crate) fn no_bucket() -> Fault {
    Fault::permanent("It has files to upload, and no bucket for them. Pass --bucket NAME.")
}
