//! The private certificate authority, the GitHub App's key, and signatures.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use aws_lc_rs::{digest, hmac, rsa};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use serde_json::Value;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

/// Makes an authority and a certificate for loopback. Gives the acceptor and the authority's PEM.
pub(super) fn private_authority() -> Result<(TlsAcceptor, String)> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "Stand-in authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut leaf = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    leaf.distinguished_name.push(DnType::CommonName, "localhost");
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let chain = vec![leaf.signed_by(&key, &authority)?.der().clone()];

    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    Ok((TlsAcceptor::from(Arc::new(config)), authority.pem()))
}

/// The public half of an App's key.
pub(super) struct AppKey(Vec<u8>);

impl AppKey {
    /// Also gives the private half, as PKCS#1 in PEM.
    pub(super) fn generate() -> Result<(Self, String)> {
        let failed = |_| anyhow!("making an RSA key");
        let pair = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).map_err(failed)?;
        let pkcs8 = pair.as_der().map_err(failed)?;
        // For this algorithm and size, PKCS#8 is a fixed header and then the PKCS#1 key.
        let pkcs1 = pkcs8.as_ref().get(26..).context("the RSA key is too short")?;
        let lines = base64_lines(pkcs1, 64);
        let label = "RSA PRIVATE KEY";
        let pem = format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n");
        Ok((Self(pair.public_key().as_ref().to_vec()), pem))
    }

    /// The claims of a JWT, if it is RS256 and signed with this key.
    pub(super) fn claims(&self, jwt: &str) -> Option<Value> {
        let json = |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let (signed, signature) = jwt.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.0);
        key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        json(claims).filter(|_| json(header).is_some_and(|header| header["alg"] == "RS256"))
    }
}

/// Base64 with a newline after every `width` characters.
pub(super) fn base64_lines(bytes: &[u8], width: usize) -> String {
    bytes.chunks(width / 4 * 3).map(|chunk| STANDARD.encode(chunk) + "\n").collect()
}

pub(super) fn hmac_sha256(key: &[u8], message: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message)
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

pub(super) fn random_text(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

pub(super) fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
