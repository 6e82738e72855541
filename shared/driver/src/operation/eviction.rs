//! Takes a lock from an operation that will not give it up.

use std::time::Duration;

use stackhook_domain::ids::Identity;

use super::conclusion::Conclusion;
use super::{Ending, KEPT, Operation};
use crate::error::{Error, Result};
use crate::instance::InstanceRecord;
use crate::names::OperationId;
use crate::record::{Leased, Next, update};
use crate::{Platform, names};

/// Longer than a dead worker's lease can last.
const PATIENCE: Duration = Duration::from_secs(150);
const OWN_LEASE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(400);

/// Ends the operation `id` as it would end at its deadline: failed, with what it started left
/// running and its instance unsettled. It takes the lease first, so no worker is in a step.
pub(crate) async fn evict(
    platform: &Platform,
    identity: &Identity,
    id: OperationId,
    cause: String,
) -> Result<()> {
    let (key, give_up) = (id.key(), platform.now() + PATIENCE);
    while platform.item(&key).await?.is_some() {
        let until = platform.now() + OWN_LEASE;
        let Some(mut operation) = Leased::claim(platform, &key, &[], until).await? else {
            if platform.now() > give_up {
                return Err(Error::Contended(names::show(&key)));
            }
            platform.clock.sleep(PAUSE).await;
            continue;
        };
        let Operation::Open(work) = &operation.state else {
            operation.finish(Next::Over(KEPT), false).await?;
            break;
        };
        let order = work.order.clone();
        let plan = operation.state.progress().and_then(|it| it.phase.begun()).cloned();
        let conclusion = Conclusion::unobserved(Ending::Failed { cause, plan });
        return conclusion.store(platform, &order, &mut operation, None).await;
    }
    // The claim has outlived its operation, as after a restore of part of the table.
    let next = update(platform, &names::instance(identity), |record: &mut InstanceRecord| {
        record.queue.retain(|claim| claim.operation != id);
        record.lock_holder().map(|next| next.operation.key())
    })
    .await?;
    platform.wake(next).await
}
