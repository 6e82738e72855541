//! `stackhook plan` and `stackhook apply`, from a work tree.

mod installed;
mod slow_tools;

use std::process::{Output, Stdio};

use anyhow::{Context, Result};
use stackhook_world::aws::{CallFilter, StackRules};
use stackhook_world::harness::samples::{CONFIG, TOO_LONG, queue};
use stackhook_world::harness::{CliOutput, Files, Repo, World, tenants};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::terraform::kit::assert_has;

/// Gives the command in its arguments a terminal.
const TERMINAL: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/// A clone with these files, none of them pushed, so the installation does not know it.
async fn unpushed(purpose: &str, files: Files<'_>) -> Result<Repo> {
    let repo = World::quick().await?.repository(purpose).await?;
    edit(&repo, files)?;
    Ok(repo)
}

fn edit(repo: &Repo, files: Files<'_>) -> Result<()> {
    repo.write(&repo.work_tree(), files)
}

#[track_caller]
fn assert_ends(output: &CliOutput, code: i32, parts: &[&str]) {
    assert_eq!(output.code, Some(code), "{output:#?}");
    assert_has(&format!("{}{}", output.stdout, output.stderr), parts);
}

fn ended(Output { status, stdout, stderr }: Output) -> CliOutput {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    CliOutput { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
}

/// `program` in the clone, with the environment that the command has in tests.
fn in_clone(repo: &Repo, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let (usual, mut command) = (repo.world().command(), Command::new(program));
    let variables = usual.as_std().get_envs().filter_map(|(name, value)| Some((name, value?)));
    command.env_clear().envs(variables).current_dir(repo.work_tree()).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn start(repo: &Repo, arguments: &[&str]) -> Result<Child> {
    Ok(in_clone(repo, &repo.world().description().cli).args(arguments).spawn()?)
}

async fn signal(child: Child, name: &str) -> Result<CliOutput> {
    let id = child.id().context("it has ended")?.to_string();
    Command::new("sh").args(["-c", "kill -s $0 $1", name, &id]).status().await?;
    Ok(ended(child.wait_with_output().await?))
}

async fn until_status(repo: &Repo, stack: &str, status: &str) -> Result<()> {
    let probe = || async { Ok(repo.world().stack_status(&repo.stack(stack)).await? == status) };
    repo.wait_until(status, probe).await
}

/// Runs `stackhook apply` on a terminal. At the question, it awaits `meanwhile` and answers.
async fn answer(
    repo: &Repo,
    meanwhile: impl Future<Output = Result<()>>,
    word: &str,
) -> Result<CliOutput> {
    let mut python = in_clone(repo, "python3");
    python.args(["-c", TERMINAL]).arg(&repo.world().description().cli).arg("apply");
    let mut child = python.env("TERM", "xterm").stdin(Stdio::piped()).spawn()?;
    let (mut keys, mut screen) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains("[y/N]") {
        let read = screen.read_buf(&mut seen).await?;
        anyhow::ensure!(read > 0, "no question in {}", String::from_utf8_lossy(&seen));
    }
    meanwhile.await?;
    keys.write_all(format!("{word}\n").as_bytes()).await?;
    screen.read_to_end(&mut seen).await?;
    Ok(ended(Output { status: child.wait().await?, stdout: seen, stderr: Vec::new() }))
}

#[tokio::test]
async fn with_no_installation_outputs_flow_and_one_named_stack_costs_few_calls() -> Result<()> {
    let repo = unpushed("alone", &[]).await?;
    let (world, tenant) = (repo.world(), repo.stack(&tenants::name(1)));
    tenants::write(&repo.work_tree(), repo.name(), 2)?;
    assert_ends(&repo.cli(&["apply"]).await?, 1, &["no terminal", "--yes"]);
    assert_ends(&repo.cli(&["plan", "tenant/t0001"]).await?, 1, &["output Delay of shared"]);
    let plan = repo.cli(&["plan", "--detailed-exitcode"]).await?;
    assert_ends(&plan, 2, &["+ create", "Plan: 3 instances (5 creates)"]);
    assert!(!plan.stdout.contains('\u{1b}') && world.stack(&tenant).await?.is_none());

    assert_ends(&repo.cli(&["apply", "--yes"]).await?, 0, &["Applied: 3 instances"]);
    assert_ends(&repo.cli(&["plan", "--detailed-exitcode"]).await?, 0, &["No changes"]);

    let (path, content) = tenants::file(1, 77);
    edit(&repo, &[(&path, &content)])?;
    let since = world.proxy()?.mark().await?;
    let rows = repo.cli(&["apply", "--yes", "--json", "tenant/t0001"]).await?.json()?;
    assert_eq!([&rows[0]["state"], &rows[0]["physical_name"]], ["applied", &tenant], "{rows}");
    let calls = world.proxy()?.counts(CallFilter::stacks(repo.name()).since(since)).await?;
    let made = calls.iter().filter(|(action, _)| action.contains("CreateChangeSet"));
    assert_eq!(made.map(|(_, count)| count).sum::<usize>(), 1, "{calls:?}");
    assert_eq!(world.queue_timeout(&tenant).await?, 77);

    let (path, content) = tenants::file(1, TOO_LONG as usize);
    edit(&repo, &[(&path, &content)])?;
    assert_ends(&repo.cli(&["apply", "--yes"]).await?, 1, &["tenant/t0001: failed", "1 failed"]);
    assert_eq!(world.queue_timeout(&tenant).await?, 77);
    Ok(())
}

#[tokio::test]
async fn it_asks_and_then_does_no_more_than_it_showed() -> Result<()> {
    let repo = unpushed("asks", &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let (world, stack) = (repo.world(), repo.stack("queue"));
    let declined = answer(&repo, async { Ok(()) }, "no").await?;
    assert_ends(&declined, 1, &["\u{1b}[32m+ create", "Apply 1 instance?", "nothing was applied"]);
    assert!(world.stack(&stack).await?.is_none());
    assert_ends(&answer(&repo, async { Ok(()) }, "yes").await?, 0, &["Applied: 1 instance"]);

    // Someone adds a resource after the plan, which the apply would now remove.
    let more = queue(30).replace("Outputs:", "  More: { Type: AWS::SQS::Queue }\nOutputs:");
    let colleague = async {
        edit(&repo, &[("queue.yaml", &more)])?;
        repo.cli(&["apply", "--yes"]).await?.succeeded().map(drop)
    };
    edit(&repo, &[("queue.yaml", &queue(40))])?;
    assert_ends(&answer(&repo, colleague, "y").await?, 1, &["more than its plan showed"]);
    assert_eq!(world.queue_timeout(&stack).await?, 30);
    Ok(())
}

#[tokio::test]
async fn ctrl_c_leaves_no_change_set_and_no_scratch_stack() -> Result<()> {
    let repo = unpushed("stop", &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let (world, proxy, stack) = (repo.world(), repo.world().proxy()?, repo.stack("queue"));
    let interrupt = async |arguments: &[&str]| {
        let slow = StackRules { pending_reads: 1000, ..StackRules::default() };
        let made = CallFilter::service("cloudformation").containing(repo.name());
        let made = made.action("CreateChangeSet").since(proxy.mark().await?);
        proxy.set_rules(repo.name(), slow).await?;
        let child = start(&repo, arguments)?;
        repo.wait_until("a change set", || async { Ok(proxy.count(made.clone()).await? > 0) })
            .await?;
        assert_ends(&signal(child, "INT").await?, 130, &["cleaning up"]);
        proxy.set_rules(repo.name(), StackRules::default()).await
    };
    interrupt(&["apply", "--yes"]).await?;
    assert!(world.stack(&stack).await?.is_none());

    repo.cli(&["apply", "--yes"]).await?.succeeded()?;
    edit(&repo, &[("queue.yaml", &queue(40))])?;
    interrupt(&["plan"]).await?;
    let left = world.cloudformation().list_change_sets().stack_name(&stack).send().await?;
    assert_eq!(left.summaries(), []);

    proxy.set_rules(repo.name(), StackRules { hold: true, ..StackRules::default() }).await?;
    let child = start(&repo, &["apply", "--yes"])?;
    until_status(&repo, "queue", "UPDATE_IN_PROGRESS").await?;
    assert_ends(&signal(child, "INT").await?, 130, &["queue: cancelled"]);
    assert_eq!(world.queue_timeout(&stack).await?, 30);
    Ok(())
}

#[tokio::test]
async fn wrong_usage_is_not_taken_for_changes_and_shells_get_completions() -> Result<()> {
    let repo = unpushed("usage", &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    assert_ends(&repo.cli(&["plan", "--detailed-exitcode", "--jsn"]).await?, 1, &["--json"]);
    assert_ends(&repo.cli(&["plan", "queu"]).await?, 1, &["did you mean `queue`"]);
    assert_ends(
        &repo.cli(&["plan", "--installation", "other"]).await?,
        1,
        &["no installation other"],
    );
    assert_ends(&repo.cli(&["apply", "--help"]).await?, 0, &["Examples:", "stackhook apply --yes"]);
    for shell in ["bash", "zsh", "fish"] {
        assert_ends(&repo.cli(&["completions", shell]).await?, 0, &["detailed-exitcode"]);
    }
    Ok(())
}
