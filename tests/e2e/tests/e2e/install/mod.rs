//! From a release to a first plan: `make dist`, `stackhook connect` and `stackhook doctor`.

mod from_git;
mod slow_tools;

use std::process::{Output, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{Author, CliOutput, ForgeKind, Repo, Reviewer, World};
use tokio::io::AsyncWriteExt as _;
use tokio::process::Command;

/// Runs `command` with `input` on its standard input.
async fn fed(mut command: Command, input: &str) -> Result<CliOutput> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    // It may end without reading.
    _ = child.stdin.take().context("no input")?.write_all(input.as_bytes()).await;
    let Output { status, stdout, stderr } = child.wait_with_output().await?;
    let text = |bytes| String::from_utf8(bytes);
    Ok(CliOutput { code: status.code(), stdout: text(stdout)?, stderr: text(stderr)? })
}

fn stackhook(repo: &Repo, words: &str) -> Command {
    let mut command = repo.world().command();
    command.current_dir(repo.work_tree()).args(words.split(' '));
    command
}

/// The command, run by someone who also has the forge's administrator's token.
fn as_admin(repo: &Repo, words: &str) -> Command {
    let mut command = stackhook(repo, words);
    command.env("STACKHOOK_ADMIN_TOKEN", &repo.world().forge().tokens.admin);
    command
}

/// What `stackhook doctor --json` printed.
#[derive(Debug)]
struct Diagnosis(Vec<Value>);

impl Diagnosis {
    async fn of(mut doctor: Command) -> Result<Self> {
        doctor.arg("--json");
        let output = fed(doctor, "").await?;
        let found = Self(serde_json::from_value(output.json()?)?);
        assert_eq!(output.code, Some(i32::from(!found.named("fault").is_empty())), "{output:#?}");
        Ok(found)
    }

    /// The checks in `state`, each with its subject.
    fn named(&self, state: &str) -> Vec<String> {
        self.0.iter().filter(|finding| finding["state"] == state).map(name).collect()
    }

    /// Asserts that `check` has a fault, whose detail and fix together have all of `words`.
    #[track_caller]
    fn has(&self, check: &str, words: &[&str]) {
        let faults = self.0.iter().filter(|it| name(it) == check && it["state"] == "fault");
        let text: String = faults.map(|it| format!("{} {}", it["detail"], it["fix"])).collect();
        assert!(words.iter().all(|word| text.contains(word)), "{check} lacks {words:?}: {self:#?}");
    }
}

fn name(finding: &Value) -> String {
    let parts = ["check", "subject"].into_iter().filter_map(|key| finding[key].as_str());
    parts.collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn doctor_has_the_workers_try_each_targets_roles() -> Result<()> {
    let world = World::shared_on(ForgeKind::Github).await?;
    let (repo, bare) = (world.repository("fleet-doctor").await?, World::unused_account());
    let config = format!(
        "version: 1\ntargets: {{ home: {{}}, far: {{ account: '{bare}' }} }}\nstacks: {{}}\n"
    );
    repo.write(&repo.work_tree(), &[("stackhook.yaml", &config)])?;

    let found = Diagnosis::of(as_admin(&repo, "doctor")).await?;

    for role in ["plan", "apply"] {
        let arn = format!("arn:aws:iam::{bare}:role/stackhook/stackhook/{role}/");
        found.has(&format!("{role}_role {bare}"), &["for far", "target.yaml", &arn]);
    }
    let good = found.named("ok");
    for check in ["token", "webhook", "hook", "forge", "queue applies", "plan_role 000000000000"] {
        assert!(good.iter().any(|name| name == check), "{check}: {found:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn an_atlantis_comment_comes_through_the_webhook_and_applies() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("atlantis").await?;
    let config = format!("{CONFIG}atlantis_comments: true\n");
    let request = repo.propose(&[("stackhook.yaml", &config), ("queue.yaml", &queue(30))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;

    let refusal = request.ask(Author, "atlantis apply -d queue").await?.body;
    assert!(refusal.starts_with("Refused: no Terraform stack matches `-d queue`"), "{refusal}");
    let answer = request.ask(Author, "atlantis apply -p queue").await?.body;

    assert!(answer.starts_with("Applying `queue`."), "{answer}");
    request.comment_with("applied before the merge").await?;
    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 30);
    Ok(())
}
