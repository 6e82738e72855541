//! A job in a build: its order and its credentials come sealed, through the bucket.

use std::convert::Infallible;
use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_sdk_s3::operation::get_object::GetObjectOutput;
use aws_sdk_s3::primitives::ByteStream;
use stackhook_aws::{Fault, Sorted};
use stackhook_order::layout::{BUCKET_VARIABLE, KEY_VARIABLE, MAILBOX_VARIABLE, Mailbox};
use stackhook_order::{Document, Grant, Key, Keys, Order};
use tokio::sync::watch;

use crate::clock::{self, Polling};
use crate::frame::{Assignment, Login, perform};
use crate::store::{Object, Store};
use crate::tool::{Doing, Error, Result};

/// The worker writes the order once it knows the build, and may have to be retried first.
const ORDER_PATIENCE: Duration = Duration::from_secs(10 * 60);
const GRANT_CHECK: Duration = Duration::from_secs(60);

/// Carries out the order that the build's variables name.
pub async fn serve() -> Result<()> {
    let variable = |name: &str| {
        std::env::var(name).map_err(|_| {
            Error::Failed(format!("{name} is not set. Only a stackhook worker can start a job."))
        })
    };
    let (name, mailbox) = (variable(BUCKET_VARIABLE)?, Mailbox(variable(MAILBOX_VARIABLE)?));
    let key = Key::parse(&variable(KEY_VARIABLE)?)
        .ok_or_else(|| Error::Failed(format!("{KEY_VARIABLE} is not a key.")))?;
    let retries = RetryConfig::standard().with_max_attempts(8);
    let own = aws_config::defaults(BehaviorVersion::latest()).retry_config(retries).load().await;
    let as_build = Bucket { s3: aws_sdk_s3::Client::new(&own), name };

    let order: Order = as_build.await_sealed(&mailbox.order(), &key).await?;
    let grant_at = mailbox.grant();
    let (renewed, grants) = watch::channel(as_build.await_sealed(&grant_at, &key).await?);
    let store = Arc::new(Bucket::granted(&own, &as_build.name, grants.clone()));
    // The same path in every job, since tools write paths into their state.
    let home = std::env::temp_dir().join("stackhook");
    tokio::select! {
        done = perform(Assignment { order, mailbox, store, login: Login::Granted(grants), home }) => done,
        never = as_build.renew(&grant_at, &key, renewed) => match never {},
    }
}

/// The bucket `name`, as `own` reaches it.
pub fn bucket(own: &SdkConfig, name: &str) -> Box<dyn Store> {
    Box::new(Bucket { s3: aws_sdk_s3::Client::new(own), name: name.to_owned() })
}

pub(crate) fn credentials(keys: &Keys) -> Credentials {
    let token = Some(keys.token.clone()).filter(|token| !token.is_empty());
    Credentials::new(&keys.id, &keys.secret, token, None, "stackhook")
}

struct Granted(watch::Receiver<Grant>);

impl std::fmt::Debug for Granted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Granted")
    }
}

impl ProvideCredentials for Granted {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::ready(Ok(credentials(&self.0.borrow().store)))
    }
}

struct Bucket {
    s3: aws_sdk_s3::Client,
    name: String,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.to_string())
    }
}

impl Bucket {
    fn granted(own: &SdkConfig, name: &str, grants: watch::Receiver<Grant>) -> Self {
        let config = aws_sdk_s3::config::Builder::from(own)
            .credentials_provider(Granted(grants))
            .identity_cache(IdentityCache::no_cache());
        Self { s3: aws_sdk_s3::Client::from_conf(config.build()), name: name.to_owned() }
    }

    /// To a role that may not list the bucket, an object that is not there yet reads as forbidden.
    async fn await_sealed<D: Document>(&self, at: &str, key: &Key) -> Result<D> {
        let (mut polling, until) = (Polling::new(), clock::now() + ORDER_PATIENCE);
        loop {
            match self.get(at).await {
                Ok(Some(sealed)) => return key.open(sealed.content).map_err(Error::Failed),
                last if clock::now() > until => {
                    return Err(last.err().unwrap_or(Error::Failed(format!("{at} never came."))));
                }
                _ => polling.wait().await,
            }
        }
    }

    async fn renew(&self, at: &str, key: &Key, grants: watch::Sender<Grant>) -> Infallible {
        loop {
            tokio::time::sleep(GRANT_CHECK).await;
            if let Ok(grant) = self.await_sealed(at, key).await
                && grant != *grants.borrow()
            {
                grants.send_replace(grant);
            }
        }
    }

    fn action(&self, call: &str, key: &str) -> String {
        format!("{call} on {}", self.address(key))
    }

    async fn open(&self, key: &str) -> Result<Option<GetObjectOutput>> {
        let answer = self.s3.get_object().bucket(&self.name).key(key).send().await;
        match answer.sorted(&self.action("GetObject", key)) {
            Err(fault) if fault.is("NoSuchKey") => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    async fn write(&self, key: &str, body: ByteStream) -> Result<()> {
        let answer = self.s3.put_object().bucket(&self.name).key(key).body(body).send().await;
        Ok(answer.sorted(&self.action("PutObject", key)).map(drop)?)
    }
}

#[async_trait]
impl Store for Bucket {
    fn address(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    async fn get(&self, key: &str) -> Result<Option<Object>> {
        let Some(object) = self.open(key).await? else { return Ok(None) };
        let content = object.body.collect().await.doing(&format!("read {key}"))?.to_vec();
        Ok(Some(Object { content, tag: object.e_tag.unwrap_or_default() }))
    }

    async fn put(&self, key: &str, content: Vec<u8>) -> Result<()> {
        self.write(key, content.into()).await
    }

    async fn replace(
        &self,
        key: &str,
        content: Vec<u8>,
        tag: Option<&str>,
    ) -> Result<Option<String>> {
        let put = self.s3.put_object().bucket(&self.name).key(key).body(content.clone().into());
        let put = match tag {
            Some(tag) => put.if_match(tag),
            None => put.if_none_match("*"),
        };
        match put.send().await.sorted(&self.action("PutObject", key)) {
            // It may have lost to its own first attempt, whose answer did not arrive.
            Err(fault) if fault.is("PreconditionFailed") || fault.is("NoSuchKey") => {
                Ok(self.get(key).await?.filter(|now| now.content == content).map(|now| now.tag))
            }
            other => Ok(Some(other?.e_tag.unwrap_or_default())),
        }
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let answer = self.s3.delete_object().bucket(&self.name).key(key).send().await;
        Ok(answer.sorted(&self.action("DeleteObject", key)).map(drop)?)
    }

    async fn list(&self, start: &str) -> Result<Vec<String>> {
        let pages = self.s3.list_objects_v2().bucket(&self.name).prefix(start).into_paginator();
        let pages = pages.send().try_collect().await.sorted(&self.action("ListObjects", start))?;
        let objects = pages.into_iter().flat_map(|page| page.contents.unwrap_or_default());
        Ok(objects.filter_map(|object| object.key).collect())
    }

    async fn download(&self, key: &str, file: &Path) -> Result<bool> {
        let Some(mut object) = self.open(key).await? else { return Ok(false) };
        let mut file = std::fs::File::create(file).doing("make a file")?;
        while let Some(chunk) = object.body.try_next().await.doing(&format!("read {key}"))? {
            file.write_all(&chunk).doing(&format!("store {key}"))?;
        }
        Ok(true)
    }

    async fn upload(&self, key: &str, file: &Path) -> Result<()> {
        let body = ByteStream::from_path(file).await.doing(&format!("read {}", file.display()))?;
        self.write(key, body).await
    }
}
