//! The CloudFormation stack that stackhook is installed as.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::Stack;
use stackhook_domain::ids::Repo;
use stackhook_domain::name::Name;
use stackhook_domain::served::Served;
use stackhook_domain::workspace::Home;
use stackhook_driver::Platform;
use stackhook_driver::ports::store::Lane;
use stackhook_runtime::SystemClock;
use stackhook_store::aws::{DynamoTable, S3Objects, SqsQueue};

const ADVICE: &str = "name the installation with --installation, or choose another AWS profile";
const NAME_PARAMETER: &str = "InstallationName";

/// An installation's parameters and outputs, read with the user's own credentials.
pub(crate) struct Installed {
    pub(crate) aws: SdkConfig,
    /// The account and region that it runs in.
    pub(crate) home: Home,
    pub(crate) stack: Stack,
}

impl Installed {
    /// The installation whose stack is called `name`; or else the one whose `InstallationName` is.
    pub(crate) async fn find(name: &str) -> Result<Self> {
        let aws = aws_config::load_defaults(BehaviorVersion::latest()).await;
        let found = Self::look(&aws, name).await?;
        let region = aws.region().map(ToString::to_string).unwrap_or_default();
        found.with_context(|| format!("there is no stack {name} in {region}; {ADVICE}"))
    }

    /// The same; `None` if there is none.
    pub(crate) async fn look(aws: &SdkConfig, name: &str) -> Result<Option<Self>> {
        let region = aws.region().context("no AWS region is set; set AWS_REGION or AWS_PROFILE")?;
        let client = Client::new(aws);
        let called = match client.describe_stacks().stack_name(name).send().await {
            Ok(described) => described.stacks.into_iter().flatten().next(),
            Err(error) if error.message().is_some_and(|m| m.contains("does not exist")) => None,
            Err(error) => {
                let doing = format!("cannot read the stack {name}; check your AWS settings");
                return Err(anyhow!(error).context(doing));
            }
        };
        let stack = match called {
            Some(stack) if is_installation(&stack) => Some(stack),
            other => going_by(&client, name).await?.or(other),
        };
        Ok(stack.map(|stack| {
            let account = stack.stack_id().and_then(|arn| arn.split(':').nth(4));
            let account = account.unwrap_or_default().to_owned();
            Self { aws: aws.clone(), home: Home { account, region: region.to_string() }, stack }
        }))
    }

    pub(crate) fn stack_name(&self) -> &str {
        self.stack.stack_name().unwrap_or_default()
    }

    /// What it goes by on the forge.
    pub(crate) fn name(&self) -> Name {
        self.parameter(NAME_PARAMETER).parse().unwrap_or_default()
    }

    /// Its table, bucket and queues.
    pub(crate) fn platform(&self) -> Result<Platform> {
        // An older installation names only the first queue.
        let others = [(Lane::Plans, "PlansQueueUrl"), (Lane::Applies, "AppliesQueueUrl")];
        let others =
            others.into_iter().filter_map(|(lane, key)| Some((lane, self.output(key).ok()?)));
        let queues = [(Lane::Events, self.output("EventsQueueUrl")?)].into_iter().chain(others);
        Ok(Platform {
            table: Arc::new(DynamoTable::new(&self.aws, self.output("TableName")?)),
            objects: Arc::new(S3Objects::new(&self.aws, self.output("BucketName")?)),
            queue: Arc::new(SqsQueue::new(&self.aws, queues)),
            clock: Arc::new(SystemClock),
        })
    }

    pub(crate) fn ensure_serves(&self, repo: &Repo) -> Result<()> {
        let (name, served) = (self.stack_name(), self.parameter("Repositories"));
        ensure!(
            Served::parse(served).includes(repo),
            "the installation {name} does not serve {repo}; its parameter Repositories is `{served}`"
        );
        Ok(())
    }

    /// Empty if the template has no such parameter.
    pub(crate) fn parameter(&self, key: &str) -> &str {
        parameter(&self.stack, key)
    }

    pub(crate) fn output(&self, key: &str) -> Result<String> {
        let output = self.stack.outputs().iter().find(|output| output.output_key() == Some(key));
        let value = output.and_then(|output| output.output_value.clone());
        value.with_context(|| {
            format!("the stack {} has no output {key}; {ADVICE}", self.stack_name())
        })
    }
}

async fn going_by(client: &Client, name: &str) -> Result<Option<Stack>> {
    let stacks = client.describe_stacks().into_paginator().items().send().try_collect().await;
    let mut stacks = match stacks {
        Ok(stacks) => stacks,
        // A user who may not list stacks can still give the stack's own name.
        Err(error) if error.code().is_some_and(|it| it.starts_with("AccessDenied")) => Vec::new(),
        // Taken for "there is none", this would have `apply` work behind the installation's back.
        Err(error) => return Err(anyhow!(error).context("cannot list the stacks; try again")),
    };
    stacks.retain(|stack| is_installation(stack) && parameter(stack, NAME_PARAMETER) == name);
    if stacks.len() > 1 {
        let names: Vec<_> = stacks.iter().filter_map(Stack::stack_name).collect();
        bail!(
            "the stacks {} all go by {name}; give one of them as --installation",
            names.join(", ")
        );
    }
    Ok(stacks.pop())
}

fn is_installation(stack: &Stack) -> bool {
    !parameter(stack, "ForgeTokenParameter").is_empty()
}

fn parameter<'a>(stack: &'a Stack, key: &str) -> &'a str {
    let parameter = stack.parameters().iter().find(|it| it.parameter_key() == Some(key));
    parameter.and_then(|parameter| parameter.parameter_value()).unwrap_or_default()
}
