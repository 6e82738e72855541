//! What a worker and its job tell each other, and the keys that all job engines share.
//!
//! The worker writes an [`Order`] and keeps a [`Grant`] fresh. The job answers with a [`Report`].
//! An apply job reports its plan, waits for the [`Verdict`], and reports again. [`Verdict::Stop`]
//! may come at any time.

mod common;
mod document;
pub mod layout;
mod order;
mod report;
mod seal;
mod spec;

pub use common::{COMMON_KEYS, Common};
pub use document::Document;
pub use order::{
    Cluster, ClusterLogin, Grant, Keys, Mode, Order, Places, Purpose, Vanished, Verdict,
};
pub use report::{Applied, Ending, Report};
pub use seal::Key;
pub use spec::{BUILD, BuildStep, Spec};
