//! The listing of EKS clusters, in the accounts and regions where a test has put some. They have
//! no API server.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;
use async_trait::async_trait;
use hyper::Method;
use serde_json::{Value, json};

use super::exchange::{Caller, Exchange, Rejection, Reply};
use super::organizations::{Member, page};
use super::service::Service;
use super::wire::form_value;
use super::{AwsControl, lock};

type Clusters = BTreeMap<String, Member>;

impl AwsControl {
    /// Replaces the clusters of an account and region. One whose state is `GONE` is still listed,
    /// and cannot be described.
    pub async fn set_clusters(
        &self,
        account: &str,
        region: &str,
        all: &[(&str, Member)],
    ) -> Result<()> {
        self.steer("eks", ((account, region), BTreeMap::from_iter(all.iter().cloned()))).await
    }
}

#[derive(Default)]
pub(super) struct Eks(Mutex<BTreeMap<(String, String), Clusters>>);

#[async_trait]
impl Service for Eks {
    fn name(&self) -> &'static str {
        "eks"
    }

    async fn answer(&self, call: &Exchange) -> Reply {
        let place = (call.cloud.account.clone(), call.cloud.region.clone());
        let clusters = lock(&self.0).get(&place).cloned();
        let path = call.request.uri.path().strip_prefix("/clusters");
        let (Some(clusters), Some(path), &Method::GET) = (clusters, path, &call.request.method)
        else {
            return call.forward().await;
        };
        let name = path.strip_prefix('/');
        let action = if name.is_some() { "eks:DescribeCluster" } else { "eks:ListClusters" };
        if let Caller::Role(role) = &call.caller
            && !call.cloud.allows(role, action, "*").await?
        {
            return Err(Rejection {
                status: 403,
                ..Rejection::new("AccessDeniedException", action)
            });
        }
        let Some(name) = name else {
            let query = call.request.uri.query().unwrap_or_default().as_bytes();
            let names = clusters.into_keys().map(Value::from).collect();
            let (names, next) = page(names, form_value(query, "nextToken").as_deref());
            return Ok(call.reply(&json!({ "clusters": names, "nextToken": next })));
        };
        let Some(Member { state, tags }) = clusters.get(name).filter(|it| it.state != "GONE")
        else {
            let why = format!("No cluster found for name: {name}.");
            return Err(Rejection {
                status: 404,
                ..Rejection::new("ResourceNotFoundException", why)
            });
        };
        Ok(call.reply(&json!({ "cluster": { "name": name, "status": state, "tags": tags } })))
    }

    async fn steer(&self, order: Value) -> Result<Value> {
        let (place, clusters) = serde_json::from_value(order)?;
        lock(&self.0).insert(place, clusters);
        Ok(Value::Null)
    }
}
