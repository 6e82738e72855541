//! Carries out a plan: the inventory, the stages, the hooks' clean-up and the outputs.

use std::collections::BTreeMap;

use stackhook_domain::plan::Outputs;
use stackhook_kubernetes::annotations::Hook;
use stackhook_kubernetes::inventory::Inventory;
use stackhook_kubernetes::object::{Key, Object};
use stackhook_kubernetes::removal::Doomed;
use stackhook_kubernetes::spec::Spec;
use stackhook_kubernetes::sync::{Stage, Sync};
use stackhook_kubernetes::{Kind, Lookup, MANAGER, outputs};

use super::api::{Api, Pass, Write, core};
use super::patience::Patience;
use crate::context::Context;
use crate::tool::{Error, Result};

/// One apply or deletion under way.
pub(super) struct Run<'a> {
    pub(super) cx: &'a Context,
    pub(super) api: &'a Api,
    pub(super) spec: &'a Spec,
    /// The inventory as it is stored, and as it will be at the end.
    stored: Option<Inventory>,
    closing: Option<Inventory>,
    /// The objects that are live so far.
    pub(super) applied: BTreeMap<Key, Kind>,
    /// The hooks that were started.
    pub(super) hooks: BTreeMap<Key, (Kind, Hook)>,
}

/// Gives the outputs.
pub(super) async fn carry_out(cx: &Context, api: &Api, spec: &Spec, sync: Sync) -> Result<Outputs> {
    let Sync { makes_namespace, opening, stages, on_failure, closing } = sync;
    let (applied, hooks) = Default::default();
    let mut run = Run { cx, api, spec, stored: opening, closing, applied, hooks };
    if makes_namespace {
        run.make_namespace().await?;
    }
    if let Some(opening) = &run.stored {
        run.store(opening).await?;
    }
    if let Err(error) = run.stages(stages).await {
        let tidy = async {
            run.stages(on_failure).await?;
            run.clean_up(|hook| hook.delete_on_failure).await
        };
        if let Err(Error::Failed(cause)) = tidy.await {
            cx.log(&format!("After the failure: {cause}"));
        }
        return Err(error);
    }
    run.clean_up(|hook| hook.delete_on_success).await?;
    let Some(closing) = &run.closing else {
        run.remove(&core("configmaps", true), &Inventory::key(&spec.owner())).await?;
        return Ok(Outputs::new());
    };
    run.store(closing).await?;
    run.outputs().await
}

impl Run<'_> {
    /// If the sources have this namespace, it is the instance's from the start.
    async fn make_namespace(&self) -> Result<()> {
        let bare = Object::namespace(&self.spec.namespace);
        let is_ours = self.stored.as_ref().is_some_and(|it| it.objects.contains(&bare.key));
        let body = if is_ours { self.marked(&bare) } else { bare.body };
        let key = bare.key;
        let kind = core("namespaces", false);
        let how = Write::Create(MANAGER);
        match self.api.write(self.cx, (&kind, &key), how, &body, Pass::Real).await {
            Err(fault) if fault.code() != Some(409) => {
                Err(fault.doing(format_args!("create {key}")))
            }
            _ => Ok(()),
        }
    }

    async fn store(&self, inventory: &Inventory) -> Result<()> {
        let (owner, kind) = (self.spec.owner(), core("configmaps", true));
        let (key, body) = (Inventory::key(&owner), inventory.manifest(&owner));
        let stored = self.api.write(self.cx, (&kind, &key), Write::Apply, &body, Pass::Real).await;
        stored.map(drop).map_err(|fault| fault.doing(format_args!("store the inventory, {key}")))
    }

    /// Lists an object under its true key, which was not known before its kind was.
    pub(super) async fn relist(&mut self, planned: &Key, actual: &Key) -> Result<()> {
        if planned == actual {
            return Ok(());
        }
        for inventory in [&mut self.stored, &mut self.closing].into_iter().flatten() {
            inventory.objects.remove(planned);
            inventory.objects.insert(actual.clone());
        }
        match &self.stored {
            Some(inventory) => self.store(inventory).await,
            None => Ok(()),
        }
    }

    async fn stages(&mut self, stages: Vec<Stage>) -> Result<()> {
        for stage in stages {
            self.cx.go_on()?;
            match stage {
                Stage::Apply(tasks) => self.wave(tasks).await?,
                Stage::Delete(doomed) => self.delete(doomed).await?,
            }
        }
        Ok(())
    }

    /// Deletes objects, and waits until they are gone.
    pub(super) async fn delete(&self, mut doomed: Vec<Doomed>) -> Result<()> {
        let (cx, api) = (self.cx, self.api);
        for Doomed { key, kind, uid } in &doomed {
            api.delete(cx, kind, key, uid).await?;
        }
        let mut patience = Patience::new(cx, self.spec.health_seconds);
        loop {
            let mut lacking = Vec::new();
            for object in std::mem::take(&mut doomed) {
                let live = api.get(cx, &object.kind, &object.key).await?;
                let Some(live) = live.filter(|live| live.text("metadata.uid") == object.uid) else {
                    cx.log(&format!("Deleted {}", object.key));
                    continue;
                };
                let lists = ["metadata.finalizers", "spec.finalizers"].map(|it| live.items(it));
                let finalizers = lists.into_iter().flatten().filter_map(|it| it.as_str());
                let held = match stackhook_domain::problem::listed(finalizers).as_str() {
                    "" => String::new(),
                    names => format!(", and is held by the finalizers {names}"),
                };
                lacking.push(format!("{}: it is being deleted{held}", object.key));
                doomed.push(object);
            }
            if lacking.is_empty() {
                return Ok(());
            }
            patience.wait(&lacking).await?;
        }
    }

    async fn clean_up(&self, is_due: impl Fn(&Hook) -> bool) -> Result<()> {
        for (key, (kind, _)) in self.hooks.iter().filter(|(_, (_, hook))| is_due(hook)) {
            self.remove(kind, key).await?;
        }
        Ok(())
    }

    /// Waits until each has a value.
    async fn outputs(&self) -> Result<Outputs> {
        let mut patience = Patience::new(self.cx, self.spec.health_seconds);
        let mut values = Outputs::new();
        for (name, output) in &self.spec.outputs {
            let objects = self.applied.iter().map(|(key, kind)| (key, (key, kind)));
            let (key, kind) = outputs::source(name, output, objects).map_err(Error::Failed)?;
            let value = loop {
                match self.api.get(self.cx, kind, key).await?.and_then(|live| output.value(&live)) {
                    Some(value) => break value,
                    None => {
                        let lack =
                            format!("{key}: it has no `{}` for the output `{name}`", output.field);
                        patience.wait(&[lack]).await?;
                    }
                }
            };
            values.insert(name.clone(), value);
        }
        Ok(values)
    }
}
