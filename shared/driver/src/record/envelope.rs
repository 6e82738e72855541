//! The item of a stepped record, and what anyone may do with it without the lease.
//!
//! Only the holder of the lease changes a record's state. Everyone else leaves a notice in its
//! inbox, which the holder sees at the latest when it tries to leave. So wake-ups coalesce, and
//! none is lost.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackhook_domain::time::Timestamp;

use super::timing::DELIVERY_TIME;
use super::{Stowed, decode, encode};
use crate::error::{Error, Result};
use crate::platform::ATTEMPTS;
use crate::ports::store::{Item, Key, Write, Written};
use crate::{Platform, names};

/// How long a lease outlasts its function, for clocks that disagree and writes still in flight.
const LEASE_MARGIN: Duration = Duration::from_secs(10);

/// The state of a stepped record.
pub(crate) trait Record: Serialize + DeserializeOwned + Send + Sync {
    /// What others can tell it.
    type Notice: Serialize + DeserializeOwned + Clone + PartialEq + Send + Sync;

    /// The state of a record that does not exist yet; `None` if a notice cannot create one.
    fn blank() -> Option<Self>;

    /// Takes note. What has to be done about it is left to the next step.
    fn absorb(&mut self, notice: Self::Notice);

    /// The last holder never left, so it may have done things outside that the state does not show.
    fn recover(&mut self) {}
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Lease {
    holder: u64,
    pub(super) until: Timestamp,
}

impl Lease {
    pub(super) fn new(platform: &Platform, deadline: Timestamp) -> Self {
        Self { holder: platform.clock.random(), until: deadline + LEASE_MARGIN }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Envelope<R: Record> {
    pub(super) lease: Option<Lease>,
    /// When the delayed message that was sent last will arrive.
    pub(super) alarm: Option<Timestamp>,
    /// Whether it was woken since the holder last looked.
    pub(super) woken: bool,
    pub(super) inbox: Vec<R::Notice>,
    /// Notices that a holder has read, but that are not in the stored state yet.
    pub(super) taken: Vec<R::Notice>,
    pub(super) state: Option<Stowed<R>>,
}

impl<R: Record> Envelope<R> {
    pub(super) fn of(key: &Key, item: Option<&Item>) -> Result<Self> {
        item.map_or(Ok(Self::new(None)), |item| decode(&names::show(key), item.body.as_bytes()))
    }

    pub(super) fn new(state: Option<Stowed<R>>) -> Self {
        let (inbox, taken) = (Vec::new(), Vec::new());
        Self { lease: None, alarm: None, woken: false, inbox, taken, state }
    }

    pub(super) fn live_lease(&self, now: Timestamp) -> Option<Lease> {
        self.lease.filter(|lease| lease.until > now)
    }

    /// Adds notices, and says whether the holder would otherwise have missed something.
    pub(super) fn post(&mut self, notices: &[R::Notice]) -> bool {
        let mut news = !std::mem::replace(&mut self.woken, true);
        for notice in notices {
            if !self.inbox.contains(notice) {
                self.inbox.push(notice.clone());
                news = true;
            }
        }
        news
    }

    pub(super) fn take(&mut self) {
        self.woken = false;
        self.taken.append(&mut self.inbox);
    }

    pub(super) fn write(
        &self,
        at: &Slot,
        due: Option<Timestamp>,
        expires: Option<Timestamp>,
    ) -> Result<Write> {
        let body = encode(&names::show(at.key), self)?;
        let item = Item { revision: at.revision, body, due, expires };
        Ok(Write { key: at.key.clone(), expect: at.expect, item: Some(item) })
    }

    pub(super) async fn load(&self, platform: &Platform) -> Result<Option<R>> {
        match &self.state {
            Some(stowed) => Ok(Some(stowed.load(platform).await?)),
            None => Ok(R::blank()),
        }
    }
}

/// Where a write goes.
pub(super) struct Slot<'a> {
    key: &'a Key,
    expect: Option<u64>,
    pub(super) revision: u64,
}

impl<'a> Slot<'a> {
    pub(super) fn new(platform: &Platform, key: &'a Key, expect: Option<u64>) -> Self {
        Self { key, expect, revision: platform.clock.random() }
    }
}

/// The write that creates a record, which its creator then wakes.
pub(crate) async fn created<R: Record>(platform: &Platform, key: &Key, state: &R) -> Result<Write> {
    let stowed = Stowed::state(platform, key, state).await?;
    let due = Some(platform.now() + DELIVERY_TIME);
    Envelope::new(Some(stowed)).write(&Slot::new(platform, key, None), due, None)
}

/// The state last saved in `item`.
pub(crate) async fn state_of<R: Record>(
    platform: &Platform,
    key: &Key,
    item: &Item,
) -> Result<Option<R>> {
    match Envelope::<R>::of(key, Some(item))?.load(platform).await {
        // Its holder may have just replaced the object.
        Err(Error::Unreadable { .. }) => peek(platform, key).await,
        loaded => loaded,
    }
}

/// A record's last saved state, read without its lease.
pub(crate) async fn peek<R: Record>(platform: &Platform, key: &Key) -> Result<Option<R>> {
    let mut last_revision = None;
    loop {
        let Some(item) = platform.item(key).await? else { return Ok(None) };
        match Envelope::<R>::of(key, Some(&item))?.load(platform).await {
            Err(Error::Unreadable { .. }) if last_revision != Some(item.revision) => {
                last_revision = Some(item.revision);
            }
            loaded => return loaded,
        }
    }
}

/// Leaves a notice that is sure to be read, and wakes the record.
pub(crate) async fn notify<R: Record>(
    platform: &Platform,
    key: &Key,
    notice: R::Notice,
) -> Result<()> {
    for attempt in 0..ATTEMPTS {
        platform.yield_to_rivals(attempt).await;
        let item = platform.item(key).await?;
        if item.is_none() && R::blank().is_none() {
            return Ok(());
        }
        let mut envelope = Envelope::<R>::of(key, item.as_ref())?;
        let lease = envelope.live_lease(platform.now());
        let due = lease.map_or(platform.now() + DELIVERY_TIME, |lease| lease.until);
        let slot = Slot::new(platform, key, item.map(|item| item.revision));
        if envelope.post(std::slice::from_ref(&notice))
            && platform.table.write(&[envelope.write(&slot, Some(due), None)?]).await?
                == Written::Conflict
        {
            continue;
        }
        return platform.wake(lease.is_none().then(|| key.clone())).await;
    }
    Err(Error::Contended(names::show(key)))
}
