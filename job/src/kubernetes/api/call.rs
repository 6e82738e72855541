//! Makes one call, and repeats it through an outage.

use std::time::{Duration, Instant};

use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::core::Request;
use serde_json::Value as Json;
use stackhook_kubernetes::MANAGER;

use super::{Api, CONNECT, Write};
use crate::context::Context;
use crate::kubernetes::fault::Fault;

/// Longer than the server's own limit for a call, and its webhooks'.
const ANSWER: Duration = Duration::from_secs(70);
/// How long a cluster that has answered before may be away.
const OUTAGE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) enum Call<'a> {
    Get(&'a str),
    List(&'a ListParams),
    Write { name: &'a str, how: Write<'a>, body: &'a Json, dry_run: bool },
    Delete { name: &'a str, uid: &'a str },
}

impl Api {
    /// Every call may be repeated: writes are idempotent, or name the version that they replace.
    pub(super) async fn send(
        &self,
        cx: &Context,
        path: &str,
        call: Call<'_>,
    ) -> Result<Json, Fault> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(200));
        let persist = async {
            loop {
                match self.attempt(path, call, ANSWER).await {
                    Err(fault) if fault.may_pass() && began.elapsed() < OUTAGE => {
                        tokio::time::sleep(pause).await;
                        pause = (pause * 2).min(CONNECT);
                    }
                    answer => return answer,
                }
            }
        };
        tokio::select! {
            biased;
            () = cx.interrupted() => Err(Fault::Interrupted),
            answer = persist => answer,
        }
    }

    pub(super) async fn attempt(
        &self,
        path: &str,
        call: Call<'_>,
        limit: Duration,
    ) -> Result<Json, Fault> {
        let to = Request::new(path);
        let request = match call {
            Call::Get(name) => to.get(name, &GetParams::default()),
            Call::List(page) => to.list(page),
            Call::Delete { name, uid } => {
                let only = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
                to.delete(name, &DeleteParams::background().preconditions(only))
            }
            Call::Write { name, how, body, dry_run } => {
                let patch = |manager| PatchParams { dry_run, ..PatchParams::apply(manager) };
                let post =
                    |manager: &str| PostParams { dry_run, field_manager: Some(manager.into()) };
                let bytes = || body.to_string().into_bytes();
                match how {
                    Write::Apply => {
                        let params = patch(MANAGER).force().validation_strict();
                        to.patch(name, &params, &Patch::Apply(body))
                    }
                    Write::Merge(manager) => to.patch(name, &patch(manager), &Patch::Merge(body)),
                    Write::Create(manager) => to.create(&post(manager), bytes()),
                    Write::Replace(manager) => to.replace(name, &post(manager), bytes()),
                }
            }
        };
        let request = request.map_err(|error| Fault::Unsendable(error.to_string()))?;
        match tokio::time::timeout(limit, self.client.request::<Json>(request)).await {
            Ok(answer) => answer.map_err(|error| Fault::of(error, &self.server)),
            Err(_) => Err(Fault::silence(&self.server, limit)),
        }
    }
}
