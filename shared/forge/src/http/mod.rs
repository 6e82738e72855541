//! The HTTP layer under every client: tokens, redirects, retries, ETags and the meaning of errors.

mod answer;
mod call;
mod pages;
mod quiet;

use std::error::Error;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, DATE, ETAG, HeaderValue, IF_NONE_MATCH, LOCATION};
use reqwest::{Client, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use stackhook_domain::name::Name;
use stackhook_driver::ports::forge::{ForgeError, Result};
use url::Url;

pub(crate) use self::answer::Answer;
pub(crate) use self::call::{Call, Need, Scope};
pub(crate) use self::pages::Pages;
use self::quiet::Quiet;
use crate::auth::{Auth, Secret};
use crate::cache::Cache;
use crate::settings::{Settings, SettingsError};
use crate::text::ascii_json;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(45);
/// Shorter than servers keep a connection, so that a write seldom meets a closed one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses before a repeatable call is tried again. Longer waits are the caller's.
pub(crate) const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
const MOST_REDIRECTS: usize = 5;
const ERROR_LIMIT: usize = 64 << 10;
const KEPT_ANSWERS: usize = 32 << 20;

/// What the HTTP layer must know of a kind of forge.
pub(crate) struct Flavour {
    pub(crate) name: &'static str,
    pub(crate) accept: &'static str,
    pub(crate) headers: &'static [(&'static str, &'static str)],
    pub(crate) page_size_name: &'static str,
    pub(crate) page_size: usize,
    /// The words by which an operator finds a permission in the forge's settings.
    pub(crate) permission: fn(Need) -> &'static str,
}

pub(crate) struct Http {
    client: Client,
    api: String,
    flavour: &'static Flavour,
    pub(crate) auth: Auth,
    kept: Cache<Answer>,
    quiet: Quiet,
    /// On whose behalf it calls.
    pub(crate) installation: Name,
}

/// How a call ended, short of an error.
enum Opened {
    /// With success, and a body still to read.
    Success(Response),
    /// With a status that only the caller can judge.
    Other(Answer),
}

/// Why one try failed.
enum Fault {
    /// Another try may do better at once.
    Passing(ForgeError),
    Lasting(ForgeError),
}

impl From<ForgeError> for Fault {
    fn from(error: ForgeError) -> Self {
        Self::Lasting(error)
    }
}

pub(crate) fn later(cause: impl Into<String>) -> ForgeError {
    ForgeError::Later { cause: cause.into(), after: None }
}

/// For a forge that has not caught up with itself.
pub(crate) fn soon(cause: impl Into<String>) -> ForgeError {
    ForgeError::Later { cause: cause.into(), after: Some(Duration::from_secs(2)) }
}

/// Makes `None` of something that was not found.
pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(ForgeError::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// A client that trusts the operator's authority, uses their proxy, and follows no redirect.
pub(crate) fn client(settings: &Settings) -> std::result::Result<Client, SettingsError> {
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
    pub(crate) fn new(
        settings: &Settings,
        flavour: &'static Flavour,
        auth: Auth,
    ) -> std::result::Result<Self, SettingsError> {
        let (api, client) = (settings.api()?, client(settings)?);
        Ok(Self {
            client,
            api,
            flavour,
            auth,
            kept: Cache::new(KEPT_ANSWERS),
            quiet: Quiet::default(),
            installation: settings.installation.clone(),
        })
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        self.send(&call).await?.json()
    }

    pub(crate) fn pages(&self, call: Call) -> Pages<'_> {
        self.pages_of(call, self.flavour.page_size)
    }

    pub(crate) fn pages_of(&self, call: Call, size: usize) -> Pages<'_> {
        Pages::new(self, call, size)
    }

    /// Makes a call and reads its answer, which may have a status such as 404 or 422.
    pub(crate) async fn send(&self, call: &Call) -> Result<Answer> {
        retrying(call, || self.read(call)).await
    }

    /// Makes a call, and leaves its body to be read with [`Http::chunk`].
    pub(crate) async fn stream(&self, call: &Call) -> Result<Response> {
        match retrying(call, || self.open(call, None)).await? {
            Opened::Success(response) => Ok(response),
            Opened::Other(answer) => Err(answer.error()),
        }
    }

    /// The next part of a body.
    pub(crate) async fn chunk(&self, call: &Call, body: &mut Response) -> Result<Option<Vec<u8>>> {
        let chunk = body.chunk().await.map_err(|error| self.unreachable(call, error).into_error());
        Ok(chunk?.map(Vec::from))
    }

    fn forget(&self, call: &Call) {
        if let Ok(url) = self.url(call) {
            self.kept.remove(url.as_str());
        }
    }

    fn url(&self, call: &Call) -> Result<Url> {
        // A URL's parser would resolve these, and so turn a name into another call.
        let climbs = call.path.split('/').any(|segment| matches!(segment, "" | "." | ".."));
        let url = Url::parse(&format!("{}/{}", self.api, call.path)).ok().filter(|_| !climbs);
        let mut url = url.ok_or_else(|| ForgeError::NotFound(format!("/{}", call.path)))?;
        if !call.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&call.query);
        }
        Ok(url)
    }

    async fn read(&self, call: &Call) -> std::result::Result<Answer, Fault> {
        let url = self.url(call)?;
        let kept = call.conditional.then(|| self.kept.get(url.as_str())).flatten();
        let etag = kept.as_ref().and_then(|kept| kept.headers.get(ETAG)).cloned();
        let mut response = match (self.open(call, etag).await?, kept) {
            (Opened::Success(response), _) => response,
            (Opened::Other(fresh), Some(mut kept)) if fresh.status == StatusCode::NOT_MODIFIED => {
                kept.headers.remove(DATE);
                kept.headers.extend(fresh.headers);
                return Ok(kept);
            }
            (Opened::Other(answer), _) => return Ok(answer),
        };
        let body = body_within(&mut response, call.limit).await;
        let body = body.map_err(|error| self.unreachable(call, error))?.ok_or_else(|| {
            let limit = call.limit >> 20;
            ForgeError::Rejected(format!("the answer to {call} is over the limit of {limit} MB"))
        })?;
        let answer = self.answer(call, &response, &body);
        if call.conditional && answer.headers.contains_key(ETAG) {
            let headers = answer.headers.iter().map(|(_, value)| value.len() + 64).sum::<usize>();
            self.kept.put(url.as_str(), answer.clone(), body.len() + headers);
        }
        Ok(answer)
    }

    async fn open(
        &self,
        call: &Call,
        etag: Option<HeaderValue>,
    ) -> std::result::Result<Opened, Fault> {
        let budget = self.auth.budget(&call.scope);
        if let Some(left) = self.quiet.remaining(&budget) {
            let cause = format!("{} has asked stackhook to wait", self.flavour.name);
            return Err(ForgeError::Later { cause, after: Some(left) }.into());
        }
        let mut token = self.auth.token(self, &call.scope).await?;
        let mut renewed = false;
        loop {
            let mut response = self.follow(call, &token, etag.as_ref()).await?;
            if response.status().is_success() {
                return Ok(Opened::Success(response));
            }
            let body = body_within(&mut response, ERROR_LIMIT).await.ok().flatten();
            let body = token.masked(&String::from_utf8_lossy(&body.unwrap_or_default()));
            let answer = self.answer(call, &response, body.as_bytes());
            if let Some(wait) = self.quiet.heed(&budget, &answer) {
                return Err(
                    ForgeError::Later { cause: answer.describe(), after: Some(wait) }.into()
                );
            }
            match answer.status.as_u16() {
                403 if answer.says(&["archived", "is locked"]) => return Ok(Opened::Other(answer)),
                // The call was not carried out, so any can be repeated with a newer token.
                401 | 403 => match self.auth.renew(self, &call.scope, &token).await? {
                    Some(newer) if !renewed => (token, renewed) = (newer, true),
                    _ => return Err(self.refusal(call, &answer).into()),
                },
                407 => return Err(proxy_refusal().into()),
                408 | 500.. => return Err(Fault::Passing(later(answer.describe()))),
                _ => return Ok(Opened::Other(answer)),
            }
        }
    }

    /// Sends the call wherever redirects lead. The token goes only to the forge's own origin.
    async fn follow(
        &self,
        call: &Call,
        token: &Secret,
        etag: Option<&HeaderValue>,
    ) -> std::result::Result<Response, Fault> {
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

    fn answer(&self, call: &Call, response: &Response, body: &[u8]) -> Answer {
        Answer {
            forge: self.flavour.name,
            call: call.to_string(),
            status: response.status(),
            headers: response.headers().clone(),
            body: body.into(),
        }
    }

    fn refusal(&self, call: &Call, answer: &Answer) -> ForgeError {
        let (what, holder) = (answer.describe(), self.auth.noun());
        let permission = (self.flavour.permission)(call.need);
        // GitLab answers 401 to a merge that the account may not make.
        ForgeError::Refused(if answer.status == StatusCode::FORBIDDEN || call.need == Need::Merge {
            format!("{what}. stackhook's {holder} needs {permission}")
        } else {
            format!(
                "{what}. stackhook's {holder} is wrong, expired or revoked; \
                 store a valid one, with {permission}"
            )
        })
    }

    fn unreachable(&self, call: &Call, error: reqwest::Error) -> Fault {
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

impl Fault {
    fn into_error(self) -> ForgeError {
        let (Self::Passing(error) | Self::Lasting(error)) = self;
        error
    }
}

async fn retrying<T, F>(call: &Call, attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = std::result::Result<T, Fault>>,
{
    for pause in PAUSES {
        match attempt().await {
            Err(Fault::Passing(_)) if call.repeatable => tokio::time::sleep(pause).await,
            other => return other.map_err(Fault::into_error),
        }
    }
    attempt().await.map_err(Fault::into_error)
}

fn proxy_refusal() -> ForgeError {
    let advice = "put a valid user name and password in its URL";
    ForgeError::Refused(format!("the proxy refused stackhook; {advice}"))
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
