//! The queues on SQS.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry as Entry;
use futures::{StreamExt as _, stream};
use stackhook_driver::ports::store::{Delivery, Lane, Queue, StoreError};

use super::calls::{Backoff, CONCURRENCY, SMALL_CALL, bounded, failure};
use super::gathering::Gathering;
use crate::rules;

const MAX_BATCH: usize = 10;

/// Standard SQS queues, one per lane.
#[derive(Clone)]
pub struct SqsQueue {
    client: Client,
    urls: BTreeMap<Lane, String>,
    sends: Arc<Gathering<Letter, ()>>,
}

impl SqsQueue {
    /// The queues at `urls`. Sending to a lane that is not among them is an error.
    pub fn new(config: &SdkConfig, urls: impl IntoIterator<Item = (Lane, String)>) -> Self {
        let client = Client::new(&bounded(config, SMALL_CALL));
        Self { client, urls: urls.into_iter().collect(), sends: Gathering::new() }
    }

    /// Sends one batch, and again those of its entries that SQS failed to take.
    async fn send_batch(&self, lane: Lane, mut entries: Vec<Entry>) -> Result<(), StoreError> {
        let Some(url) = self.urls.get(&lane) else {
            return Err(StoreError(format!("cannot send to {lane:?}: that queue was not given")));
        };
        let (doing, mut backoff) = (format!("send to {url}"), Backoff::new());
        loop {
            let call = self.client.send_message_batch().queue_url(url);
            let answer = call.set_entries(Some(entries.clone())).send().await;
            let failed = answer.map_err(|error| failure(&doing, &error))?.failed;
            let passing = failed.iter().find(|entry| !entry.sender_fault);
            let Some(first) = passing.or(failed.first()) else { return Ok(()) };
            let reason = first.message().unwrap_or("no reason was given");
            let error = StoreError(format!("cannot {doing}: {}: {reason}", first.code));
            if passing.is_none() {
                return Err(error);
            }
            entries.retain(|entry| failed.iter().any(|failed| failed.id == entry.id));
            backoff.pause(error).await?;
        }
    }

    async fn send_all(self, letters: Vec<Letter>) -> Result<(), StoreError> {
        let sends: Vec<_> = batches(letters)?
            .into_iter()
            .map(|(lane, entries)| self.send_batch(lane, entries))
            .collect();
        // One batch that fails does not keep the others back.
        let results: Vec<_> = stream::iter(sends).buffer_unordered(CONCURRENCY).collect().await;
        results.into_iter().collect()
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, deliveries: &[Delivery]) -> Result<(), StoreError> {
        let letters = deliveries.iter().map(Letter::of).collect::<Result<Vec<_>, _>>()?;
        let queue = self.clone();
        self.sends.ask(letters, move |letters| queue.send_all(letters)).await
    }
}

/// A delivery as SQS takes it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Letter {
    lane: Lane,
    body: String,
    delay: Option<i32>,
}

impl Letter {
    fn of(Delivery { lane, message, delay }: &Delivery) -> Result<Self, StoreError> {
        let body = message.encode();
        rules::check_message(&body)?;
        Ok(Self { lane: *lane, body, delay: i32::try_from(rules::delay_seconds(*delay)).ok() })
    }
}

/// Packs messages into as few calls as SQS's limits allow. They are hints, so equal ones go once.
fn batches(mut letters: Vec<Letter>) -> Result<Vec<(Lane, Vec<Entry>)>, StoreError> {
    let mut seen = BTreeSet::new();
    letters.retain(|letter| seen.insert(letter.clone()));
    let (mut full, mut open) = (Vec::new(), BTreeMap::<Lane, Vec<Entry>>::new());
    for Letter { lane, body, delay } in letters {
        let batch = open.entry(lane).or_default();
        let size: usize = batch.iter().map(|entry| entry.message_body.len()).sum();
        if batch.len() == MAX_BATCH || size + body.len() > rules::MAX_MESSAGE {
            full.push((lane, std::mem::take(batch)));
        }
        let entry = Entry::builder()
            .id(batch.len().to_string())
            .message_body(body)
            .set_delay_seconds(delay);
        batch.push(entry.build().map_err(|error| StoreError(error.to_string()))?);
    }
    full.extend(open);
    Ok(full)
}
