//! The Pulumi engine, less the running of the tool, which is the job's. No I/O.

pub mod checkpoint;
mod message;
mod model;
mod preview;
mod settings;
#[cfg(test)]
mod tests;

pub use message::{Lock, errors};
pub use model::PulumiModel;
pub use preview::{Preview, deletion, outputs};
pub use settings::{Config, Settings};

/// The engine's key in the config.
pub const KEY: &str = "pulumi";
