//! What an operator sees and does in the AWS account.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::Stack;
use aws_sdk_s3::config::Credentials;
use aws_sdk_sqs::types::QueueAttributeName;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use serde_json::{Value, json};

use super::World;
use crate::installation::{self, QUEUES, STACK};
use crate::ministack::{KEY, REGION};
use crate::process::http_client;

/// What a schedule asks of the scheduler.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    /// Wake overdue records.
    Sweep,
    /// Find lost hooks, or poll.
    CatchUp,
    /// Scan every repository for drift. In a shared world, prefer `stackhook drift`.
    Drift,
}

impl World {
    /// Settings for any SDK client, as the account's administrator.
    pub fn sdk_config(&self) -> &SdkConfig {
        &self.aws
    }

    /// CloudFormation, as the administrator.
    pub fn cloudformation(&self) -> aws_sdk_cloudformation::Client {
        aws_sdk_cloudformation::Client::new(&self.aws)
    }

    /// SQS, as the administrator.
    pub fn sqs(&self) -> aws_sdk_sqs::Client {
        aws_sdk_sqs::Client::new(&self.aws)
    }

    /// Parameter Store, as the administrator.
    pub fn ssm(&self) -> aws_sdk_ssm::Client {
        aws_sdk_ssm::Client::new(&self.aws)
    }

    /// The stack with this name, if there is one.
    pub async fn stack(&self, name: &str) -> Result<Option<Stack>> {
        match self.cloudformation().describe_stacks().stack_name(name).send().await {
            Ok(described) => Ok(described.stacks().first().cloned()),
            Err(error) if error.message().is_some_and(|m| m.contains("does not exist")) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// A stack's status, such as `UPDATE_COMPLETE`, or `absent`.
    pub async fn stack_status(&self, name: &str) -> Result<String> {
        let status = self.stack(name).await?.and_then(|stack| stack.stack_status);
        Ok(status.map_or_else(|| "absent".into(), |status| status.as_str().into()))
    }

    /// A stack's outputs.
    pub async fn outputs(&self, stack: &str) -> Result<BTreeMap<String, String>> {
        installation::outputs(&self.aws, stack).await
    }

    /// One output of the installation's own stack, such as `TableName`.
    pub async fn installed(&self, output: &str) -> Result<String> {
        let value = self.outputs(STACK).await?.remove(output);
        value.with_context(|| format!("the installation has no output {output}"))
    }

    /// The id of the resource that a stack's template calls `resource`.
    pub async fn physical_id(&self, stack: &str, resource: &str) -> Result<String> {
        installation::physical_id(&self.aws, stack, resource).await
    }

    /// The live `VisibilityTimeout` of a stack's resource `Queue`, as in [`super::samples::queue`].
    pub async fn queue_timeout(&self, stack: &str) -> Result<u32> {
        let url = self.physical_id(stack, "Queue").await?;
        self.queue_total(&url, &[QueueAttributeName::VisibilityTimeout]).await
    }

    /// Changes that value behind CloudFormation's back.
    pub async fn set_queue_timeout(&self, stack: &str, seconds: u32) -> Result<()> {
        let url = self.physical_id(stack, "Queue").await?;
        let set = self.sqs().set_queue_attributes().queue_url(url);
        set.attributes(QueueAttributeName::VisibilityTimeout, seconds.to_string()).send().await?;
        Ok(())
    }

    /// Waits until no message is ready or being handled. Delayed ones do not count.
    pub async fn settle(&self) -> Result<()> {
        let mut urls = Vec::new();
        for queue in QUEUES {
            urls.push(self.physical_id(STACK, queue).await?);
        }
        let busy = [
            QueueAttributeName::ApproximateNumberOfMessages,
            QueueAttributeName::ApproximateNumberOfMessagesNotVisible,
        ];
        self.wait_for("empty queues", || async {
            // Twice round, since work can move to a queue that was just looked at.
            for url in urls.iter().chain(&urls) {
                if self.queue_total(url, &busy).await? > 0 {
                    return Ok(None);
                }
            }
            Ok(Some(()))
        })
        .await
    }

    async fn queue_total(&self, url: &str, attributes: &[QueueAttributeName]) -> Result<u32> {
        let get = self.sqs().get_queue_attributes().queue_url(url);
        let values = get.set_attribute_names(Some(attributes.into())).send().await?.attributes;
        let values = values.unwrap_or_default();
        let value_of = |name| Ok(values.get(name).context("no such attribute")?.parse::<u32>()?);
        attributes.iter().map(value_of).sum()
    }

    /// Invokes a Lambda function, and returns its answer.
    pub async fn invoke(&self, function: &str, event: &Value) -> Result<Value> {
        let endpoint = &self.description.aws_endpoint;
        let url = format!("{endpoint}/2015-03-31/functions/{function}/invocations");
        Ok(signed_post("lambda", &url, event.to_string())?.send().await?.json().await?)
    }

    /// Invokes the scheduler as its schedule would. The work that it asks for comes later.
    pub async fn schedule(&self, task: Task) -> Result<()> {
        let task = match task {
            Task::Sweep => "sweep",
            Task::CatchUp => "catch_up",
            Task::Drift => "drift",
        };
        let endpoint = &self.description.aws_endpoint;
        let url = format!("{endpoint}/2015-03-31/functions/{STACK}-scheduler/invocations");
        let answer = signed_post("lambda", &url, json!({ "task": task }).to_string())?;
        let answer = answer.send().await?;
        let failed = answer.headers().contains_key("x-amz-function-error");
        let succeeded = answer.status().is_success() && !failed;
        ensure!(succeeded, "the scheduler failed at {task}: {}", answer.text().await?);
        Ok(())
    }
}

/// A call to a service whose SDK is not worth its build time.
fn signed_post(service: &str, url: &str, body: String) -> Result<reqwest::RequestBuilder> {
    let identity = Credentials::new(KEY, KEY, None, None, "world").into();
    let parameters = v4::SigningParams::builder()
        .identity(&identity)
        .region(REGION)
        .name(service)
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;
    let bytes = SignableBody::Bytes(body.as_bytes());
    let signable = SignableRequest::new("POST", url, std::iter::empty(), bytes)?;
    let (signature, _) = sign(signable, &parameters.into())?.into_parts();
    let request = http_client()?.post(url).header("content-type", "application/json").body(body);
    Ok(signature.headers().fold(request, |request, (name, value)| request.header(name, value)))
}
