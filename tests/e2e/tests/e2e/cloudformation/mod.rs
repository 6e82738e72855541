//! CloudFormation stacks, from pushes and comments. Only [`steps`] and [`drift`] drive the engine
//! by itself.

mod accounts;
mod drift;
mod faults;
mod options;
mod packaging;
mod plans;
mod rig;
mod secrets;
mod states;
mod steps;

use anyhow::Result;
use stackhook_world::aws::{CallFilter, Mark, StackRules};
use stackhook_world::harness::{APPLY, Files, PLAN, Repo, Request, State, World};

const YAML: &str = "stackhook.yaml";
const TEMPLATE: &str = "app.yaml";

/// One stack `app`, with more `lines` under `cloudformation`.
fn config(lines: &[&str]) -> String {
    let more: String = lines.iter().map(|line| format!("      {line}\n")).collect();
    let template = if more.contains(" template: ") { "" } else { "      template: app.yaml\n" };
    format!(
        "version: 1\nstacks:\n  app:\n    cloudformation:\n      name: $REPO-app\n{template}{more}"
    )
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "did not expect `{part}` in:\n{text}");
    }
}

/// A repository with the stack of [`config`].
struct App {
    world: World,
    repo: Repo,
    /// The stack's physical name.
    stack: String,
}

impl App {
    async fn new(purpose: &str) -> Result<Self> {
        Self::on(World::quick().await?, purpose).await
    }

    async fn on(world: World, purpose: &str) -> Result<Self> {
        let repo = world.repository(purpose).await?;
        Ok(Self { stack: repo.stack("app"), world, repo })
    }

    async fn deployed(purpose: &str, lines: &[&str], template: &str) -> Result<Self> {
        let app = Self::new(purpose).await?;
        app.repo.deploy(&[(YAML, &config(lines)), (TEMPLATE, template)]).await?;
        Ok(app)
    }

    /// Opens a request whose plan succeeds, and returns its comment too.
    async fn plan(&self, files: Files<'_>) -> Result<(Request, String)> {
        let request = self.repo.propose(files).await?;
        request.planned().await?;
        let comment = report(&request).await?;
        Ok((request, comment))
    }

    /// The comment on a request whose plan fails.
    async fn refusal(&self, files: Files<'_>) -> Result<String> {
        let request = self.repo.propose(files).await?;
        request.status_ends(PLAN, State::Failure).await?;
        let comment = report(&request).await?;
        request.close().await?;
        Ok(comment)
    }

    /// Merges, and returns the comment once the apply has ended in `state`.
    async fn merge(&self, request: &Request, state: State) -> Result<String> {
        self.repo.status_ends(&request.merge().await?, APPLY, state).await?;
        report(request).await
    }

    /// Plans, merges and applies, and returns the plan's comment.
    async fn change(&self, files: Files<'_>) -> Result<String> {
        let (request, plan) = self.plan(files).await?;
        self.merge(&request, State::Success).await?;
        Ok(plan)
    }

    /// Plans and merges, and returns the comment on the apply's failure.
    async fn failure(&self, files: Files<'_>) -> Result<String> {
        self.merge(&self.plan(files).await?.0, State::Failure).await
    }

    /// Scans for drift, and returns the issue once it has `text`.
    async fn drift(&self, text: &str) -> Result<String> {
        self.repo.cli(&["drift"]).await?;
        Ok(self.repo.issue_with(text).await?.body)
    }

    async fn status(&self) -> Result<String> {
        self.world.stack_status(&self.stack).await
    }

    async fn wait_for_status(&self, status: &str) -> Result<()> {
        self.repo.wait_until(status, || async { Ok(self.status().await? == status) }).await
    }

    async fn behave(&self, rules: StackRules) -> Result<()> {
        self.world.proxy()?.set_rules(&self.stack, rules).await
    }

    async fn assert_no_change_set(&self) -> Result<()> {
        let listed = self.world.cloudformation().list_change_sets().stack_name(&self.stack);
        assert_eq!(listed.send().await?.summaries(), []);
        Ok(())
    }

    /// The value of the Parameter Store entry `/$REPO/NAME`.
    async fn setting(&self, name: &str) -> Result<String> {
        let name = format!("/{}/{name}", self.repo.name());
        let found = self.world.ssm().get_parameter().name(name).send().await?.parameter;
        Ok(found.and_then(|parameter| parameter.value).unwrap_or_default())
    }
}

/// The report on a request. It is written before the status that ends its run.
async fn report(request: &Request) -> Result<String> {
    Ok(request.comment_with("<!-- stackhook").await?.body)
}

/// A resource that puts `value` in the Parameter Store entry `/$REPO/NAME`.
fn setting(name: &str, value: &str) -> String {
    format!(
        "  {name}:\n    Type: AWS::SSM::Parameter\n    Properties:\n      Name: /$REPO/{name}\n      \
         Type: String\n      Value: {value}\n"
    )
}
