//! The real driver and domain, in a world that one seed decides.
//!
//! Time is virtual and everything runs on one thread, so a seed always plays the same story.
//! [`play`] lets several people work through a storm of faults, and judges the design's promises.
//! [`Simulation`] is the same world without faults, for scenarios that are written by hand.

mod audit;
mod console;
mod executor;
mod faults;
mod forge;
mod installation;
mod judge;
mod operator;
mod people;
mod process;
mod project;
mod script;
mod store;
mod story;
mod toy;
mod world;

#[cfg(test)]
mod tests;

pub use forge::{ADA, BOB, CLEO, Person, READER};
pub use operator::{Local, Order};
pub use script::Simulation;
pub use story::{Outcome, play};
pub use toy::Tampering;
pub use world::Detail;
