//! Cookies that only this installation can read or make.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::{constant_time, hmac, rand};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stackhook_domain::time::Timestamp;
use stackhook_forge::Credentials;

use crate::failure::{Failure, Result};

/// A new client secret is in use, and has signed everyone out, after this long.
const KEPT: Duration = Duration::from_secs(5 * 60);
/// Every forge's is longer. The cookies' key is no harder to guess than this.
const SHORTEST_SECRET: usize = 20;
/// Another version gives another key, so a cookie of another shape is never misread.
const PURPOSE: &[u8] = b"stackhook console cookies, version 1";

/// The OAuth application's client secret.
pub(crate) struct Secret {
    source: Box<dyn Credentials>,
    kept: Mutex<Option<(Arc<Key>, Timestamp)>>,
}

impl Secret {
    pub(crate) fn new(source: Box<dyn Credentials>) -> Self {
        Self { source, kept: Mutex::default() }
    }

    pub(crate) async fn key(&self, now: Timestamp) -> Result<Arc<Key>> {
        let kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some((key, _)) = kept.filter(|(_, read)| now.since(*read) < KEPT) {
            return Ok(key);
        }
        let secret = self.source.secret().await.map_err(Failure::not_set_up)?;
        let key = Arc::new(Key::of(&secret)?);
        *self.kept.lock().unwrap_or_else(PoisonError::into_inner) = Some((key.clone(), now));
        Ok(key)
    }
}

/// The client secret, and the key that is made from it.
pub(crate) struct Key {
    pub client_secret: String,
    cipher: RandomizedNonceKey,
}

impl Key {
    fn of(secret: &str) -> Result<Self> {
        let secret = secret.trim_start_matches('\u{feff}').trim();
        if secret.len() < SHORTEST_SECRET {
            return Err(Failure::not_set_up("the parameter does not hold a whole client secret"));
        }
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), PURPOSE);
        let cipher = RandomizedNonceKey::new(&AES_256_GCM, key.as_ref());
        Ok(Self { client_secret: secret.to_owned(), cipher: cipher.map_err(Failure::internal)? })
    }

    /// `value`, encrypted and signed for the cookie `name`, and good until `expires`.
    pub(crate) fn seal(
        &self,
        name: &str,
        value: &impl Serialize,
        expires: Timestamp,
    ) -> Result<String> {
        let mut sealed = serde_json::to_vec(&(expires, value)).map_err(Failure::internal)?;
        let nonce = self.cipher.seal_in_place_append_tag(Aad::from(name), &mut sealed);
        sealed.extend_from_slice(nonce.map_err(Failure::internal)?.as_ref());
        Ok(URL_SAFE_NO_PAD.encode(sealed))
    }

    /// What [`Self::seal`] was given, unless `text` is anything else or has expired.
    pub(crate) fn open<T: DeserializeOwned>(
        &self,
        name: &str,
        text: &str,
        now: Timestamp,
    ) -> Option<T> {
        let mut bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (sealed, nonce) = bytes.split_last_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let json = self.cipher.open_in_place(nonce, Aad::from(name), sealed).ok()?;
        let (expires, value): (Timestamp, T) = serde_json::from_slice(json).ok()?;
        (now < expires).then_some(value)
    }
}

/// 256 random bits, as text that fits in a URL.
pub(crate) fn nonce() -> Result<String> {
    let mut bytes = [0; 32];
    rand::fill(&mut bytes).map_err(Failure::internal)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

/// Compares in a time that does not tell how much was right.
pub(crate) fn same(ours: &str, theirs: &str) -> bool {
    constant_time::verify_slices_are_equal(ours.as_bytes(), theirs.as_bytes()).is_ok()
}
