//! The right of one worker at a time to step a record.

use stackhook_domain::time::Timestamp;

use super::Stowed;
use super::envelope::{Envelope, Lease, Record, Slot};
use super::timing::{Next, Timing};
use crate::error::{Error, Result};
use crate::platform::{ATTEMPTS, wake_up};
use crate::ports::store::{Item, Key, Write, Written};
use crate::{Platform, names};

/// A record, and the right to step it.
pub(crate) struct Leased<R: Record> {
    pub state: R,
    platform: Platform,
    key: Key,
    lease: Lease,
    revision: u64,
    stored: Envelope<R>,
}

/// The result of looking at a record that nobody may have stepped yet.
pub(crate) enum Glance<R: Record> {
    /// It has neither holder nor notices. Its first save takes the lease, or fails as lost, so
    /// nothing outside may be done before that.
    Free(Leased<R>),
    /// [`Leased::claim_seen`] goes on from this item.
    Seen(Option<Item>),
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
        Self::claim_seen(platform, key, platform.item(key).await?, notices, deadline).await
    }

    /// Reads a record, and spares the write of a claim if its state `saves_first`.
    pub(crate) async fn glance(
        platform: &Platform,
        key: &Key,
        deadline: Timestamp,
        saves_first: impl FnOnce(&R) -> bool,
    ) -> Result<Glance<R>> {
        let Some(item) = platform.item(key).await? else { return Ok(Glance::Seen(None)) };
        let stored = Envelope::<R>::of(key, Some(&item))?;
        let is_quiet = stored.lease.is_none() && !stored.woken && stored.taken.is_empty();
        // Without the lease, an object may be replaced while it is read.
        let is_inline = stored.state.as_ref().is_some_and(|state| state.object().is_none());
        let state = if is_quiet && is_inline { stored.load(platform).await? } else { None };
        let Some(state) = state.filter(saves_first) else { return Ok(Glance::Seen(Some(item))) };
        let lease = Lease::new(platform, deadline);
        let (platform, key, revision) = (platform.clone(), key.clone(), item.revision);
        Ok(Glance::Free(Self { state, platform, key, lease, revision, stored }))
    }

    /// [`Self::claim`], for a record that was just read as `item`.
    pub(crate) async fn claim_seen(
        platform: &Platform,
        key: &Key,
        item: Option<Item>,
        notices: &[R::Notice],
        deadline: Timestamp,
    ) -> Result<Option<Self>> {
        let (ours, mut seen) = (Lease::new(platform, deadline), Some(item));
        for attempt in 0..ATTEMPTS {
            platform.yield_to_rivals(attempt).await;
            let item = match seen.take() {
                Some(item) => item,
                None => platform.item(key).await?,
            };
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

    /// Whether the table is known to show its lease.
    pub(crate) fn is_held(&self) -> bool {
        self.stored.lease == Some(self.lease)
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
        let is_ours =
            |item: &Item| envelope.lease == Some(self.lease) || item.revision == self.revision;
        let Some(item) = item.filter(is_ours) else {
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
