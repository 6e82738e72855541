//! Applying before the merge.

use reqwest::Method;
use serde_json::json;
use stackhook_world::harness::{Admin, ForgeKind, MAIN, PLAN};

use super::*;

#[tokio::test]
async fn a_hold_refuses_other_requests_and_makes_the_branch_wait_until_it_ends() -> Result<()> {
    let repo = deployed("hold", CONFIG).await?;
    let holder = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    apply_early(&holder).await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);

    let other = repo.propose(&[("queue.yaml", &queue(42))]).await?;
    other.planned().await?;
    other.approve(Reviewer).await?;
    let refusal = other.ask(Author, "stackhook apply").await?.body;
    assert_has(&refusal, &["Refused", "held by", &holder.number.to_string()]);

    let commit = other.merge().await?;
    waits(&repo, &commit, "hold").await?;
    other.comment_with("waits for the hold").await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);

    assert_has(&holder.ask(Author, "stackhook unlock").await?.body, &["Unlocked"]);
    repo.applied(&commit).await?;
    assert_eq!(timeout(&repo, "queue").await?, 42);
    Ok(())
}

#[tokio::test]
async fn a_merge_ends_the_hold_without_applying_again() -> Result<()> {
    let repo = deployed("hold-merge", CONFIG).await?;
    let since = mark(&repo).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    apply_early(&request).await?;

    repo.applied(&request.merge().await?).await?;
    assert_has(&request.comment_with("### Applied").await?.body, &["30 → 41"]);
    assert_eq!(executions(&repo, "queue", since).await?, 1);
    repo.deploy(&[("queue.yaml", &queue(42))]).await?;
    assert_eq!(timeout(&repo, "queue").await?, 42);
    Ok(())
}

#[tokio::test]
async fn taking_the_change_back_or_closing_returns_to_the_branch() -> Result<()> {
    let repo = deployed("take-back", CONFIG).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    apply_early(&request).await?;

    request.push(&[("queue.yaml", &queue(30))]).await?;
    request.planned().await?;
    becomes(&repo, "queue", 30).await?;
    request.comment_with("41 → 30").await?;

    request.push(&[("queue.yaml", &queue(42))]).await?;
    apply_early(&request).await?;
    assert_eq!(timeout(&repo, "queue").await?, 42);
    request.close().await?;
    becomes(&repo, "queue", 30).await
}

#[tokio::test]
async fn a_waiter_is_told_who_is_ahead_and_starts_by_itself() -> Result<()> {
    let repo = deployed("queueing", CONFIG).await?;
    stall(&repo).await?;
    repo.push(MAIN, &[("queue.yaml", &queue(41))]).await?;
    is_updating(&repo, "queue").await?;

    let request = repo.propose(&[("queue.yaml", &queue(42))]).await?;
    request.comment_with("queued behind an apply from `main`").await?;
    release(&repo).await?;

    request.planned().await?;
    request.comment_with("41 → 42").await.map(drop)
}

#[tokio::test]
async fn cancel_rolls_a_running_apply_back() -> Result<()> {
    let repo = deployed("cancel", CONFIG).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    stall(&repo).await?;
    request.ask(Author, "stackhook apply").await?;
    is_updating(&repo, "queue").await?;

    assert_has(&request.ask(Author, "stackhook cancel").await?.body, &["Cancelling"]);
    request.status_ends(APPLY, State::Failure).await?;
    let status = repo.world().stack_status(&repo.stack("queue")).await?;
    assert_eq!(status, "UPDATE_ROLLBACK_COMPLETE");
    assert_eq!(timeout(&repo, "queue").await?, 30);
    Ok(())
}

#[tokio::test]
async fn automerge_merges_once_all_is_applied() -> Result<()> {
    let repo = deployed("automerge", &ruled("automerge: true")).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    apply_early(&request).await?;
    repo.applied(&request.merged().await?).await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);
    Ok(())
}

#[tokio::test]
async fn an_apply_waits_for_the_checks_that_its_entry_names() -> Result<()> {
    let wait_for = "    wait_for: { checks: [build], timeout: 10m }\n";
    let repo = deployed("wait-for", &format!("{CONFIG}{wait_for}")).await?;

    let commit = repo.push(MAIN, &[("queue.yaml", &queue(41))]).await?;
    waits(&repo, &commit, "build").await?;
    assert_eq!(timeout(&repo, "queue").await?, 30);
    repo.post_status(&commit, "build", State::Success).await?;
    repo.applied(&commit).await?;

    let request = repo.propose(&[("queue.yaml", &queue(42))]).await?;
    repo.post_status(&request.head().await?, "build", State::Success).await?;
    apply_early(&request).await?;
    assert_eq!(timeout(&repo, "queue").await?, 42);
    Ok(())
}

#[tokio::test]
async fn applying_early_does_not_wait_for_our_own_required_status() -> Result<()> {
    let repo = World::shared_on(ForgeKind::Gitea).await?.repository("required").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    let protection = json!({ "rule_name": MAIN, "enable_status_check": true, "status_check_contexts": [PLAN, APPLY] });
    let path = repo.api_path("branch_protections");
    repo.world().api().call(Admin, Method::POST, &path, protection).await?;

    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    apply_early(&request).await?;
    repo.applied(&request.merge().await?).await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);
    Ok(())
}
