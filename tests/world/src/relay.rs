//! Stands between the forge and stackhook, to lose or repeat hooks and to count calls to Gitea.
//!
//! It also gives the console an address of its own: the emulator serves a function under a path.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::process::{http_client, http_client_builder};

/// What happens to a repository's hooks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    #[default]
    Once,
    Lose,
    /// Three times, at once.
    Repeat,
}

/// A hook that the forge has sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentHook {
    /// When it arrived.
    pub at: jiff::Timestamp,
    pub event: String,
    /// The commit that a push hook announces.
    pub after: Option<String>,
    /// The webhook's answer to each delivery. A lost hook has none.
    pub answers: Vec<u16>,
}

/// The running relay. It stops when dropped.
pub struct Relay {
    url: String,
    front_url: String,
    console_url: String,
    shared: Arc<Shared>,
    _servers: JoinSet<std::io::Result<()>>,
}

struct Shared {
    http: reqwest::Client,
    webhook: OnceLock<String>,
    gitea: OnceLock<Upstream>,
    console: OnceLock<String>,
    seen: Mutex<Seen>,
    stop: Notify,
}

struct Upstream {
    url: String,
    bot_token: String,
}

#[derive(Default)]
struct Seen {
    deliveries: HashMap<String, Delivery>,
    hooks: HashMap<String, Vec<SentHook>>,
    calls: Vec<String>,
}

impl Shared {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Relay {
    /// Listens at once. It learns later where to forward, since those servers need its address.
    pub async fn start() -> Result<Self> {
        let http = http_client_builder(None)?.redirect(reqwest::redirect::Policy::none());
        let shared = Arc::new(Shared {
            http: http.build()?,
            webhook: OnceLock::new(),
            gitea: OnceLock::new(),
            console: OnceLock::new(),
            seen: Mutex::default(),
            stop: Notify::new(),
        });
        let controls = Router::new()
            .route("/hook", post(relay_hook).layer(DefaultBodyLimit::disable()))
            .route("/deliver", post(set_delivery))
            .route("/hooks", post(list_hooks))
            .route("/calls", post(list_calls))
            .route("/stop", post(stop));
        let front = Router::new().fallback(relay_call);
        let console = Router::new().fallback(relay_visit);

        let mut servers = JoinSet::new();
        let url = listen(controls.with_state(Arc::clone(&shared)), &mut servers).await?;
        let front_url = listen(front.with_state(Arc::clone(&shared)), &mut servers).await?;
        let console_url = listen(console.with_state(Arc::clone(&shared)), &mut servers).await?;
        Ok(Self { url, front_url, console_url, shared, _servers: servers })
    }

    /// The address for [`RelayControl`].
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Where the forge sends its hooks.
    pub fn hook_url(&self) -> String {
        format!("{}/hook", self.url)
    }

    /// Gitea's public address.
    pub fn front_url(&self) -> &str {
        &self.front_url
    }

    /// The console's public address.
    pub fn console_url(&self) -> &str {
        &self.console_url
    }

    /// Passes visits on to the function at `url`.
    pub fn forward_visits(&self, url: &str) {
        self.shared.console.get_or_init(|| url.trim_end_matches('/').into());
    }

    /// Passes hooks on to `url`.
    pub fn forward_hooks(&self, url: &str) {
        self.shared.webhook.get_or_init(|| url.into());
    }

    /// Passes calls on to the Gitea at `url`, and counts those that carry `bot_token`.
    pub fn forward_calls(&self, url: &str, bot_token: &str) {
        self.shared.gitea.get_or_init(|| Upstream { url: url.into(), bot_token: bot_token.into() });
    }

    /// Waits for [`RelayControl::stop_world`].
    pub async fn asked_to_stop(&self) {
        self.shared.stop.notified().await;
    }
}

async fn listen(router: Router, servers: &mut JoinSet<std::io::Result<()>>) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    servers.spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

/// Answers as the webhook did, and with 200 for a hook that it loses.
async fn relay_hook(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    let at = jiff::Timestamp::now();
    let payload: Value = serde_json::from_slice(&body).unwrap_or_default();
    let text = |pointer: &str| payload.pointer(pointer)?.as_str().map(str::to_owned);
    let repository = text("/repository/full_name").or_else(|| text("/project/path_with_namespace"));
    let repository = repository.unwrap_or_default();
    let event = ["x-gitea-event", "x-github-event", "x-gitlab-event"]
        .iter()
        .find_map(|name| headers.get(*name)?.to_str().ok())
        .unwrap_or_default()
        .to_owned();
    let after = text("/after");

    let times = match shared.seen().deliveries.get(&repository).copied().unwrap_or_default() {
        Delivery::Once => 1,
        Delivery::Lose => 0,
        Delivery::Repeat => 3,
    };
    let headers = end_to_end(headers);
    let deliveries = shared.webhook.get().into_iter().flat_map(|url| vec![url; times]);
    let deliveries: Vec<_> = deliveries
        .map(|url| shared.http.post(url).headers(headers.clone()).body(body.clone()).send())
        .collect();
    let answers = futures::future::join_all(deliveries).await.into_iter();
    let answers: Vec<_> =
        answers.map(|sent| sent.map_or(502, |answer| answer.status().as_u16())).collect();
    let status = answers.first().and_then(|status| StatusCode::from_u16(*status).ok());
    let hook = SentHook { at, event, after, answers };
    shared.seen().hooks.entry(repository).or_default().push(hook);
    status.unwrap_or(StatusCode::OK)
}

async fn relay_call(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    forward_call(&shared, request).await.unwrap_or_else(bad_gateway)
}

async fn relay_visit(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let console = shared.console.get().context("this world has no console");
    async { forward(&shared.http, console?, request).await }.await.unwrap_or_else(bad_gateway)
}

fn bad_gateway(error: anyhow::Error) -> Response {
    (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response()
}

async fn forward_call(shared: &Shared, request: Request) -> Result<Response> {
    let gitea = shared.gitea.get().context("Gitea has not started")?;
    let credentials = request.headers().get(header::AUTHORIZATION).map(|value| value.as_bytes());
    let by_bot = credentials.is_some_and(|value| value.ends_with(gitea.bot_token.as_bytes()));
    let call = format!("{} {}", request.method(), request.uri());
    let answer = forward(&shared.http, &gitea.url, request).await?;
    if by_bot {
        shared.seen().calls.push(format!("{call} {}", answer.status().as_u16()));
    }
    Ok(answer)
}

async fn forward(http: &reqwest::Client, root: &str, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let call = http.request(head.method, format!("{root}{path}"));
    let call = call.headers(end_to_end(head.headers)).body(to_bytes(body, usize::MAX).await?);
    let answer = call.send().await?;
    let (status, headers) = (answer.status(), end_to_end(answer.headers().clone()));
    Ok((status, headers, Body::from(answer.bytes().await?)).into_response())
}

/// Leaves out the headers that belong to one connection.
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in [header::HOST, header::CONNECTION, header::TRANSFER_ENCODING, header::EXPECT] {
        headers.remove(name);
    }
    headers
}

async fn set_delivery(
    State(shared): State<Arc<Shared>>,
    Json((repository, delivery)): Json<(String, Delivery)>,
) -> Json<()> {
    shared.seen().deliveries.insert(repository, delivery);
    Json(())
}

async fn list_hooks(
    State(shared): State<Arc<Shared>>,
    Json(repository): Json<String>,
) -> Json<Vec<SentHook>> {
    Json(shared.seen().hooks.get(&repository).cloned().unwrap_or_default())
}

async fn list_calls(State(shared): State<Arc<Shared>>) -> Json<Vec<String>> {
    Json(shared.seen().calls.clone())
}

async fn stop(State(shared): State<Arc<Shared>>) -> Json<()> {
    shared.stop.notify_one();
    Json(())
}

/// Controls a relay from any process.
#[derive(Clone)]
pub struct RelayControl {
    url: String,
    http: reqwest::Client,
}

impl RelayControl {
    /// For the relay at `url`.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { url: url.into(), http: http_client()? })
    }

    /// Sets what happens to the later hooks of the repository with this path.
    pub async fn deliver(&self, repository: &str, delivery: Delivery) -> Result<()> {
        self.ask("deliver", &(repository, delivery)).await
    }

    /// The hooks of a repository that have been lost or answered.
    pub async fn hooks(&self, repository: &str) -> Result<Vec<SentHook>> {
        self.ask("hooks", &repository).await
    }

    /// stackhook's calls to Gitea, as `METHOD PATH STATUS`.
    pub async fn calls(&self) -> Result<Vec<String>> {
        self.ask("calls", &()).await
    }

    /// Asks the world's supervisor to end it.
    pub async fn stop_world(&self) -> Result<()> {
        self.ask("stop", &()).await
    }

    async fn ask<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let answer = self.http.post(format!("{}/{path}", self.url)).json(body).send().await?;
        Ok(answer.error_for_status()?.json().await?)
    }
}
