//! The listener, and the way of one request through it.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::body::{Body, to_bytes};
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::api_model::ApiModels;
use super::calls::{Call, CallLog};
use super::cloudformation::CloudFormation;
use super::control::{self, AwsControl};
use super::exchange::{Caller, Cloud, Exchange};
use super::faults::{self, Effect, Faults};
use super::leading_keys::LeadingKeys;
use super::service::Service;
use super::sessions::Sessions;
use super::upstream::Upstream;
use super::wire::{Answer, Protocol, Request, Scope};
use super::write_once::WriteOnce;
use crate::ministack::ACCOUNT;

/// Where the proxy listens and forwards.
#[derive(Clone, Debug)]
pub struct ProxyConfig {
    /// The port on 127.0.0.1; 0 takes a free one.
    pub port: u16,
    /// The emulator, which must be on loopback and need not be running yet.
    pub upstream: SocketAddr,
    /// botocore's `data` folder, whose API models requests are checked against.
    pub api_models: Option<PathBuf>,
}

/// The running proxy. It stops when dropped.
#[derive(Debug)]
pub struct AwsProxy {
    address: SocketAddr,
    listener: JoinHandle<()>,
}

impl AwsProxy {
    /// Starts the proxy on the current runtime.
    pub async fn start(config: ProxyConfig) -> Result<Self> {
        let upstream = Upstream::new(config.upstream)?;
        let load = move || config.api_models.as_deref().map(ApiModels::load).transpose();
        let proxy = Arc::new(Proxy {
            cloudformation: CloudFormation::new(upstream.clone()),
            services: super::services(),
            upstream,
            models: tokio::task::spawn_blocking(load).await??.unwrap_or_default(),
            calls: CallLog::default(),
            faults: Faults::default(),
            sessions: Sessions::default(),
            leading_keys: LeadingKeys::of_the_template()?,
            write_once: WriteOnce::of_the_template()?,
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, config.port)).await;
        let listener = listener
            .with_context(|| format!("the AWS proxy cannot listen on port {}", config.port))?;
        Ok(Self {
            address: listener.local_addr()?,
            listener: tokio::spawn(accept(listener, proxy)),
        })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A client for its controls.
    pub fn control(&self) -> Result<AwsControl> {
        AwsControl::new(&self.url())
    }
}

impl Drop for AwsProxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn accept(listener: TcpListener, proxy: Arc<Proxy>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely: let some connections end.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        // This fails only on a connection that is already gone.
        let _ = stream.set_nodelay(true);
        let proxy = Arc::clone(&proxy);
        let service = service_fn(move |request| serve(Arc::clone(&proxy), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// An error closes the connection without an answer.
async fn serve(
    proxy: Arc<Proxy>,
    request: hyper::Request<Incoming>,
) -> Result<hyper::Response<Body>> {
    let (head, body) = request.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await?;
    let request = Request { method: head.method, uri: head.uri, headers: head.headers, body };
    // A task of its own, because AWS finishes a call whose caller has hung up.
    let answer = tokio::spawn(async move { proxy.answer(request).await }).await??;
    Ok(answer.into_response())
}

pub(super) struct Proxy {
    upstream: Upstream,
    models: ApiModels,
    sessions: Sessions,
    leading_keys: LeadingKeys,
    write_once: WriteOnce,
    services: Vec<Box<dyn Service>>,
    pub cloudformation: CloudFormation,
    pub calls: CallLog,
    pub faults: Faults,
}

impl Proxy {
    pub(super) fn service(&self, name: &str) -> Option<&dyn Service> {
        self.services.iter().map(Box::as_ref).find(|service| service.name() == name)
    }

    async fn answer(&self, request: Request) -> Result<Answer> {
        if request.uri.path() == control::PATH {
            return Ok(match control::obey(self, &request.body).await {
                Ok(value) => Answer::new(StatusCode::OK, "application/json", value.to_string()),
                Err(error) => {
                    Answer::new(StatusCode::BAD_REQUEST, "text/plain", format!("{error:#}"))
                }
            });
        }
        // Function URLs and the emulator's own pages are not AWS calls.
        let Some(scope) = request.scope() else {
            return Ok(self.upstream.send(request).await.unwrap_or_else(bad_gateway));
        };
        let service = scope.service.as_str();
        let call = Call {
            at: jiff::Timestamp::now(),
            service: scope.service.clone(),
            action: request.action(service),
            access_key: scope.access_key.clone(),
            role: self.sessions.role(&scope.access_key),
            function: request.app_id(),
            resource: if service == "cloudformation" {
                self.cloudformation.stack_of(&request)
            } else if let Some(served) = self.service(service) {
                request.input(service).and_then(|input| served.resource(&input))
            } else {
                request.resource(service)
            },
            status: None,
            sent: request.body.len(),
            received: 0,
            throttled: false,
        };
        let place = self.calls.begin(call.clone());
        let protocol = request.protocol(service);
        let effect = self.faults.effect_on(&call, &request.body);
        let throttled = matches!(effect, Some(Effect::Throttle | Effect::RateLimit(_)));
        let answer = match effect {
            None => self.carry_out(&scope, &call, request).await,
            Some(Effect::Throttle | Effect::RateLimit(_)) => faults::throttled(protocol, service),
            Some(Effect::Fail { status, code }) => {
                Answer::error(protocol, service, status, &code, "Injected fault")
            }
            Some(Effect::Delay(delay)) => {
                tokio::time::sleep(delay).await;
                self.carry_out(&scope, &call, request).await
            }
            Some(Effect::LoseAnswer) => {
                self.carry_out(&scope, &call, request).await;
                bail!("the answer is lost on purpose");
            }
        };
        self.calls.end(place, &answer, throttled);
        Ok(answer)
    }

    async fn carry_out(&self, scope: &Scope, call: &Call, request: Request) -> Answer {
        if let Some(refusal) = self.models.refusal(&call.service, &call.action, &request) {
            return refusal;
        }
        if let Some(refusal) = self.write_once.refusal(call, &request) {
            return refusal;
        }
        if let Some(refusal) = self.leading_keys.refusal(call, &request) {
            return refusal;
        }
        if call.service == "cloudformation"
            && request.protocol(&call.service) == Protocol::Query
            && let Some(caller) = self.sessions.keys(&call.access_key)
        {
            return self
                .cloudformation
                .answer(caller, &scope.region, call.resource.as_deref(), &request)
                .await;
        }
        if let Some(service) = self.service(&call.service) {
            return self.hand_over(service, scope, call, request).await;
        }
        let answer = self.upstream.send(request).await.unwrap_or_else(bad_gateway);
        if call.action == "AssumeRole" {
            self.sessions.learn(&answer);
        }
        answer
    }

    async fn hand_over(
        &self,
        service: &dyn Service,
        scope: &Scope,
        call: &Call,
        request: Request,
    ) -> Answer {
        let (name, keys) = (service.name(), self.sessions.keys(&call.access_key));
        let protocol = request.protocol(name);
        let exchange = Exchange {
            service: name,
            action: call.action.clone(),
            input: request.input(name).unwrap_or_default(),
            request,
            caller: match (&call.role, &keys) {
                (Some(role), _) => Caller::Role(role.clone()),
                (None, Some(_)) => Caller::Administrator,
                (None, None) => Caller::Other,
            },
            cloud: Cloud {
                upstream: self.upstream.clone(),
                account: keys.map_or_else(|| ACCOUNT.to_owned(), |keys| keys.account),
                region: scope.region.clone(),
            },
        };
        let answer = service.answer(&exchange).await;
        answer.unwrap_or_else(|no| Answer::error(protocol, name, no.status, &no.code, &no.message))
    }
}

fn bad_gateway(error: anyhow::Error) -> Answer {
    Answer::new(StatusCode::BAD_GATEWAY, "text/plain", format!("{error:#}"))
}
