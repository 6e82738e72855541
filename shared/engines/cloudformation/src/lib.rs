//! The CloudFormation engine.
//!
//! [`model`] is its pure half, which reads the repository. [`CloudFormation`] is its acting half:
//! `steps` observes through `api`, asks `decide`, and acts.

mod api;
mod decide;
pub mod model;
mod steps;

pub use model::CloudFormationModel;
pub use steps::CloudFormation;
