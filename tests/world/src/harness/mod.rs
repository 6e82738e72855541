//! Drives a local world as its users would, on any forge.
//!
//! ```text
//! let world = World::shared().await?;
//! let repo = world.repository("early").await?;
//! let request = repo.propose(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
//! request.planned().await?;
//! request.approve(Reviewer).await?;
//! request.say(Author, "stackhook apply").await?;
//! request.status_ends(APPLY, State::Success).await?;
//! ```
//!
//! Whatever waits, waits for a condition, and explains a time-out with the repository's comments,
//! statuses and log lines.

mod accounts;
mod api;
mod aws;
mod cli;
mod git;
mod launch;
mod repo;
mod request;
pub mod samples;
mod status;
pub mod tenants;
mod wait;
mod world;

pub use api::{Answer, ForgeApi};
pub use aws::Task;
pub use cli::CliOutput;
pub use launch::{build_binaries, first_line, without_test_variables};
pub use repo::{Files, MAIN, Repo};
pub use request::{Comment, Issue, MergeStyle, Request, RequestState, Thread};
pub use status::{APPLY, PLAN, State, Status};
pub use world::World;

pub use crate::access::ForgeKind;
pub use crate::access::Person::{self, Admin, Author, Reader, Reviewer};
pub use crate::relay::Delivery;
pub use crate::supervisor::{Readiness, WorldOptions};
