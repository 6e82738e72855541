//! Records that one worker at a time may step.
//!
//! Only the holder of the lease changes a record's state. Everyone else leaves a notice in its
//! inbox, which the holder sees at the latest when it tries to leave. So wake-ups coalesce, and
//! none is lost.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stackhook_domain::time::Timestamp;

use super::{Stowed, decode, encode};
use crate::error::{Error, Result};
use crate::platform::{ATTEMPTS, wake_up};
use crate::ports::store::{Item, Key, Write, Written};
use crate::{Platform, names};

/// How long a lease outlasts its function, for clocks that disagree and writes still in flight.
const LEASE_MARGIN: Duration = Duration::from_secs(10);

/// The longest delay that a queue offers. Later due times are left to the scheduler.
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);

/// After this, the scheduler takes the message that should have woken a record for lost.
const DELIVERY_TIME: Duration = Duration::from_secs(30);

/// When the record in `item` wants its next step.
pub(crate) fn next_step(item: &Item) -> Timestamp {
    item.due.map_or(Timestamp(0), |due| due - DELIVERY_TIME)
}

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

/// When a record wants its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Not before it is told something.
    Idle,
    /// Likewise, and after this long it may be forgotten.
    Over(Duration),
    /// A message is expected. If none has come by then, the scheduler sends one.
    By(Timestamp),
    /// At this time.
    At(Timestamp),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Lease {
    holder: u64,
    until: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Envelope<R: Record> {
    lease: Option<Lease>,
    /// When the delayed message that was sent last will arrive.
    alarm: Option<Timestamp>,
    /// Whether it was woken since the holder last looked.
    woken: bool,
    inbox: Vec<R::Notice>,
    /// Notices that a holder has read, but that are not in the stored state yet.
    taken: Vec<R::Notice>,
    state: Option<Stowed<R>>,
}

impl<R: Record> Envelope<R> {
    fn of(key: &Key, item: Option<&Item>) -> Result<Self> {
        item.map_or(Ok(Self::new(None)), |item| decode(&names::show(key), item.body.as_bytes()))
    }

    fn new(state: Option<Stowed<R>>) -> Self {
        let (inbox, taken) = (Vec::new(), Vec::new());
        Self { lease: None, alarm: None, woken: false, inbox, taken, state }
    }

    fn live_lease(&self, now: Timestamp) -> Option<Lease> {
        self.lease.filter(|lease| lease.until > now)
    }

    /// Adds notices, and says whether the holder would otherwise have missed something.
    fn post(&mut self, notices: &[R::Notice]) -> bool {
        let mut news = !std::mem::replace(&mut self.woken, true);
        for notice in notices {
            if !self.inbox.contains(notice) {
                self.inbox.push(notice.clone());
                news = true;
            }
        }
        news
    }

    fn take(&mut self) {
        self.woken = false;
        self.taken.append(&mut self.inbox);
    }

    fn write(
        &self,
        at: &Slot,
        due: Option<Timestamp>,
        expires: Option<Timestamp>,
    ) -> Result<Write> {
        let body = encode(&names::show(at.key), self)?;
        let item = Item { revision: at.revision, body, due, expires };
        Ok(Write { key: at.key.clone(), expect: at.expect, item: Some(item) })
    }

    async fn load(&self, platform: &Platform) -> Result<Option<R>> {
        match &self.state {
            Some(stowed) => Ok(Some(stowed.load(platform).await?)),
            None => Ok(R::blank()),
        }
    }
}

/// Where a write goes.
struct Slot<'a> {
    key: &'a Key,
    expect: Option<u64>,
    revision: u64,
}

impl<'a> Slot<'a> {
    fn new(platform: &Platform, key: &'a Key, expect: Option<u64>) -> Self {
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

/// A record, and the right to step it.
pub(crate) struct Leased<R: Record> {
    pub state: R,
    platform: Platform,
    key: Key,
    lease: Lease,
    revision: u64,
    stored: Envelope<R>,
}

impl<R: Record> Leased<R> {
    /// Takes the lease until `deadline`, when the function is killed. If another worker has it,
    /// leaves `notices` for that one and returns `None`.
    pub(crate) async fn claim(
        platform: &Platform,
        key: &Key,
        notices: &[R::Notice],
        deadline: Timestamp,
    ) -> Result<Option<Self>> {
        let ours = Lease { holder: platform.clock.random(), until: deadline + LEASE_MARGIN };
        for attempt in 0..ATTEMPTS {
            platform.yield_to_rivals(attempt).await;
            let item = platform.item(key).await?;
            if item.is_none() && (notices.is_empty() || R::blank().is_none()) {
                return Ok(None);
            }
            let mut stored = Envelope::<R>::of(key, item.as_ref())?;
            let (news, abandoned) = (stored.post(notices), stored.lease.is_some());
            let lease = stored.live_lease(platform.now()).unwrap_or(ours);
            if lease != ours && !news {
                return Ok(None);
            } else if lease == ours {
                stored.lease = Some(ours);
                stored.take();
            }
            let slot = Slot::new(platform, key, item.map(|item| item.revision));
            let write = stored.write(&slot, Some(lease.until), None)?;
            match platform.table.write(&[write]).await? {
                Written::Conflict => {}
                Written::Yes if lease != ours => return Ok(None),
                Written::Yes => {
                    let Some(mut state) = stored.load(platform).await? else { return Ok(None) };
                    if abandoned {
                        state.recover();
                    }
                    stored.taken.iter().cloned().for_each(|notice| state.absorb(notice));
                    let (platform, key, revision) = (platform.clone(), key.clone(), slot.revision);
                    return Ok(Some(Self { state, platform, key, lease, revision, stored }));
                }
            }
        }
        Err(Error::Contended(names::show(key)))
    }

    /// Notices that had arrived by the last save. The next pass absorbs them.
    pub(crate) fn unread(&self) -> &[R::Notice] {
        &self.stored.inbox
    }

    /// Stores the state.
    pub(crate) async fn save(&mut self) -> Result<()> {
        self.save_with(&[]).await.map(|_| ())
    }

    /// Stores the state and carries out `others`, or does neither because one of those conflicts.
    pub(crate) async fn save_with(&mut self, others: &[Write]) -> Result<Written> {
        Ok(self.store(others, None).await?.map_or(Written::Conflict, |_| Written::Yes))
    }

    /// Stores the state and gives up the lease, unless the record was woken meanwhile and `stay`
    /// allows another pass: then it absorbs the new notices and returns `true`.
    pub(crate) async fn finish(&mut self, next: Next, stay: bool) -> Result<bool> {
        Ok(self.store(&[], Some((next, stay))).await?.unwrap_or_default())
    }

    /// Stores a last state together with `others`, and gives up the lease.
    pub(crate) async fn finish_with(&mut self, others: &[Write], next: Next) -> Result<Written> {
        Ok(self
            .store(others, Some((next, false)))
            .await?
            .map_or(Written::Conflict, |_| Written::Yes))
    }

    /// `None` if one of `others` conflicted; otherwise whether the lease is still held.
    async fn store(&mut self, others: &[Write], end: Option<(Next, bool)>) -> Result<Option<bool>> {
        let (platform, key) = (self.platform.clone(), self.key.clone());
        let state = Stowed::state(&platform, &key, &self.state).await?;
        for attempt in 0..ATTEMPTS {
            platform.yield_to_rivals(attempt).await;
            let (envelope, leaving) = self.next_envelope(state.clone(), end);
            let slot = Slot::new(&platform, &key, Some(self.revision));
            let own = envelope.write(&slot, leaving.due, leaving.expires)?;
            let writes: Vec<_> = others.iter().cloned().chain([own]).collect();
            if platform.table.write(&writes).await? == Written::Yes {
                let before = std::mem::replace(&mut self.stored, envelope);
                self.revision = slot.revision;
                self.stored.taken.iter().cloned().for_each(|notice| self.state.absorb(notice));
                platform
                    .send(leaving.wake_in.map(|delay| wake_up(key, delay)).into_iter().collect())
                    .await?;
                self.discard(before.state.as_ref()).await;
                return Ok(Some(self.stored.lease.is_some()));
            }
            if !self.catch_up().await? {
                self.discard(Some(&state)).await;
                return Ok(None);
            }
        }
        Err(Error::Contended(names::show(&key)))
    }

    fn next_envelope(&self, state: Stowed<R>, end: Option<(Next, bool)>) -> (Envelope<R>, Timing) {
        let Envelope { alarm, woken, ref inbox, .. } = self.stored;
        let inbox = inbox.clone();
        let mut envelope = Envelope { alarm, woken, inbox, ..Envelope::new(Some(state)) };
        let now = self.platform.now();
        let timing = match end {
            Some((next, stay)) if !(woken && stay) => {
                let next = if woken { Next::At(now) } else { next };
                Timing::of(next, now, &mut envelope.alarm)
            }
            _ => {
                envelope.lease = Some(self.lease);
                if end.is_some() {
                    envelope.take();
                }
                Timing { due: Some(self.lease.until), ..Timing::default() }
            }
        };
        (envelope, timing)
    }

    /// Reads what others have added to the item, and says whether they had.
    async fn catch_up(&mut self) -> Result<bool> {
        let item = self.platform.item(&self.key).await?;
        let envelope = Envelope::of(&self.key, item.as_ref())?;
        let Some(item) = item.filter(|_| envelope.lease == Some(self.lease)) else {
            return Err(Error::LeaseLost(names::show(&self.key)));
        };
        // A save whose answer was lost may have taken notices that the state has not seen.
        if envelope.taken != self.stored.taken && !envelope.taken.is_empty() {
            return Err(Error::LeaseLost(names::show(&self.key)));
        }
        self.stored = envelope;
        Ok(std::mem::replace(&mut self.revision, item.revision) != item.revision)
    }

    async fn discard(&self, state: Option<&Stowed<R>>) {
        if let Some(name) = state.and_then(Stowed::object)
            && let Err(error) = self.platform.objects.delete(name).await
        {
            tracing::warn!(%error, name, "an outdated object stays in the bucket");
        }
    }
}

/// How a record is woken next.
#[derive(Default)]
struct Timing {
    due: Option<Timestamp>,
    expires: Option<Timestamp>,
    wake_in: Option<Duration>,
}

impl Timing {
    fn of(next: Next, now: Timestamp, alarm: &mut Option<Timestamp>) -> Self {
        match next {
            Next::Idle => Self::default(),
            Next::Over(kept) => Self { expires: Some(now + kept), ..Self::default() },
            Next::By(time) => Self { due: Some(time), ..Self::default() },
            Next::At(time) if time.since(now) > LONGEST_DELAY => {
                Self { due: Some(time), ..Self::default() }
            }
            Next::At(time) => {
                // One delayed message at a time, or each wake-up would start a chain of its own.
                let covered = alarm.is_some_and(|alarm| now < alarm && alarm <= time);
                if !covered {
                    *alarm = Some(time);
                }
                let wake_in = (!covered).then(|| time.since(now));
                Self { due: Some(time + DELIVERY_TIME), expires: None, wake_in }
            }
        }
    }
}
