//! Who may have what done.

use stackhook_world::access::{ORG, TEAM};
use stackhook_world::harness::{Admin, MAIN, Reader};

use super::*;

#[tokio::test]
async fn a_request_cannot_loosen_the_rules_for_itself_even_under_a_new_name() -> Result<()> {
    let repo = deployed("loosen", &ruled("stacks: [queue], approvals: 2")).await?;
    let loosened = ruled("approvals: 0").replace("  queue:", "  jobs:");
    let request =
        repo.propose(&[("stackhook.yaml", &loosened), ("queue.yaml", &queue(41))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    assert_has(
        &request.ask(Author, "stackhook apply").await?.body,
        &["needs 2 approvals", "has 1"],
    );

    let commit = request.merge().await?;
    waits(&repo, &commit, "2 approvals").await?;
    assert_has(&request.ask(Author, "stackhook apply").await?.body, &["Refused", "other than"]);
    assert_eq!(timeout(&repo, "queue").await?, 30);

    request.ask(Reviewer, "stackhook apply").await?;
    repo.applied(&commit).await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);
    Ok(())
}

#[tokio::test]
async fn an_approved_merge_applies_and_a_push_waits_for_someone_else() -> Result<()> {
    let repo = deployed("approvals", &ruled("approvals: 1")).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    repo.applied(&request.merge().await?).await?;

    let commit = repo.push(MAIN, &[("queue.yaml", &queue(42))]).await?;
    let issue = repo.issue_with("41 → 42").await?;
    assert_has(&issue.ask(Author, "stackhook apply").await?.body, &["Refused"]);
    assert_eq!(timeout(&repo, "queue").await?, 41);
    issue.ask(Reviewer, "stackhook apply").await?;
    repo.applied(&commit).await?;
    assert_eq!(timeout(&repo, "queue").await?, 42);
    Ok(())
}

#[tokio::test]
async fn approvers_and_appliers_take_users_and_teams() -> Result<()> {
    let rule = format!("approvers: [{ORG}/{TEAM}], appliers: [{}]", Reviewer.login());
    let repo = deployed("people", &ruled(&rule)).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    request.planned().await?;

    request.approve(Admin).await?;
    assert_has(
        &request.ask(Reviewer, "stackhook apply").await?.body,
        &["needs 1 approval", "has 0"],
    );
    request.approve(Reviewer).await?;
    assert_has(&request.ask(Author, "stackhook apply").await?.body, &["`appliers`"]);
    assert_eq!(timeout(&repo, "queue").await?, 30);

    request.ask(Reviewer, "stackhook apply").await?;
    request.status_ends(APPLY, State::Success).await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);
    Ok(())
}

#[tokio::test]
async fn a_fork_is_planned_only_for_the_head_that_a_member_asks_for() -> Result<()> {
    let repo = deployed("fork", CONFIG).await?;
    let fork = repo.fork(Reader).await?;
    let since = mark(&repo).await?;
    fork.push("words", &[("README.md", "Words")]).await?;
    let harmless = repo.open_from(&fork, "words", MAIN).await?;
    fork.push("change", &[("queue.yaml", &queue(4141))]).await?;
    let request = repo.open_from(&fork, "change", MAIN).await?;

    let note = request.comment_with("from a fork").await?;
    assert_has(&request.ask(Reader, "stackhook plan").await?.body, &["Refused"]);
    assert_eq!(repo.world().proxy()?.count(CallFilter::stacks(repo.name()).since(since)).await?, 0);
    request.ask(Reviewer, "stackhook plan").await?;
    request.planned().await?;
    assert_eq!(request.comment_with("4141").await?.id, note.id);

    fork.push("change", &[("queue.yaml", &queue(4242))]).await?;
    assert_eq!(request.comment_with("from a fork").await?.id, note.id);
    assert_eq!(harmless.bot_comments().await?, []);
    assert_eq!(repo.statuses(&harmless.head().await?).await?, []);
    Ok(())
}

#[tokio::test]
async fn an_edited_comment_gives_no_command() -> Result<()> {
    let repo = deployed("edited", CONFIG).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    let remark = request.say(Reviewer, "Looks good").await?;
    // Forges count in seconds, so an edit shows only in a later one.
    let written = std::time::SystemTime::now();
    let later = || async { Ok(written.elapsed()?.as_secs() >= 1) };
    repo.wait_until("the next second", later).await?;

    request.edit(Reviewer, &remark, "stackhook apply").await?;
    request.say(Reviewer, "/StackHook HELP").await?;
    request.comment_with("lists these").await?;
    request.comment_with("was edited").await?;
    assert_eq!(timeout(&repo, "queue").await?, 30);
    Ok(())
}
