//! The pure half of the engine: an entry and its two files. No SDK, no I/O.

pub(crate) mod checks;
mod definitions;
mod document;
mod gauge;
mod inspect;
mod keys;
mod settings;
pub(crate) mod shapes;
pub(crate) mod size;
mod spec;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use gauge::Gauge;
pub use inspect::EcsModel;
pub(crate) use spec::Spec;

/// The engine's key in the config.
pub const KEY: &str = "ecs";

/// The names of an instance's outputs.
pub(crate) mod output {
    pub(crate) const CLUSTER: &str = "ClusterName";
    pub(crate) const FAMILY: &str = "TaskDefinitionFamily";
    pub(crate) const REVISION: &str = "TaskDefinitionArn";
    pub(crate) const SERVICE: &str = "ServiceName";
    pub(crate) const SERVICE_ARN: &str = "ServiceArn";
    pub(crate) const ALL: [&str; 5] = [CLUSTER, FAMILY, REVISION, SERVICE, SERVICE_ARN];
}
