//! An SNS topic, which gets each notification as versioned JSON.

use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_sns::error::{BuildError, DisplayErrorContext};
use aws_sdk_sns::types::{MessageAttributeValue, PublishBatchRequestEntry};
use serde_json::{Value, json};
use stackhook_domain::ids::InstanceId;
use stackhook_driver::notification::Notification;
use stackhook_driver::ports::channel::{Channel, Undelivered};

/// Fields are added under it. It rises only if one goes, or changes its meaning.
const VERSION: u32 = 1;

pub(super) struct Topic {
    client: aws_sdk_sns::Client,
    arn: String,
    installation: String,
}

impl Topic {
    pub(super) fn new(aws: &SdkConfig, arn: String, installation: String) -> Self {
        let timeouts = TimeoutConfig::builder()
            .operation_attempt_timeout(Duration::from_secs(4))
            .operation_timeout(Duration::from_secs(10));
        let config = aws.to_builder().timeout_config(timeouts.build()).build();
        Self { client: aws_sdk_sns::Client::new(&config), arn, installation }
    }

    fn entry(
        &self,
        place: usize,
        news: &Notification,
    ) -> Result<PublishBatchRequestEntry, BuildError> {
        let text = |value| MessageAttributeValue::builder().data_type("String").string_value(value);
        PublishBatchRequestEntry::builder()
            .id(place.to_string())
            .subject(format!("stackhook: {}", news.matter.word()))
            .message(message(&self.installation, news).to_string())
            .message_attributes("event", text(news.matter.word()).build()?)
            .message_attributes("repository", text(news.repo.as_str()).build()?)
            .build()
    }
}

fn message(installation: &str, news: &Notification) -> Value {
    let second = i64::try_from(news.at.seconds()).ok();
    json!({
        "version": VERSION,
        "id": news.id,
        "event": news.matter.word(),
        "time": second.and_then(|second| jiff::Timestamp::from_second(second).ok()),
        "installation": installation,
        "repository": news.repo,
        "stack": news.instance.as_ref().map(InstanceId::stack),
        "target": news.instance.as_ref().map(InstanceId::target),
        "commit": news.commit,
        "request": news.request,
        "run": news.run,
        "by": news.by,
        "detail": news.detail,
    })
}

#[async_trait]
impl Channel for Topic {
    fn name(&self) -> &'static str {
        "sns"
    }

    fn batch(&self) -> usize {
        10
    }

    async fn send(&self, notifications: &[Notification]) -> Result<(), Undelivered> {
        let later = |why: String| Undelivered::Later {
            cause: format!("cannot publish to {}: {why}", self.arn),
            after: None,
        };
        let entries = notifications.iter().enumerate().map(|(n, news)| self.entry(n, news));
        let entries = entries.collect::<Result<_, _>>();
        let entries = entries.map_err(|error| Undelivered::Refused(error.to_string()))?;
        let publish = self.client.publish_batch().topic_arn(&self.arn);
        let answer = publish.set_publish_batch_request_entries(Some(entries)).send().await;
        let answer = answer.map_err(|error| later(DisplayErrorContext(error).to_string()))?;
        // The others have gone out, so a batch is repeated only if that can help.
        match answer.failed().iter().min_by_key(|failed| failed.sender_fault) {
            None => Ok(()),
            Some(failed) if failed.sender_fault => {
                Err(Undelivered::Refused(format!("SNS refuses one: {}", failed.code)))
            }
            Some(failed) => Err(later(failed.code.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_has_these_fields() {
        let news = crate::channels::sample("It broke.");
        let expected = json!({
            "version": 1, "id": news.id, "event": "failure", "time": "2027-01-15T08:00:00Z",
            "installation": "stackhook", "repository": "acme/infra", "stack": "api",
            "target": "prod", "commit": "0123456789abcdef", "request": 7,
            "run": "000000000000000000000000000000ab", "by": "ada", "detail": "It broke.",
        });
        assert_eq!(message("stackhook", &news), expected);
    }
}
