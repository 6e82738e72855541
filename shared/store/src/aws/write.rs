//! Conditional writes.
//!
//! The SDK's retries are off here. A failed condition proves a conflict only if no earlier attempt
//! can have taken effect, and the SDK does not tell whether there was one.

use std::collections::HashMap;
use std::error::Error;

use aws_config::retry::RetryConfig;
use aws_sdk_dynamodb::error::{BuildError, ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::ReturnValuesOnConditionCheckFailure::AllOld;
use aws_sdk_dynamodb::types::{CancellationReason, Delete, Put, TransactWriteItem};
use stackhook_driver::ports::store::{Item, StoreError, Write, Written};

use super::DynamoTable;
use super::calls::{Backoff, failure};
use super::item::{self, Attributes};
use crate::rules;

/// Errors and cancellation reasons that pass by themselves, and mean that nothing was written.
const BUSY: [&str; 7] = [
    "ProvisionedThroughputExceeded",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "ThrottlingError",
    "ThrottlingException",
    "TransactionConflict",
    "TransactionConflictException",
];

/// Why one attempt did not succeed.
enum Setback {
    /// A condition failed. For each write, the item that was in its way, if any.
    Unexpected(Vec<Option<Item>>),
    /// Nothing was written, and another attempt may pass.
    Busy(StoreError),
    /// It may have been written.
    Unsure(StoreError),
    /// No attempt will pass.
    Refused(StoreError),
}

impl DynamoTable {
    pub(super) async fn write_until_sure(&self, writes: &[Write]) -> Result<Written, StoreError> {
        let mut token = fresh_token();
        let (mut doubt, mut backoff) = (None, Backoff::new());
        loop {
            let attempt = match writes {
                [write] => self.write_one(write).await,
                _ => self.transact(writes, &token).await,
            };
            let error = match attempt {
                Ok(()) => return Ok(Written::Yes),
                Err(Setback::Unexpected(found)) => return conclude(writes, &found, doubt),
                Err(Setback::Refused(error)) => return Err(error),
                Err(Setback::Busy(error)) => error,
                Err(Setback::Unsure(error)) => doubt.insert(error).clone(),
            };
            if doubt.is_none() {
                token = fresh_token();
            }
            backoff.pause(error).await?;
        }
    }

    async fn write_one(&self, write: &Write) -> Result<(), Setback> {
        let (condition, values) = condition(write);
        let unexpected = |found: &Option<Attributes>| Setback::Unexpected(vec![obstacle(found)]);
        if let Some(item) = &write.item {
            let put = self.client.put_item().table_name(&self.name);
            let put = put
                .set_item(Some(item::encode(&write.key, item)))
                .condition_expression(condition)
                .set_expression_attribute_values(values)
                .return_values_on_condition_check_failure(AllOld);
            let answer = put.customize().config_override(once()).send().await;
            answer.map(drop).map_err(|error| match error.as_service_error() {
                Some(PutItemError::ConditionalCheckFailedException(e)) => unexpected(&e.item),
                _ => self.setback(&error),
            })
        } else {
            let delete = self.client.delete_item().table_name(&self.name);
            let delete = delete
                .set_key(Some(item::encode_key(&write.key)))
                .condition_expression(condition)
                .set_expression_attribute_values(values)
                .return_values_on_condition_check_failure(AllOld);
            let answer = delete.customize().config_override(once()).send().await;
            answer.map(drop).map_err(|error| match error.as_service_error() {
                Some(DeleteItemError::ConditionalCheckFailedException(e)) => unexpected(&e.item),
                _ => self.setback(&error),
            })
        }
    }

    async fn transact(&self, writes: &[Write], token: &str) -> Result<(), Setback> {
        let members = writes.iter().map(|write| self.member(write)).collect::<Result<_, _>>();
        let members = members.map_err(|error| Setback::Refused(StoreError(error.to_string())))?;
        let call = self.client.transact_write_items().client_request_token(token);
        let call = call.set_transact_items(Some(members)).customize().config_override(once());
        let Err(error) = call.send().await else { return Ok(()) };
        let Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) =
            error.as_service_error()
        else {
            return Err(self.setback(&error));
        };
        let reasons = cancelled.cancellation_reasons();
        let codes = || reasons.iter().filter_map(CancellationReason::code);
        Err(if codes().any(|code| code == "ConditionalCheckFailed") {
            Setback::Unexpected(reasons.iter().map(|reason| obstacle(&reason.item)).collect())
        } else if codes().any(|code| BUSY.contains(&code)) {
            Setback::Busy(self.failure(&error))
        } else {
            Setback::Refused(self.failure(&error))
        })
    }

    fn member(&self, write: &Write) -> Result<TransactWriteItem, BuildError> {
        let (condition, values) = condition(write);
        let member = match &write.item {
            Some(item) => TransactWriteItem::builder().put(
                Put::builder()
                    .table_name(&self.name)
                    .set_item(Some(item::encode(&write.key, item)))
                    .condition_expression(condition)
                    .set_expression_attribute_values(values)
                    .return_values_on_condition_check_failure(AllOld)
                    .build()?,
            ),
            None => TransactWriteItem::builder().delete(
                Delete::builder()
                    .table_name(&self.name)
                    .set_key(Some(item::encode_key(&write.key)))
                    .condition_expression(condition)
                    .set_expression_attribute_values(values)
                    .return_values_on_condition_check_failure(AllOld)
                    .build()?,
            ),
        };
        Ok(member.build())
    }

    fn setback<E: Error + ProvideErrorMetadata + 'static>(&self, error: &SdkError<E>) -> Setback {
        let turned_away = error.raw_response().is_some_and(|raw| raw.status().is_client_error());
        let setback = match error.code() {
            Some(code) if BUSY.contains(&code) => Setback::Busy,
            Some("TransactionInProgressException") => Setback::Unsure,
            _ if turned_away => Setback::Refused,
            _ => Setback::Unsure,
        };
        setback(self.failure(error))
    }

    fn failure(&self, error: &(impl Error + ProvideErrorMetadata)) -> StoreError {
        failure(&format!("write to the table {}", self.name), error)
    }
}

/// What a failed condition means. `doubt` is the error of an attempt that may have been written.
fn conclude(
    writes: &[Write],
    found: &[Option<Item>],
    doubt: Option<StoreError>,
) -> Result<Written, StoreError> {
    let own = |(write, found): (&Write, &Option<Item>)| {
        found.as_ref().is_some_and(|found| rules::left_by(write, found))
    };
    if writes.iter().zip(found).any(own) {
        return Ok(Written::Yes);
    }
    match (doubt, writes, found) {
        (None, ..) => Ok(Written::Conflict),
        (Some(_), [Write { item: None, .. }], [None]) => Ok(Written::Yes),
        // Someone has written since, over this write or in its place.
        (Some(error), ..) => Err(error),
    }
}

fn condition(write: &Write) -> (&'static str, Option<Attributes>) {
    match write.expect {
        Some(revision) => {
            let values = HashMap::from([(":revision".to_owned(), item::number(revision))]);
            ("revision = :revision", Some(values))
        }
        None => ("attribute_not_exists(pk)", None),
    }
}

fn obstacle(found: &Option<Attributes>) -> Option<Item> {
    item::decode(found.clone()?).ok().map(|(_, item)| item)
}

fn once() -> aws_sdk_dynamodb::config::Builder {
    aws_sdk_dynamodb::Config::builder().retry_config(RetryConfig::disabled())
}

/// DynamoDB answers a repeated token with the first success, and writes nothing again.
fn fresh_token() -> String {
    format!("{:032x}", fastrand::u128(..))
}
