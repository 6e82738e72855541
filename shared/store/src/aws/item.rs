//! Items as DynamoDB attributes.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::store::{Item, Key, StoreError};

use crate::rules;

pub(super) type Attributes = HashMap<String, AttributeValue>;

/// One partition of an index takes 1,000 writes a second, so due times are spread over a few.
/// Lowering this would hide stored items from the scheduler.
pub(super) const DUE_SHARDS: u64 = 4;

pub(super) fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

pub(super) fn number(value: u64) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

pub(super) fn encode_key(key: &Key) -> Attributes {
    HashMap::from([("pk".to_owned(), text(&key.partition)), ("sk".to_owned(), text(&key.name))])
}

pub(super) fn encode(key: &Key, item: &Item) -> Attributes {
    let mut attributes = encode_key(key);
    let mut set = |name: &str, value| attributes.insert(name.to_owned(), value);
    set("revision", number(item.revision));
    set("body", text(&item.body));
    if let Some(due) = item.due {
        let sum: u64 = key.partition.bytes().chain(key.name.bytes()).map(u64::from).sum();
        set("due_shard", text((sum % DUE_SHARDS).to_string()));
        set("due_at", number(due.0));
    }
    if let Some(expires) = item.expires {
        set("expires_at", number(rules::expiry_seconds(expires)));
    }
    attributes
}

fn take_text(attributes: &mut Attributes, name: &str) -> Option<String> {
    match attributes.remove(name)? {
        AttributeValue::S(value) => Some(value),
        _ => None,
    }
}

pub(super) fn decode_key(attributes: &mut Attributes) -> Result<Key, StoreError> {
    match (take_text(attributes, "pk"), take_text(attributes, "sk")) {
        (Some(partition), Some(name)) => Ok(Key { partition, name }),
        _ => Err(StoreError("the table is not stackhook's: its keys are not pk and sk".to_owned())),
    }
}

pub(super) fn decode(mut attributes: Attributes) -> Result<(Key, Item), StoreError> {
    let key = decode_key(&mut attributes)?;
    decode_rest(&key, attributes).map(|item| (key, item))
}

pub(super) fn decode_rest(key: &Key, mut attributes: Attributes) -> Result<Item, StoreError> {
    let body = take_text(&mut attributes, "body");
    let number = |name: &str| attributes.get(name)?.as_n().ok()?.parse::<u64>().ok();
    let (Some(revision), Some(body)) = (number("revision"), body) else {
        let Key { partition, name } = key;
        return Err(StoreError(format!(
            "the item {partition} {name} lacks a revision or a body: restore it, or delete it"
        )));
    };
    let expires = number("expires_at").map(|seconds| Timestamp(seconds.saturating_mul(1000)));
    Ok(Item { revision, body, due: number("due_at").map(Timestamp), expires })
}
