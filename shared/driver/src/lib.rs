//! Advances runs and operations, through the traits in [`ports`].
//!
//! It uses no runtime, SDK, spawned task or hash order, so it also runs in a seeded simulation.

pub mod console;
mod dispatch;
mod error;
pub mod history;
mod instance;
mod names;
pub mod notification;
mod operation;
pub mod operator;
mod platform;
pub mod ports;
pub mod probe;
mod record;
pub mod scheduler;

pub use dispatch::{DispatchSettings, Dispatcher, work_tree};
pub use error::Error;
pub use operation::{Worker, WorkerSettings};
pub use platform::Platform;
