//! The ECS engine: one service, and the task definition that it runs.
//!
//! Definitions stay JSON documents from the user's file to ECS and back, so no field is lost.

mod api;
mod decide;
mod json;
mod model;
mod steps;

pub use model::{EcsModel, KEY};
pub use steps::Ecs;
