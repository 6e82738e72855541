//! The proxy that every AWS call of the local world passes on its way to the emulator.
//!
//! It records each call, checks it against the API model, and injects the faults that tests ask for
//! through [`AwsControl`]. For CloudFormation it is a strict stand-in for the real service.

mod api_model;
mod autoscaling;
mod calls;
mod cloudformation;
mod codebuild;
mod codedeploy;
mod control;
mod ecs;
mod eks;
mod exchange;
mod faults;
mod leading_keys;
mod organizations;
mod proxy;
mod service;
mod sessions;
mod signing;
mod standalone;
mod upstream;
mod wire;
mod write_once;

pub use autoscaling::RefreshRules;
pub use calls::{Call, CallFilter, Mark};
pub use cloudformation::StackRules;
pub use codebuild::BuildSummary;
pub use control::AwsControl;
pub use ecs::{EcsClient, Machine, RolloutRules};
pub use faults::{Effect, Fault, FaultId};
pub use organizations::{Member, Unit};
pub use proxy::{AwsProxy, ProxyConfig};
pub use standalone::{StandaloneAws, installed_api_models};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The services that the stand-in serves or wraps, besides CloudFormation.
fn services() -> Vec<Box<dyn service::Service>> {
    let scaling = autoscaling::AutoScaling::default();
    vec![
        Box::new(codebuild::CodeBuild::default()),
        Box::new(codedeploy::CodeDeploy::new(scaling.clone())),
        Box::new(ecs::Ecs::default()),
        Box::new(eks::Eks::default()),
        Box::new(organizations::Organizations::default()),
        Box::new(scaling),
    ]
}

/// Locks a mutex even if a holder panicked, so that one failed request does not end the world.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
