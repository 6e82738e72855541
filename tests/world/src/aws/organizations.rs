//! The listings of AWS Organizations, in pages of two with an empty one first, as AWS may give them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::exchange::{Exchange, Rejection, Reply};
use super::service::Service;
use super::{AwsControl, lock};

const PAGE: usize = 2;

/// An organizational unit, or a root.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    /// The only account that may list it.
    pub manager: String,
    /// The ids of the units in it.
    pub units: Vec<String>,
    /// The accounts in it, by id.
    pub accounts: BTreeMap<String, Member>,
}

/// An account or a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Such as `ACTIVE`.
    pub state: String,
    pub tags: BTreeMap<String, String>,
}

impl Member {
    pub fn new(state: &str, tags: &[(&str, &str)]) -> Self {
        let tags = tags.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
        Self { state: state.to_owned(), tags: tags.collect() }
    }
}

impl AwsControl {
    /// Makes or replaces the unit `id`.
    pub async fn set_unit(&self, id: &str, unit: &Unit) -> Result<()> {
        self.steer("organizations", (id, unit)).await
    }
}

#[derive(Default)]
pub(super) struct Organizations(Mutex<BTreeMap<String, Unit>>);

/// The page of `all` that `token` asks for, and the token of the next.
pub(super) fn page(all: Vec<Value>, token: Option<&str>) -> (Vec<Value>, Option<String>) {
    let Some(from) = token.and_then(|token| token.parse::<usize>().ok()) else {
        return (Vec::new(), Some("0".to_owned()));
    };
    let next = (from + PAGE < all.len()).then(|| (from + PAGE).to_string());
    (all.into_iter().skip(from).take(PAGE).collect(), next)
}

#[async_trait]
impl Service for Organizations {
    fn name(&self) -> &'static str {
        "organizations"
    }

    fn resource(&self, input: &Value) -> Option<String> {
        input["ParentId"].as_str().or(input["ResourceId"].as_str()).map(str::to_owned)
    }

    async fn answer(&self, call: &Exchange) -> Reply {
        let (member, unknown) = match call.action.as_str() {
            "ListAccountsForParent" => ("Accounts", "ParentNotFoundException"),
            "ListOrganizationalUnitsForParent" => {
                ("OrganizationalUnits", "ParentNotFoundException")
            }
            "ListTagsForResource" => ("Tags", "TargetNotFoundException"),
            _ => return call.forward().await,
        };
        call.authorize("*").await?;
        let (id, units) = (self.resource(&call.input).unwrap_or_default(), lock(&self.0));
        let unit =
            units.get(&id).or_else(|| units.values().find(|it| it.accounts.contains_key(&id)));
        let unit = unit.ok_or_else(|| Rejection::new(unknown, "We can't find it."))?;
        if unit.manager != call.cloud.account {
            let why = "You don't have permissions to access this resource.";
            return Err(Rejection::new("AccessDeniedException", why));
        }
        let all = match member {
            "Accounts" => unit
                .accounts
                .iter()
                .map(|(id, it)| json!({ "Id": id, "State": it.state }))
                .collect(),
            "Tags" => {
                let tags = unit.accounts.get(&id).into_iter().flat_map(|account| &account.tags);
                tags.map(|(key, value)| json!({ "Key": key, "Value": value })).collect()
            }
            _ => unit.units.iter().map(|id| json!({ "Id": id })).collect(),
        };
        let (items, next) = page(all, call.input["NextToken"].as_str());
        Ok(call.reply(&json!({ member: items, "NextToken": next })))
    }

    async fn steer(&self, order: Value) -> Result<Value> {
        let (id, unit) = serde_json::from_value(order)?;
        lock(&self.0).insert(id, unit);
        Ok(Value::Null)
    }
}
