//! A bucket that holds revisions.

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use stackhook_aws::{Fault, Sorted, Target};

#[derive(Clone, Copy)]
pub(crate) struct Bucket<'a> {
    s3: &'a Client,
    name: &'a str,
    owner: Option<&'a str>,
}

/// What a listing tells of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Present {
        etag: Option<String>,
    },
    Missing,
    /// It could not be looked for.
    Unknown,
}

impl<'a> Bucket<'a> {
    /// The name of stackhook's own bucket can be foreseen, so the target must own that one.
    pub(crate) fn new(target: &'a Target, name: &'a str, is_stackhooks: bool) -> Self {
        Self { s3: target.s3(), name, owner: is_stackhooks.then(|| target.account()) }
    }

    fn owner(&self) -> Option<String> {
        self.owner.map(str::to_owned)
    }

    fn call(&self, action: &str, key: &str) -> String {
        format!("{action} on s3://{}/{key}", self.name)
    }

    /// By a listing, because the plan role may not read objects.
    pub(crate) async fn find(&self, key: &str) -> Result<Presence, Fault> {
        // Of the keys that start with it, the key itself sorts first.
        let call = self
            .s3
            .list_objects_v2()
            .bucket(self.name)
            .set_expected_bucket_owner(self.owner())
            .prefix(key)
            .max_keys(1);
        let listing = match call.send().await.sorted(&self.call("ListObjectsV2", key)) {
            Err(fault) if fault.is("AccessDenied") && self.owner.is_none() => {
                return Ok(Presence::Unknown);
            }
            Err(fault)
                if fault.is("PermanentRedirect") || fault.is("AuthorizationHeaderMalformed") =>
            {
                return Err(Fault::permanent(format!(
                    "The bucket {} is in another region. CodeDeploy needs one in the group's own.",
                    self.name
                )));
            }
            listing => listing?,
        };
        let found = listing.contents().iter().find(|object| object.key() == Some(key));
        Ok(found.map_or(Presence::Missing, |object| Presence::Present {
            etag: object.e_tag().map(|etag| etag.trim_matches('"').to_owned()),
        }))
    }

    pub(crate) async fn get(&self, key: &str) -> Result<Vec<u8>, Fault> {
        let call = self.call("GetObject", key);
        let object = self
            .s3
            .get_object()
            .bucket(self.name)
            .set_expected_bucket_owner(self.owner())
            .key(key)
            .send()
            .await
            .sorted(&call)?;
        let body = object.body.collect().await;
        Ok(body.map_err(|error| Fault::Passing(format!("{call} broke off: {error}")))?.to_vec())
    }

    pub(crate) async fn put(&self, key: &str, content: Vec<u8>) -> Result<(), Fault> {
        let call = self
            .s3
            .put_object()
            .bucket(self.name)
            .set_expected_bucket_owner(self.owner())
            .key(key)
            .body(content.into());
        call.send().await.sorted(&self.call("PutObject", key)).map(drop)
    }

    /// Makes no call yet.
    pub(crate) fn upload(self, key: &'a str) -> Upload<'a> {
        Upload { bucket: self, key, id: None, parts: Vec::new() }
    }
}

/// An object that is sent in parts. It appears whole or not at all.
pub(crate) struct Upload<'a> {
    bucket: Bucket<'a>,
    key: &'a str,
    id: Option<String>,
    parts: Vec<CompletedPart>,
}

impl Upload<'_> {
    /// Sends a part. All but the last must have 5 MB.
    pub(crate) async fn send(&mut self, part: Vec<u8>) -> Result<(), Fault> {
        let (bucket, key) = (self.bucket, self.key);
        if self.id.is_none() {
            let call = bucket
                .s3
                .create_multipart_upload()
                .bucket(bucket.name)
                .set_expected_bucket_owner(bucket.owner())
                .key(key);
            let answer = call.checksum_algorithm(ChecksumAlgorithm::Crc32).send().await;
            self.id = answer.sorted(&bucket.call("CreateMultipartUpload", key))?.upload_id;
        }
        let number = i32::try_from(self.parts.len() + 1).unwrap_or(i32::MAX);
        let call = (bucket
            .s3
            .upload_part()
            .bucket(bucket.name)
            .set_expected_bucket_owner(bucket.owner())
            .key(key))
        .set_upload_id(self.id.clone())
        .part_number(number)
        .checksum_algorithm(ChecksumAlgorithm::Crc32);
        let sent = call.body(part.into()).send().await.sorted(&bucket.call("UploadPart", key))?;
        let part = CompletedPart::builder().part_number(number).set_e_tag(sent.e_tag);
        self.parts.push(part.set_checksum_crc32(sent.checksum_crc32).build());
        Ok(())
    }

    pub(crate) async fn finish(&mut self, last: Vec<u8>) -> Result<(), Fault> {
        let (bucket, key) = (self.bucket, self.key);
        if self.id.is_none() {
            return bucket.put(key, last).await;
        }
        self.send(last).await?;
        let parts = CompletedMultipartUpload::builder().set_parts(Some(self.parts.clone()));
        let call = (bucket
            .s3
            .complete_multipart_upload()
            .bucket(bucket.name)
            .set_expected_bucket_owner(bucket.owner())
            .key(key))
        .set_upload_id(self.id.clone())
        .multipart_upload(parts.build());
        match call.send().await.sorted(&bucket.call("CompleteMultipartUpload", key)) {
            // The SDK repeated a call that had worked. The next attempt finds the object.
            Err(fault) if fault.is("NoSuchUpload") => Err(fault.into_passing()),
            answer => answer.map(drop),
        }
    }

    /// Frees the parts that were sent, if it can.
    pub(crate) async fn abandon(self) {
        let Some(id) = self.id else { return };
        let call = self
            .bucket
            .s3
            .abort_multipart_upload()
            .bucket(self.bucket.name)
            .set_expected_bucket_owner(self.bucket.owner())
            .key(self.key);
        if let Err(fault) = call.upload_id(id).send().await.sorted("AbortMultipartUpload") {
            tracing::warn!(%fault, "the parts of an upload are left to the bucket's lifecycle rule");
        }
    }
}
