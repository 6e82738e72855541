//! Applies that wait for a command, and stacks that leave the config.

use stackhook_world::harness::{MAIN, Reader};

use super::*;

async fn queue_name(repo: &Repo) -> Result<String> {
    let url = repo.world().physical_id(&repo.stack("queue"), "Queue").await?;
    Ok(url.rsplit('-').next().unwrap_or_default().to_owned())
}

#[tokio::test]
async fn a_loss_of_data_goes_ahead_only_if_it_was_shown_or_is_confirmed() -> Result<()> {
    let repo = World::quick().await?.repository("confirm").await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &named_queue("one"))]).await?;

    let request = repo.propose(&[("queue.yaml", &named_queue("two"))]).await?;
    request.planned().await?;
    assert_has(&request.comment_with("Risky actions").await?.body, &["its data is lost"]);
    repo.applied(&request.merge().await?).await?;
    assert_eq!(queue_name(&repo).await?, "two");

    let commit = repo.push(MAIN, &[("queue.yaml", &named_queue("three"))]).await?;
    waits(&repo, &commit, "stackhook apply").await?;
    let issue = repo.issue_with("its data is lost").await?;
    assert_has(&issue.ask(Reader, "stackhook apply").await?.body, &["Refused", "write access"]);
    assert_eq!(queue_name(&repo).await?, "two");

    issue.ask(Author, "stackhook apply").await?;
    repo.applied(&commit).await?;
    assert_eq!(queue_name(&repo).await?, "three");
    repo.issues_closed().await
}

#[tokio::test]
async fn a_manual_apply_happens_only_on_a_command_after_the_merge() -> Result<()> {
    let repo = deployed("manual", &ruled("apply: manual")).await?;
    let request = repo.propose(&[("queue.yaml", &queue(41))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    assert_has(&request.ask(Author, "stackhook apply").await?.body, &["only after the merge"]);

    let commit = request.merge().await?;
    waits(&repo, &commit, "manual").await?;
    request.comment_with("Apply waiting").await?;
    assert_eq!(timeout(&repo, "queue").await?, 30);

    request.ask(Author, "stackhook apply").await?;
    repo.applied(&commit).await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);
    assert!(repo.issues().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_removed_stack_is_kept_or_deleted_as_the_plan_says() -> Result<()> {
    let rules = "rules:\n  - { stacks: [doomed], removed: delete }\n";
    let repo =
        deployed("removed", &(stacks(&[relay("doomed", "30"), relay("spared", "30")]) + rules))
            .await?;

    let request =
        repo.propose(&[("stackhook.yaml", &format!("version: 1\nstacks: {{}}\n{rules}"))]).await?;
    repo.remove(&request.branch, &["relay.yaml"]).await?;
    let head = repo.head(&request.branch).await?;
    repo.status_ends(&head, stackhook_world::harness::PLAN, State::Success).await?;
    assert_has(&request.comment_with("doomed").await?.body, &["delete the stack", "kept as it is"]);

    repo.applied(&request.merge().await?).await?;
    assert_eq!(repo.world().stack_status(&repo.stack("doomed")).await?, "absent");
    assert_eq!(timeout(&repo, "spared").await?, 30);
    Ok(())
}

#[tokio::test]
async fn a_renamed_entry_is_the_same_stack() -> Result<()> {
    let repo = deployed("renamed", &ruled("removed: delete")).await?;
    let since = mark(&repo).await?;
    repo.deploy(&[("stackhook.yaml", &ruled("removed: delete").replace("  queue:", "  jobs:"))])
        .await?;
    assert_eq!(repo.world().proxy()?.count(CallFilter::stacks(repo.name()).since(since)).await?, 0);

    repo.deploy(&[("queue.yaml", &queue(41))]).await?;
    assert_eq!(timeout(&repo, "queue").await?, 41);
    Ok(())
}

#[tokio::test]
async fn a_for_each_that_matches_nothing_needs_confirming_even_if_shown() -> Result<()> {
    let config = "\
version: 1
stacks:
  tenant:
    for_each: tenants/*.yaml
    cloudformation:
      name: $REPO-${{ each.key }}
      template: relay.yaml
      parameter_files: ['${{ each.path }}']
rules:
  - removed: delete
";
    let repo = World::quick().await?.repository("vanished").await?;
    let files =
        [("stackhook.yaml", config), ("relay.yaml", RELAY), ("tenants/acme.yaml", "Timeout: 30\n")];
    repo.deploy(&files).await?;

    let request =
        repo.propose(&[("stackhook.yaml", &config.replace("tenants/", "tenats/"))]).await?;
    request.planned().await?;
    let commit = request.merge().await?;
    waits(&repo, &commit, "for_each").await?;
    assert_eq!(timeout(&repo, "acme").await?, 30);

    request.ask(Author, "stackhook apply").await?;
    repo.applied(&commit).await?;
    assert_eq!(repo.world().stack_status(&repo.stack("acme")).await?, "absent");
    Ok(())
}

#[tokio::test]
async fn a_deleted_config_removes_nothing() -> Result<()> {
    let repo = deployed("no-config", &ruled("removed: delete, confirm: never")).await?;
    let commit = repo.remove(MAIN, &["stackhook.yaml"]).await?;
    assert_has(
        &repo.status_ends(&commit, APPLY, State::Failure).await?.description,
        &["stacks: {}"],
    );
    assert_eq!(timeout(&repo, "queue").await?, 30);
    Ok(())
}
