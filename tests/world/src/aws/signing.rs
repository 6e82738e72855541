//! Signature version 4, for the calls that the stand-in makes itself.

use anyhow::Result;
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use hyper::header::{AUTHORIZATION, HeaderName};
use hyper::{HeaderMap, Method};
use sha2::{Digest, Sha256};

use super::wire::Request;
use crate::ministack::{ACCOUNT, KEY};

/// Keys that the emulator accepts.
#[derive(Clone)]
pub(super) struct Keys {
    pub account: String,
    pub id: String,
    pub secret: String,
    /// Only a role's session has one.
    pub token: Option<String>,
}

impl Keys {
    /// The administrator of an account, whose number serves the emulator as a key.
    pub(super) fn administrator(account: &str) -> Self {
        Self {
            account: account.to_owned(),
            id: account.to_owned(),
            secret: KEY.to_owned(),
            token: None,
        }
    }

    /// The administrator that `access_key` stands for, if it is such a key.
    pub(super) fn of_administrator(access_key: &str) -> Option<Self> {
        let account = if access_key == KEY { ACCOUNT } else { access_key };
        (account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| Self::administrator(account))
    }
}

/// A call before it is signed. Its path is percent-encoded, and it has no query.
pub(super) struct Unsigned {
    pub service: &'static str,
    pub method: Method,
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

impl Unsigned {
    pub(super) fn sign(self, keys: &Keys, region: &str, host: String) -> Result<Request> {
        let Self { service, method, path, mut headers, body } = self;
        let now = jiff::Timestamp::now();
        let (time, day) =
            (now.strftime("%Y%m%dT%H%M%SZ").to_string(), now.strftime("%Y%m%d").to_string());
        let payload = hex::encode(Sha256::digest(&body));
        headers.extend([
            ("host", host),
            ("x-amz-date", time.clone()),
            ("x-amz-content-sha256", payload.clone()),
        ]);
        headers.extend(keys.token.clone().map(|token| ("x-amz-security-token", token)));
        headers.sort();

        let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String =
            headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let canonical =
            hex::encode(Sha256::digest(format!("{method}\n{path}\n\n{lines}\n{names}\n{payload}")));
        let scope = format!("{day}/{region}/{service}/aws4_request");
        let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{canonical}");
        let mut key = format!("AWS4{}", keys.secret).into_bytes();
        for part in [&day, region, service, "aws4_request", &statement] {
            key = Hmac::<Sha256>::new_from_slice(&key)?
                .chain_update(part)
                .finalize()
                .into_bytes()
                .to_vec();
        }

        let mut signed = HeaderMap::new();
        for (name, value) in headers {
            signed.insert(HeaderName::from_static(name), value.parse()?);
        }
        let (id, signature) = (&keys.id, hex::encode(key));
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"
        );
        signed.insert(AUTHORIZATION, authorization.parse()?);
        Ok(Request { method, uri: path.parse()?, headers: signed, body })
    }
}
