//! Advances runs and operations, through the traits in [`ports`].
//!
//! It uses no runtime, SDK, spawned task or hash order, so it also runs in a seeded simulation.

pub mod ports;
