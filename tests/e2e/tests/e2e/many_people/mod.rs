//! Many stacks and many people, through the forge's API and git alone.

mod crowd;
mod dependencies;
mod gates;
mod holds;
mod ownership;
mod requests;
mod targets;
mod trust;

use anyhow::Result;
use stackhook_world::aws::{CallFilter, Mark, StackRules};
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{APPLY, Author, Repo, Request, Reviewer, State, Status, World};

/// A queue whose time-out is the parameter `Timeout`, which it passes on as an output.
const RELAY: &str = "\
Parameters:
  Timeout: { Type: Number }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: !Ref Timeout
Outputs:
  Timeout: { Value: !Ref Timeout }
";

/// An entry under `stacks`, physically `$REPO-NAME`, from [`RELAY`] in `relay.yaml`.
fn relay(name: &str, timeout: &str) -> String {
    format!(
        "  {name}:\n    cloudformation:\n      name: $REPO-{name}\n      template: relay.yaml\n      \
         parameters:\n        Timeout: {timeout}\n"
    )
}

/// A reference to the time-out of the entry `name`.
fn timeout_of(name: &str) -> String {
    format!("${{{{ stacks.{name}.outputs.Timeout }}}}")
}

fn stacks(entries: &[String]) -> String {
    format!("version: 1\nstacks:\n{}", entries.concat())
}

/// `first` feeds `second`, which feeds `third`.
fn chain(timeout: u32) -> String {
    stacks(&[
        relay("first", &timeout.to_string()),
        relay("second", &timeout_of("first")),
        relay("third", &timeout_of("second")),
    ])
}

/// [`CONFIG`] with one item under `rules`.
fn ruled(rule: &str) -> String {
    format!("{CONFIG}rules:\n  - {{ {rule} }}\n")
}

/// A queue with a name of its own. Another name replaces it, and loses its messages.
fn named_queue(name: &str) -> String {
    queue(30).replace("Properties:\n", &format!("Properties:\n      QueueName: $REPO-{name}\n"))
}

/// A repository with `config`, whose `queue.yaml` is live with a time-out of 30.
async fn deployed(purpose: &str, config: &str) -> Result<Repo> {
    let repo = World::quick().await?.repository(purpose).await?;
    let files = [("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30)), ("relay.yaml", RELAY)];
    if config.starts_with(CONFIG) {
        // The rules come afterwards, so that they do not hold up the first deployment.
        repo.deploy(&files).await?;
    }
    if config != CONFIG {
        repo.deploy(&[("stackhook.yaml", config), files[1], files[2]]).await?;
    }
    Ok(repo)
}

async fn timeout(repo: &Repo, stack: &str) -> Result<u32> {
    repo.world().queue_timeout(&repo.stack(stack)).await
}

async fn becomes(repo: &Repo, stack: &str, wanted: u32) -> Result<()> {
    let what = format!("{stack} to have the time-out {wanted}");
    repo.wait_until(&what, || async { Ok(timeout(repo, stack).await.ok() == Some(wanted)) }).await
}

async fn mark(repo: &Repo) -> Result<Mark> {
    repo.world().proxy()?.mark().await
}

/// How often a change set was executed on the stacks whose names start with `$REPO-stack`.
async fn executions(repo: &Repo, stack: &str, since: Mark) -> Result<usize> {
    let filter = CallFilter::stacks(repo.stack(stack)).action("ExecuteChangeSet").since(since);
    repo.world().proxy()?.count(filter).await
}

/// Keeps the repository's next deployments in progress until [`release`].
async fn stall(repo: &Repo) -> Result<()> {
    let rules = StackRules { hold: true, ..StackRules::default() };
    repo.world().proxy()?.set_rules(repo.name(), rules).await
}

async fn release(repo: &Repo) -> Result<()> {
    repo.world().proxy()?.release(repo.name()).await
}

async fn is_updating(repo: &Repo, stack: &str) -> Result<()> {
    repo.wait_until("the update to begin", || async {
        Ok(repo.world().stack_status(&repo.stack(stack)).await? == "UPDATE_IN_PROGRESS")
    })
    .await
}

/// Waits until a commit's apply is pending and its description has `text`.
async fn waits(repo: &Repo, commit: &str, text: &str) -> Result<Status> {
    let waiting =
        |status: &Status| status.state == State::Pending && status.description.contains(text);
    repo.status_where(commit, APPLY, waiting).await
}

/// Approves a request, and applies it before the merge.
async fn apply_early(request: &Request) -> Result<()> {
    request.planned().await?;
    request.approve(Reviewer).await?;
    let answer = request.ask(Author, "stackhook apply").await?.body;
    assert!(answer.starts_with("Applying"), "{answer}");
    request.status_ends(APPLY, State::Success).await.map(drop)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
