//! Calls to the API server, for objects of any kind.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Client, Config};
use serde_json::Value as Json;
use stackhook_kubernetes::object::Key;
use stackhook_kubernetes::survey::Seen;
use stackhook_kubernetes::{Kind, Lookup, MANAGER};

use super::fault::Fault;
use crate::context::Context;
use crate::tool::{Doing, Error, Result};

/// How many objects are read at once.
pub(super) const AT_ONCE: usize = 8;
const CONNECT: Duration = Duration::from_secs(5);
/// A cluster that has not answered once by then counts as unreachable.
const FIRST_ANSWER: Duration = Duration::from_secs(10);
/// Longer than the server's own limit for a call, and its webhooks'.
const ANSWER: Duration = Duration::from_secs(70);
/// How long a cluster that has answered before may be away.
const OUTAGE: Duration = Duration::from_secs(60);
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

#[derive(Clone, Copy)]
enum Call<'a> {
    Get(&'a str),
    List(&'a ListParams),
    Write { name: &'a str, how: Write<'a>, body: &'a Json, dry_run: bool },
    Delete { name: &'a str, uid: &'a str },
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

    /// `name` as `api_version` serves it.
    pub(super) async fn kind(
        &self,
        cx: &Context,
        api_version: &str,
        name: &str,
    ) -> Result<Option<Kind>> {
        Ok(Kind::find(&self.discover(cx, &base(api_version)).await?, name))
    }

    /// The kind of `key`, in the most preferred version that has it.
    pub(super) async fn any_version(&self, cx: &Context, key: &Key) -> Result<Option<Kind>> {
        if key.group.is_empty() {
            return self.kind(cx, "v1", &key.kind).await;
        }
        let groups = self.discover(cx, "/apis").await?;
        let group = groups.items("groups").iter().filter(|it| it.text("name") == key.group);
        for version in group.flat_map(|it| it.items("versions")) {
            if let Some(kind) = self.kind(cx, version.text("groupVersion"), &key.kind).await? {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// Every `group/version` and `group/version/Kind`, as Helm's charts ask for them.
    pub(super) async fn capabilities(&self, cx: &Context) -> Result<Vec<String>> {
        let groups = self.discover(cx, "/apis").await?;
        let versions = groups.items("groups").iter().flat_map(|group| group.items("versions"));
        let versions = versions.map(|it| it.text("groupVersion")).chain(["v1"]);
        // An extension server that is down must not hold up every chart.
        let kinds = async |version: &str| {
            let all = ListParams::default();
            let answer = self.attempt(&base(version), Call::List(&all), FIRST_ANSWER).await;
            let resources = match answer {
                Err(fault) if fault.code() == Some(503) => Json::Null,
                Err(_) => self.discover(cx, &base(version)).await?,
                Ok(resources) => resources,
            };
            let own =
                resources.items("resources").iter().filter(|it| !it.text("name").contains('/'));
            let kinds = own.map(|it| format!("{version}/{}", it.text("kind")));
            Ok(kinds.chain([version.to_owned()]).collect::<Vec<_>>())
        };
        let all: Vec<Result<_>> =
            stream::iter(versions).map(kinds).buffered(AT_ONCE).collect().await;
        Ok(all.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// Has the next question about a kind go to the cluster again.
    pub(super) fn forget_kinds(&self) {
        self.discovered.borrow_mut().clear();
    }

    async fn discover(&self, cx: &Context, path: &str) -> Result<Json> {
        if let Some(known) = self.discovered.borrow().get(path) {
            return Ok(known.clone());
        }
        let found = match self.send(cx, path, Call::List(&ListParams::default())).await {
            Err(fault) if fault.code() == Some(404) => Json::Null,
            answer => answer.map_err(|it| it.doing(format_args!("list the kinds in {path}")))?,
        };
        self.discovered.borrow_mut().insert(path.to_owned(), found.clone());
        Ok(found)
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
    ) -> std::result::Result<Json, Fault> {
        let call = Call::Write { name: &key.name, how, body, dry_run: false };
        self.send(cx, &collection(kind, &key.namespace), call).await
    }

    /// Like [`Api::write`], but nothing is stored. It takes the same rights.
    pub(super) async fn rehearse(
        &self,
        cx: &Context,
        (kind, key): (&Kind, &Key),
        how: Write<'_>,
        body: &Json,
    ) -> std::result::Result<Json, Fault> {
        let call = Call::Write { name: &key.name, how, body, dry_run: true };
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

    /// Every call may be repeated: writes are idempotent, or name the version that they replace.
    async fn send(
        &self,
        cx: &Context,
        path: &str,
        call: Call<'_>,
    ) -> std::result::Result<Json, Fault> {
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

    async fn attempt(
        &self,
        path: &str,
        call: Call<'_>,
        limit: Duration,
    ) -> std::result::Result<Json, Fault> {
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
