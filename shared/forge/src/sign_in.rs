//! Signing people in through the forge, and asking it, as them, what they may do.

use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::header::ACCEPT;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stackhook_domain::ids::Repo;
use stackhook_driver::ports::forge::{ForgeError, Result, User};

use crate::gitlab::DEVELOPER;
use crate::http::{self, causes, later};
use crate::settings::{Kind, Settings, SettingsError};
use crate::text::{one_line, segment, segments};

/// Someone is looking at a blank page meanwhile.
const TIMEOUT: Duration = Duration::from_secs(8);
const ANSWER_LIMIT: usize = 1 << 20;

/// What a person may do in a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Not read its code; or there is no such repository.
    None,
    /// Read its code.
    Read,
    /// Push to it.
    Write,
}

/// One attempt to sign in.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    /// Where the forge sends the browser back to.
    pub callback: &'a str,
    /// A random text that the forge hands back.
    pub state: &'a str,
    /// Another, which only the exchange reveals (PKCE). Forges that are too old ignore it.
    pub verifier: &'a str,
}

/// What a sign-in gives.
// Not `Debug`: it holds a token.
pub struct Grant {
    /// Calls the forge as that person.
    pub token: String,
    /// How long it is good for, if the forge says.
    pub life: Option<Duration>,
}

/// The forge, for people who sign in. [`ForgeError::Refused`] means that they have to again.
#[async_trait]
pub trait SignIn: Send + Sync {
    /// The forge's page that asks the person.
    fn consent_page(&self, attempt: Attempt<'_>) -> String;

    /// Exchanges the code that the browser brought back.
    async fn redeem(&self, attempt: Attempt<'_>, secret: &str, code: &str) -> Result<Grant>;

    /// Whose token this is.
    async fn user(&self, token: &str) -> Result<User>;

    /// What `user`, whose token this is, may do in `repo`.
    async fn access(&self, token: &str, user: &User, repo: &Repo) -> Result<Access>;
}

/// An OAuth application on a forge.
pub struct OAuth {
    kind: Kind,
    client: Client,
    api: String,
    web: String,
    client_id: String,
}

impl OAuth {
    /// The application `client_id`. It does not call the forge yet.
    pub fn new(settings: &Settings, client_id: String) -> std::result::Result<Self, SettingsError> {
        let (api, web, client) = (settings.api()?, settings.web()?, http::client(settings)?);
        Ok(Self { kind: settings.kind, client, api, web, client_id })
    }

    /// The forge's web root, with no slash at its end.
    pub fn web(&self) -> &str {
        &self.web
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let sent = request.header(ACCEPT, "application/json").timeout(TIMEOUT).send().await;
        sent.map_err(|error| later(format!("{} did not answer: {}", self.kind, causes(error))))
    }

    /// `None` for what the person cannot see. A repository that has moved counts as that too.
    async fn get(&self, token: &str, path: &str) -> Result<Option<Response>> {
        let answer = self.send(self.client.get(format!("{}/{path}", self.api)).bearer_auth(token));
        let answer = answer.await?;
        let header = |name| answer.headers().get(name);
        let limited = header("retry-after").is_some()
            || header("x-ratelimit-remaining").is_some_and(|left| left == "0");
        match answer.status().as_u16() {
            200..=299 => Ok(Some(answer)),
            401 => Err(ForgeError::Refused(format!("{} has ended the sign-in", self.kind))),
            300..=399 | 403 | 404 if !limited => Ok(None),
            status => Err(later(format!("{} answered {status} to GET /{path}", self.kind))),
        }
    }

    async fn json<T: DeserializeOwned>(&self, token: &str, path: &str) -> Result<Option<T>> {
        match self.get(token, path).await? {
            Some(answer) => self.read(answer).await.map(Some),
            None => Ok(None),
        }
    }

    /// An error never quotes the answer, which can hold a token.
    async fn read<T: DeserializeOwned>(&self, mut answer: Response) -> Result<T> {
        let status = answer.status().as_u16();
        let body = http::body_within(&mut answer, ANSWER_LIMIT).await.ok().flatten();
        body.and_then(|body| serde_json::from_slice(&body).ok()).ok_or_else(|| {
            later(format!(
                "the answer ({status}) is not what {}'s API gives; if this lasts, check the \
                 forge's kind and URL",
                self.kind
            ))
        })
    }

    /// A guest sees a private project, but not its code.
    async fn gitlab_access(&self, token: &str, user: &User, repo: &Repo) -> Result<Access> {
        #[derive(Deserialize)]
        struct Member {
            access_level: u32,
        }
        let project = format!("projects/{}", segment(repo.as_str()));
        let code = format!("{project}/repository/branches?per_page=1");
        let member = format!("{project}/members/all/{}", user.id);
        let (code, member) =
            futures::try_join!(self.get(token, &code), self.json::<Member>(token, &member))?;
        Ok(match (code, member) {
            (None, _) => Access::None,
            (_, Some(member)) if member.access_level >= DEVELOPER => Access::Write,
            _ => Access::Read,
        })
    }
}

#[async_trait]
impl SignIn for OAuth {
    fn consent_page(&self, attempt: Attempt<'_>) -> String {
        let (path, scope) = match self.kind {
            // An OAuth app has no smaller scope that sees a private repository. A GitHub App
            // ignores this, and gets its own permissions.
            Kind::GitHub => ("login/oauth/authorize", "repo"),
            Kind::GitLab => ("oauth/authorize", "read_api"),
            Kind::Gitea => ("login/oauth/authorize", "read:user read:repository"),
        };
        let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, attempt.verifier.as_bytes()));
        let query = [
            ("client_id", &*self.client_id),
            ("redirect_uri", attempt.callback),
            ("response_type", "code"),
            ("scope", scope),
            ("state", attempt.state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let query = query.map(|(name, value)| format!("{name}={}", segment(value)));
        format!("{}/{path}?{}", self.web, query.join("&"))
    }

    async fn redeem(&self, attempt: Attempt<'_>, secret: &str, code: &str) -> Result<Grant> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: Option<String>,
            expires_in: Option<u64>,
            error: Option<String>,
            error_description: Option<String>,
        }
        let path = match self.kind {
            Kind::GitHub | Kind::Gitea => "login/oauth/access_token",
            Kind::GitLab => "oauth/token",
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("client_id", &*self.client_id),
            ("client_secret", secret),
            ("code", code),
            ("redirect_uri", attempt.callback),
            ("code_verifier", attempt.verifier),
        ];
        let answer =
            self.send(self.client.post(format!("{}/{path}", self.web)).form(&form)).await?;
        // GitHub refuses with 200.
        let accepted = answer.status() == StatusCode::OK;
        let issued: Issued = self.read(answer).await?;
        match issued.access_token.filter(|_| accepted) {
            Some(token) => Ok(Grant { token, life: issued.expires_in.map(Duration::from_secs) }),
            None => {
                let why = issued.error_description.or(issued.error).unwrap_or_default();
                let why = one_line(&why.replace(secret, "***"), 300);
                Err(ForgeError::Rejected(format!("{} refused the sign-in: {why}", self.kind)))
            }
        }
    }

    async fn user(&self, token: &str) -> Result<User> {
        #[derive(Deserialize)]
        struct Account {
            id: u64,
            login: Option<String>,
            username: Option<String>,
        }
        let account = self.json::<Account>(token, "user").await?;
        let user =
            account.and_then(|it| Some(User { id: it.id, login: it.login.or(it.username)? }));
        user.ok_or_else(|| ForgeError::Refused(format!("{} does not say who you are", self.kind)))
    }

    async fn access(&self, token: &str, user: &User, repo: &Repo) -> Result<Access> {
        #[derive(Deserialize)]
        struct Repository {
            permissions: Option<Permissions>,
        }
        #[derive(Deserialize)]
        struct Permissions {
            pull: bool,
            push: bool,
        }
        // A URL's parser would resolve these, and so ask about another repository.
        if repo.as_str().split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Ok(Access::None);
        } else if self.kind == Kind::GitLab {
            return self.gitlab_access(token, user, repo).await;
        } else if repo.as_str().split('/').count() != 2 {
            return Ok(Access::None);
        }
        let path = format!("repos/{}", segments(repo.as_str()));
        Ok(match self.json::<Repository>(token, &path).await?.and_then(|it| it.permissions) {
            Some(Permissions { push: true, .. }) => Access::Write,
            Some(Permissions { pull: true, .. }) => Access::Read,
            _ => Access::None,
        })
    }
}
