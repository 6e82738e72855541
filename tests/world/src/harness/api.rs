//! Calls to a forge's REST API, as one of its people.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};
use serde_json::Value;

use crate::access::{ForgeAccess, ForgeKind, Person};
use crate::process::http_client_builder;

/// A client for the API of any of the three forges.
#[derive(Clone)]
pub struct ForgeApi {
    access: Arc<ForgeAccess>,
    http: reqwest::Client,
}

/// What the forge answered.
#[derive(Debug)]
pub struct Answer {
    pub status: StatusCode,
    pub body: Value,
    next_page: Option<String>,
}

impl ForgeApi {
    /// For the forge that `access` describes.
    pub fn new(access: ForgeAccess) -> Result<Self> {
        let http = http_client_builder(access.authority.as_deref())?.build()?;
        Ok(Self { access: Arc::new(access), http })
    }

    /// Calls `path` under the API's root, and returns any answer. A null body is left out.
    pub async fn send(
        &self,
        who: Person,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<Answer> {
        let version = match self.access.kind {
            ForgeKind::Gitea => 1,
            ForgeKind::Github => 3,
            ForgeKind::Gitlab => 4,
        };
        self.send_to(who, method, &format!("{}/api/v{version}/{path}", self.access.url), body).await
    }

    /// As [`Self::send`], but a refusal is an error.
    pub async fn call(
        &self,
        who: Person,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<Value> {
        let answer = self.send(who, method.clone(), path, body).await?;
        answer.accepted().with_context(|| format!("{method} {path} as {}", who.login()))
    }

    /// Reads one object, as the administrator.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Person::Admin, Method::GET, path, Value::Null).await
    }

    /// Reads every page of a list, as the administrator.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let mut answer = self.send(Person::Admin, Method::GET, path, Value::Null).await?;
        let mut items = Vec::new();
        loop {
            let next_page = answer.next_page.take();
            if let Value::Array(page) = answer.accepted().with_context(|| format!("GET {path}"))? {
                items.extend(page);
            }
            let Some(url) = next_page else { return Ok(items) };
            ensure!(url.starts_with(&self.access.url), "the next page is off the forge: {url}");
            answer = self.send_to(Person::Admin, Method::GET, &url, Value::Null).await?;
        }
    }

    async fn send_to(&self, who: Person, method: Method, url: &str, body: Value) -> Result<Answer> {
        let mut request = self.http.request(method, url).bearer_auth(self.access.tokens.of(who));
        if !body.is_null() {
            request = request.json(&body);
        }
        let answer = request.send().await?;
        let links = answer.headers().get("link").and_then(|links| links.to_str().ok());
        let next_page = links.and_then(next_page);
        let (status, text) = (answer.status(), answer.text().await?);
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        Ok(Answer { status, body, next_page })
    }
}

impl Answer {
    /// The body, unless the forge refused.
    pub fn accepted(self) -> Result<Value> {
        ensure!(self.status.is_success(), "the forge answered {}: {}", self.status, self.body);
        Ok(self.body)
    }
}

fn next_page(links: &str) -> Option<String> {
    let link = links.split(',').find(|link| link.contains(r#"rel="next""#))?;
    Some(link.split(['<', '>']).nth(1)?.into())
}

/// The first of these fields that is text. Each forge has its own name for the same thing.
pub(super) fn text_at(object: &Value, pointers: &[&str]) -> String {
    let text = pointers.iter().find_map(|pointer| object.pointer(pointer)?.as_str());
    text.unwrap_or_default().into()
}

/// The number of a request or an issue.
pub(super) fn number_of(object: &Value) -> Result<u64> {
    let number = object["iid"].as_u64().or_else(|| object["number"].as_u64());
    number.with_context(|| format!("no number in {object}"))
}
