//! `stackhook status` and `stackhook drift`, against an installation.

mod incidents;

use anyhow::Result;
use serde_json::json;
use stackhook_world::harness::samples::{CONFIG, TOO_LONG, queue};
use stackhook_world::harness::{APPLY, MAIN, State, World};

#[tokio::test]
async fn status_follows_an_instance_through_success_failure_and_a_broken_config() -> Result<()> {
    let repo = World::quick().await?.repository("status").await?;
    let commit = repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;

    let status = async |state: &str| {
        // The status is posted a moment before the record that it came from is saved.
        let probe = || async {
            let rows = repo.cli(&["status", "--json"]).await?.json()?;
            Ok((rows[0]["state"] == state).then_some(rows))
        };
        repo.wait_for(state, probe).await
    };
    let rows = status("applied").await?;
    assert_eq!(rows.as_array().map(Vec::len), Some(1));
    let fields = ["name", "target", "branch", "commit", "physical_name"].map(|key| &rows[0][key]);
    assert_eq!(fields, ["queue", "default", MAIN, &commit, &repo.stack("queue")]);
    assert_eq!(rows[0]["outputs"], json!(repo.world().outputs(&repo.stack("queue")).await?));

    let failing = repo.push(MAIN, &[("queue.yaml", &queue(TOO_LONG))]).await?;
    repo.status_ends(&failing, APPLY, State::Failure).await?;
    assert_eq!(status("failed").await?[0]["commit"], commit);
    let table = repo.cli(&["status"]).await?.succeeded()?;
    assert!(table.contains(&commit[..7]) && table.contains("failed: "), "{table}");

    repo.push(MAIN, &[("stackhook.yaml", "version: 1\nstakcs: {}\n")]).await?;
    let told = || async { Ok(repo.cli(&["status"]).await?.stderr.contains("stackhook.yaml:2")) };
    repo.wait_until("the config's error", told).await
}

#[tokio::test]
async fn drift_gives_the_property_and_an_exit_code_of_its_own() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("scan").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    world.settle().await?;
    assert_eq!(repo.cli(&["drift"]).await?.succeeded()?, "Checked 1 instance: no drift.\n");

    world.set_queue_timeout(&repo.stack("queue"), 77).await?;
    let scan = repo.cli(&["drift", "--json"]).await?;
    assert_eq!(scan.code, Some(3), "{scan:?}");
    let difference = &scan.json()?[0]["differences"][0];
    assert_eq!(
        ["resource", "expected", "actual"].map(|key| &difference[key]),
        ["Queue", "30", "77"]
    );

    repo.git(&["remote", "remove", "origin"]).await?;
    let status = repo.cli(&["status", "--repo", &repo.path()]).await?.succeeded()?;
    assert!(status.contains("applied; drifted"), "{status}");
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_found_is_named_with_what_to_do() -> Result<()> {
    let repo = World::quick().await?.repository("unknown").await?;
    let refusal = async |arguments: &[&str], cause: &str| {
        for verb in ["status", "drift"] {
            let output = repo.cli(&[&[verb], arguments].concat()).await?;
            assert!(output.code == Some(1) && output.stdout.is_empty(), "{output:?}");
            assert!(output.stderr.contains(cause), "{output:?}");
        }
        anyhow::Ok(())
    };
    refusal(&[], "push a stackhook.yaml").await?;
    refusal(&["--installation", "other"], "there is no stack other").await?;
    refusal(&["--repo", "elsewhere/infra"], "does not serve elsewhere/infra").await?;
    repo.git(&["remote", "remove", "origin"]).await?;
    refusal(&[], "--repo OWNER/NAME").await
}
