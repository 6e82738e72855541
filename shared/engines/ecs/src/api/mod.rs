//! The calls, turned into the plain types of [`crate::decide`].

mod capacity;
mod carrier;
mod logs;
mod secrets;
mod services;
mod tasks;

use std::sync::Arc;

use aws_sdk_ecs::Client;
use serde::de::DeserializeOwned;
use serde_json::Value;
use stackhook_aws::{Fault, Target};

/// ECS in one account and region, for one service.
pub(crate) struct Api {
    pub(crate) target: Arc<Target>,
    client: Client,
    service: String,
}

impl Api {
    pub(crate) fn new(target: Arc<Target>, service: &str) -> Self {
        Self { client: Client::new(target.config()), target, service: service.to_owned() }
    }
}

fn unreadable(error: serde_json::Error) -> Fault {
    Fault::Passing(format!("An answer of ECS could not be read: {error}"))
}

fn read_all<T: DeserializeOwned>(items: &[Value]) -> Result<Vec<T>, Fault> {
    items.iter().map(|item| T::deserialize(item).map_err(unreadable)).collect()
}

/// `None` if AWS refuses, for calls that the work can do without.
pub(crate) fn unless_refused<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault::Permanent { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Sets `input` to ask for the page after `answer`. False if there is none.
fn turn_page(input: &mut Value, answer: &Value) -> bool {
    let token = crate::json::text(answer, "nextToken");
    crate::json::set(input, "nextToken", token);
    !token.is_empty()
}
