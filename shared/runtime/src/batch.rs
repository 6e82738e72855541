//! The loop of a function that reads a queue.

use std::fmt::Display;
use std::time::Duration;

use futures::future::join_all;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::{Deserialize, Serialize};
use stackhook_domain::message::Message;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::clock::Clock as _;
use tracing::Instrument as _;

use crate::SystemClock;

/// The time kept for answering. A function that Lambda kills fails its whole batch.
const LAST_WORD: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct Batch {
    #[serde(rename = "Records")]
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    #[serde(rename = "messageId")]
    id: String,
    body: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    batch_item_failures: Vec<Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    item_identifier: String,
}

/// Gives `handle` each message, and the moment at which Lambda ends the invocation.
///
/// The messages of a batch are handled at the same time, and equal ones once. One that fails or
/// cannot be read returns to its queue alone, and in the end goes to the dead-letter queue.
pub async fn serve<E: Display>(
    handle: impl AsyncFn(&Message, Timestamp) -> Result<(), E>,
) -> Result<(), Error> {
    let handle = &handle;
    lambda_runtime::run(service_fn(|event: LambdaEvent<Batch>| async move {
        Ok::<_, Error>(answer(event.payload, Timestamp(event.context.deadline), handle).await)
    }))
    .await
}

async fn answer<E: Display>(
    batch: Batch,
    deadline: Timestamp,
    handle: &impl AsyncFn(&Message, Timestamp) -> Result<(), E>,
) -> Answer {
    let mut failed = Vec::new();
    let mut distinct: Vec<(Message, String)> = Vec::new();
    for Record { id, body } in batch.records {
        match Message::decode(&body.unwrap_or_default()) {
            // If the first fails it comes back, so its copies are never needed.
            Ok(message) if distinct.iter().any(|(first, _)| *first == message) => {}
            Ok(message) => distinct.push((message, id)),
            Err(why) => {
                tracing::error!(message_id = id, "{why}");
                failed.push(id);
            }
        }
    }
    let time_left = (deadline - LAST_WORD).since(SystemClock.now());
    let attempts = distinct.into_iter().map(|(message, id)| {
        let span = tracing::info_span!("message", id, body = message.encode());
        let attempt = async move {
            match tokio::time::timeout(time_left, handle(&message, deadline)).await {
                Ok(Ok(())) => return None,
                Ok(Err(error)) => tracing::error!("it will be tried again: {error}"),
                Err(_) => tracing::error!("it will be tried again: the function ran out of time"),
            }
            Some(id)
        };
        attempt.instrument(span)
    });
    failed.extend(join_all(attempts).await.into_iter().flatten());
    let failures = failed.into_iter().map(|item_identifier| Failure { item_identifier });
    Answer { batch_item_failures: failures.collect() }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::{Value, json};

    use super::*;

    fn sample(name: &str) -> Batch {
        let path = format!("{}/../../events/{name}.json", env!("CARGO_MANIFEST_DIR"));
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
    }

    fn later() -> Timestamp {
        SystemClock.now() + Duration::from_secs(60)
    }

    fn failures(ids: &[u8]) -> Value {
        let failures = ids.iter().map(|id| json!({ "itemIdentifier": format!("message-{id}") }));
        json!({ "batchItemFailures": failures.collect::<Vec<_>>() })
    }

    #[tokio::test]
    async fn the_messages_of_a_batch_are_handled_at_the_same_time() {
        for name in ["dispatch/hints", "planner/wake", "applier/wake"] {
            let batch = sample(name);
            let everyone = tokio::sync::Barrier::new(batch.records.len());
            let meet = async |_: &Message, _| {
                everyone.wait().await;
                Ok::<_, String>(())
            };
            assert_eq!(json!(answer(batch, later(), &meet).await), failures(&[]));
        }
    }

    #[tokio::test]
    async fn equal_messages_are_handled_once_and_bad_ones_fail_alone() {
        let calls = Cell::new(0);
        let handle = async |message: &Message, _| {
            calls.set(calls.get() + 1);
            if matches!(message, Message::Request { .. }) { Err("down") } else { Ok(()) }
        };
        let answer = answer(sample("dispatch/repeated-and-unreadable"), later(), &handle).await;
        assert_eq!((json!(answer), calls.get()), (failures(&[2, 4, 1]), 2));
    }

    #[tokio::test]
    async fn a_message_that_hangs_does_not_take_its_batch_along() {
        let handle = async |message: &Message, _| {
            if matches!(message, Message::Comment { .. }) {
                std::future::pending::<()>().await;
            }
            Ok::<_, String>(())
        };
        let answer = answer(sample("dispatch/hints"), SystemClock.now(), &handle).await;
        assert_eq!(json!(answer), failures(&[3]));
    }
}
