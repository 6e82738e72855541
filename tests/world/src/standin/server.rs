//! The three listeners: the forge, its download host, and the control port.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::core::{APP_ID, Forge};
use super::delivery::{self, Outbox};
use super::gate::Gate;
use super::http::{Call, Reply};
use super::keys::{self, AppKey};
use super::{Access, App, Kind, Options, git_http, github, gitlab, orders};

const LARGEST_BODY: usize = 512 << 20;

pub(super) struct State {
    pub forge: Forge,
    pub gate: Gate,
    pub outbox: Outbox,
}

pub(super) struct Shared {
    state: Mutex<State>,
    in_flight: AtomicUsize,
    options: Options,
    pub client: reqwest::Client,
}

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs one call alone, so that each sees a whole state, and then sends the hooks it caused.
    async fn run(
        self: Arc<Self>,
        work: impl FnOnce(&mut State) -> Reply + Send + 'static,
    ) -> Reply {
        let task = tokio::task::spawn_blocking(move || {
            self.in_flight.fetch_add(1, Ordering::Relaxed);
            let mut state = self.lock();
            self.in_flight.fetch_sub(1, Ordering::Relaxed);
            let reply = work(&mut state);
            let State { forge, outbox, .. } = &mut *state;
            tokio::spawn(delivery::send(self.clone(), outbox.collect(forge)));
            reply
        });
        task.await.unwrap_or_else(|panic| anyhow::Error::new(panic).into())
    }
}

pub(super) async fn start(mut options: Options) -> Result<(Access, Arc<Shared>)> {
    let kind = options.kind;
    ensure!(kind == Kind::GitHub || !options.app, "only GitHub has Apps");
    ensure!(kind == Kind::GitLab || !options.legacy, "only GitLab has a 13.12 mode");
    let parts = options.base_path.split('/').filter(|part| !part.is_empty());
    options.base_path = parts.flat_map(|part| ["/", part]).collect();

    let (tls, ca_pem) = options.tls.then(keys::private_authority).transpose()?.unzip();
    let (app_key, key_pem) = options.app.then(AppKey::generate).transpose()?.unzip();
    let (main, downloads, control) = (listen().await?, listen().await?, listen().await?);
    let url = web_root(&options, main.1);
    let downloads_url = web_root(&options, downloads.1);
    let (forge, tokens) = Forge::new(options.clone(), url.clone(), downloads_url, app_key)?;
    let access = Access {
        kind,
        api: format!("{url}{}", kind.api_path()),
        url,
        org: options.org.clone(),
        tokens,
        ca_pem,
        app: key_pem.map(|key_pem| App { id: APP_ID, key_pem }),
        control_url: format!("http://{}", control.1),
    };

    let state = Mutex::new(State { forge, gate: Gate::default(), outbox: Outbox::default() });
    let client = delivery::client()?;
    let shared = Arc::new(Shared { state, in_flight: AtomicUsize::new(0), options, client });
    let for_forge = shared.clone();
    let site = Router::new().fallback(move |request| answer(for_forge.clone(), request));
    let for_control = shared.clone();
    let orders = Router::new().fallback(move |body| obey(for_control.clone(), body));
    tokio::spawn(serve(main.0, site.clone(), tls.clone()));
    tokio::spawn(serve(downloads.0, site, tls));
    tokio::spawn(serve(control.0, orders, None));
    Ok((access, shared))
}

async fn listen() -> Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind("127.0.0.1:0").await.context("listening on loopback")?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

fn web_root(options: &Options, host: impl std::fmt::Display) -> String {
    format!("{}://{host}{}", if options.tls { "https" } else { "http" }, options.base_path)
}

async fn serve(mut listener: TcpListener, router: Router, tls: Option<TlsAcceptor>) {
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        tokio::spawn(converse(stream, router.clone(), tls.clone()));
    }
}

async fn converse(stream: TcpStream, router: Router, tls: Option<TlsAcceptor>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let http = hyper::server::conn::http1::Builder::new();
    let service = TowerToHyperService::new(router);
    match tls {
        Some(tls) => http.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await,
        None => http.serve_connection(TokioIo::new(stream), service).await,
    }
    .map_err(io::Error::other)
}

async fn answer(shared: Arc<Shared>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, LARGEST_BODY).await else {
        return respond(Reply::empty(413));
    };
    let host = parts.headers.get("host").and_then(|host| host.to_str().ok());
    let (Some(host), Some(path)) = (host, parts.uri.path().strip_prefix(&shared.options.base_path))
    else {
        return respond(no_such_page());
    };
    let mut call = Call::new(&parts, web_root(&shared.options, host), path, body);
    call.concurrent += shared.in_flight.load(Ordering::Relaxed);
    respond(shared.run(move |state| route(state, &call)).await)
}

fn route(state: &mut State, call: &Call) -> Reply {
    let State { forge, gate, .. } = state;
    let kind = forge.options.kind;
    let under = |root| call.path.strip_prefix(root).is_some_and(|rest| rest.starts_with('/'));
    match kind {
        Kind::GitHub if under(kind.api_path()) => github::serve(forge, gate, call),
        Kind::GitHub if under(github::DOWNLOADS) => github::download(forge, gate, call),
        Kind::GitLab if under(kind.api_path()) => gitlab::serve(forge, gate, call),
        _ => git_http::serve(forge, call).unwrap_or_else(no_such_page),
    }
}

fn no_such_page() -> Reply {
    Reply::bytes(404, "text/html", "<h1>Not found</h1><p>A stand-in has no web pages.</p>")
}

async fn obey(shared: Arc<Shared>, body: axum::Json<(String, orders::Order)>) -> Response {
    let (repo, order) = body.0;
    let work = move |state: &mut State| match orders::carry_out(state, &repo, order) {
        Ok(value) => Reply::json(200, value),
        Err(error) => Reply::bytes(400, "text/plain", format!("{error:#}")),
    };
    respond(shared.run(work).await)
}

fn respond(reply: Reply) -> Response {
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response
        .body(Body::from(reply.body))
        .unwrap_or_else(|error| respond(anyhow::Error::new(error).into()))
}
