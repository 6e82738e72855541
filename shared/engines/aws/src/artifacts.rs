//! Packaged templates and code, in a bucket that the target can read.

use std::sync::Arc;

use crate::fault::{Fault, Sorted};
use crate::target::Target;
use crate::user::no_bucket;

/// A part of the bucket. They are apart so that a plan can never write what an apply reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// Written by plans. It expires.
    Plan,
    /// Written by applies. It stays, since rollbacks read it.
    Apply,
}

impl Area {
    /// What its keys start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Plan => "artifacts/plan/",
            Self::Apply => "artifacts/apply/",
        }
    }
}

/// The packaged objects. Each is named by its content.
///
/// A bucket's name can be foreseen, so every call insists that the target's account owns it.
pub struct Artifacts {
    owner: Arc<Target>,
    /// Empty for a user who has named none.
    bucket: String,
    if_missing: Option<String>,
}

impl Artifacts {
    pub(crate) fn new(owner: Arc<Target>, bucket: String) -> Self {
        Self { owner, bucket, if_missing: None }
    }

    /// Sets what people are told if there is no such bucket.
    pub(crate) fn if_missing(self, advice: String) -> Self {
        Self { if_missing: Some(advice), ..self }
    }

    /// The bucket's name.
    pub fn bucket(&self) -> &str {
        &self.bucket
    }

    /// The bucket's region.
    pub fn region(&self) -> &str {
        self.owner.region()
    }

    /// Whether the object `key` is there.
    pub async fn has(&self, key: &str) -> Result<bool, Fault> {
        if self.bucket.is_empty() {
            return Ok(false);
        }
        let head = self.owner.s3().head_object().bucket(&self.bucket).key(key);
        match head.expected_bucket_owner(self.owner.account()).send().await {
            Ok(_) => Ok(true),
            // A role that may not list the bucket gets 403 for a missing key.
            Err(error)
                if (error.raw_response())
                    .is_some_and(|answer| matches!(answer.status().as_u16(), 403 | 404)) =>
            {
                Ok(false)
            }
            Err(error) => Err(error).sorted("HeadObject"),
        }
    }

    /// Stores `content` as `key`.
    pub async fn put(&self, key: &str, content: Vec<u8>) -> Result<(), Fault> {
        if self.bucket.is_empty() {
            return Err(no_bucket());
        }
        let put = self.owner.s3().put_object().bucket(&self.bucket).key(key).body(content.into());
        let answer = put.expected_bucket_owner(self.owner.account()).send().await;
        match (answer.sorted(&format!("PutObject on s3://{}/{key}", self.bucket)), &self.if_missing)
        {
            (Err(fault), Some(advice)) if fault.is("NoSuchBucket") => Err(Fault::permanent(advice)),
            (answer, _) => answer.map(drop),
        }
    }
}
