//! One instance's states in the bucket.

use anyhow::{Context, Result, anyhow, bail};
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::types::ObjectVersion;
use serde::Serialize;
use stackhook_domain::ids::Identity;
use stackhook_order::layout;
use stackhook_stateful::state::CURRENT;

use crate::installation::Installation;

const RESCUED: &str = "rescued";

pub(super) struct Shelf {
    s3: aws_sdk_s3::Client,
    bucket: String,
    prefix: String,
}

/// One stored state, as `--json` gives it.
#[derive(Serialize)]
pub(super) struct Version {
    pub(super) version: String,
    pub(super) saved_at: jiff::Timestamp,
    pub(super) bytes: i64,
    /// `current`, `earlier`, `rescued`, or `settled` for a rescued one that is dealt with.
    pub(super) status: &'static str,
    #[serde(skip)]
    pub(super) name: String,
}

impl Version {
    /// Whether the next apply will try to put it back.
    pub(super) fn is_pending(&self) -> bool {
        self.status == RESCUED
    }
}

impl Shelf {
    pub(super) fn of(installation: &Installation, identity: &Identity) -> Self {
        Self {
            s3: aws_sdk_s3::Client::new(&installation.aws),
            bucket: installation.bucket.clone(),
            prefix: layout::state(&installation.repo, identity),
        }
    }

    /// Where the current state is.
    pub(super) fn address(&self) -> String {
        format!("s3://{}/{}{CURRENT}", self.bucket, self.prefix)
    }

    /// Every state, newest first.
    pub(super) async fn versions(&self) -> Result<Vec<Version>> {
        let mut versions = Vec::new();
        let mut request = self.s3.list_object_versions().bucket(&self.bucket).prefix(&self.prefix);
        loop {
            let page = request.clone().send().await.with_context(|| self.cannot("list"))?;
            versions.extend(page.versions().iter().filter_map(|version| self.version(version)));
            if page.is_truncated != Some(true) {
                break;
            }
            request = request.set_key_marker(page.next_key_marker);
            request = request.set_version_id_marker(page.next_version_id_marker);
        }
        // Within one second, S3's own order holds.
        versions.sort_by_key(|version| std::cmp::Reverse(version.saved_at));
        Ok(versions)
    }

    fn version(&self, listed: &ObjectVersion) -> Option<Version> {
        let name = listed.key()?.strip_prefix(&self.prefix)?;
        let status = match (name, listed.is_latest == Some(true)) {
            (CURRENT, true) => "current",
            (CURRENT, false) => "earlier",
            _ if !name.starts_with(layout::RESCUED) => return None,
            (_, true) => RESCUED,
            (_, false) => "settled",
        };
        Some(Version {
            version: listed.version_id()?.to_owned(),
            saved_at: jiff::Timestamp::from_second(listed.last_modified()?.secs()).ok()?,
            bytes: listed.size.unwrap_or_default(),
            status,
            name: name.to_owned(),
        })
    }

    /// The content of the object `name`, and its tag.
    pub(super) async fn get(
        &self,
        name: &str,
        version: Option<&str>,
    ) -> Result<Option<(Vec<u8>, String)>> {
        let request = self.s3.get_object().bucket(&self.bucket).key(self.key(name));
        let object = match request.set_version_id(version.map(str::to_owned)).send().await {
            Ok(object) => object,
            Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
            Err(error) => return Err(anyhow!(error).context(self.cannot("read"))),
        };
        let content = object.body.collect().await.with_context(|| self.cannot("read"))?;
        Ok(Some((content.to_vec(), object.e_tag.unwrap_or_default())))
    }

    /// Writes the current state, if it still has `tag` or is still absent.
    pub(super) async fn replace(&self, content: Vec<u8>, tag: Option<String>) -> Result<()> {
        let request = self.s3.put_object().bucket(&self.bucket).key(self.key(CURRENT));
        let request = request.set_if_none_match(tag.is_none().then(|| "*".to_owned()));
        match request.set_if_match(tag).body(content.into()).send().await {
            Ok(_) => Ok(()),
            Err(error) if error.code() == Some("PreconditionFailed") => {
                bail!("the state was written meanwhile; see `stackhook state list`, and try again")
            }
            Err(error) => Err(anyhow!(error).context(self.cannot("write"))),
        }
    }

    /// Deletes the object `name`. Its versions stay.
    pub(super) async fn delete(&self, name: &str) -> Result<()> {
        let request = self.s3.delete_object().bucket(&self.bucket).key(self.key(name));
        request.send().await.map(drop).with_context(|| self.cannot("delete in"))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} s3://{}/{}; check your AWS settings", self.bucket, self.prefix)
    }
}
