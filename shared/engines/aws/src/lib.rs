//! What the engines that run on the AWS SDK share: reaching a target, looking up the values that
//! are not in Git, keeping secrets out of text, and telling passing faults from permanent ones.

mod access;
mod artifacts;
mod fault;
mod installation;
mod mask;
mod monitor;
mod outside;
pub mod step;
pub mod suspect;
mod target;
mod user;

pub use access::{Access, Settings};
pub use artifacts::{Area, Artifacts};
pub use fault::{Fault, Sorted};
pub use mask::Masker;
pub use monitor::Health;
pub use outside::{Outside, Versions};
pub use target::Target;
pub use user::{User, UserBucket};
