//! What an engine does inside a job.

use stackhook_domain::drift::Drift;
use stackhook_domain::plan::{Outputs, Plan};
use stackhook_order::Applied;

use crate::context::Context;

/// Why a tool did not finish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// What happened, where, and what to do. The frame masks it.
    #[error("{0}")]
    Failed(String),
    /// The job was cancelled, or ran out of time.
    #[error("The job was interrupted.")]
    Interrupted,
}

impl Error {
    /// A failure with this cause.
    pub fn failed(cause: impl Into<String>) -> Self {
        Self::Failed(cause.into())
    }
}

/// The result of a tool's work.
pub type Result<T> = std::result::Result<T, Error>;

/// Says what was being done when something went wrong.
pub trait Doing<T> {
    /// `action` reads on from "Could not", as in `write the plan file`.
    fn doing(self, action: &str) -> Result<T>;
}

impl<T, E: std::error::Error> Doing<T> for std::result::Result<T, E> {
    fn doing(self, action: &str) -> Result<T> {
        self.map_err(|error| {
            let sources = std::iter::successors(error.source(), |&error| error.source());
            let causes: String = sources.map(|cause| format!(": {cause}")).collect();
            Error::Failed(format!("Could not {action}: {error}{causes}"))
        })
    }
}

/// One engine's work on one instance.
///
/// The frame has unpacked the sources and run `setup`. It masks all that is returned, by value. It
/// never drops a call half-way: a tool ends by itself once [`Context::interrupted`] is ready.
pub(crate) trait Tool: Sized {
    /// What [`Tool::apply`] needs to carry out exactly the plan that was shown.
    type Saved;

    /// Reads its settings and finds its programs.
    async fn open(cx: &Context) -> Result<Self>;

    /// Plans the change, or the deletion if the purpose deletes, in the order's mode. It must not
    /// change the instance. Unless the purpose writes, it cannot write or lock the state.
    async fn plan(&mut self, cx: &Context) -> Result<(Plan, Self::Saved)>;

    /// Carries the plan out and observes the result. It is also called for a plan that changes
    /// nothing, to read the outputs.
    async fn apply(&mut self, cx: &Context, saved: Self::Saved) -> Result<Applied>;

    /// Compares the live instance with the order. The worker adds changed secrets by itself.
    async fn check_drift(&mut self, cx: &Context) -> Result<Drift>;

    /// The outputs as they are, with nothing changed. Empty if the instance is not there.
    async fn read_outputs(&mut self, cx: &Context) -> Result<Outputs>;
}
