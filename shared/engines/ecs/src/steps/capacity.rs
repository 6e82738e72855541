//! Measures a cluster for `placement`.

use serde::Deserialize as _;
use stackhook_aws::{Access, Fault, Outside};
use stackhook_domain::fleet::Room;
use stackhook_domain::reference::Supplied;
use stackhook_driver::ports::engine::Job;

use crate::api::Api;
use crate::model::Gauge;

pub(super) async fn measure(access: &Access, job: &Job<'_>) -> Result<Room, Fault> {
    let Gauge { cluster } = Gauge::deserialize(&job.desired.spec)
        .map_err(|error| Fault::permanent(format!("The order cannot be read: {error}")))?;
    if cluster.has_secret() {
        return Err(Fault::permanent("A cluster that a secret names cannot be measured."));
    }
    let target = access.target(job).await?;
    let outside = Outside::look_up(&target, &Vec::from_iter(cluster.references())).await?;
    let name = cluster.render(|reference| match job.desired.values.0.get(reference) {
        Some(Supplied::Known(value)) => Ok(value.as_str()),
        _ => outside.value(reference).ok_or_else(|| Fault::permanent(outside.missing().join("\n"))),
    })?;
    Api::new(target, "").room(&name).await
}
