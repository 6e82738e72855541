//! How tests call and steer ECS.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Machine, Order, TARGET};
use crate::aws::AwsControl;
use crate::ministack::{KEY, REGION, require_loopback};

/// How the deployments of some services behave.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RolloutRules {
    /// A rollout stays where it is once its first task runs.
    pub hold: bool,
    /// After an update, this many reads show the service as it was before.
    pub stale_reads: u32,
    /// As behind a Classic Load Balancer: no `rolloutState`, and no records of deployments.
    pub classic: bool,
}

/// ECS at a local endpoint, as the administrator, in JSON.
#[derive(Clone, Debug)]
pub struct EcsClient {
    endpoint: String,
    region: String,
    client: reqwest::Client,
}

impl EcsClient {
    /// For the proxy at `endpoint`.
    pub fn new(endpoint: &str) -> Result<Self> {
        require_loopback(endpoint)?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { endpoint: endpoint.to_owned(), region: REGION.to_owned(), client })
    }

    /// The same, in another region.
    pub fn in_region(&self, region: &str) -> Self {
        Self { region: region.to_owned(), ..self.clone() }
    }

    /// Any action. The administrator's signature is not checked.
    pub async fn call(&self, action: &str, input: Value) -> Result<Value> {
        let scope = format!("{KEY}/20260101/{}/ecs/aws4_request", self.region);
        let signature =
            format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        let request = (self.client.post(&self.endpoint))
            .header("authorization", signature)
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("{TARGET}.{action}"));
        let response = request.body(input.to_string()).send().await?;
        ensure!(response.status().is_success(), "{action}: {}", response.text().await?);
        Ok(response.json().await?)
    }

    /// The service's description, or null. Reading it moves its rollout a step on.
    pub async fn service(&self, cluster: &str, name: &str) -> Result<Value> {
        let input = json!({ "cluster": cluster, "services": [name], "include": ["TAGS"] });
        Ok(self.call("DescribeServices", input).await?["services"][0].clone())
    }

    /// The service's description once no deployment is under way.
    pub async fn settled(&self, cluster: &str, name: &str) -> Result<Value> {
        let mut service = Value::Null;
        for _ in 0..100 {
            service = self.service(cluster, name).await?;
            if service["deployments"][0]["rolloutState"] != "IN_PROGRESS" {
                return Ok(service);
            }
        }
        anyhow::bail!("the service does not settle: {service}")
    }

    /// The image of the first container of the service's task definition.
    pub async fn image(&self, cluster: &str, name: &str) -> Result<String> {
        let input =
            json!({ "taskDefinition": self.service(cluster, name).await?["taskDefinition"] });
        let described = self.call("DescribeTaskDefinition", input).await?;
        Ok(super::text(&described["taskDefinition"]["containerDefinitions"][0]["image"]).to_owned())
    }

    /// Sets how the services whose names start with `prefix` roll out.
    pub async fn set_rules(&self, prefix: &str, rules: RolloutRules) -> Result<()> {
        AwsControl::new(&self.endpoint)?.steer("ecs", Order::Rules(prefix.to_owned(), rules)).await
    }

    /// Replaces a cluster's container instances.
    pub async fn set_machines(&self, cluster: &str, machines: &[Machine]) -> Result<()> {
        let order = Order::Machines(cluster.to_owned(), machines.to_vec());
        AwsControl::new(&self.endpoint)?.steer("ecs", order).await
    }
}
