//! Who is signed in. All of that is in a cookie; the installation stores nothing of it.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST, ORIGIN};
use axum::http::request::Parts;
use cookie::{Cookie, SameSite};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackhook_driver::ports::forge::{ForgeError, User};

use crate::failure::{Failure, Result};
use crate::{Console, Shared, seal};

pub(crate) const SESSION: &str = "stackhook";

// Not `Debug`: it holds a token.
#[derive(Serialize, Deserialize)]
pub(crate) struct Session {
    pub user: User,
    /// Calls the forge as them.
    pub token: String,
    /// Every form carries this.
    pub csrf: String,
}

/// Someone who is signed in. A handler that takes one serves nobody else.
pub(crate) struct Visitor {
    pub console: Shared,
    pub session: Session,
    /// Where they return to, should they have to sign in again.
    here: String,
}

impl FromRequestParts<Shared> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, console: &Shared) -> Result<Self> {
        let here = parts.uri.path_and_query().filter(|_| parts.method.is_safe());
        let here = here.map_or("/", |here| here.as_str()).to_owned();
        match console.read_cookie(&parts.headers, SESSION).await? {
            Some(session) => Ok(Self { console: console.clone(), session, here }),
            None => Err(Failure::SignedOut { forge: console.settings.kind, next: here }),
        }
    }
}

impl Visitor {
    /// What an error of the forge means to them.
    pub(crate) fn failure(&self, error: ForgeError) -> Failure {
        match error {
            ForgeError::Refused(_) => {
                Failure::SignedOut { forge: self.console.settings.kind, next: self.here.clone() }
            }
            error => Failure::forge(&error),
        }
    }

    /// Refuses a form that is not from one of their own pages.
    pub(crate) fn check_form(&self, headers: &HeaderMap, csrf: &str) -> Result<()> {
        let ours = self.console.origin(headers);
        let foreign = headers.get(ORIGIN).is_some_and(|origin| {
            !origin.as_bytes().eq_ignore_ascii_case(ours.trim_end_matches(":443").as_bytes())
        });
        if foreign || !seal::same(&self.session.csrf, csrf) {
            let why = "The form is from another site, or from before you last signed in. Nothing \
                       was done. Reload the page, and try again.";
            return Err(Failure::Forbidden(why.to_owned()));
        }
        Ok(())
    }
}

impl Console {
    /// The console's own address. A function URL answers to no other host than its own.
    pub(crate) fn origin(&self, headers: &HeaderMap) -> String {
        let host = || headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        match &self.settings.address {
            Some(address) => address.trim_end_matches('/').to_owned(),
            None => format!("https://{}", host()),
        }
    }

    /// False only on loopback, where the template allows an address without TLS.
    fn is_secure(&self) -> bool {
        self.settings.address.as_ref().is_none_or(|address| address.starts_with("https://"))
    }

    /// With this prefix, no other host can set the cookie.
    fn cookie_name(&self, name: &str) -> String {
        if self.is_secure() { format!("__Host-{name}") } else { name.to_owned() }
    }

    pub(crate) async fn read_cookie<T: DeserializeOwned>(
        &self,
        headers: &HeaderMap,
        name: &str,
    ) -> Result<Option<T>> {
        let (now, wanted) = (self.platform.clock.now(), self.cookie_name(name));
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let cookies = lines.flat_map(Cookie::split_parse).flatten();
        let ours = cookies.filter(|cookie| cookie.name() == wanted);
        let values: Vec<_> = ours.map(|cookie| cookie.value().to_owned()).collect();
        if values.is_empty() {
            return Ok(None);
        }
        let key = self.secret.key(now).await?;
        Ok(values.iter().find_map(|value| key.open(name, value, now)))
    }

    /// The `Set-Cookie` header that keeps `value` for `life`.
    pub(crate) async fn set_cookie(
        &self,
        name: &str,
        value: &(impl Serialize + Sync),
        life: Duration,
    ) -> Result<String> {
        let now = self.platform.clock.now();
        let sealed = self.secret.key(now).await?.seal(name, value, now + life)?;
        Ok(self.cookie(name, sealed, life))
    }

    pub(crate) fn remove_cookie(&self, name: &str) -> String {
        self.cookie(name, String::new(), Duration::ZERO)
    }

    fn cookie(&self, name: &str, value: String, life: Duration) -> String {
        // Strict would lose it on the way back from the forge, and on a link in a comment.
        let cookie = Cookie::build((self.cookie_name(name), value)).same_site(SameSite::Lax);
        let cookie = cookie.path("/").http_only(true).secure(self.is_secure());
        cookie.max_age(life.try_into().unwrap_or_default()).to_string()
    }
}
