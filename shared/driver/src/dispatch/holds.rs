//! Taking and ending a request's holds.

use std::collections::BTreeSet;

use stackhook_domain::ids::Identity;

use super::context::Context;
use crate::error::{Error, Result};
use crate::instance::{InstanceRecord, Instances};
use crate::platform::ATTEMPTS;
use crate::ports::store::{MAX_WRITES, Written};

/// Applies `change` to each record, unless it objects to one: then no further one is written.
///
/// Up to [`MAX_WRITES`] change together. More go in sorted pages, so that of two requests that
/// want the same instances, one gets them all.
pub(super) async fn change_all<E: Send>(
    cx: &Context<'_>,
    identities: &BTreeSet<Identity>,
    change: impl Fn(&Identity, &mut InstanceRecord) -> std::result::Result<(), E> + Sync,
) -> Result<std::result::Result<(), E>> {
    'attempts: for attempt in 0..ATTEMPTS {
        cx.platform.yield_to_rivals(attempt).await;
        let mut writes = Vec::new();
        let records = Instances::read(cx.platform, identities.clone()).await?;
        for (identity, mut snapshot) in records.into_snapshots() {
            let before = snapshot.value.clone();
            if let Err(objection) = change(&identity, &mut snapshot.value) {
                return Ok(Err(objection));
            }
            if snapshot.value != before {
                writes.push(snapshot.write(cx.platform)?);
            }
        }
        for page in writes.chunks(MAX_WRITES) {
            if cx.platform.table.write(page).await? == Written::Conflict {
                continue 'attempts;
            }
        }
        return Ok(Ok(()));
    }
    Err(Error::Contended("an instance's record".to_owned()))
}

/// Ends `request`'s holds. Operations of the branch below `generation` may no longer act on them.
pub(super) async fn release(
    cx: &Context<'_>,
    request: u64,
    identities: &BTreeSet<Identity>,
    generation: u64,
) -> Result<()> {
    let release = |_: &Identity, record: &mut InstanceRecord| {
        if record.held_by(cx.repo()) == Some(request) {
            record.generation = record.generation.max(generation);
            record.release(cx.repo(), request);
        }
        Ok::<_, std::convert::Infallible>(())
    };
    change_all(cx, identities, release).await.map(|_| ())
}
