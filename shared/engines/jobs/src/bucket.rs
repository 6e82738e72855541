//! The installation's bucket, under the worker's own role; or what stands for it on a user's machine.

use std::sync::{Arc, OnceLock};

use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use stackhook_aws::{Access, Fault, Sorted};
use stackhook_driver::ports::store::{Objects, StoreError};
use stackhook_order::Document;

/// A plan job writes its own report, and must not be able to fill the worker's memory.
const LARGEST_DOCUMENT: u64 = 32 << 20;

pub(crate) struct Bucket {
    own: SdkConfig,
    name: String,
    s3: OnceLock<aws_sdk_s3::Client>,
    local: Option<Arc<dyn Objects>>,
    creating: futures::lock::Mutex<()>,
}

impl Bucket {
    pub(crate) fn new(access: &Access) -> Self {
        let name = access.settings().bucket.clone();
        let (s3, local, creating) = Default::default();
        Self { own: access.own().clone(), name, s3, local, creating }
    }

    pub(crate) fn local(access: &Access, objects: Arc<dyn Objects>) -> Self {
        Self { local: Some(objects), ..Self::new(access) }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.local.is_some()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    fn s3(&self) -> &aws_sdk_s3::Client {
        self.s3.get_or_init(|| {
            // Sources may take long to upload; the SDK still gives up on a transfer that stalls.
            let timeouts = self.own.timeout_config().map(TimeoutConfig::to_builder);
            let timeouts = timeouts.unwrap_or_default().disable_operation_timeout().build();
            aws_sdk_s3::Client::new(&self.own.to_builder().timeout_config(timeouts).build())
        })
    }

    pub(crate) async fn has(&self, key: &str) -> Result<bool, Fault> {
        if let Some(objects) = &self.local {
            return Ok(objects.get(key).await.map_err(passing)?.is_some());
        }
        match self.s3().head_object().bucket(&self.name).key(key).send().await {
            Err(error) if error.raw_response().is_some_and(|it| it.status().as_u16() == 404) => {
                Ok(false)
            }
            other => other.sorted(&format!("HeadObject on {key}")).map(|_| true),
        }
    }

    /// The object `key`, if there is one. One of more than `limit` bytes is refused.
    pub(crate) async fn get(&self, key: &str, limit: u64) -> Result<Option<Vec<u8>>, Fault> {
        if let Some(objects) = &self.local {
            return Ok(objects.get(key).await.map_err(passing)?.map(|content| content.to_vec()));
        }
        let answer = self.s3().get_object().bucket(&self.name).key(key).send().await;
        let object = match answer.sorted(&format!("GetObject on {key}")) {
            Err(fault) if fault.is("NoSuchKey") => return Ok(None),
            other => other?,
        };
        if object.content_length.unwrap_or_default().unsigned_abs() > limit {
            let limit = limit >> 20;
            return Err(Fault::permanent(format!("The job wrote more than {limit} MB to {key}.")));
        }
        let content = object.body.collect().await;
        Ok(Some(content.map_err(|error| Fault::Passing(format!("{key}: {error}")))?.to_vec()))
    }

    pub(crate) async fn read<D: Document>(&self, key: &str) -> Result<Option<D>, Fault> {
        let content = self.get(key, LARGEST_DOCUMENT).await?;
        content.map(|content| D::from_bytes(&content).map_err(Fault::permanent)).transpose()
    }

    pub(crate) async fn put(&self, key: &str, content: Vec<u8>) -> Result<(), Fault> {
        if let Some(objects) = &self.local {
            return objects.put(key, content.into()).await.map_err(passing);
        }
        let put = self.s3().put_object().bucket(&self.name).key(key).body(content.into());
        put.send().await.sorted(&format!("PutObject on {key}")).map(drop)
    }

    /// Writes the object unless there is one.
    pub(crate) async fn create(&self, key: &str, content: Vec<u8>) -> Result<(), Fault> {
        if self.is_local() {
            let _only_one = self.creating.lock().await;
            return if self.has(key).await? { Ok(()) } else { self.put(key, content).await };
        }
        let put = self.s3().put_object().bucket(&self.name).key(key).body(content.into());
        match put.if_none_match("*").send().await.sorted(&format!("PutObject on {key}")) {
            Err(fault) if fault.is("PreconditionFailed") => Ok(()),
            other => other.map(drop),
        }
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<(), Fault> {
        if let Some(objects) = &self.local {
            return objects.delete(key).await.map_err(passing);
        }
        let delete = self.s3().delete_object().bucket(&self.name).key(key);
        delete.send().await.sorted(&format!("DeleteObject on {key}")).map(drop)
    }
}

fn passing(error: StoreError) -> Fault {
    Fault::Passing(error.to_string())
}
