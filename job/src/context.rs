//! What the frame gives a tool to work with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::de::DeserializeOwned;
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::{Reference, Supplied};
use stackhook_order::{Order, layout};
use tokio::sync::watch;

use crate::command::Command;
use crate::log::Log;
use crate::store::{Object, Store};
use crate::tool::{Doing, Error, Result};

/// The profile in `AWS_CONFIG_FILE` that reaches the instance's managed state. The default profile
/// is the target's. Both renew themselves.
pub(crate) const STATE_PROFILE: &str = "stackhook-state";

/// Why a job is being interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interruption {
    Cancelled,
    TimedOut,
}

/// One job's surroundings.
pub(crate) struct Context {
    pub(crate) order: Order,
    pub(crate) root: PathBuf,
    pub(crate) scratch: PathBuf,
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The whole environment of every command.
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) log: Log,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) interruption: watch::Sender<Option<Interruption>>,
    pub(crate) note: watch::Sender<Option<String>>,
    /// Whether a command died of a signal, and so may have left a lock.
    pub(crate) killed: AtomicBool,
}

impl Context {
    /// The purpose, mode, names, memo, places in the bucket, and whether a job has vanished.
    pub(crate) fn order(&self) -> &Order {
        &self.order
    }

    /// The engine's own part of the spec.
    pub(crate) fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.order.spec.own).doing("read the stack's stored settings")
    }

    /// The repository's root. It has the files that the pure half kept, and may be written to.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The spec's folder below [`Context::root`], where commands run by default.
    pub(crate) fn folder(&self) -> PathBuf {
        self.root.join(&self.order.spec.folder)
    }

    /// A private folder outside the sources, which goes when the job ends.
    pub(crate) fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The file that `KUBECONFIG` names. `None` if the target has no cluster, or a plan does not
    /// know it yet. Its `tokenFile` is kept fresh.
    pub(crate) fn kubeconfig(&self) -> Option<&Path> {
        self.kubeconfig.as_deref()
    }

    /// A variable as commands get it: from `apply_env`, `env`, the frame or the image.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(OsStr::new(name))?.to_str()
    }

    /// `expr` with its references looked up, and as sure as the least sure of them. Only a plan
    /// gets anything but `Known`. A secret that it may not have yet is `Unknown`.
    pub(crate) fn resolve(&self, expr: &Expr) -> Supplied {
        resolve(&self.order, expr)
    }

    /// Masks `secret` in the log, the plan and every message. The order's secrets already are.
    pub(crate) fn add_secret(&self, secret: &str) {
        self.log.add_secret(secret);
    }

    /// Whether `text` holds a known secret.
    pub(crate) fn has_secret(&self, text: &str) -> bool {
        self.log.masker().finds(text)
    }

    /// Adds lines to the log. They may have colour, and are masked.
    pub(crate) fn log(&self, text: &str) {
        self.log.write(text);
    }

    /// Stores the tool's own plan document beside the log, with every known secret masked.
    pub(crate) async fn keep_source(&self, mut document: serde_json::Value) -> Result<()> {
        crate::masking::mask_document(&mut document, &self.log.masker());
        self.store.put(&layout::source(&self.order.places.log), document.to_string().into()).await
    }

    /// Tells the comment's readers what an apply is waiting for, such as "waiting for web".
    pub(crate) fn note(&self, note: impl Into<String>) {
        self.note.send_replace(Some(note.into()));
    }

    /// A command with the job's environment, to run in [`Context::folder`].
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command<'_> {
        Command::new(self, program.as_ref())
    }

    /// Ready once the job is cancelled or out of time. Commands heed it by themselves.
    pub(crate) async fn interrupted(&self) {
        _ = self.interruption.subscribe().wait_for(Option::is_some).await;
    }

    /// Fails if the job is being interrupted.
    pub(crate) fn go_on(&self) -> Result<()> {
        self.interruption.borrow().map_or(Ok(()), |_| Err(Error::Interrupted))
    }

    /// The object `name` below the instance's state prefix.
    pub(crate) async fn read_state(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read_tagged_state(name).await?.map(|object| object.content))
    }

    /// Like [`Context::read_state`], with the tag that [`Context::replace_state`] takes.
    pub(crate) async fn read_tagged_state(&self, name: &str) -> Result<Option<Object>> {
        self.store.get(&self.state_key(name)).await
    }

    /// Writes the object only if it still has `tag`, or with `None` if there is none. Gives its
    /// new tag, or `None` if someone else has written it.
    pub(crate) async fn replace_state(
        &self,
        name: &str,
        content: Vec<u8>,
        tag: Option<&str>,
    ) -> Result<Option<String>> {
        self.store.replace(&self.state_key(name), content, tag).await
    }

    /// Writes the object `name` below the state prefix. Only if the purpose writes.
    pub(crate) async fn write_state(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.store.put(&self.state_key(name), content).await
    }

    /// Deletes the object `name` below the state prefix. Its versions stay.
    pub(crate) async fn delete_state(&self, name: &str) -> Result<()> {
        self.store.delete(&self.state_key(name)).await
    }

    /// The names below the state prefix that start with `start`.
    pub(crate) async fn list_state(&self, start: &str) -> Result<Vec<String>> {
        let keys = self.store.list(&self.state_key(start)).await?;
        let names = keys.iter().filter_map(|key| key.strip_prefix(&self.order.places.state));
        Ok(names.map(str::to_owned).collect())
    }

    /// Keeps `file`, the only copy of something, as `rescued/TOKEN-NAME` below the state prefix.
    /// It tries until the job is killed. Gives its address.
    pub(crate) async fn rescue(&self, file: &Path) -> Result<String> {
        let name = layout::segment(&file.file_name().unwrap_or_default().to_string_lossy());
        let key = self.state_key(&format!("{}{}-{name}", layout::RESCUED, self.order.token));
        while let Err(error) = self.store.upload(&key, file).await {
            if !file.is_file() || crate::clock::now() > self.order.kill_at {
                return Err(error);
            }
            self.log(&format!("{error} Trying again."));
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        }
        Ok(self.store.address(&key))
    }

    fn state_key(&self, name: &str) -> String {
        format!("{}{name}", self.order.places.state)
    }
}

pub(crate) fn resolve(order: &Order, expr: &Expr) -> Supplied {
    let mut sure = true;
    let text = expr.render(|reference: &Reference| match order.values.0.get(reference) {
        Some(Supplied::Known(text)) => Ok(text),
        Some(Supplied::MayChange(text)) => {
            sure = false;
            Ok(text)
        }
        Some(Supplied::Unknown) | None => Err(()),
    });
    match text {
        Ok(text) if sure => Supplied::Known(text),
        Ok(text) => Supplied::MayChange(text),
        Err(()) => Supplied::Unknown,
    }
}
