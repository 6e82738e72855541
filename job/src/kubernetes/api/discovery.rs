//! Asks a cluster which kinds it has.

use futures::{StreamExt, stream};
use kube::api::ListParams;
use serde_json::Value as Json;
use stackhook_kubernetes::object::Key;
use stackhook_kubernetes::{Kind, Lookup};

use super::call::Call;
use super::{AT_ONCE, Api, FIRST_ANSWER, base};
use crate::context::Context;
use crate::tool::Result;

impl Api {
    /// `name` as `api_version` serves it.
    pub(crate) async fn kind(
        &self,
        cx: &Context,
        api_version: &str,
        name: &str,
    ) -> Result<Option<Kind>> {
        Ok(Kind::find(&self.discover(cx, &base(api_version)).await?, name))
    }

    /// The kind of `key`, in the most preferred version that has it.
    pub(crate) async fn any_version(&self, cx: &Context, key: &Key) -> Result<Option<Kind>> {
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
    pub(crate) async fn capabilities(&self, cx: &Context) -> Result<Vec<String>> {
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
    pub(crate) fn forget_kinds(&self) {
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
}
