//! The driver's table, objects and queues: on AWS, and in memory.
//!
//! Both kinds refuse the same input, and pass one test suite.

#[cfg(feature = "aws")]
pub mod aws;
pub mod memory;
mod rules;
