//! Where the repository has an installation.

use serde_json::Value;
use stackhook_world::harness::MAIN;

use super::*;

pub(super) async fn deployed(purpose: &str, files: Files<'_>) -> Result<Repo> {
    let repo = World::quick().await?.repository(purpose).await?;
    repo.deploy(files).await?;
    status_where(&repo, |row| row["state"] == "applied").await?;
    Ok(repo)
}

pub(super) async fn status_where(repo: &Repo, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    let probe = || async {
        let rows = repo.cli(&["status", "--json"]).await?.json()?;
        Ok(Some(rows[0].clone()).filter(&holds))
    };
    repo.wait_for("the instance's status", probe).await
}

#[tokio::test]
async fn an_apply_obeys_a_freeze_goes_on_record_and_is_pinned_until_the_next_commit() -> Result<()>
{
    let repo =
        deployed("pinned", &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let (world, stack) = (repo.world(), repo.stack("queue"));
    edit(&repo, &[("queue.yaml", &queue(40))])?;
    repo.cli(&["freeze", "--reason", "sale"]).await?.succeeded()?;
    assert_ends(&repo.cli(&["apply", "--yes"]).await?, 1, &["VisibilityTimeout", "frozen: sale"]);
    repo.cli(&["thaw"]).await?.succeeded()?;

    let applied = repo.cli(&["apply", "--yes", "--reason", "a try"]).await?;
    assert_ends(&applied, 0, &["Applied: 1 instance (1 update)", "pinned"]);
    assert_eq!(world.queue_timeout(&stack).await?, 40);
    let pin = &status_where(&repo, |row| row["pin"]["work_tree"] == true).await?["pin"];
    assert_eq!(pin["reason"], "a try");
    let history = repo.cli(&["history", "queue", "--json"]).await?.json()?;
    assert_eq!(history[0]["kind"], "work_tree", "{history}");

    repo.git(&["checkout", "."]).await?;
    repo.applied(&repo.push(MAIN, &[("queue.yaml", &queue(50))]).await?).await?;
    status_where(&repo, |row| row["pin"].is_null()).await?;
    assert_eq!(world.queue_timeout(&stack).await?, 50);
    Ok(())
}

#[tokio::test]
async fn neither_the_work_tree_nor_another_repositorys_name_gets_past_a_rule() -> Result<()> {
    let ruled = format!("{CONFIG}rules: [{{ appliers: [reviewer] }}]\n");
    let repo = deployed("ruled", &[("stackhook.yaml", &ruled), ("queue.yaml", &queue(30))]).await?;
    edit(&repo, &[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(40))])?;
    assert_ends(&repo.cli(&["apply", "--yes"]).await?, 1, &["nothing was applied", "`appliers`"]);
    let as_other = repo.cli(&["apply", "--yes", "--repo", "acme/other"]).await?;
    assert_ends(&as_other, 1, &["the installation manages queue"]);
    assert_eq!(repo.world().queue_timeout(&repo.stack("queue")).await?, 30);
    Ok(())
}

#[tokio::test]
async fn a_secret_that_is_new_to_the_branch_reaches_the_apply_and_no_plan() -> Result<()> {
    let config = r#"version: 1
stacks:
  app:
    terraform:
      name: $REPO-app
      tool: opentofu
      dir: app
      setup: ['echo "key=[${KEY:-}]"']
"#;
    let module = ("app/main.tf", "resource \"terraform_data\" \"it\" {}\n");
    let repo = deployed("keyed", &[("stackhook.yaml", config), module]).await?;
    crate::terraform::kit::put_secret(repo.world(), repo.name(), "not-for-a-plan").await?;
    let env = "      env: { KEY: '${{ secrets.ssm./stackhook/secrets/$REPO }}' }\n";
    let keyed = format!("{config}{env}");
    edit(&repo, &[("stackhook.yaml", &keyed)])?;
    let plan = repo.cli(&["plan", "--detailed-exitcode"]).await?;
    assert_ends(&plan, 2, &["was made without `secrets.ssm."]);
    repo.cli(&["apply", "--yes"]).await?.succeeded()?;
    assert_ends(&repo.cli(&["logs", "app"]).await?, 0, &["key=[****]"]);

    repo.git(&["checkout", "."]).await?;
    repo.applied(&repo.push(MAIN, &[("stackhook.yaml", &keyed)]).await?).await?;
    edit(&repo, &[(module.0, &module.1.replace("{}", "{ input = 1 }"))])?;
    let plan = repo.cli(&["plan", "--detailed-exitcode"]).await?;
    assert_ends(&plan, 2, &["1 update"]);
    assert!(!plan.stdout.contains("was made without"), "{plan:#?}");
    Ok(())
}
