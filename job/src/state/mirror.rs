//! Managed state. The tool works on a local file, and each version of it is copied to the bucket.
//!
//! So the tool needs no credentials for the bucket, any version of it will do, and there is no
//! lock to leave behind: stackhook's own lock on the instance is the only one.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use stackhook_domain::ids::Sha;
use stackhook_domain::tree::blob_hash;
use stackhook_stateful::state::{CURRENT, Summary};
use tokio::sync::watch;

use super::{rescue, rescued, unrestored, write};
use crate::context::Context;
use crate::tool::{Error, Result};
use crate::{Object, clock};

const POLL: Duration = Duration::from_millis(200);
/// Keeps an apply of a thousand resources from making a thousand versions.
const REST: Duration = Duration::from_secs(1);
/// How often the last version is offered before it is rescued.
const ATTEMPTS: u32 = 4;

/// An instance's state in the bucket, and the file that a tool keeps it in.
pub(crate) struct Mirror {
    file: PathBuf,
    /// The stored form of the file's content.
    export: fn(&[u8]) -> Option<Vec<u8>>,
    stored: Option<Object>,
    /// The hashes of what was sent since, with no answer. The bucket may have one of them.
    unconfirmed: BTreeSet<Sha>,
}

impl Mirror {
    /// Reads the stored state, which the caller puts in `file`. A job that writes first puts back
    /// one that was rescued.
    pub(crate) async fn open(
        cx: &Context,
        file: PathBuf,
        export: fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<Self> {
        let stored = cx.read_tagged_state(CURRENT).await?;
        if stored.is_none() {
            cx.store.admit_new_state(&cx.order().places.state).await?;
        }
        let mut mirror = Self { file, export, stored, unconfirmed: BTreeSet::new() };
        if cx.order().purpose.writes() {
            for name in rescued(cx).await? {
                mirror.restore(cx, &name).await?;
            }
        }
        Ok(mirror)
    }

    /// The stored state, if there is one.
    pub(crate) fn stored(&self) -> Option<&[u8]> {
        self.stored.as_ref().map(|object| object.content.as_slice())
    }

    /// Does `work`, and stores the state while it runs and once it has ended in any way.
    pub(crate) async fn during<T>(
        &mut self,
        cx: &Context,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let now = cx.read_tagged_state(CURRENT).await?;
        if now.map(|object| object.tag) != self.stored.as_ref().map(|object| object.tag.clone()) {
            let cause = "The state was replaced after the plan, so nothing was done. Apply again.";
            return Err(Error::failed(cause));
        }
        let ended = watch::Sender::new(false);
        let work = async {
            let result = work.await;
            ended.send_replace(true);
            result
        };
        let (result, ()) = tokio::join!(work, self.follow(cx, ended.subscribe()));
        let Some(last) = self.local(cx) else { return result };
        match self.insist(cx, &last).await {
            Ok(()) => result,
            Err(error) => {
                let file = cx.scratch().join(CURRENT);
                write(&file, last)?;
                Err(rescue(cx, &file, &error.to_string()).await)
            }
        }
    }

    /// An upload is never dropped half-way, or it could land after a later one.
    async fn follow(&mut self, cx: &Context, mut ended: watch::Receiver<bool>) {
        let (mut seen, mut pause) = (self.stamp(), POLL);
        while tokio::time::timeout(pause, ended.wait_for(|ended| *ended)).await.is_err() {
            let stamp = self.stamp();
            let state = if stamp == seen { None } else { self.local(cx) };
            pause = if state.is_some() { REST } else { POLL };
            let Some(state) = state else { continue };
            match self.save(cx, &state).await {
                Ok(()) => seen = stamp,
                Err(error) => cx.log(&format!("The state is not saved yet. {error}")),
            }
        }
    }

    fn stamp(&self) -> Option<(SystemTime, u64)> {
        let metadata = fs::metadata(&self.file).ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    /// The file's state, unless the tool is writing it or was killed while it did.
    fn local(&self, cx: &Context) -> Option<Vec<u8>> {
        let state = (self.export)(&fs::read(&self.file).ok()?)?;
        summary(cx, &state).is_ok().then_some(state)
    }

    async fn insist(&mut self, cx: &Context, state: &[u8]) -> Result<()> {
        for attempt in 1..ATTEMPTS {
            if self.save(cx, state).await.is_ok() {
                return Ok(());
            }
            let left = cx.order().kill_at.since(clock::now());
            tokio::time::sleep((POLL * attempt * attempt).min(left)).await;
        }
        self.save(cx, state).await
    }

    async fn save(&mut self, cx: &Context, state: &[u8]) -> Result<()> {
        while self.stored() != Some(state) || !self.unconfirmed.is_empty() {
            self.unconfirmed.insert(blob_hash(state));
            let tag = self.stored.as_ref().map(|object| object.tag.as_str());
            self.stored = match cx.replace_state(CURRENT, state.to_vec(), tag).await? {
                Some(tag) => Some(Object { content: state.to_vec(), tag }),
                None => {
                    let now = cx.read_tagged_state(CURRENT).await?;
                    let own = now.filter(|now| self.unconfirmed.contains(&blob_hash(&now.content)));
                    Some(own.ok_or_else(|| Error::failed("Someone else replaced it meanwhile."))?)
                }
            };
            self.unconfirmed.clear();
        }
        Ok(())
    }

    async fn restore(&mut self, cx: &Context, name: &str) -> Result<()> {
        let Some(state) = cx.read_state(name).await? else { return Ok(()) };
        if let Some(stored) = self.stored().filter(|stored| *stored != state) {
            let refuse = |why: &str| unrestored(cx, &format!("{why}."));
            let [state, stored] = [state.as_slice(), stored].map(|it| summary(cx, it));
            let (state, stored) =
                (state.map_err(|why| refuse(&why))?, stored.map_err(|why| refuse(&why))?);
            state.follows(&stored).map_err(refuse)?;
        }
        self.save(cx, &state).await?;
        cx.log("The state that an earlier job could not save has been put back.");
        cx.delete_state(name).await
    }
}

fn summary(cx: &Context, state: &[u8]) -> std::result::Result<Summary, String> {
    Summary::read(cx.order().identity.engine(), state)
}
