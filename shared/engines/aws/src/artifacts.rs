//! Packaged templates and code, in the installation's bucket.

use crate::fault::{Fault, Sorted};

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
pub struct Artifacts<'a> {
    s3: aws_sdk_s3::Client,
    bucket: &'a str,
}

impl<'a> Artifacts<'a> {
    pub(crate) fn new(s3: aws_sdk_s3::Client, bucket: &'a str) -> Self {
        Self { s3, bucket }
    }

    /// Whether the object `key` is there.
    pub async fn has(&self, key: &str) -> Result<bool, Fault> {
        match self.s3.head_object().bucket(self.bucket).key(key).send().await {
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
        let put = self.s3.put_object().bucket(self.bucket).key(key).body(content.into());
        put.send().await.sorted(&format!("PutObject on s3://{}/{key}", self.bucket)).map(drop)
    }
}
