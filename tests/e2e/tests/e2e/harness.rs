//! The harness means the same on every forge.

use anyhow::Result;
use stackhook_world::harness::{
    Author, Delivery, ForgeKind, MAIN, MergeStyle, Reader, Reviewer, State, World,
};

async fn people_work_with_a_repository(forge: ForgeKind) -> Result<()> {
    let world = World::shared_on(forge).await?;
    let repo = world.repository("harness").await?;
    repo.deliver_hooks(Delivery::Lose).await?;

    // GitLab puts a merge commit on top of the squashed one.
    let squashed = if forge == ForgeKind::Gitlab { 2 } else { 1 };
    for (style, parents) in
        [(MergeStyle::Merge, 2), (MergeStyle::Squash, squashed), (MergeStyle::Rebase, 1)]
    {
        let file = format!("{style:?}.txt");
        let request = repo.propose(&[(&file, "draft")]).await?;
        request.push(&[(&file, "$REPO")]).await?;
        repo.push(MAIN, &[("other.txt", &file)]).await?;
        request.approve(Reviewer).await?;

        let merged = request.merge_as(Author, style).await?;

        repo.check_out(MAIN).await?;
        assert_eq!(repo.git(&["rev-parse", "HEAD"]).await?, merged);
        assert_eq!(repo.git(&["show", "-s", "--format=%P"]).await?.split(' ').count(), parents);
        assert_eq!(std::fs::read_to_string(repo.work_tree().join(&file))?, repo.name());
        assert!(repo.hook_for(&merged).await?.answers.is_empty());
    }

    let fork = repo.fork(Reader).await?;
    fork.push("idea", &[("idea.txt", "1")]).await?;
    let request = repo.open_from(&fork, "idea", MAIN).await?;
    let head = request.force_push(&[("idea.txt", "2")]).await?;
    let comment = request.say(Reader, "first").await?;
    request.edit(Reader, &comment, "second").await?;
    let comments = request.comments().await?;
    assert_eq!(
        comments.iter().map(|c| (&*c.author, &*c.body)).collect::<Vec<_>>(),
        [("reader", "second")]
    );
    request.close().await?;
    let state = request.state().await?;
    assert_eq!((state.head, state.open, state.merged_as), (head, false, None));

    let commit = repo.head(MAIN).await?;
    repo.post_status(&commit, "build", State::Pending).await?;
    repo.post_status(&commit, "build", State::Failure).await?;
    repo.status_ends(&commit, "build", State::Failure).await?;
    assert!(repo.issues().await?.is_empty());
    assert!(repo.evidence().await.contains("second"));
    Ok(())
}

#[tokio::test]
async fn on_gitea() -> Result<()> {
    people_work_with_a_repository(ForgeKind::Gitea).await
}

#[tokio::test]
async fn on_github() -> Result<()> {
    people_work_with_a_repository(ForgeKind::Github).await
}

#[tokio::test]
async fn on_gitlab() -> Result<()> {
    people_work_with_a_repository(ForgeKind::Gitlab).await
}
