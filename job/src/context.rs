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
use crate::store::Store;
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
