//! The store on AWS and the one in memory pass the same suite.

mod faults;
mod suite;

use std::time::Duration;

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType, ScalarAttributeType,
};
use stackhook_domain::message::Message;
use stackhook_driver::ports::store::{Delivery, Item, Key, Lane, Queue, Write};
use stackhook_store::aws::{DynamoTable, S3Objects, SqsQueue};
use stackhook_store::memory::{MemoryObjects, MemoryQueue, MemoryTable};
use stackhook_world::ministack::{MiniStack, MiniStackOptions};

#[tokio::test]
async fn in_memory() -> Result<()> {
    let queue = MemoryQueue::default();
    suite::table(&MemoryTable::default()).await?;
    suite::objects(&MemoryObjects::default()).await?;
    suite::queue(&queue, async |count| {
        let sent = queue.take();
        assert_eq!(sent.len(), count);
        Ok(sent.into_iter().map(|sent| (sent.lane, sent.message)).collect())
    })
    .await?;

    queue.send(&[1, 1000, 1001, 2_000_000].map(|ms| wake(0, Duration::from_millis(ms)))).await?;
    let delays: Vec<_> = queue.take().iter().map(|sent| sent.delay.as_secs_f32()).collect();
    assert_eq!(delays, [1.0, 1.0, 2.0, 900.0]);
    Ok(())
}

#[tokio::test]
async fn on_aws() -> Result<()> {
    let aws = MiniStack::start(MiniStackOptions::default()).await?;
    let config = aws.sdk_config().await;
    suite::table(&create_table(&config).await?).await?;

    aws_sdk_s3::Client::new(&config).create_bucket().bucket("store").send().await?;
    suite::objects(&S3Objects::new(&config, "store")).await?;

    let sqs = aws_sdk_sqs::Client::new(&config);
    let mut urls = Vec::new();
    for lane in [Lane::Events, Lane::Plans, Lane::Applies] {
        let queue = sqs.create_queue().queue_name(format!("{lane:?}")).send().await?;
        urls.push((lane, queue.queue_url.context("no URL")?));
    }
    suite::queue(&SqsQueue::new(&config, urls.clone()), async |count| {
        let mut received = Vec::new();
        for (lane, url) in urls.iter().cycle().take(count * urls.len()) {
            let receive = sqs.receive_message().queue_url(url).max_number_of_messages(10);
            for message in receive.visibility_timeout(3600).send().await?.messages() {
                received.push((*lane, Message::decode(message.body().context("no body")?)?));
            }
        }
        Ok(received)
    })
    .await
}

async fn create_table(config: &SdkConfig) -> Result<DynamoTable> {
    let keys = |hash: &str, range: &str| {
        [(hash, KeyType::Hash), (range, KeyType::Range)]
            .map(|(name, kind)| KeySchemaElement::builder().attribute_name(name).key_type(kind))
            .into_iter()
            .map(|key| key.build().ok())
            .collect()
    };
    let index = GlobalSecondaryIndex::builder()
        .index_name("due")
        .set_key_schema(keys("due_shard", "due_at"))
        .projection(Projection::builder().projection_type(ProjectionType::KeysOnly).build());
    let mut create = aws_sdk_dynamodb::Client::new(config)
        .create_table()
        .table_name("store")
        .billing_mode(BillingMode::PayPerRequest)
        .set_key_schema(keys("pk", "sk"))
        .global_secondary_indexes(index.build()?);
    for (name, kind) in [("pk", "S"), ("sk", "S"), ("due_shard", "S"), ("due_at", "N")] {
        let attribute = AttributeDefinition::builder().attribute_name(name);
        let attribute = attribute.attribute_type(ScalarAttributeType::from(kind)).build()?;
        create = create.attribute_definitions(attribute);
    }
    create.send().await?;
    Ok(DynamoTable::new(config, "store"))
}

fn key(partition: &str, name: impl ToString) -> Key {
    Key { partition: partition.to_owned(), name: name.to_string() }
}

fn item(revision: u64) -> Item {
    Item { revision, body: format!(r#"{{"é":{revision}}}"#), due: None, expires: None }
}

fn put(key: &Key, expect: Option<u64>, item: Item) -> Write {
    Write { key: key.clone(), expect, item: Some(item) }
}

fn delete(key: &Key, expect: Option<u64>) -> Write {
    Write { key: key.clone(), expect, item: None }
}

fn wake(name: impl ToString, delay: Duration) -> Delivery {
    let message = Message::Wake { partition: "plan#a".to_owned(), name: name.to_string() };
    Delivery { lane: Lane::Plans, message, delay }
}
