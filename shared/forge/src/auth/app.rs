//! A GitHub App's tokens: one for each account that has installed it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::FutureExt as _;
use futures::future::BoxFuture;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use stackhook_driver::ports::forge::Result;
use tokio::time::Instant;

use super::{Secret, jwt};
use crate::cache::lock;
use crate::http::{Call, Http, Need, Scope};
use crate::text::{segment, segments};
use crate::time::{self, Time};

/// How long before its end a token is replaced.
const MARGIN: Duration = Duration::from_secs(5 * 60);

pub(super) struct App {
    id: String,
    /// By account.
    tokens: Mutex<HashMap<String, (Secret, Instant)>>,
    /// Held while a token is fetched, so that calls made together share one.
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

#[derive(Deserialize)]
struct Grant {
    token: String,
    expires_at: Time,
}

impl App {
    pub(super) fn new(id: String) -> Self {
        Self { id, tokens: Mutex::default(), fetching: tokio::sync::Mutex::default() }
    }

    /// Boxed, since getting a token takes calls that need one: the App's own.
    pub(super) fn token<'a>(
        &'a self,
        http: &'a Http,
        key: &'a Secret,
        scope: &'a Scope,
    ) -> BoxFuture<'a, Result<Secret>> {
        async move {
            let path = match scope {
                Scope::Own => {
                    return Ok(Secret(jwt::sign(&self.id, key.reveal(), time::now())?.into()));
                }
                Scope::Repo(repo) => format!("repos/{}/installation", segments(repo.as_str())),
                Scope::Organisation(name) => format!("orgs/{}/installation", segment(name)),
                Scope::Installation { id, .. } => format!("app/installations/{id}"),
            };
            let account = scope.account();
            if let Some(token) = self.kept(&account) {
                return Ok(token);
            }
            let _turn = self.fetching.lock().await;
            if let Some(token) = self.kept(&account) {
                return Ok(token);
            }
            let id = match scope {
                Scope::Installation { id, .. } => *id,
                _ => {
                    http.json::<Installation>(Call::get(Scope::Own, Need::Identity, path)).await?.id
                }
            };
            self.fetch(http, account, id).await
        }
        .boxed()
    }

    /// Drops a token that was refused. A new one also brings the permissions granted since.
    pub(super) fn forget(&self, scope: &Scope, refused: &Secret) {
        let account = scope.account();
        lock(&self.tokens).retain(|of, (token, _)| *of != account || token != refused);
    }

    fn kept(&self, account: &str) -> Option<Secret> {
        let (token, until) = lock(&self.tokens).get(account).cloned()?;
        (Instant::now() < until).then_some(token)
    }

    async fn fetch(&self, http: &Http, account: String, installation: u64) -> Result<Secret> {
        let path = format!("app/installations/{installation}/access_tokens");
        let call = Call::get(Scope::Own, Need::Identity, path).set(Method::POST, json!({}));
        let answer = http.send(&call).await?;
        let grant: Grant = answer.json()?;
        let life = grant.expires_at.0.since(answer.date()).saturating_sub(MARGIN);
        let token = Secret(grant.token.into());
        lock(&self.tokens).insert(account, (token.clone(), Instant::now() + life));
        Ok(token)
    }
}
