//! The table on DynamoDB.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::KeysAndAttributes;
use futures::{StreamExt as _, TryStreamExt as _, future, stream};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::{Item, Key, StoreError, Table, Write, Written};

use super::calls::{Backoff, CONCURRENCY, SMALL_CALL, bounded, failure};
use super::gathering::Gathering;
use super::item::{self, Attributes, DUE_SHARDS, number, text};
use crate::rules;

const MAX_BATCH_READS: usize = 100;

/// A damaged item fails only those who asked for it.
type Found = Arc<BTreeMap<Key, Result<Item, StoreError>>>;

/// A DynamoDB table with the keys `pk` and `sk`, and the index `due`.
#[derive(Clone)]
pub struct DynamoTable {
    pub(super) client: Client,
    pub(super) name: String,
    reads: Arc<Gathering<Key, Found>>,
}

impl DynamoTable {
    /// The table called `name`.
    pub fn new(config: &SdkConfig, name: impl Into<String>) -> Self {
        let client = Client::new(&bounded(config, SMALL_CALL));
        Self { client, name: name.into(), reads: Gathering::new() }
    }

    async fn get_all(self, keys: Vec<Key>) -> Result<Found, StoreError> {
        let distinct: Vec<&Key> = keys.iter().collect::<BTreeSet<_>>().into_iter().collect();
        let reads: Vec<_> =
            distinct.chunks(MAX_BATCH_READS).map(|batch| self.get_batch(batch)).collect();
        let found = stream::iter(reads).buffer_unordered(CONCURRENCY).try_concat().await?;
        let decode = |mut attributes| {
            let key = item::decode_key(&mut attributes)?;
            let item = item::decode_rest(&key, attributes);
            Ok((key, item))
        };
        found.into_iter().map(decode).collect::<Result<_, _>>().map(Arc::new)
    }

    /// Reads up to [`MAX_BATCH_READS`] different keys.
    async fn get_batch(&self, keys: &[&Key]) -> Result<Vec<Attributes>, StoreError> {
        let doing = format!("read the table {}", self.name);
        if let [key] = keys {
            let get = self.client.get_item().table_name(&self.name).consistent_read(true);
            let answer = get.set_key(Some(item::encode_key(key))).send().await;
            return Ok(answer.map_err(|error| failure(&doing, &error))?.item.into_iter().collect());
        }
        let mut wanted: Vec<Attributes> = keys.iter().map(|key| item::encode_key(key)).collect();
        let (mut found, mut backoff) = (Vec::new(), Backoff::new());
        while !wanted.is_empty() {
            let asked = wanted.len();
            let request = KeysAndAttributes::builder().set_keys(Some(wanted)).consistent_read(true);
            let request = request.build().map_err(|error| StoreError(error.to_string()))?;
            let answer = self.client.batch_get_item().request_items(&self.name, request).send();
            let answer = answer.await.map_err(|error| failure(&doing, &error))?;
            found.extend(answer.responses.unwrap_or_default().into_values().flatten());
            let left = answer.unprocessed_keys.unwrap_or_default();
            wanted = left.into_values().flat_map(|request| request.keys).collect();
            if wanted.len() < asked {
                backoff = Backoff::new();
            }
            if !wanted.is_empty() {
                backoff.pause(StoreError(format!("cannot {doing}: it is throttled"))).await?;
            }
        }
        Ok(found)
    }

    async fn all_pages(&self, query: QueryFluentBuilder) -> Result<Vec<Attributes>, StoreError> {
        let items = query.table_name(&self.name).into_paginator().items().send().try_collect();
        items.await.map_err(|error| failure(&format!("query the table {}", self.name), &error))
    }
}

#[async_trait]
impl Table for DynamoTable {
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Item>>, StoreError> {
        keys.iter().try_for_each(rules::check_key)?;
        let table = self.clone();
        let found = self.reads.ask(keys.to_vec(), move |keys| table.get_all(keys)).await?;
        let item = |key| found.get(key).cloned().transpose();
        keys.iter().map(item).collect()
    }

    async fn list(&self, partition: &str) -> Result<Vec<(Key, Item)>, StoreError> {
        rules::check_partition(partition)?;
        let query = self.client.query().consistent_read(true);
        let query = query
            .key_condition_expression("pk = :partition")
            .expression_attribute_values(":partition", text(partition));
        self.all_pages(query).await?.into_iter().map(item::decode).collect()
    }

    async fn write(&self, writes: &[Write]) -> Result<Written, StoreError> {
        rules::check_writes(writes)?;
        if writes.is_empty() { Ok(Written::Yes) } else { self.write_until_sure(writes).await }
    }

    async fn overdue(&self, now: Timestamp) -> Result<Vec<Key>, StoreError> {
        let shards = (0..DUE_SHARDS).map(|shard| {
            let query = self.client.query().index_name("due");
            self.all_pages(
                query
                    .key_condition_expression("due_shard = :shard AND due_at <= :now")
                    .expression_attribute_values(":shard", text(shard.to_string()))
                    .expression_attribute_values(":now", number(now.0)),
            )
        });
        let found = future::try_join_all(shards).await?.into_iter().flatten();
        let keys = found.map(|mut attributes| item::decode_key(&mut attributes));
        Ok(keys.collect::<Result<BTreeSet<_>, _>>()?.into_iter().collect())
    }
}
