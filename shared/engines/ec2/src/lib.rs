//! The EC2 engine: CodeDeploy and instance refresh.
//!
//! It deploys to machines that something else provides, and never makes or removes a group.

mod api;
mod bundle;
mod decide;
mod model;
mod steps;

pub use model::Ec2Model;
pub use steps::Ec2;

/// The engine's key in the config.
pub const KEY: &str = "ec2";
