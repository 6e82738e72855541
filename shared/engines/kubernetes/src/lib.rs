//! The Kubernetes engine, without its I/O: it reads entries and manifests, and decides what a sync
//! does. The job binary talks to the cluster.

pub mod annotations;
pub mod capacity;
pub mod diff;
pub mod document;
mod fields;
pub mod health;
pub mod inventory;
mod json;
mod kinds;
mod model;
pub mod object;
pub mod outputs;
pub mod policy;
pub mod removal;
pub mod show;
pub mod spec;
pub mod survey;
pub mod sync;
#[cfg(test)]
mod tests;

pub use fields::reclaimed;
pub use json::Lookup;
pub use kinds::{Kind, is_built_in};
pub use model::KubernetesModel;

/// The engine's key in the config.
pub const KEY: &str = "kubernetes";

/// The name under which the API server records the fields that stackhook sets.
pub const MANAGER: &str = "stackhook";

/// Stands in a plan for an output that is not settled yet. It is a valid name, so that tools take
/// it, and it is never sent to a cluster.
pub const UNKNOWN: &str = "stackhook-unknown-value";
