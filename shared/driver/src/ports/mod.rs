//! All that the driver knows of the world.

pub mod clock;
pub mod engine;
pub mod forge;
pub mod store;
