//! Enforces the roles' `dynamodb:LeadingKeys` conditions, which the emulator ignores.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use stackhook_domain::yaml::{self, Node};

use super::calls::Call;
use super::wire::{Answer, Request};
use crate::tools::checkout;

const ROLES: &str = "infra/function-roles.yaml";
const READS: [&str; 3] = ["GetItem", "BatchGetItem", "Query"];

/// For each function whose role has the condition, the partitions that it may reach.
pub(super) struct LeadingKeys(BTreeMap<String, Vec<Reach>>);

struct Reach {
    /// How the partition keys start.
    start: String,
    /// Whether its statement allows nothing but reads.
    read_only: bool,
}

impl Reach {
    /// A statement under `!If` counts as in force, whatever the stack's parameters are.
    fn all_of(statement: &Node) -> Option<Vec<Self>> {
        let statement = statement.as_list().and_then(|choice| choice.get(1)).unwrap_or(statement);
        let condition = statement.get("Condition")?.get("ForAllValues:StringLike")?;
        let patterns = condition.get("dynamodb:LeadingKeys")?.as_list()?;
        let actions = statement.get("Action")?;
        let actions = actions.as_list().unwrap_or(std::slice::from_ref(actions));
        let mut actions = actions.iter().filter_map(|it| it.as_str()?.strip_prefix("dynamodb:"));
        let read_only = actions.all(|action| READS.contains(&action));
        let starts = patterns.iter().filter_map(|pattern| pattern.as_str()?.strip_suffix('*'));
        Some(starts.map(|start| Self { start: start.into(), read_only }).collect())
    }

    fn allows(&self, action: &str, key: &str) -> bool {
        key.starts_with(&self.start) && (!self.read_only || READS.contains(&action))
    }
}

impl LeadingKeys {
    pub(super) fn of_the_template() -> Result<Self> {
        let roles = yaml::parse(ROLES, &fs::read(checkout().join(ROLES))?);
        let roles = roles.map_err(|problem| anyhow!("{problem:?}"))?;
        let resources = roles.get("Resources").and_then(Node::as_map).context("no resources")?;
        let starts_by_function = resources.iter().filter_map(|role| {
            let policy = role.value.get("Properties")?.get("Policies")?.as_list()?.first()?;
            let statements = policy.get("PolicyDocument")?.get("Statement")?.as_list()?;
            let reaches: Vec<_> = statements.iter().filter_map(Reach::all_of).flatten().collect();
            let function = policy.get("PolicyName")?.as_str()?.into();
            (!reaches.is_empty()).then_some((function, reaches))
        });
        Ok(Self(starts_by_function.collect()))
    }

    pub(super) fn refusal(&self, call: &Call, request: &Request) -> Option<Answer> {
        let function = call.function.as_ref().filter(|_| call.service == "dynamodb")?;
        let reaches = self.0.get(function)?;
        let body = serde_json::from_slice(&request.body).ok()?;
        let keys = partition_keys(&body);
        let key = keys.iter().find(|key| !reaches.iter().any(|it| it.allows(&call.action, key)))?;
        let why = format!("{ROLES} does not let {function} reach the partition {key}");
        let protocol = request.protocol(&call.service);
        Some(Answer::error(protocol, &call.service, 400, "AccessDeniedException", &why))
    }
}

/// The values of `pk` in keys and items, and the one that a query asks for.
fn partition_keys(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(members) => members.iter().flat_map(partition_keys).collect(),
        Value::Object(fields) => {
            let queried = value["KeyConditionExpression"].as_str().and_then(|condition| {
                let placeholder =
                    condition.split_whitespace().find(|word| word.starts_with(':'))?;
                value["ExpressionAttributeValues"][placeholder]["S"].as_str()
            });
            let own = queried.into_iter().chain(value["pk"]["S"].as_str());
            own.chain(fields.values().flat_map(partition_keys)).collect()
        }
        _ => Vec::new(),
    }
}
