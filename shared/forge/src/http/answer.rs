//! What a forge answered.

use std::sync::Arc;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;
use serde_json::Value;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{ForgeError, Result};

use crate::{text, time};

const MESSAGE_LIMIT: usize = 300;

/// An answer that is neither a passing fault nor a refusal of the token.
#[derive(Clone)]
pub(crate) struct Answer {
    pub(super) forge: &'static str,
    /// The call, for messages.
    pub(super) call: String,
    pub(crate) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(crate) body: Arc<[u8]>,
}

impl Answer {
    /// Itself, if the call succeeded.
    pub(crate) fn ok(self) -> Result<Self> {
        match self.status {
            status if status.is_success() => Ok(self),
            _ => Err(self.error()),
        }
    }

    /// Why the call did not succeed.
    pub(crate) fn error(&self) -> ForgeError {
        match self.status {
            StatusCode::NOT_FOUND => {
                ForgeError::NotFound(format!("{}'s {}", self.forge, self.call))
            }
            _ => ForgeError::Rejected(self.describe()),
        }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.error());
        }
        serde_json::from_slice(&self.body).map_err(|error| self.unreadable(&error))
    }

    /// A sign-in or maintenance page in place of the API ends here.
    pub(super) fn unreadable(&self, error: &serde_json::Error) -> ForgeError {
        let Self { forge, call, .. } = self;
        // The error's own text would quote the answer, which can hold a token.
        let (line, column) = (error.line(), error.column());
        super::later(format!(
            "the answer to {call} is not what {forge}'s API gives (line {line}, column {column}); \
             if this lasts, check the forge's kind and URL"
        ))
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
    }

    /// When it was sent, by the forge's clock.
    pub(crate) fn date(&self) -> Timestamp {
        self.header("date").and_then(time::http_date).unwrap_or_else(time::now)
    }

    /// The forge's own words for an error, on one line; empty if it gave none.
    pub(crate) fn message(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let parts = ["message", "error_description", "error", "errors"].into_iter();
        let parts = parts.filter_map(|key| match body.get(key)? {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        });
        text::one_line(&parts.collect::<Vec<_>>().join(" "), MESSAGE_LIMIT)
    }

    /// Whether the forge's words include one of `phrases`, which are in lower case.
    pub(crate) fn says(&self, phrases: &[&str]) -> bool {
        let message = self.message().to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }

    pub(crate) fn describe(&self) -> String {
        let answered = format!("{} answered {} to {}", self.forge, self.status.as_u16(), self.call);
        match self.message().as_str() {
            "" => answered,
            message => format!("{answered}: {message}"),
        }
    }
}
