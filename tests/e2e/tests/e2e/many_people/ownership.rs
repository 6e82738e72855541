//! Stacks that exist already, or that belong to someone else.

use stackhook_world::harness::{MAIN, PLAN};

use super::*;

async fn create_by_hand(repo: &Repo, stack: &str) -> Result<()> {
    let (world, name) = (repo.world(), repo.stack(stack));
    world.cloudformation().create_stack().stack_name(&name).template_body(queue(30)).send().await?;
    let created = || async { Ok(world.stack_status(&name).await? == "CREATE_COMPLETE") };
    repo.wait_until("the stack to be made by hand", created).await
}

#[tokio::test]
async fn a_live_stack_is_adopted_silently_only_if_nothing_would_change() -> Result<()> {
    let repo = World::quick().await?.repository("adopt").await?;
    create_by_hand(&repo, "same").await?;
    create_by_hand(&repo, "other").await?;
    let since = mark(&repo).await?;

    let config = stackhook_world::harness::samples::config(&["same", "other"]);
    let files =
        [("stackhook.yaml", &*config), ("same.yaml", &queue(30)), ("other.yaml", &queue(41))];
    let request = repo.propose(&files).await?;
    request.planned().await?;
    request.comment_with("other: It exists already").await?;
    let commit = request.merge().await?;
    assert_has(&waits(&repo, &commit, "adopting").await?.description, &["other:"]);
    assert_eq!(executions(&repo, "", since).await?, 0);

    request.ask(Author, "stackhook apply").await?;
    repo.applied(&commit).await?;
    assert_eq!(timeout(&repo, "other").await?, 41);
    repo.deploy(&[("same.yaml", &queue(42))]).await?;
    assert_eq!(timeout(&repo, "same").await?, 42);
    Ok(())
}

#[tokio::test]
async fn another_repositorys_stack_is_refused_until_it_is_given_up() -> Result<()> {
    let owner = deployed("owner", CONFIG).await?;
    let repo = owner.world().repository("claimant").await?;
    let config = CONFIG.replace("$REPO", owner.name());

    let commit =
        repo.push(MAIN, &[("stackhook.yaml", &config), ("queue.yaml", &queue(30))]).await?;
    assert_has(
        &repo.status_ends(&commit, APPLY, State::Failure).await?.description,
        &["belongs to"],
    );

    owner.deploy(&[("stackhook.yaml", "version: 1\nstacks: {}\n")]).await?;
    repo.deploy(&[("README.md", "Try again")]).await?;
    repo.deploy(&[("queue.yaml", &queue(41))]).await?;
    assert_eq!(timeout(&owner, "queue").await?, 41);
    Ok(())
}

#[tokio::test]
async fn stackhooks_own_stack_and_other_accounts_are_refused() -> Result<()> {
    let repo = deployed("own-stack", CONFIG).await?;
    let own =
        repo.propose(&[("stackhook.yaml", &CONFIG.replace("$REPO-queue", "stackhook"))]).await?;
    assert_has(&own.status_ends(PLAN, State::Failure).await?.description, &["own stack"]);

    let config = format!("{CONFIG}targets:\n  far: {{ account: '222222222222' }}\n");
    let far = repo.propose(&[("stackhook.yaml", &config)]).await?;
    assert_has(&far.status_ends(PLAN, State::Failure).await?.description, &["222222222222"]);
    Ok(())
}
