//! Whether a hook comes from someone who knows a secret. Comparisons take constant time.
//!
//! A hook's age is not checked: it is only a hint, so replaying one does nothing.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hmac::{Hmac, KeyInit as _, Mac as _};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq as _;

use crate::{Hook, Secrets, Sender};

/// Whether any of `secrets` vouches for `hook`, in the way of `sender` and no other.
pub(crate) fn verify(sender: Sender, hook: &Hook, secrets: &Secrets) -> bool {
    secrets.iter().any(|secret| match sender {
        Sender::Gitea => hook.header("x-gitea-signature").is_some_and(|digits| {
            // Of a form, Gitea signs the JSON inside.
            hex_signature_fits(digits, secret, &hook.payload())
        }),
        Sender::GitHub => hook
            .header("x-hub-signature-256")
            .and_then(|header| header.strip_prefix("sha256="))
            .is_some_and(|digits| hex_signature_fits(digits, secret, hook.body())),
        Sender::GitLab => token_fits(hook, secret) || standard_signature_fits(hook, secret),
    })
}

fn hex_signature_fits(digits: &str, secret: &str, signed: &[u8]) -> bool {
    let (Ok(given), Some(right)) = (hex::decode(digits), sign(secret.as_bytes(), &[signed])) else {
        return false;
    };
    right.ct_eq(&given).into()
}

/// Compares hashes, so that not even the secret's length shows in the time taken.
fn token_fits(hook: &Hook, secret: &str) -> bool {
    hook.header("x-gitlab-token")
        .is_some_and(|token| Sha256::digest(token).ct_eq(&Sha256::digest(secret)).into())
}

/// GitLab's signing token, which follows the Standard Webhooks specification.
fn standard_signature_fits(hook: &Hook, secret: &str) -> bool {
    let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"];
    let [Some(id), Some(time), Some(signatures)] = headers.map(|name| hook.header(name)) else {
        return false;
    };
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).unwrap_or_default(),
        None => secret.as_bytes().to_vec(),
    };
    let Some(right) = sign(&key, &[id.as_bytes(), b".", time.as_bytes(), b".", hook.body()]) else {
        return false;
    };
    signatures
        .split(' ')
        .filter_map(|signature| BASE64_STANDARD.decode(signature.strip_prefix("v1,")?).ok())
        .any(|given| right.ct_eq(&given).into())
}

/// The HMAC-SHA256 of `parts`. An empty key, which anyone could use, signs nothing.
pub(crate) fn sign(key: &[u8], parts: &[&[u8]]) -> Option<Vec<u8>> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).ok().filter(|_| !key.is_empty())?;
    for part in parts {
        mac.update(part);
    }
    Some(mac.finalize().into_bytes().to_vec())
}
