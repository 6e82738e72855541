//! Signing in and out: OAuth's code flow, with `state` and PKCE.

use std::time::Duration;

use axum::Form;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use stackhook_domain::report::text::{cut, one_line};
use stackhook_driver::ports::forge::ForgeError;
use stackhook_forge::Attempt;

use crate::failure::{Failure, Result};
use crate::session::{SESSION, Session, Visitor};
use crate::visit::Fields;
use crate::{Shared, seal};

/// Operators register this with the forge.
pub(crate) const CALLBACK: &str = "/sign-in/callback";
const PENDING: &str = "stackhook-sign-in";
const PENDING_LIFE: Duration = Duration::from_secs(15 * 60);
const LONGEST_SESSION: Duration = Duration::from_secs(8 * 60 * 60);
/// It has to fit in a cookie.
const LONGEST_NEXT: usize = 1500;

/// What the browser keeps while it is at the forge.
#[derive(Serialize, Deserialize)]
struct Pending {
    state: String,
    verifier: String,
    next: String,
}

impl Pending {
    fn attempt<'a>(&'a self, callback: &'a str) -> Attempt<'a> {
        Attempt { callback, state: &self.state, verifier: &self.verifier }
    }
}

/// `next` if it is a page of this site, and otherwise the first page. Browsers read `//host` and
/// `/\host` as another site, also with a tab or a line break between the two.
fn local(next: &str) -> &str {
    let plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let rooted = next.starts_with('/') && !next.starts_with("//");
    if plain && rooted && next.len() <= LONGEST_NEXT { next } else { "/" }
}

pub(crate) async fn start(
    State(console): State<Shared>,
    Query(query): Query<Fields>,
    headers: HeaderMap,
) -> Result<Response> {
    let next = local(query.text("next")).to_owned();
    let pending = Pending { state: seal::nonce()?, verifier: seal::nonce()?, next };
    let cookie = console.set_cookie(PENDING, &pending, PENDING_LIFE).await?;
    let page = console.forge.consent_page(pending.attempt(&(console.origin(&headers) + CALLBACK)));
    Ok(([(SET_COOKIE, cookie)], Redirect::to(&page)).into_response())
}

pub(crate) async fn finish(
    State(console): State<Shared>,
    Query(query): Query<Fields>,
    headers: HeaderMap,
) -> Result<Response> {
    let pending = console.read_cookie::<Pending>(&headers, PENDING).await?;
    let Some(pending) = pending.filter(|it| seal::same(&it.state, query.text("state"))) else {
        let why = "This sign-in did not start in this browser, or took too long.";
        return Err(Failure::NotSignedIn(why.to_owned()));
    };
    let Some(code) = query.given("code") else {
        let why = query.given("error_description").or(query.given("error")).unwrap_or("no code");
        let (forge, why) = (console.settings.kind, cut(&one_line(why), 200));
        return Err(Failure::NotSignedIn(format!("{forge} did not allow it: {why}")));
    };
    let failure = |error| match error {
        ForgeError::Rejected(why) | ForgeError::Refused(why) => {
            tracing::warn!(why, "a sign-in failed");
            let advice = "If this lasts, the operator should check the console's client id, \
                          client secret and callback URL.";
            Failure::NotSignedIn(format!("{}. {advice}", why.trim_end_matches('.')))
        }
        error => Failure::forge(&error),
    };
    let key = console.secret.key(console.platform.clock.now()).await?;
    let callback = console.origin(&headers) + CALLBACK;
    let grant = console.forge.redeem(pending.attempt(&callback), &key.client_secret, code).await;
    let grant = grant.map_err(failure)?;
    let user = console.forge.user(&grant.token).await.map_err(failure)?;
    tracing::info!(user = user.login, "signed in");
    let life = grant.life.unwrap_or(LONGEST_SESSION).min(LONGEST_SESSION);
    let session = Session { user, token: grant.token, csrf: seal::nonce()? };
    let cookies =
        [console.set_cookie(SESSION, &session, life).await?, console.remove_cookie(PENDING)];
    let cookies = AppendHeaders(cookies.map(|cookie| (SET_COOKIE, cookie)));
    Ok((cookies, Redirect::to(&pending.next)).into_response())
}

pub(crate) async fn end(
    visitor: Visitor,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Result<Response> {
    visitor.check_form(&headers, form.text("csrf"))?;
    Ok(([(SET_COOKIE, visitor.console.remove_cookie(SESSION))], Redirect::to("/")).into_response())
}
