//! Finds the installation, and the repository as it knows it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use stackhook_domain::ids::Repo;
use stackhook_domain::report::Voice;
use stackhook_domain::workspace::Home;
use stackhook_driver::Platform;
use stackhook_driver::operator::{self, BranchStatus};

use crate::installed::Installed;
use crate::origin;

/// Which installation, and which of its repositories.
#[derive(clap::Args)]
pub(crate) struct Choice {
    /// The installation's CloudFormation stack, or its InstallationName
    #[arg(long, value_name = "NAME", env = "STACKHOOK_INSTALLATION", default_value = "stackhook")]
    pub(crate) installation: String,
    /// The repository's path on its forge [default: that of the remote `origin`]
    #[arg(long, value_name = "OWNER/NAME", value_parser = repo_path)]
    pub(crate) repo: Option<Repo>,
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
    /// For what it tells people to comment.
    pub(crate) voice: Voice,
}

/// Runs a verb that calls AWS.
pub(crate) fn block_on<T>(verb: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(verb)
}

impl Installation {
    pub(crate) async fn find(dir: &Path, choice: &Choice) -> Result<Self> {
        let address = if choice.repo.is_none() { origin::address(dir)? } else { String::new() };
        let installed = Installed::find(&choice.installation).await?;
        let (platform, bucket) = (installed.platform()?, installed.output("BucketName")?);
        let repo = match choice.repo.clone() {
            Some(repo) => repo,
            None => origin::repo(&address, installed.parameter("ForgeUrl"))?,
        };
        installed.ensure_serves(&repo)?;
        let voice = installed.name().into();
        let Installed { aws, home, .. } = installed;
        Ok(Self { platform, repo, aws, bucket, home, voice })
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
