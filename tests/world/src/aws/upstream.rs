//! The kept-alive connections to the emulator.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use hyper::header::{CONNECTION, TRANSFER_ENCODING};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::wire::{Answer, Request};

/// Shorter than the emulator's 75 s, so that it never closes a connection as we reuse it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Upstream {
    address: SocketAddr,
    client: Client<HttpConnector, Body>,
}

impl Upstream {
    pub(super) fn new(address: SocketAddr) -> Result<Self> {
        ensure!(
            address.ip().is_loopback(),
            "the AWS proxy only forwards to loopback, and {address} is not on it"
        );
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_timer(TokioTimer::new())
            .build(connector);
        Ok(Self { address, client })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sends the request with its path and `Host` untouched, because the signature covers both.
    pub(super) async fn send(&self, request: Request) -> Result<Answer> {
        let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
        let mut outgoing = hyper::Request::new(Body::from(request.body));
        *outgoing.uri_mut() = format!("http://{}{target}", self.address).parse()?;
        *outgoing.method_mut() = request.method;
        *outgoing.headers_mut() = request.headers;
        outgoing.headers_mut().remove(CONNECTION);

        let response =
            self.client.request(outgoing).await.context("the AWS emulator did not answer")?;
        let (mut head, body) = response.into_parts();
        let body = to_bytes(Body::new(body), usize::MAX)
            .await
            .context("the AWS emulator's answer broke off")?;
        head.headers.remove(CONNECTION);
        head.headers.remove(TRANSFER_ENCODING);
        Ok(Answer { status: head.status, headers: head.headers, body })
    }
}
