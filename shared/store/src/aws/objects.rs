//! The objects on S3.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::operation::get_object::GetObjectError;
use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::{GzDecoder, GzEncoder};
use stackhook_driver::ports::store::{Objects, StoreError};

use super::calls::{Backoff, bounded, failure};
use crate::rules;

/// The time to move one object, which may be a source file of 100 MB.
const TRANSFER: Duration = Duration::from_secs(15);
/// The time to store a larger one, up to the 250 MB that sources may have.
const LARGE_TRANSFER: Duration = Duration::from_secs(60);
const LARGE_BYTES: usize = 100 << 20;
/// Less than this is not worth compressing.
const COMPRESSED_FROM: usize = 16 << 10;
const GZIP: &str = "gzip";

/// An S3 bucket. Its readers need `s3:ListBucket`, or a missing object reads as a refusal.
#[derive(Clone, Debug)]
pub struct S3Objects {
    client: Client,
    bucket: String,
}

impl S3Objects {
    /// The bucket called `bucket`.
    pub fn new(config: &SdkConfig, bucket: impl Into<String>) -> Self {
        Self { client: Client::new(&bounded(config, TRANSFER)), bucket: bucket.into() }
    }

    fn doing(&self, verb: &str, name: &str) -> String {
        format!("{verb} {}", self.address(name))
    }

    fn whole(&self, name: &str, mut content: impl Read) -> Result<Vec<u8>, StoreError> {
        let mut whole = Vec::new();
        let read = content.read_to_end(&mut whole).map(|_| whole);
        read.map_err(|error| StoreError(format!("{} is damaged: {error}", self.address(name))))
    }

    /// `range` is the value of the `Range` header.
    async fn download(
        &self,
        name: &str,
        range: Option<String>,
    ) -> Result<Option<Arc<[u8]>>, StoreError> {
        rules::check_object_name(name)?;
        let mut backoff = Backoff::new();
        loop {
            let get = self.client.get_object().bucket(&self.bucket).key(name);
            let (encoding, body) = match get.set_range(range.clone()).send().await {
                Ok(object) => (object.content_encoding, object.body),
                Err(e) if e.as_service_error().is_some_and(GetObjectError::is_no_such_key) => {
                    return Ok(None);
                }
                // The range starts at or after the object's end.
                Err(error) if error.code() == Some("InvalidRange") => {
                    return Ok(Some(Arc::default()));
                }
                Err(error) => return Err(failure(&self.doing("read", name), &error)),
            };
            // The SDK's time-outs and retries end with the headers.
            let cause = match tokio::time::timeout(TRANSFER, body.collect()).await {
                Ok(Ok(content)) if encoding.as_deref() == Some(GZIP) => {
                    let content = content.into_bytes();
                    return Ok(Some(self.whole(name, GzDecoder::new(&*content))?.into()));
                }
                Ok(Ok(content)) => return Ok(Some(Arc::from(&*content.into_bytes()))),
                Ok(Err(error)) => error.to_string(),
                Err(error) => error.to_string(),
            };
            let doing = self.doing("download", name);
            backoff.pause(StoreError(format!("cannot {doing}: {cause}"))).await?;
        }
    }
}

#[async_trait]
impl Objects for S3Objects {
    async fn get(&self, name: &str) -> Result<Option<Arc<[u8]>>, StoreError> {
        self.download(name, None).await
    }

    async fn get_range(
        &self,
        name: &str,
        range: Range<usize>,
    ) -> Result<Option<Arc<[u8]>>, StoreError> {
        // HTTP has no empty range, and S3 answers a malformed one with the whole object.
        let last = range.end.saturating_sub(1).max(range.start);
        let part = self.download(name, Some(format!("bytes={}-{last}", range.start))).await?;
        Ok(part.map(|part| if range.is_empty() { Arc::default() } else { part }))
    }

    async fn put(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError> {
        rules::check_object_name(name)?;
        let put = self.client.put_object().bucket(&self.bucket).key(name);
        let is_large = content.len() > LARGE_BYTES;
        let mut put = put.body(Bytes::from_owner(content).into()).customize();
        if is_large {
            let timeouts = TimeoutConfig::builder()
                .operation_attempt_timeout(LARGE_TRANSFER)
                .operation_timeout(LARGE_TRANSFER);
            put =
                put.config_override(aws_sdk_s3::Config::builder().timeout_config(timeouts.build()));
        }
        let answer = put.send().await;
        answer.map(drop).map_err(|error| failure(&self.doing("write", name), &error))
    }

    async fn put_compact(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError> {
        if content.len() < COMPRESSED_FROM {
            return self.put(name, content).await;
        }
        rules::check_object_name(name)?;
        let body = self.whole(name, GzEncoder::new(&*content, Compression::new(2)))?;
        let put = self.client.put_object().bucket(&self.bucket).key(name).content_encoding(GZIP);
        let answer = put.body(body.into()).send().await;
        answer.map(drop).map_err(|error| failure(&self.doing("write", name), &error))
    }

    async fn create(&self, name: &str, content: Arc<[u8]>) -> Result<(), StoreError> {
        rules::check_object_name(name)?;
        let put = self.client.put_object().bucket(&self.bucket).key(name).if_none_match("*");
        match put.body(Bytes::from_owner(content).into()).send().await {
            Err(error) if error.code() != Some("PreconditionFailed") => {
                Err(failure(&self.doing("create", name), &error))
            }
            _ => Ok(()),
        }
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Vec<String>, StoreError> {
        let list = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix);
        let mut pages = list.set_start_after(after.map(Into::into)).into_paginator().send();
        // Among many expired objects, S3 may give an empty page that is not the last.
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| failure(&self.doing("list", prefix), &error))?;
            let names: Vec<_> =
                page.contents.into_iter().flatten().filter_map(|it| it.key).collect();
            if !names.is_empty() {
                return Ok(names);
            }
        }
        Ok(Vec::new())
    }

    async fn delete(&self, name: &str) -> Result<(), StoreError> {
        rules::check_object_name(name)?;
        let answer = self.client.delete_object().bucket(&self.bucket).key(name).send().await;
        answer.map(drop).map_err(|error| failure(&self.doing("delete", name), &error))
    }

    fn address(&self, name: &str) -> String {
        format!("s3://{}/{name}", self.bucket)
    }
}
