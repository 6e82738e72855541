//! One exchange with a forge: the connection, its redirects, and the body that comes back.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue, IF_NONE_MATCH, LOCATION};
use reqwest::{Client, Response, redirect};
use stackhook_driver::ports::forge::ForgeError;
use url::Url;

use super::{Call, Fault, Http, later, proxy_refusal};
use crate::auth::Secret;
use crate::settings::{Settings, SettingsError};
use crate::text::ascii_json;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(45);
/// Shorter than servers keep a connection, so that a write seldom meets a closed one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 5;

/// A client that trusts the operator's authority, uses their proxy, and follows no redirect.
pub(crate) fn client(settings: &Settings) -> Result<Client, SettingsError> {
    let mut builder = Client::builder()
        .user_agent(concat!("stackhook/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tls_certs_merge(settings.authorities()?)
        .no_proxy();
    if let Some(proxy) = settings.proxy()? {
        builder = builder.proxy(proxy);
    }
    builder.build().map_err(|error| SettingsError::Tls(causes(error)))
}

impl Http {
    /// Sends the call wherever redirects lead. The token goes only to the forge's own origin.
    pub(super) async fn follow(
        &self,
        call: &Call,
        token: &Secret,
        etag: Option<&HeaderValue>,
    ) -> Result<Response, Fault> {
        let home = self.url(call)?;
        let mut url = home.clone();
        for _ in 0..=MOST_REDIRECTS {
            let mut request = self
                .client
                .request(call.method.clone(), url.clone())
                .timeout(if call.download { DOWNLOAD_TIMEOUT } else { CALL_TIMEOUT })
                .header(ACCEPT, call.accept.unwrap_or(self.flavour.accept));
            if url.origin() == home.origin() {
                request = request.bearer_auth(token.reveal());
            }
            for (name, value) in self.flavour.headers {
                request = request.header(*name, *value);
            }
            if let Some(etag) = etag {
                request = request.header(IF_NONE_MATCH, etag);
            }
            if let Some(body) = &call.body {
                request = request.header(CONTENT_TYPE, "application/json").body(ascii_json(body));
            }
            let response = request.send().await.map_err(|error| self.unreachable(call, error))?;
            let Some(next) = redirect_of(&response) else { return Ok(response) };
            let as_secure = next.scheme() == "https" || next.scheme() == home.scheme();
            if next.origin() != home.origin() && !(call.download && as_secure) {
                return Err(ForgeError::Refused(format!(
                    "{} sent {call} on to {}, where stackhook does not take its token; \
                     set the forge's URL to the address that it really has",
                    self.flavour.name,
                    next.origin().ascii_serialization(),
                ))
                .into());
            }
            url = next;
        }
        Err(later(format!("{} redirects {call} in circles", self.flavour.name)).into())
    }

    pub(super) fn unreachable(&self, call: &Call, error: reqwest::Error) -> Fault {
        let (forge, timed_out) = (self.flavour.name, error.is_timeout());
        let causes = causes(error);
        if causes.contains("invalid peer certificate") {
            return Fault::Lasting(ForgeError::Refused(format!(
                "{forge}'s certificate is not trusted ({causes}); \
                 if a private authority signed it, give stackhook that authority's certificate"
            )));
        }
        if causes.contains("proxy authorization required") {
            return Fault::Lasting(proxy_refusal());
        }
        let error = later(format!("{forge} did not answer {call}: {causes}"));
        // A second wait would outlast the function.
        if timed_out { Fault::Lasting(error) } else { Fault::Passing(error) }
    }
}

fn redirect_of(response: &Response) -> Option<Url> {
    matches!(response.status().as_u16(), 301 | 302 | 307 | 308).then_some(())?;
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

/// The whole body; `None` if it has more than `limit` bytes.
pub(crate) async fn body_within(
    response: &mut Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// An error with all its causes, and without its URL, which can hold a download's key.
pub(crate) fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
