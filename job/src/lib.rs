//! What runs inside a job: the frame, and the tools of the engines that need one.
//!
//! [`perform`] carries out one order. It knows the bucket only as a [`Store`], so a program can
//! also run it on its own machine.

mod bucket;
mod build;
mod cache;
mod clock;
mod command;
mod context;
mod engines;
mod frame;
mod kubernetes;
mod log;
mod masking;
mod program;
mod pulumi;
mod state;
mod store;
mod surroundings;
mod terraform;
pub mod tool;

pub use bucket::{bucket, serve};
pub use frame::{Assignment, Login, perform};
pub use store::{Object, Store};
