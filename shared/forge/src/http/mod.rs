//! The HTTP layer under every client: tokens, redirects, retries, ETags and the meaning of errors.

mod answer;
mod call;
mod pages;
mod quiet;
mod transport;

use std::time::Duration;

use reqwest::header::{DATE, ETAG, HeaderValue};
use reqwest::{Client, Response, StatusCode};
use serde::de::DeserializeOwned;
use stackhook_domain::name::Name;
use stackhook_driver::ports::forge::{ForgeError, Result};
use url::Url;

pub(crate) use self::answer::Answer;
pub(crate) use self::call::{Call, Need, Scope};
pub(crate) use self::pages::Pages;
use self::quiet::Quiet;
pub(crate) use self::transport::{body_within, causes, client};
use crate::auth::Auth;
use crate::cache::Cache;
use crate::settings::{Settings, SettingsError};

/// The pauses before a repeatable call is tried again. Longer waits are the caller's.
pub(crate) const PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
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
