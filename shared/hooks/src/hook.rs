//! A hook as a Lambda Function URL delivers it, and the answer.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use crate::Dropped;

/// The largest body that is read.
pub const MAX_BODY: usize = 4 * 1024 * 1024;

/// A Function URL's event, payload format 2.0.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UrlRequest {
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Option<String>,
    pub(crate) is_base64_encoded: bool,
}

/// A request's headers, and the very bytes that the forge sent.
pub struct Hook {
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl TryFrom<UrlRequest> for Hook {
    type Error = Dropped;

    fn try_from(request: UrlRequest) -> Result<Self, Dropped> {
        let body = request.body.unwrap_or_default();
        let body = if request.is_base64_encoded {
            BASE64_STANDARD.decode(body).map_err(|_| Dropped::Unsigned)?
        } else {
            body.into_bytes()
        };
        if body.len() > MAX_BODY {
            return Err(Dropped::TooLarge);
        }
        Ok(Self { headers: request.headers, body })
    }
}

impl Hook {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.body
    }

    /// The JSON: the body itself, or the one field of a form.
    pub(crate) fn payload(&self) -> Cow<'_, [u8]> {
        let form = self.body.starts_with(b"payload=").then(|| form_urlencoded::parse(&self.body));
        match form.and_then(|mut fields| fields.next()) {
            Some((_, json)) => Cow::Owned(json.into_owned().into_bytes()),
            None => Cow::Borrowed(&self.body),
        }
    }
}

/// A Function URL's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    /// The HTTP status.
    pub status_code: u16,
    /// One line for people.
    pub body: String,
    headers: BTreeMap<&'static str, &'static str>,
}

impl Response {
    /// An answer in plain text.
    pub fn text(status_code: u16, body: impl Into<String>) -> Self {
        let headers = BTreeMap::from([("content-type", "text/plain; charset=utf-8")]);
        Self { status_code, body: body.into(), headers }
    }
}
