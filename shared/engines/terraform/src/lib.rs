//! The Terraform and OpenTofu engine, less the running of the tool, which is the job's. No I/O.

mod message;
mod model;
mod plan;
mod settings;

pub use message::{Lock, errors};
pub use model::{Survey, TerraformModel};
pub use plan::{Document, forecast};
pub use settings::{DEFAULT_WORKSPACE, Distribution, Settings, Variables};

/// The engine's key in the config.
pub const KEY: &str = "terraform";
