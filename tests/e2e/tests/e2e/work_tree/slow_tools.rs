//! Jobs on the user's machine, and the longer stories with an installation.

use std::path::PathBuf;

use stackhook_world::tools::Tool;
use tempfile::TempDir;

use super::installed::{deployed, status_where};
use super::*;
use crate::terraform::kit::{Gate, make_bucket, objects};

const MIXED: &str = "\
version: 1
stacks:
  data:
    terraform: { name: $REPO-data, tool: opentofu, dir: data }
  queue:
    cloudformation:
      name: $REPO-queue
      template: queue.yaml
      parameters: { Timeout: '${{ stacks.data.outputs.timeout }}' }
";
const TEMPLATE: &str = "\
Parameters: { Timeout: { Type: Number } }
Resources:
  Queue: { Type: AWS::SQS::Queue, Properties: { VisibilityTimeout: !Ref Timeout } }
";
const MODULE: &str = r#"
resource "terraform_data" "it" { input = "41" }
output "timeout" { value = terraform_data.it.output }
"#;

/// A home folder with a copy of the command, and nothing else of stackhook's.
struct Machine(TempDir);

impl Machine {
    async fn new(repo: &Repo) -> Result<Self> {
        let machine = Self(TempDir::new()?);
        // While this process had it open for writing, another test's child could keep it busy.
        Command::new("cp")
            .arg(&repo.world().description().cli)
            .arg(machine.program())
            .status()
            .await?;
        Ok(machine)
    }

    fn program(&self) -> PathBuf {
        self.0.path().join("stackhook")
    }

    fn start(&self, repo: &Repo, arguments: &[&str]) -> Result<Child> {
        let tools = Tool::OpenTofu.program("tofu")?.with_file_name("");
        let path = format!("{}:{}", tools.display(), std::env::var("PATH")?);
        let mut command = in_clone(repo, self.program());
        Ok(command.env("HOME", self.0.path()).env("PATH", path).args(arguments).spawn()?)
    }

    async fn run(&self, repo: &Repo, arguments: &[&str]) -> Result<CliOutput> {
        Ok(ended(self.start(repo, arguments)?.wait_with_output().await?))
    }
}

#[tokio::test]
async fn a_copy_of_the_command_runs_opentofu_and_never_loses_its_state() -> Result<()> {
    let files = [("stackhook.yaml", MIXED), ("queue.yaml", TEMPLATE), ("data/main.tf", MODULE)];
    let repo = unpushed("tofu", &files).await?;
    let (world, machine, bucket) = (repo.world(), Machine::new(&repo).await?, repo.stack("state"));
    let run =
        async |words: &[&str]| machine.run(&repo, &[words, &["--bucket", &bucket]].concat()).await;
    assert_ends(
        &machine.run(&repo, &["apply", "--yes"]).await?,
        1,
        &["--bucket", "queue: skipped"],
    );
    assert_ends(&run(&["plan"]).await?, 1, &["cannot use the bucket"]);

    make_bucket(world, &bucket).await?;
    assert_ends(&run(&["apply", "--yes"]).await?, 0, &["Applied: 2 instances"]);
    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 41);
    assert_ends(&run(&["plan", "--detailed-exitcode"]).await?, 0, &["No changes"]);
    let renamed = run(&["apply", "--yes", "--repo", "acme/renamed"]).await?;
    assert_ends(&renamed, 1, &[&format!("--repo {}", repo.path())]);

    let gate = Gate::new()?;
    let more = format!(
        "{MODULE}resource \"terraform_data\" \"first\" {{}}
         resource \"terraform_data\" \"slow\" {{
           input = terraform_data.first.id
           provisioner \"local-exec\" {{ command = \"{}\" }}
         }}\n",
        gate.command()
    );
    edit(&repo, &[("data/main.tf", &more)])?;
    let child = machine.start(&repo, &["apply", "--yes", "data", "--bucket", &bucket])?;
    gate.reached(&repo).await?;
    assert_ends(&signal(child, "INT").await?, 130, &["data: cancelled"]);
    let states = objects(world, &bucket, "state/").await?;
    assert!(states.values().any(|state| state.contains("\"first\"")), "{states:?}");
    gate.open()?;
    assert_ends(&run(&["apply", "--yes", "data"]).await?, 0, &["Applied: 1 instance"]);
    Ok(())
}

#[tokio::test]
async fn a_build_runs_here_and_a_secret_stays_masked() -> Result<()> {
    let config = "\
version: 1
stacks:
  queue:
    watch: [source.yaml]
    build: { run: cp source.yaml queue.yaml, outputs: [queue.yaml] }
    cloudformation:
      name: $REPO-queue
      template: queue.yaml
      parameters: { Key: '${{ secrets.ssm./stackhook/secrets/$REPO }}' }
";
    let source = "\
Parameters: { Key: { Type: String, NoEcho: true } }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties: { VisibilityTimeout: 33, Tags: [{ Key: key, Value: !Ref Key }] }
";
    let repo = unpushed("built", &[("stackhook.yaml", config), ("source.yaml", source)]).await?;
    crate::terraform::kit::put_secret(repo.world(), repo.name(), "never-to-be-seen").await?;
    let machine = Machine::new(&repo).await?;
    for words in [&["plan", "--json"][..], &["apply", "--yes"]] {
        let output = machine.run(&repo, words).await?;
        assert_ends(&output, 0, &["Queue"]);
        assert!(!format!("{output:?}").contains("never-to-be-seen"), "{output:?}");
    }
    assert_eq!(repo.world().queue_timeout(&repo.stack("queue")).await?, 33);
    assert!(!repo.work_tree().join("queue.yaml").exists());
    Ok(())
}

#[tokio::test]
async fn the_default_branchs_policy_judges_a_work_tree_that_has_dropped_it() -> Result<()> {
    let config = format!("{CONFIG}policies:\n  short: {{ rego: policy, mode: enforce }}\n");
    let rego = "package main\n\
                deny contains \"too patient\" if input.Resources.Queue.Properties.VisibilityTimeout > 35\n";
    let files =
        [("stackhook.yaml", &*config), ("queue.yaml", &queue(30)), ("policy/short.rego", rego)];
    let repo = deployed("judged", &files).await?;
    edit(&repo, &[("queue.yaml", &queue(40))])?;
    assert_ends(&repo.cli(&["apply", "--yes", "--no-installation"]).await?, 1, &["too patient"]);
    edit(&repo, &[("stackhook.yaml", CONFIG)])?;
    assert_ends(&repo.cli(&["apply", "--yes"]).await?, 1, &["too patient", "nothing was applied"]);
    assert_eq!(repo.world().queue_timeout(&repo.stack("queue")).await?, 30);
    Ok(())
}

#[tokio::test]
async fn neither_ctrl_c_nor_a_kill_leaves_an_installations_lock() -> Result<()> {
    let repo =
        deployed("killed", &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let (proxy, stack) = (repo.world().proxy()?, repo.stack("queue"));
    let under_way = async || {
        proxy.set_rules(repo.name(), StackRules { hold: true, ..StackRules::default() }).await?;
        let child = start(&repo, &["apply", "--yes"])?;
        until_status(&repo, "queue", "UPDATE_IN_PROGRESS").await.map(|()| child)
    };
    edit(&repo, &[("queue.yaml", &queue(40))])?;
    assert_ends(&signal(under_way().await?, "INT").await?, 130, &["queue: cancelled"]);
    status_where(&repo, |row| row["state"] == "applied" && row["locked"] == false).await?;
    assert_eq!(repo.world().queue_timeout(&stack).await?, 30);

    signal(under_way().await?, "KILL").await?;
    proxy.release(repo.name()).await?;
    status_where(&repo, |row| row["pin"]["work_tree"] == true && row["locked"] == false).await?;
    assert_eq!(repo.world().queue_timeout(&stack).await?, 40);
    Ok(())
}
