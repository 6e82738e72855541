//! The AWS stand-in refuses what AWS refuses, and supplies what the emulator lacks.

mod change_sets;
mod operations;
mod proxy;

use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::config::retry::RetryConfig;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::operation::create_change_set::builders::CreateChangeSetFluentBuilder;
use aws_sdk_cloudformation::operation::describe_change_set::DescribeChangeSetOutput;
use aws_sdk_cloudformation::types::{Capability, ChangeSetType, Parameter, Stack};
use stackhook_world::aws::{AwsControl, StandaloneAws};
use stackhook_world::ministack::sdk_config;

const PATIENCE: Duration = Duration::from_secs(120);
const QUEUE: &str = "Resources:\n  Queue:\n    Type: AWS::SQS::Queue\n";

/// [`QUEUE`] with a property.
fn queue_with(property: &str) -> String {
    format!("{QUEUE}    Properties:\n      {property}\n")
}

fn parameter(key: &str, value: &str) -> Parameter {
    Parameter::builder().parameter_key(key).parameter_value(value).build()
}

/// The code and message of a call that must fail.
#[track_caller]
fn refusal<T: Debug>(result: Result<T, impl ProvideErrorMetadata>) -> String {
    let error = result.unwrap_err();
    format!("{}: {}", error.code().unwrap_or_default(), error.message().unwrap_or_default())
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, impl ProvideErrorMetadata>, because: &str) {
    let refusal = refusal(result);
    assert!(refusal.contains(because), "expected `{because}` in `{refusal}`");
}

/// An AWS of its own, and an administrator's clients. They do not retry.
struct Aws {
    servers: StandaloneAws,
    control: AwsControl,
    cloudformation: Client,
    s3: aws_sdk_s3::Client,
    sqs: aws_sdk_sqs::Client,
}

impl Aws {
    async fn start() -> Self {
        let servers = StandaloneAws::start().await.unwrap();
        let config = sdk_config(&servers.proxy.url())
            .await
            .into_builder()
            .retry_config(RetryConfig::disabled())
            .build();
        let control = servers.proxy.control().unwrap();
        Self {
            servers,
            control,
            cloudformation: Client::new(&config),
            s3: aws_sdk_s3::Client::new(&config),
            sqs: aws_sdk_sqs::Client::new(&config),
        }
    }

    /// Uploads a template, and returns its virtual-hosted address.
    async fn upload(&self, key: &str, text: &str) -> String {
        self.s3.create_bucket().bucket("templates").send().await.unwrap();
        self.s3
            .put_object()
            .bucket("templates")
            .key(key)
            .body(text.as_bytes().to_vec().into())
            .send()
            .await
            .unwrap();
        format!("https://templates.s3.us-east-1.amazonaws.com/{key}")
    }

    fn update(&self, stack: &str, template: &str) -> CreateChangeSetFluentBuilder {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("set-{}", MADE.fetch_add(1, Ordering::Relaxed));
        let request =
            self.cloudformation.create_change_set().stack_name(stack).change_set_name(name);
        request.template_body(template).capabilities(Capability::CapabilityNamedIam)
    }

    fn create(&self, stack: &str, template: &str) -> CreateChangeSetFluentBuilder {
        self.update(stack, template).change_set_type(ChangeSetType::Create)
    }

    async fn plan(&self, request: CreateChangeSetFluentBuilder) -> String {
        request.send().await.unwrap().id.unwrap()
    }

    async fn describe(&self, change_set: &str) -> DescribeChangeSetOutput {
        self.cloudformation.describe_change_set().change_set_name(change_set).send().await.unwrap()
    }

    async fn execute(&self, change_set: &str, token: &str) {
        let request = self.cloudformation.execute_change_set().change_set_name(change_set);
        request.client_request_token(token).send().await.unwrap();
    }

    /// Waits for an execution to end, and returns how.
    async fn ending(&self, change_set: &str) -> String {
        let ended = async {
            loop {
                let execution = self.describe(change_set).await.execution_status.unwrap();
                if execution.as_str() != "EXECUTE_IN_PROGRESS" {
                    return execution.to_string();
                }
            }
        };
        tokio::time::timeout(PATIENCE, ended).await.unwrap()
    }

    async fn apply(&self, request: CreateChangeSetFluentBuilder, token: &str) -> String {
        let change_set = self.plan(request).await;
        self.execute(&change_set, token).await;
        self.ending(&change_set).await
    }

    async fn deploy(&self, request: CreateChangeSetFluentBuilder) {
        assert_eq!(self.apply(request, "deploy").await, "EXECUTE_COMPLETE");
    }

    async fn stack(&self, name: &str) -> Stack {
        self.cloudformation
            .describe_stacks()
            .stack_name(name)
            .send()
            .await
            .unwrap()
            .stacks
            .unwrap()
            .remove(0)
    }

    async fn status(&self, name: &str) -> String {
        self.stack(name).await.stack_status.unwrap().to_string()
    }

    async fn wait_until_deleted(&self, id: &str) {
        tokio::time::timeout(PATIENCE, async {
            while self.status(id).await != "DELETE_COMPLETE" {}
        })
        .await
        .unwrap();
    }

    /// The events that carry a token, oldest first.
    async fn events(&self, stack: &str, token: &str) -> Vec<String> {
        let pages = self.cloudformation.describe_stack_events().stack_name(stack).into_paginator();
        let events: Vec<_> = pages.items().send().try_collect().await.unwrap();
        let own = events.iter().rev().filter(|event| event.client_request_token() == Some(token));
        own.map(|event| {
            let (id, status) =
                (event.logical_resource_id().unwrap(), event.resource_status().unwrap());
            format!("{id} {status} {}", event.resource_status_reason().unwrap_or_default())
                .trim()
                .to_owned()
        })
        .collect()
    }

    /// A line for each change, and one for each of its details.
    async fn changes(&self, change_set: &str, with_values: bool) -> Vec<String> {
        let request = self.cloudformation.describe_change_set().change_set_name(change_set);
        let pages = request.include_property_values(with_values).into_paginator();
        let changes: Vec<_> = pages.items().send().try_collect().await.unwrap();
        let words =
            |words: &[Option<&str>]| words.iter().flatten().copied().collect::<Vec<_>>().join(" ");
        let mut lines = Vec::new();
        for change in changes.iter().filter_map(|change| change.resource_change()) {
            lines.push(words(&[
                change.action().map(AsRef::as_ref),
                change.logical_resource_id(),
                change.replacement().map(AsRef::as_ref),
                change.policy_action().map(AsRef::as_ref),
            ]));
            for (detail, target) in
                change.details().iter().filter_map(|detail| Some((detail, detail.target()?)))
            {
                lines.push(words(&[
                    Some("-"),
                    target.path().or(target.name()),
                    target.requires_recreation().map(AsRef::as_ref),
                    detail.evaluation().map(AsRef::as_ref),
                    detail.causing_entity(),
                    target.before_value(),
                    target.after_value().and(Some("->")),
                    target.after_value(),
                ]));
            }
        }
        lines
    }
}
