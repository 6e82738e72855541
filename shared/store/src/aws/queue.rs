//! The queues on SQS.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry as Entry;
use futures::{StreamExt as _, stream};
use stackhook_driver::ports::store::{Delivery, Lane, Queue, StoreError};

use super::calls::{Backoff, CONCURRENCY, SMALL_CALL, bounded, failure};
use crate::rules;

const MAX_BATCH: usize = 10;

/// Standard SQS queues, one per lane.
#[derive(Clone, Debug)]
pub struct SqsQueue {
    client: Client,
    urls: BTreeMap<Lane, String>,
}

impl SqsQueue {
    /// The queues at `urls`. Sending to a lane that is not among them is an error.
    pub fn new(config: &SdkConfig, urls: impl IntoIterator<Item = (Lane, String)>) -> Self {
        Self { client: Client::new(&bounded(config, SMALL_CALL)), urls: urls.into_iter().collect() }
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
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, deliveries: &[Delivery]) -> Result<(), StoreError> {
        let sends: Vec<_> = batches(deliveries)?
            .into_iter()
            .map(|(lane, entries)| self.send_batch(lane, entries))
            .collect();
        // One batch that fails does not keep the others back.
        let results: Vec<_> = stream::iter(sends).buffer_unordered(CONCURRENCY).collect().await;
        results.into_iter().collect()
    }
}

/// Packs messages into as few calls as SQS's limits allow.
fn batches(deliveries: &[Delivery]) -> Result<Vec<(Lane, Vec<Entry>)>, StoreError> {
    let (mut full, mut open) = (Vec::new(), BTreeMap::<Lane, Vec<Entry>>::new());
    for Delivery { lane, message, delay } in deliveries {
        let body = message.encode();
        rules::check_message(&body)?;
        let batch = open.entry(*lane).or_default();
        let size: usize = batch.iter().map(|entry| entry.message_body.len()).sum();
        if batch.len() == MAX_BATCH || size + body.len() > rules::MAX_MESSAGE {
            full.push((*lane, std::mem::take(batch)));
        }
        let entry = Entry::builder()
            .id(batch.len().to_string())
            .message_body(body)
            .set_delay_seconds(i32::try_from(rules::delay_seconds(*delay)).ok());
        batch.push(entry.build().map_err(|error| StoreError(error.to_string()))?);
    }
    full.extend(open);
    Ok(full)
}
