//! A small engine, `toy`, and the cloud that it deploys to.
//!
//! ```yaml
//! toy: { template: app.toy, name: app, parameters: { In: "${{ stacks.net.outputs.Out }}" } }
//! ```
//!
//! Each line of a template is one of:
//!
//! | Line | Means |
//! | --- | --- |
//! | `resource NAME VALUE` | a resource that is updated in place |
//! | `data NAME VALUE` | a resource that holds data, and is replaced when its value changes |
//! | `output NAME VALUE` | an output |
//! | `takes SECONDS` | how long a deployment lasts; otherwise chance decides |
//! | `fails` | every deployment of it rolls back |
//! | `# …` | nothing |
//!
//! In a value, `{NAME}` stands for a parameter. A stack's alarms are on while an output contains
//! `sick`.

mod claim;
mod cloud;
mod content;
mod engine;
mod hand;
mod model;
mod monitor;
mod outside;
mod policy;

pub(crate) use claim::{Claim, Kind};
pub(crate) use cloud::{Cloud, Deployment, Fate};
pub(crate) use content::{Content, UNKNOWN};
pub(crate) use engine::Toy;
pub use hand::Tampering;
pub(crate) use model::ToyModel;
pub(crate) use outside::{Lister, Outside};
pub(crate) use policy::ToyRego;

pub(crate) const KEY: &str = "toy";
/// Is in the toy's memos and logs, which are for the bucket and never for the forge.
pub(crate) const PRIVATE: &str = "not-for-the-forge";
