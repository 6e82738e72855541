//! The CloudFormation engine.

pub mod model;

pub use model::CloudFormationModel;
