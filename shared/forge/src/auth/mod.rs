//! The token: where it comes from, how long it is kept, and when it is asked for again.

mod app;
mod jwt;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use stackhook_driver::ports::forge::{ForgeError, Result};
use tokio::time::Instant;

use self::app::App;
use crate::cache::lock;
use crate::http::{Http, Scope};
use crate::text;

/// A token that cannot see a repository gets 404 and no refusal, so its successor is looked for.
const SECRET_LIFE: Duration = Duration::from_secs(15 * 60);

/// The source of the token, or of a GitHub App's private key.
#[async_trait]
pub trait Credentials: Send + Sync {
    /// The secret as it is right now. The client keeps it, and asks again when it is refused.
    async fn secret(&self) -> Result<String>;
}

#[async_trait]
impl Credentials for String {
    async fn secret(&self) -> Result<String> {
        Ok(self.clone())
    }
}

/// A token or a key. It cannot be printed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(Arc<str>);

impl Secret {
    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    /// `text` without the secret. Gitea, for one, quotes a token that it does not know.
    pub(crate) fn masked(&self, text: &str) -> String {
        text.replace(&*self.0, "***")
    }
}

pub(crate) struct Auth {
    credentials: Box<dyn Credentials>,
    secret: Mutex<Option<(Secret, Instant)>>,
    app: Option<App>,
}

impl Auth {
    pub(crate) fn new(credentials: Box<dyn Credentials>, app_id: Option<String>) -> Self {
        Self { credentials, secret: Mutex::default(), app: app_id.map(App::new) }
    }

    pub(crate) fn is_app(&self) -> bool {
        self.app.is_some()
    }

    /// What the operator calls the thing that has permissions.
    pub(crate) fn noun(&self) -> &'static str {
        if self.is_app() { "App or its key" } else { "token" }
    }

    /// Names the rate limit that a call counts against. Each installation of an App has its own.
    pub(crate) fn budget(&self, scope: &Scope) -> String {
        if self.is_app() { scope.account() } else { String::new() }
    }

    /// What to send with a call.
    pub(crate) async fn token(&self, http: &Http, scope: &Scope) -> Result<Secret> {
        let secret = self.secret().await?;
        match &self.app {
            Some(app) => app.token(http, &secret, scope).await,
            None => Ok(secret),
        }
    }

    /// Another token than `refused`, if one can be had.
    pub(crate) async fn renew(
        &self,
        http: &Http,
        scope: &Scope,
        refused: &Secret,
    ) -> Result<Option<Secret>> {
        *lock(&self.secret) = None;
        if let Some(app) = &self.app {
            app.forget(scope, refused);
        }
        Ok(Some(self.token(http, scope).await?).filter(|token| token != refused))
    }

    /// The operator's secret.
    pub(crate) async fn secret(&self) -> Result<Secret> {
        let kept = lock(&self.secret).clone();
        if let Some((secret, _)) = kept.filter(|(_, read)| read.elapsed() < SECRET_LIFE) {
            return Ok(secret);
        }
        let secret = Secret(text::trimmed(&self.credentials.secret().await?).into());
        self.check(&secret)?;
        *lock(&self.secret) = Some((secret.clone(), Instant::now()));
        Ok(secret)
    }

    fn check(&self, secret: &Secret) -> Result<()> {
        let text = secret.reveal();
        let problem = match text {
            _ if self.is_app() => return jwt::key(text).map(drop),
            "" => "is empty; store a token",
            _ if text.starts_with("-----BEGIN") => "is a private key; set the GitHub App's id too",
            _ if text.bytes().all(|byte| byte.is_ascii_graphic()) => return Ok(()),
            _ => "has spaces or unusual characters in it; store the token alone",
        };
        Err(ForgeError::Refused(format!("stackhook's forge token {problem}")))
    }
}

/// Something learnt about the token's account, which another token may not share.
pub(crate) struct PerSecret<T>(Mutex<Option<(Secret, T)>>);

impl<T: Clone> PerSecret<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) async fn get(
        &self,
        auth: &Auth,
        learn: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let secret = auth.secret().await?;
        let known = lock(&self.0).clone();
        if let Some((_, value)) = known.filter(|(of, _)| *of == secret) {
            return Ok(value);
        }
        let value = learn.await?;
        *lock(&self.0) = Some((secret, value.clone()));
        Ok(value)
    }
}
