//! Stateful stand-ins for GitHub and GitLab, over real Git repositories.
//!
//! `core` holds what both forges share and knows no HTTP. `github` and `gitlab` each translate
//! one API and its hooks. `gate` puts faults and rate limits in front of both.

mod control;
mod core;
mod delivery;
mod gate;
mod git;
mod git_http;
mod github;
mod gitlab;
mod http;
mod keys;
pub mod openapi;
mod options;
mod orders;
mod server;

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use tokio::sync::oneshot;

pub use control::{
    Calls, Control, Delivery, EVERYWHERE, Effect, Faults, Permission, RateLimit, Refusal, Sent,
    SideEffect,
};
pub use options::{Access, App, Hook, Kind, Options, Tokens};

/// A running stand-in. Dropping it stops the servers and deletes the repositories.
pub struct StandIn {
    access: Access,
    shared: Arc<server::Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl StandIn {
    /// Starts on free loopback ports, on a thread of its own, so that a test may block on `git`.
    pub async fn start(options: Options) -> Result<Self> {
        let (ready, started) = oneshot::channel();
        let (stop, stopped) = oneshot::channel::<()>();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.context("starting the stand-in's runtime")?;
        let thread = std::thread::spawn(move || {
            runtime.block_on(async {
                if ready.send(server::start(options).await).is_ok() {
                    let _ = stopped.await;
                }
            });
        });
        let (access, shared) = started.await.context("the stand-in died while starting")??;
        Ok(Self { access, shared, running: Some((stop, thread)) })
    }

    /// Addresses and credentials.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// A client for faults and counts.
    pub fn control(&self) -> Control {
        Control::new(&self.access.control_url)
    }

    /// Checks the traffic so far against GitHub's description; gives the number of exchanges.
    pub fn check_openapi(&self, description: &Path) -> Result<usize> {
        let traffic = self.shared.lock().gate.traffic.clone();
        ensure!(!traffic.is_empty(), "no traffic was recorded: set `Options::record`");
        openapi::check(description, &traffic)?;
        Ok(traffic.len())
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
