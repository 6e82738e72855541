//! Files' contents: checked against their hashes, and kept when they came along with a tree.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use stackhook_domain::ids::Sha;
use stackhook_domain::tree::blob_hash;
use stackhook_driver::ports::forge::Result;

use crate::cache::Cache;
use crate::http::{Call, Http, later};

/// The most bytes of one file, which is the most that an instance's sources may have.
pub(crate) const BLOB_LIMIT: usize = 250 << 20;
const SHA1_DIGITS: usize = 40;

/// Contents that came unasked, and will likely be asked for next.
pub(crate) struct Blobs(Cache<Arc<[u8]>>);

impl Blobs {
    pub(crate) fn new() -> Self {
        Self(Cache::new(8 << 20))
    }

    /// Keeps a content under its true hash, so one that the forge re-encoded is never served.
    pub(crate) fn keep(&self, base64: Option<&str>) {
        if let Some(content) = base64.and_then(decode) {
            self.0.put(blob_hash(&content).as_str(), content.clone(), content.len());
        }
    }

    pub(crate) fn get(&self, hash: &Sha) -> Option<Arc<[u8]>> {
        self.0.get(hash.as_str())
    }
}

fn decode(base64: &str) -> Option<Arc<[u8]>> {
    STANDARD.decode(base64.replace(['\r', '\n'], "")).ok().map(Arc::from)
}

/// Makes a call whose answer is the blob `hash`.
pub(crate) async fn download(http: &Http, call: Call, hash: &Sha) -> Result<Arc<[u8]>> {
    let content = http.send(&call.limit(BLOB_LIMIT)).await?.ok()?.body;
    if hash.as_str().len() == SHA1_DIGITS && blob_hash(&content) != *hash {
        return Err(later(format!(
            "the forge sent other bytes than those of blob {hash}; if this lasts, check its proxy"
        )));
    }
    Ok(content)
}
