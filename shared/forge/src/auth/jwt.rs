//! The signed claim by which a GitHub App proves who it is.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{ForgeError, Result};

/// Reads a PKCS#1 or PKCS#8 key, also one whose line breaks became spaces or `\n` on the way.
pub(super) fn key(pem: &str) -> Result<RsaKeyPair> {
    let body = pem.split("-----").nth(2).unwrap_or_default().replace("\\n", "").replace("\\r", "");
    let der = STANDARD.decode(body.split_whitespace().collect::<String>()).unwrap_or_default();
    RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).map_err(|_| bad_key())
}

/// A claim that holds for nine minutes, and a minute back for GitHub's clock.
pub(super) fn sign(app_id: &str, pem: &str, now: Timestamp) -> Result<String> {
    let key = key(pem)?;
    let issuer = app_id.parse::<u64>().map_or_else(|_| Value::from(app_id), Value::from);
    let now = now.seconds();
    let claims = json!({ "iss": issuer, "iat": now.saturating_sub(60), "exp": now + 9 * 60 });
    let header = URL_SAFE_NO_PAD.encode(r#"{"alg":"RS256","typ":"JWT"}"#);
    let message = format!("{header}.{}", URL_SAFE_NO_PAD.encode(claims.to_string()));
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(|_| bad_key())?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

fn bad_key() -> ForgeError {
    ForgeError::Refused(
        "the GitHub App's key is not an RSA private key; store the whole .pem file that GitHub gave"
            .to_owned(),
    )
}
