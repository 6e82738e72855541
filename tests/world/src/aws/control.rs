//! How tests, in any process, read and steer the proxy.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::calls::{Call, CallFilter, Mark};
use super::cloudformation::StackRules;
use super::faults::{Fault, FaultId};
use super::proxy::Proxy;

/// No bucket name starts with an underscore, so this path is never an AWS call.
pub(super) const PATH: &str = "/_standin/control";

#[derive(Serialize, Deserialize)]
enum Command {
    Mark,
    Calls(CallFilter),
    Inject(Fault),
    Hits(FaultId),
    Remove(FaultId),
    SetRules { prefix: String, rules: StackRules },
    SetStatus { stack: String, status: String },
    Release { prefix: String },
    Steer { service: String, order: Value },
}

/// A client for the proxy's controls.
#[derive(Clone, Debug)]
pub struct AwsControl {
    url: String,
    client: reqwest::Client,
}

impl AwsControl {
    /// The controls of the proxy at `endpoint`, which is the world's AWS endpoint.
    pub fn new(endpoint: &str) -> Result<Self> {
        // Tests run on runtimes of their own, and a pooled connection dies with the one that opened it.
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .build()?;
        Ok(Self { url: format!("{}{PATH}", endpoint.trim_end_matches('/')), client })
    }

    /// The present place in the record, for [`CallFilter::since`].
    pub async fn mark(&self) -> Result<Mark> {
        self.send(Command::Mark).await
    }

    /// The selected calls, oldest first.
    pub async fn calls(&self, filter: CallFilter) -> Result<Vec<Call>> {
        self.send(Command::Calls(filter)).await
    }

    /// How many calls the filter selects.
    pub async fn count(&self, filter: CallFilter) -> Result<usize> {
        Ok(self.calls(filter).await?.len())
    }

    /// The selected calls, counted by `service:Action`.
    pub async fn counts(&self, filter: CallFilter) -> Result<BTreeMap<String, usize>> {
        let mut counts = BTreeMap::new();
        for call in self.calls(filter).await? {
            *counts.entry(format!("{}:{}", call.service, call.action)).or_default() += 1;
        }
        Ok(counts)
    }

    /// Arms a fault. Where several select a call, the oldest that hits it decides.
    pub async fn inject(&self, fault: Fault) -> Result<FaultId> {
        self.send(Command::Inject(fault)).await
    }

    /// How many calls the fault has hit.
    pub async fn hits(&self, fault: FaultId) -> Result<u64> {
        self.send(Command::Hits(fault)).await
    }

    /// Disarms a fault, and returns how many calls it hit.
    pub async fn remove(&self, fault: FaultId) -> Result<u64> {
        self.send(Command::Remove(fault)).await
    }

    /// Sets how stacks whose names start with `prefix` behave. The longest prefix that fits a name decides.
    pub async fn set_rules(&self, prefix: &str, rules: StackRules) -> Result<()> {
        self.send(Command::SetRules { prefix: prefix.into(), rules }).await
    }

    /// Puts an existing stack in a status, such as `UPDATE_ROLLBACK_FAILED`, and leaves its resources as they are.
    ///
    /// A held execution ends in that status. A status that is in progress lasts until [`release`](Self::release).
    pub async fn set_status(&self, stack: &str, status: &str) -> Result<()> {
        self.send(Command::SetStatus { stack: stack.into(), status: status.into() }).await
    }

    /// Stops holding the stacks whose names start with `prefix`, and lets those in progress reach their end.
    pub async fn release(&self, prefix: &str) -> Result<()> {
        self.send(Command::Release { prefix: prefix.into() }).await
    }

    /// Gives an order to the stand-in for `service`, whose module says which there are.
    pub(super) async fn steer<T: DeserializeOwned>(
        &self,
        service: &str,
        order: impl Serialize,
    ) -> Result<T> {
        self.send(Command::Steer { service: service.into(), order: to_value(order)? }).await
    }

    async fn send<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        let response = self.client.post(&self.url).json(&command).send().await;
        let response = response.with_context(|| format!("no AWS proxy answers at {}", self.url))?;
        ensure!(
            response.status().is_success(),
            "the AWS proxy refused: {}",
            response.text().await?
        );
        Ok(response.json().await?)
    }
}

/// Carries out the command in a request's body.
pub(super) async fn obey(proxy: &Proxy, body: &[u8]) -> Result<Value> {
    Ok(match serde_json::from_slice(body)? {
        Command::Mark => to_value(proxy.calls.mark())?,
        Command::Calls(filter) => to_value(proxy.calls.select(&filter))?,
        Command::Inject(fault) => to_value(proxy.faults.add(fault))?,
        Command::Hits(id) => to_value(proxy.faults.hits(id).context("no such fault")?)?,
        Command::Remove(id) => to_value(proxy.faults.remove(id).context("no such fault")?)?,
        Command::SetRules { prefix, rules } => {
            proxy.cloudformation.set_rules(prefix, rules);
            Value::Null
        }
        Command::SetStatus { stack, status } => {
            proxy.cloudformation.set_status(&stack, &status).await.map(Value::from)?
        }
        Command::Steer { service, order } => {
            proxy.service(&service).context("no such service")?.steer(order).await?
        }
        Command::Release { prefix } => {
            proxy.cloudformation.release(&prefix).await.map(Value::from)?
        }
    })
}
