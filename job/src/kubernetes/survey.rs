//! Reads what a plan needs from the cluster. Nothing here changes it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use stackhook_kubernetes::diff::keep_random;
use stackhook_kubernetes::inventory::{self, Inventory};
use stackhook_kubernetes::object::{Key, Object};
use stackhook_kubernetes::spec::Spec;
use stackhook_kubernetes::survey::{Leftover, Neighbours, Seen, Survey, Wanted, place};
use stackhook_kubernetes::sync::{Stage, Sync, Task, Work, force_advice};
use stackhook_kubernetes::{Kind, is_built_in};

use super::api::{AT_ONCE, Api, Pass, Write, core};
use super::render::Rendered;
use crate::context::Context;
use crate::tool::{Error, Result};

/// One instance's view of its cluster.
#[derive(Clone, Copy)]
pub(super) struct Surveyor<'a> {
    pub(super) cx: &'a Context,
    pub(super) api: &'a Api,
    pub(super) spec: &'a Spec,
}

impl Surveyor<'_> {
    /// The inventory of `owner`.
    pub(super) async fn inventory(&self, owner: &str) -> Result<Option<Inventory>> {
        let live = self.api.get(self.cx, &core("configmaps", true), &Inventory::key(owner)).await?;
        live.map(|live| Inventory::read(&live).map_err(Error::Failed)).transpose()
    }

    /// The objects of the sources beside the live ones. Adds to the warnings of `rendered`.
    pub(super) async fn wanted(&self, rendered: &mut Rendered) -> Result<Vec<Wanted>> {
        let Self { cx, api, spec } = *self;
        let mut kinds = BTreeMap::new();
        for object in &rendered.objects {
            let kind = match api.kind(cx, object.api_version(), &object.key.kind).await? {
                None => api.any_version(cx, &object.key).await?,
                served => served,
            };
            kinds.insert((object.api_version().to_owned(), object.key.kind.clone()), kind);
        }
        let kind_of =
            |it: &Object| kinds.get(&(it.api_version().to_owned(), it.key.kind.clone()))?.clone();
        let placed = |objects| place(objects, spec, kind_of).map_err(Error::Failed);
        let again = placed(std::mem::take(&mut rendered.again))?;
        let again: BTreeMap<_, _> =
            again.iter().map(|it| (&it.object.key, &it.object.body)).collect();

        let look = async |mut wanted: Wanted| {
            if let Some(kind) = &wanted.kind {
                wanted.seen = self.see(kind, &wanted.object.key).await?;
            }
            Ok::<_, Error>(wanted)
        };
        let all = stream::iter(placed(std::mem::take(&mut rendered.objects))?).map(look);
        let mut all: Vec<Wanted> = all.buffered(AT_ONCE).try_collect().await?;
        for Wanted { object, seen, .. } in &mut all {
            let Some(again) = again.get(&object.key) else { continue };
            let kept = keep_random(&mut object.body, again, seen.live(), "");
            if !kept.is_empty() {
                let paths = stackhook_domain::problem::listed(kept.iter().map(String::as_str));
                rendered.warnings.push(format!(
                    "The chart makes {paths} of {} anew each time, so what is live is kept.",
                    object.key
                ));
            }
        }
        Ok(all)
    }

    /// A job that writes must see all that it changes.
    async fn see(&self, kind: &Kind, key: &Key) -> Result<Seen> {
        if key.full_name().contains(stackhook_kubernetes::UNKNOWN) {
            Ok(Seen::Absent)
        } else if self.cx.order().purpose.writes() {
            Ok(self.api.get(self.cx, kind, key).await?.map_or(Seen::Absent, Seen::Present))
        } else {
            self.api.see(self.cx, kind, key).await
        }
    }

    /// Adds all else. For a deletion, the whole inventory is left over.
    pub(super) async fn survey(
        &self,
        inventory: Option<Inventory>,
        wanted: Vec<Wanted>,
    ) -> Result<Survey> {
        let Self { cx, api, spec } = *self;
        let deletes = cx.order().purpose.deletes();
        let staying: BTreeSet<&Key> =
            wanted.iter().filter(|_| !deletes).map(|it| &it.object.key).collect();
        let mut left = Vec::new();
        for key in inventory.iter().flat_map(|it| &it.objects).filter(|it| !staying.contains(it)) {
            // An object that was listed before its kind existed may lack its namespace.
            let kind = api.any_version(cx, key).await?;
            left.extend(
                kind.filter(|it| it.namespaced != key.namespace.is_empty()).map(|it| (key, it)),
            );
        }
        let look = async |(key, kind): (&Key, Kind)| {
            Ok::<_, Error>(Leftover { seen: self.see(&kind, key).await?, key: key.clone(), kind })
        };
        let leftovers: Vec<_> =
            stream::iter(left).map(look).buffered(AT_ONCE).try_collect().await?;

        let home = Object::namespace(&spec.namespace).key;
        let lacks_namespace = inventory.is_none()
            && api.see(cx, &core("namespaces", false), &home).await? == Seen::Absent;
        let rivals = self.rivals(&wanted).await?;
        let neighbours = self.neighbours(&leftovers).await?;
        Ok(Survey { inventory, wanted, leftovers, lacks_namespace, rivals, neighbours })
    }

    /// An object is another instance's for as long as that lists it.
    async fn rivals(&self, wanted: &[Wanted]) -> Result<BTreeMap<Key, String>> {
        let (own, mut rivals, mut read) = (self.spec.owner(), BTreeMap::new(), BTreeMap::new());
        for Wanted { object, seen, .. } in wanted {
            let Some(owner) = seen.owner().filter(|owner| *owner != own) else { continue };
            let Some(key) = Inventory::named_by(owner) else { continue };
            if !read.contains_key(owner) {
                read.insert(owner, self.api.see(self.cx, &core("configmaps", true), &key).await?);
            }
            let is_listed = match read.get(owner) {
                Some(Seen::Absent) => false,
                Some(Seen::Present(live)) => {
                    Inventory::read(live).map_or(true, |it| it.objects.contains(&object.key))
                }
                Some(Seen::Forbidden) | None => true,
            };
            rivals.extend(is_listed.then(|| (object.key.clone(), owner.to_owned())));
        }
        Ok(rivals)
    }

    /// A plan that may not list them shows the worst that the apply can do.
    async fn neighbours(&self, leftovers: &[Leftover]) -> Result<Neighbours> {
        if !leftovers.iter().any(|it| it.key.is_namespace() || it.key.is_definition()) {
            return Ok(Neighbours::default());
        }
        let (kind, labels) = (core("configmaps", true), Some(inventory::LABEL));
        Ok(match self.api.list(self.cx, (&kind, "ConfigMap"), "", labels).await? {
            Some(inventories) => Neighbours::of(&inventories, &self.spec.owner()),
            None => Neighbours { hidden: self.cx.order().purpose.writes(), ..Default::default() },
        })
    }

    /// Has the server check the manifests that change, if the job has the right to. So a mistake
    /// stops the apply before its first wave.
    pub(super) async fn rehearse(&self, sync: &Sync) -> Result<()> {
        let Self { cx, api, spec } = *self;
        let waves = sync.stages.iter().filter_map(|stage| match stage {
            Stage::Apply(tasks) => Some(tasks),
            Stage::Delete(_) => None,
        });
        let tasks: Vec<&Task> = waves.flatten().filter(|task| task.work != Work::Watch).collect();
        let alters_schemas = cx.order().upstream_pending
            || tasks.iter().any(|Task { object, work }| {
                let is_package = object.key.group.ends_with("crossplane.io");
                object.key.is_definition() || is_package || matches!(work, Work::Run(_))
            });
        for Task { object, work } in tasks {
            let key = &object.key;
            let Work::Apply { force, reclaim: false, .. } = *work else { continue };
            let Some(kind) = api.kind(cx, object.api_version(), &key.kind).await? else { continue };
            if alters_schemas && !is_built_in(&key.group) {
                continue;
            }
            let body = object.marked(&spec.owner(), &|text| cx.has_secret(text));
            match api.write(cx, (&kind, key), Write::Apply, &body, Pass::Dry).await {
                Err(fault) if fault.is_unauthorized() => {
                    cx.log("The job may not write, so the manifests were compared but not tried.");
                    break;
                }
                Err(fault) if fault.is_immutable() && force => {}
                Err(fault) if fault.is_invalid() || fault.code().is_none() => {
                    return Err(refusal(fault, key));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Why the object at `key` cannot be applied.
pub(super) fn refusal(fault: super::fault::Fault, key: &Key) -> Error {
    match (fault.is_immutable(), fault.doing(format_args!("apply {key}"))) {
        (true, Error::Failed(cause)) => Error::Failed(format!("{cause}\n{}", force_advice())),
        (_, error) => error,
    }
}
