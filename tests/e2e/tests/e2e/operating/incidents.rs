//! A heal, a rollback and a freeze. The simulation's scenarios have their permutations.

use anyhow::Result;
use serde_json::Value;
use stackhook_world::harness::samples::{CONFIG, queue};
use stackhook_world::harness::{Author, MAIN, Repo, World};

async fn timeout(repo: &Repo) -> Result<u32> {
    repo.world().queue_timeout(&repo.stack("queue")).await
}

/// The one instance's row of `stackhook status`, once `wanted` holds for it.
async fn status_where(repo: &Repo, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
    let probe = || async {
        let row = repo.cli(&["status", "--json"]).await?.json()?[0].take();
        Ok(wanted(&row).then_some(row))
    };
    repo.wait_for("the instance's status", probe).await
}

/// The kinds of the history's entries, oldest first.
async fn history(repo: &Repo) -> Result<Vec<String>> {
    let entries = repo.cli(&["history", "--json"]).await?.json()?;
    let kinds = entries.as_array().into_iter().flatten().filter_map(|it| it["kind"].as_str());
    Ok(kinds.rev().map(str::to_owned).collect())
}

#[tokio::test]
async fn drift_is_healed_and_put_on_record() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("heal").await?;
    let config = format!("{CONFIG}rules: [{{ drift: heal }}]\n");
    repo.deploy(&[("stackhook.yaml", &config), ("queue.yaml", &queue(30))]).await?;
    status_where(&repo, |row| row["state"] == "applied").await?;

    world.set_queue_timeout(&repo.stack("queue"), 77).await?;
    let printed = repo.cli(&["drift"]).await?.succeeded()?;
    assert_eq!(printed, "Checked 1 instance: no drift left, 1 healed.\n");
    assert_eq!(timeout(&repo).await?, 30);
    assert!(repo.issues().await?.is_empty());

    assert!(repo.cli(&["redeploy", "queue"]).await?.succeeded()?.contains("applied"));
    assert_eq!(history(&repo).await?, ["apply", "heal", "redeploy"]);
    Ok(())
}

#[tokio::test]
async fn a_rollback_is_planned_first_and_pinned_until_a_commit_changes_the_stack() -> Result<()> {
    let repo = World::quick().await?.repository("rollback").await?;
    let good = repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    repo.deploy(&[("queue.yaml", &queue(60))]).await?;

    let unconfirmed = repo.cli(&["rollback", "queue"]).await?;
    assert!(unconfirmed.stdout.contains("60 → 30"), "{unconfirmed:?}");
    assert_eq!((unconfirmed.code, timeout(&repo).await?), (Some(1), 60));

    repo.cli(&["rollback", "queue", "--yes", "--reason", "too slow"]).await?.succeeded()?;
    assert_eq!(timeout(&repo).await?, 30);
    let pin = &status_where(&repo, |row| row["state"] == "applied").await?["pin"];
    assert_eq!([&pin["commit"], &pin["reason"]], [good.as_str(), "too slow"]);

    let fix = repo.propose(&[("queue.yaml", &queue(45))]).await?;
    fix.comment_with("It is pinned by a rollback").await?;
    repo.applied(&fix.merge().await?).await?;
    status_where(&repo, |row| row["pin"].is_null()).await?;
    assert_eq!(timeout(&repo).await?, 45);

    fix.say(Author, "stackhook rollback").await?;
    fix.comment_with("rolled back, and pinned").await?;
    assert_eq!(timeout(&repo).await?, 30);
    assert_eq!(history(&repo).await?, ["apply", "apply", "rollback", "apply", "rollback"]);
    Ok(())
}

#[tokio::test]
async fn a_freeze_lets_only_an_emergency_through_until_the_thaw() -> Result<()> {
    let repo = World::quick().await?.repository("freeze").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let typo = repo.cli(&["freeze", "qeue", "--reason", "outage"]).await?;
    assert!(typo.code == Some(1) && typo.stderr.contains("did you mean `queue`?"), "{typo:?}");
    repo.cli(&["freeze", "--reason", "outage"]).await?.succeeded()?;

    let hotfix = repo.propose(&[("queue.yaml", &queue(60))]).await?;
    let merge = hotfix.merge().await?;
    hotfix.comment_with("waits for the freeze to end: `outage`").await?;
    assert_eq!(timeout(&repo).await?, 30);
    hotfix.say(Author, "stackhook apply --emergency it fixes the outage").await?;
    repo.applied(&merge).await?;

    let later = repo.push(MAIN, &[("queue.yaml", &queue(90))]).await?;
    let waits = |row: &Value| row["detail"].as_str().is_some_and(|it| it.contains("freeze"));
    assert_eq!(status_where(&repo, waits).await?["freeze"]["reason"], "outage");
    assert_eq!(timeout(&repo).await?, 60);
    repo.cli(&["thaw"]).await?.succeeded()?;
    repo.applied(&later).await?;
    assert_eq!(timeout(&repo).await?, 90);
    assert_eq!(history(&repo).await?, ["apply", "freeze", "emergency", "thaw", "apply"]);
    Ok(())
}
