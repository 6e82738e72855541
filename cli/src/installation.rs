//! Finds the installation, and the repository as it knows it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::Stack;
use stackhook_domain::ids::Repo;
use stackhook_domain::served::Served;
use stackhook_domain::workspace::Home;
use stackhook_driver::Platform;
use stackhook_driver::operator::{self, BranchStatus};
use stackhook_driver::ports::store::Lane;
use stackhook_runtime::SystemClock;
use stackhook_store::aws::{DynamoTable, S3Objects, SqsQueue};

use crate::origin;

/// Which installation, and which of its repositories.
#[derive(clap::Args)]
pub(crate) struct Choice {
    /// The CloudFormation stack that stackhook is installed as
    #[arg(long, value_name = "NAME", env = "STACKHOOK_INSTALLATION", default_value = "stackhook")]
    installation: String,
    /// The repository's path on its forge [default: that of the remote `origin`]
    #[arg(long, value_name = "OWNER/NAME", value_parser = repo_path)]
    repo: Option<Repo>,
}

fn repo_path(text: &str) -> Result<Repo, &'static str> {
    origin::named(text).ok_or("expected a path such as platform/infra")
}

/// An installation's store, reached with the user's own credentials.
pub(crate) struct Installation {
    pub(crate) platform: Platform,
    pub(crate) repo: Repo,
    pub(crate) aws: SdkConfig,
    pub(crate) bucket: String,
    /// The account and region that it runs in.
    pub(crate) home: Home,
}

/// Runs a verb that calls AWS.
pub(crate) fn block_on<T>(verb: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(verb)
}

impl Installation {
    pub(crate) async fn find(dir: &Path, choice: &Choice) -> Result<Self> {
        let address = if choice.repo.is_none() { origin::address(dir)? } else { String::new() };
        let aws = aws_config::load_defaults(BehaviorVersion::latest()).await;
        let region = aws.region().context("no AWS region is set; set AWS_REGION or AWS_PROFILE")?;
        let name = &choice.installation;
        let client = aws_sdk_cloudformation::Client::new(&aws);
        let stack = match client.describe_stacks().stack_name(name).send().await {
            Ok(described) => described.stacks.into_iter().flatten().next(),
            Err(error) if error.message().is_some_and(|m| m.contains("does not exist")) => None,
            Err(error) => {
                let doing = format!("cannot read the stack {name}; check your AWS settings");
                return Err(anyhow!(error).context(doing));
            }
        };
        let advice = "name the installation with --installation, or choose another AWS profile";
        let stack =
            stack.with_context(|| format!("there is no stack {name} in {region}; {advice}"))?;
        let output = |key: &str| {
            let output = stack.outputs().iter().find(|output| output.output_key() == Some(key));
            let value = output.and_then(|output| output.output_value.clone());
            value.with_context(|| format!("the stack {name} has no output {key}; {advice}"))
        };
        // An older installation names only the first.
        let applies = output("AppliesQueueUrl").ok().map(|url| (Lane::Applies, url));
        let queues = [(Lane::Events, output("EventsQueueUrl")?)].into_iter().chain(applies);
        let bucket = output("BucketName")?;
        let platform = Platform {
            table: Arc::new(DynamoTable::new(&aws, output("TableName")?)),
            objects: Arc::new(S3Objects::new(&aws, &bucket)),
            queue: Arc::new(SqsQueue::new(&aws, queues)),
            clock: Arc::new(SystemClock),
        };

        let repo = match choice.repo.clone() {
            Some(repo) => repo,
            None => origin::repo(&address, parameter(&stack, "ForgeUrl"))?,
        };
        let served = parameter(&stack, "Repositories");
        ensure!(
            Served::parse(served).includes(&repo),
            "the installation {name} does not serve {repo}; its parameter Repositories is `{served}`"
        );
        let account = stack.stack_id().and_then(|arn| arn.split(':').nth(4)).unwrap_or_default();
        let home = Home { account: account.to_owned(), region: region.to_string() };
        Ok(Self { platform, repo, aws, bucket, home })
    }

    /// The ARN of whoever runs the command, for the history.
    pub(crate) async fn caller(&self) -> Result<String> {
        let identity = aws_sdk_sts::Client::new(&self.aws).get_caller_identity().send().await;
        let identity = identity.context("cannot tell who you are; check your AWS settings")?;
        identity.arn.context("AWS did not say who you are; check your AWS settings")
    }

    /// The repository's branches that have had a config: at least one.
    pub(crate) async fn branches(&self) -> Result<Vec<BranchStatus>> {
        let branches = operator::status(&self.platform, &self.repo).await?;
        ensure!(
            !branches.is_empty(),
            "the installation has seen no config in {}; push a stackhook.yaml to its default branch",
            self.repo
        );
        Ok(branches)
    }
}

fn parameter<'a>(stack: &'a Stack, key: &str) -> &'a str {
    let parameter = stack.parameters().iter().find(|it| it.parameter_key() == Some(key));
    parameter.and_then(|parameter| parameter.parameter_value()).unwrap_or_default()
}
