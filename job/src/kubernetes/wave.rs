//! Applies the objects of one wave, and waits until they are healthy.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value as Json, json};
use stackhook_kubernetes::health::{Health, judge};
use stackhook_kubernetes::object::{Key, Object};
use stackhook_kubernetes::removal::Doomed;
use stackhook_kubernetes::sync::{Task, Work};
use stackhook_kubernetes::{Kind, Lookup, reclaimed};

use super::api::{AT_ONCE, Pass, Write};
use super::fault::Fault;
use super::patience::Patience;
use super::survey::refusal;
use super::sync::Run;
use crate::tool::{Error, Result};

/// Its fields are not the manifest's, so an apply leaves them alone.
const RESTARTER: &str = "stackhook-redeploy";
/// A hook that is cleaned up sooner after its end could go before its result is read.
const SHORTEST_TTL: i64 = 60;

/// How far one attempt to apply an object came.
enum Progress {
    /// It is live, as an object of this kind.
    Sent(Kind),
    /// It has to be tried again, for this reason.
    Later(String),
}

impl Run<'_> {
    pub(super) async fn wave(&mut self, tasks: Vec<Task>) -> Result<()> {
        let mut patience = Patience::new(self.cx, self.spec.health_seconds);
        let (mut pending, mut unhealthy) = (tasks, Vec::new());
        loop {
            let mut lacking = Vec::new();
            for mut task in std::mem::take(&mut pending) {
                match self.send(&mut task).await? {
                    Progress::Sent(kind) => {
                        self.applied.insert(task.object.key.clone(), kind.clone());
                        unhealthy.push((task.object.key, kind));
                    }
                    Progress::Later(reason) => {
                        lacking.push(format!("{}: {reason}", task.object.key));
                        pending.push(task);
                    }
                }
            }
            let looks = stream::iter(&unhealthy).map(|(key, kind)| self.lack(kind, key));
            let lacks: Vec<Option<String>> = looks.buffered(AT_ONCE).try_collect().await?;
            let mut waiting = lacks.iter();
            unhealthy.retain(|_| waiting.next().is_some_and(Option::is_some));
            lacking.extend(lacks.into_iter().flatten());
            if lacking.is_empty() {
                return Ok(());
            }
            patience.wait(&lacking).await?;
        }
    }

    async fn send(&mut self, Task { object, work }: &mut Task) -> Result<Progress> {
        let (cx, api) = (self.cx, self.api);
        let Some(kind) = api.kind(cx, object.api_version(), &object.key.kind).await? else {
            api.forget_kinds();
            return Ok(Progress::Later("the cluster does not have its kind yet".to_owned()));
        };
        let planned = object.key.clone();
        object.place(kind.namespaced, self.spec);
        self.relist(&planned, &object.key).await?;

        let (key, mut body) = (&object.key, self.marked(object));
        let mut result = match work {
            Work::Watch => return Ok(Progress::Sent(kind)),
            Work::Apply { reclaim: true, .. } => self.reclaim(&kind, key).await?,
            Work::Apply { .. } => Ok(Json::Null),
            Work::Run(hook) => {
                if std::mem::take(&mut hook.delete_before) {
                    self.remove(&kind, key).await?;
                }
                let ttl = body.pointer_mut("/spec/ttlSecondsAfterFinished");
                ttl.into_iter().for_each(|ttl| *ttl = ttl.as_i64().max(Some(SHORTEST_TTL)).into());
                self.hooks.insert(key.clone(), (kind.clone(), hook.clone()));
                Ok(Json::Null)
            }
        };
        if result.is_ok() {
            result = api.write(cx, (&kind, key), Write::Apply, &body, Pass::Real).await;
        }
        if matches!((&result, &*work), (Err(fault), Work::Apply { force: true, .. }) if fault.is_immutable())
        {
            result = self.replace(&kind, key, &body).await?;
        }
        if result.is_ok() && matches!(work, Work::Apply { restart: true, .. }) {
            let mark = json!({"annotations": {"stackhook/redeploy": cx.order().token}});
            let patch = json!({"spec": {"template": {"metadata": mark}}});
            result = api.write(cx, (&kind, key), Write::Merge(RESTARTER), &patch, Pass::Real).await;
        }
        match result {
            Ok(live) if live.has("metadata.deletionTimestamp") => {
                Ok(Progress::Later("the old one is still being deleted".to_owned()))
            }
            Ok(_) => {
                cx.log(&format!("Applied {key}"));
                Ok(Progress::Sent(kind))
            }
            Err(fault) if fault.is_premature() => {
                Ok(Progress::Later(fault.doing("apply it").to_string()))
            }
            Err(fault) => Err(refusal(fault, key)),
        }
    }

    pub(super) fn marked(&self, object: &Object) -> Json {
        object.marked(&self.spec.owner(), &|text| self.cx.has_secret(text))
    }

    /// Takes over the fields that people added, so that the apply removes them.
    async fn reclaim(&self, kind: &Kind, key: &Key) -> Result<std::result::Result<Json, Fault>> {
        let how = Write::Merge(stackhook_kubernetes::MANAGER);
        Ok(match self.api.get(self.cx, kind, key).await?.as_ref().and_then(reclaimed) {
            Some(patch) => self.api.write(self.cx, (kind, key), how, &patch, Pass::Real).await,
            None => Ok(Json::Null),
        })
    }

    /// Deletes the object and makes it anew, but only if the new one is valid.
    async fn replace(
        &self,
        kind: &Kind,
        key: &Key,
        body: &Json,
    ) -> Result<std::result::Result<Json, Fault>> {
        let how = Write::Create(stackhook_kubernetes::MANAGER);
        match self.api.write(self.cx, (kind, key), how, body, Pass::Dry).await {
            Err(fault) if fault.is_invalid() => {
                return Err(fault.doing(format_args!("replace {key}")));
            }
            _ => self.remove(kind, key).await?,
        }
        Ok(self.api.write(self.cx, (kind, key), Write::Apply, body, Pass::Real).await)
    }

    /// Deletes whatever is at `key`, and waits until it is gone.
    pub(super) async fn remove(&self, kind: &Kind, key: &Key) -> Result<()> {
        let Some(live) = self.api.get(self.cx, kind, key).await? else { return Ok(()) };
        let uid = live.text("metadata.uid").to_owned();
        self.delete(vec![Doomed { key: key.clone(), kind: kind.clone(), uid }]).await
    }

    /// What an applied object still lacks to be healthy.
    async fn lack(&self, kind: &Kind, key: &Key) -> Result<Option<String>> {
        let Some(live) = self.api.get(self.cx, kind, key).await? else {
            return Err(Error::Failed(format!("{key} was deleted during the apply. Apply again.")));
        };
        match judge(kind, &live) {
            Health::Healthy => Ok(None),
            Health::Waiting(reason) => Ok(Some(format!("{key}: {reason}"))),
            Health::Failed(reason) => Err(Error::Failed(format!("{key} has failed: {reason}"))),
            Health::Unbound(class) if self.binds_at_first_use(class.clone()).await? => Ok(None),
            Health::Unbound(_) => Ok(Some(format!("{key}: it has no volume"))),
        }
    }

    async fn binds_at_first_use(&self, name: String) -> Result<bool> {
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}});
        let key = Key::of(&class);
        let Some(kind) = self.api.any_version(self.cx, &key).await?.filter(|_| !name.is_empty())
        else {
            return Ok(false);
        };
        let seen = self.api.see(self.cx, &kind, &key).await?;
        Ok(seen.live().text("volumeBindingMode") == "WaitForFirstConsumer")
    }
}
