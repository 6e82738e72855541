//! Calls to the API server, for objects of any kind.

mod call;
mod discovery;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value as Json;
use stackhook_kubernetes::object::Key;
use stackhook_kubernetes::survey::Seen;
use stackhook_kubernetes::{Kind, Lookup};

use self::call::Call;
use super::fault::Fault;
use crate::context::Context;
use crate::tool::{Doing, Error, Result};

/// How many objects are read at once.
pub(super) const AT_ONCE: usize = 8;
const CONNECT: Duration = Duration::from_secs(5);
/// A cluster that has not answered once by then counts as unreachable.
const FIRST_ANSWER: Duration = Duration::from_secs(10);
const PAGE: u32 = 500;

/// A way to write an object.
#[derive(Clone, Copy)]
pub(super) enum Write<'a> {
    /// A server-side apply that takes fields from other managers.
    Apply,
    /// A merge patch, by this manager.
    Merge(&'a str),
    /// Makes it, by this manager.
    Create(&'a str),
    /// Replaces the version that the body names, by this manager.
    Replace(&'a str),
}

/// Whether a write is stored. A dry one takes the same rights.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Real,
    Dry,
}

/// One cluster.
pub(super) struct Api {
    client: Client,
    server: String,
    /// Such as `v1.34.3`.
    pub(super) version: String,
    /// What discovery said, by path.
    discovered: RefCell<BTreeMap<String, Json>>,
}

impl Api {
    /// Fails within seconds if the cluster does not answer, or does not know the job.
    pub(super) async fn connect(cx: &Context, kubeconfig: &Path) -> Result<Self> {
        const ACTION: &str = "use the target's `cluster`";
        let file = Kubeconfig::read_from(kubeconfig).doing(ACTION)?;
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let mut config = config.doing(ACTION)?;
        (config.connect_timeout, config.default_retry) = (Some(CONNECT), false);
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = Client::try_from(config).doing(ACTION)?;
        let mut api =
            Self { client, server, version: String::new(), discovered: RefCell::default() };
        let all = ListParams::default();
        let ask = || api.attempt("/version", Call::List(&all), FIRST_ANSWER / 2);
        let answer = match ask().await {
            Err(fault) if fault.may_pass() => ask().await,
            answer => answer,
        };
        api.version =
            answer.map_err(|it| it.doing("ask its version"))?.text("gitVersion").to_owned();
        cx.log(&format!("{} is Kubernetes {}", api.server, api.version));
        Ok(api)
    }

    /// Reads an object that the job may not be allowed to.
    pub(super) async fn see(&self, cx: &Context, kind: &Kind, key: &Key) -> Result<Seen> {
        match self.send(cx, &collection(kind, &key.namespace), Call::Get(&key.name)).await {
            Ok(live) => Ok(Seen::Present(live)),
            Err(fault) if fault.code() == Some(404) => Ok(Seen::Absent),
            Err(fault) if fault.code() == Some(403) => Ok(Seen::Forbidden),
            Err(fault) => Err(fault.doing(format_args!("read {key}"))),
        }
    }

    /// Reads an object that the job cannot do without.
    pub(super) async fn get(&self, cx: &Context, kind: &Kind, key: &Key) -> Result<Option<Json>> {
        match self.see(cx, kind, key).await? {
            Seen::Present(live) => Ok(Some(live)),
            Seen::Absent => Ok(None),
            Seen::Forbidden => Err(Error::Failed(format!(
                "The job may not read {key}. Let its account in the cluster `get` {}.",
                kind.plural
            ))),
        }
    }

    /// The objects of a kind in `namespace`, or in all if that is empty. `None` if it is forbidden.
    pub(super) async fn list(
        &self,
        cx: &Context,
        kind: (&Kind, &str),
        namespace: &str,
        labels: Option<&str>,
    ) -> Result<Option<Vec<Json>>> {
        let mut objects = Vec::new();
        let allowed = self.visit(cx, kind, namespace, labels, |it| objects.push(it)).await?;
        Ok(allowed.then_some(objects))
    }

    /// Like [`Api::list`], but it holds only a page at a time. False if it is forbidden.
    pub(super) async fn visit(
        &self,
        cx: &Context,
        (kind, name): (&Kind, &str),
        namespace: &str,
        labels: Option<&str>,
        mut each: impl FnMut(Json),
    ) -> Result<bool> {
        let mut page = ListParams::default().limit(PAGE);
        page.label_selector = labels.map(str::to_owned);
        loop {
            let answer = match self.send(cx, &collection(kind, namespace), Call::List(&page)).await
            {
                Err(fault) if fault.code() == Some(403) => return Ok(false),
                answer => answer.map_err(|it| it.doing(format_args!("list {}", kind.plural)))?,
            };
            // The items of a list of a built-in kind do not say what they are.
            for mut item in answer.items("items").iter().filter_map(Json::as_object).cloned() {
                item.insert("apiVersion".to_owned(), kind.api_version.as_str().into());
                item.insert("kind".to_owned(), name.into());
                each(item.into());
            }
            match answer.text("metadata.continue") {
                "" => return Ok(true),
                next => page.continue_token = Some(next.to_owned()),
            }
        }
    }

    /// Writes an object, and gives what the server made of it.
    pub(super) async fn write(
        &self,
        cx: &Context,
        (kind, key): (&Kind, &Key),
        how: Write<'_>,
        body: &Json,
        pass: Pass,
    ) -> std::result::Result<Json, Fault> {
        let call = Call::Write { name: &key.name, how, body, dry_run: pass == Pass::Dry };
        self.send(cx, &collection(kind, &key.namespace), call).await
    }

    /// Starts to delete the object at `key`, unless it is gone or is another than `uid`.
    pub(super) async fn delete(
        &self,
        cx: &Context,
        kind: &Kind,
        key: &Key,
        uid: &str,
    ) -> Result<()> {
        let call = Call::Delete { name: &key.name, uid };
        match self.send(cx, &collection(kind, &key.namespace), call).await {
            Err(fault) if !matches!(fault.code(), Some(404 | 409)) => {
                Err(fault.doing(format_args!("delete {key}")))
            }
            _ => Ok(()),
        }
    }
}

/// A kind of the core group that every cluster has.
pub(super) fn core(plural: &str, namespaced: bool) -> Kind {
    Kind { api_version: "v1".to_owned(), plural: plural.to_owned(), namespaced, crossplane: false }
}

fn base(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

fn collection(kind: &Kind, namespace: &str) -> String {
    let base = base(&kind.api_version);
    if kind.namespaced && !namespace.is_empty() {
        return format!("{base}/namespaces/{namespace}/{}", kind.plural);
    }
    format!("{base}/{}", kind.plural)
}
