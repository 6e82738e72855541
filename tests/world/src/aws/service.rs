//! How a service that the stand-in serves, or wraps, plugs into the proxy.

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::exchange::{Exchange, Reply};

/// A service that takes JSON or forms. Its calls are recorded, disturbed and checked against the
/// API model before it sees them.
#[async_trait]
pub(super) trait Service: Send + Sync {
    /// Its signing name, such as `ecs`.
    fn name(&self) -> &'static str;

    /// The name that [`CallFilter::prefix`](super::CallFilter::prefix) selects a call by.
    fn resource(&self, _input: &Value) -> Option<String> {
        None
    }

    /// Answers a call: by itself after [`Exchange::authorize`], or with [`Exchange::forward`].
    async fn answer(&self, call: &Exchange) -> Reply;

    /// Carries out what a test sent with [`AwsControl::steer`](super::AwsControl::steer).
    async fn steer(&self, _order: Value) -> Result<Value> {
        bail!("the stand-in for {} takes no orders", self.name())
    }
}
