//! What stackhook decides, as pure functions: no I/O, no clock, no async.

pub mod command;
mod config;
pub mod digest;
pub mod drift;
pub mod expr;
pub mod fleet;
mod graph;
pub mod ids;
pub mod message;
pub mod model;
pub mod name;
pub mod pattern;
pub mod plan;
pub mod policy;
pub mod problem;
pub mod reference;
pub mod report;
pub mod risk;
pub mod rules;
pub mod schema;
pub mod served;
pub mod shape;
#[cfg(test)]
mod testing;
pub mod time;
pub mod tree;
pub mod workspace;
pub mod yaml;
