//! What stackhook decides, as pure functions: no I/O, no clock, no async.

pub mod command;
pub mod digest;
pub mod drift;
pub mod ids;
pub mod message;
pub mod plan;
pub mod reference;
pub mod time;
pub mod tree;
