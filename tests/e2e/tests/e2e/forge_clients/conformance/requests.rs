//! Requests, and who may do what.

use anyhow::Result;
use stackhook_domain::ids::{Repo as RepoId, Sha};
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::blob_hash;
use stackhook_driver::ports::forge::{ForgeError, Request, RequestState, State, Status, User};
use stackhook_world::harness::{self, Admin, Author, MAIN, MergeStyle, PLAN, Reader, Reviewer};

use crate::forge_clients::rig::{Rig, plan_status};

pub async fn merge_bases_follow_both_sides(rig: &Rig) -> Result<()> {
    let (repo, id) = rig.repository("bases").await?;
    let root = repo.head(MAIN).await?;
    let proposed = repo.propose(&[("a", "a")]).await?;
    let expected = Request {
        number: proposed.number,
        state: RequestState::Open,
        author: rig.user(Author).await?,
        head: Sha::new(proposed.head().await?),
        base_branch: MAIN.into(),
        merged_at: None,
        from_fork: false,
        draft: false,
    };
    assert_eq!(rig.forge.request(&id, proposed.number).await?, expected);
    let missing = rig.forge.request(&id, 999).await;
    assert!(matches!(missing, Err(ForgeError::NotFound(_))), "{missing:?}");

    let base = async |tip: &str| {
        let request = rig.forge.request(&id, proposed.number).await?;
        anyhow::Ok(rig.forge.merge_base(&id, &request, &Sha::new(tip)).await?.to_string())
    };
    assert_eq!(base(&root).await?, root);
    let second = repo.push(MAIN, &[("b", "b")]).await?;
    assert_eq!(base(&second).await?, root);
    proposed.update_branch().await?;
    assert_eq!(base(&second).await?, second);
    let third = repo.push(MAIN, &[("c", "c")]).await?;
    assert_eq!(base(&third).await?, second);
    let head = proposed.force_push(&[("d", "d")]).await?;
    assert_eq!(base(&third).await?, third);

    let merged = proposed.merge().await?;
    assert_eq!(base(&third).await?, third);
    assert_eq!(base(&merged).await?, head);

    repo.git(&["checkout", "--orphan", "unrelated"]).await?;
    repo.git(&["commit", "--message", "Start anew"]).await?;
    repo.git(&["push", "origin", "unrelated"]).await?;
    let error = base(&repo.head("unrelated").await?).await.unwrap_err();
    assert!(error.to_string().contains("no commit in common"), "{error}");
    Ok(())
}

pub async fn every_style_of_merge_is_traced_to_its_request(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("styles").await?;
    for style in [MergeStyle::Merge, MergeStyle::Squash, MergeStyle::Rebase] {
        let proposed = repo.propose(&[("a", &format!("{style:?}"))]).await?;
        let pushed = Sha::new(repo.push(MAIN, &[("b", &format!("{style:?}"))]).await?);
        proposed.merge_as(Author, style).await?;
        repo.delete_branch(&proposed.branch).await?;
        let commit = Sha::new(repo.head(MAIN).await?);
        assert_eq!(forge.merged_request(&id, MAIN, &commit).await?, Some(proposed.number));
        assert_eq!(forge.merged_request(&id, "other", &commit).await?, None);
        assert_eq!(forge.merged_request(&id, MAIN, &pushed).await?, None);
        let request = forge.request(&id, proposed.number).await?;
        assert!(request.merged_at.is_some());
        assert_eq!((request.state, request.from_fork), (RequestState::Merged { commit }, false));
    }
    let closed = repo.propose(&[("c", "c")]).await?;
    closed.close().await?;
    assert_eq!(forge.request(&id, closed.number).await?.state, RequestState::Closed);
    Ok(())
}

pub async fn merging_needs_the_same_head(rig: &Rig) -> Result<()> {
    let (repo, id) = rig.repository("merging").await?;
    let proposed = repo.propose(&[("a", "a")]).await?;
    let old = Sha::new(proposed.head().await?);
    // Gitea may never finish checking a request that is pushed to during its first check.
    let foreign = merge(rig, &id, &proposed, &Sha::new(repo.head(MAIN).await?)).await?;
    assert!(matches!(foreign, Err(ForgeError::Rejected(_))), "{foreign:?}");
    let head = Sha::new(proposed.push(&[("a", "b")]).await?);

    let refused = merge(rig, &id, &proposed, &old).await?;
    assert!(matches!(refused, Err(ForgeError::Rejected(_))), "{refused:?}");
    assert!(proposed.state().await?.open);
    assert_eq!(merge(rig, &id, &proposed, &head).await?, Ok(()));
    assert_eq!(proposed.merged().await?, repo.head(MAIN).await?);
    assert_eq!(merge(rig, &id, &proposed, &head).await?, Ok(()), "a repeated step");
    Ok(())
}

/// Merges, as soon as the forge has made up its mind.
async fn merge(
    rig: &Rig,
    id: &RepoId,
    request: &harness::Request,
    head: &Sha,
) -> Result<Result<(), ForgeError>> {
    let attempt = || async {
        let result = rig.forge.merge(id, request.number, head).await;
        Ok(Some(result).filter(|result| !matches!(result, Err(ForgeError::Later { .. }))))
    };
    request.repo().wait_for("a verdict on the merge", attempt).await
}

pub async fn forks_are_known_and_readable(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (repo, id) = rig.repository("forked").await?;
    let tip = Sha::new(repo.head(MAIN).await?);
    let fork = repo.fork(Reader).await?;
    let head = Sha::new(fork.push(MAIN, &[("a", "from a fork")]).await?);
    let number = repo.open_from(&fork, MAIN, MAIN).await?.number;

    let request = forge.request(&id, number).await?;
    assert!(request.from_fork);
    assert_eq!(forge.merge_base(&id, &request, &tip).await?, tip);
    assert!(forge.tree(&id, &head, None).await?.get("a").is_some());
    assert_eq!(*forge.blob(&id, &head, "a", &blob_hash(b"from a fork")).await?, *b"from a fork");
    let pending = plan_status(&head, number, State::Pending, "Planning");
    let receipt = forge.set_status(&id, &pending).await?;
    let done = Status { state: State::Success, receipt: receipt.as_deref(), ..pending };
    forge.set_status(&id, &done).await?;
    assert_eq!(forge.checks(&id, &head).await?, [(PLAN.into(), State::Success)]);
    Ok(())
}

pub async fn approvals_count_for_their_head_only(rig: &Rig) -> Result<()> {
    let (repo, id) = rig.repository("approvals").await?;
    let proposed = repo.propose(&[("a", "a")]).await?;
    let approvers = async || {
        let request = rig.forge.request(&id, proposed.number).await?;
        anyhow::Ok(rig.forge.approvers(&id, &request, Timestamp::default()).await?)
    };
    assert_eq!(approvers().await?, []);
    proposed.approve(Reviewer).await?;
    proposed.say(Admin, "approved this merge request").await?;
    assert_eq!(approvers().await?, [rig.user(Reviewer).await?]);

    proposed.push(&[("a", "b")]).await?;
    proposed.say(Reviewer, "approved this merge request").await?;
    assert_eq!(approvers().await?, []);
    proposed.approve(Admin).await?;
    assert_eq!(approvers().await?, [rig.user(Admin).await?]);
    Ok(())
}

pub async fn rights_and_teams(rig: &Rig) -> Result<()> {
    let forge = &rig.forge;
    let (_, id) = rig.repository("rights").await?;
    for (who, writes) in [(Admin, true), (Author, true), (Reader, false)] {
        assert_eq!(forge.can_write(&id, &rig.user(who).await?).await?, writes, "{who:?}");
    }
    for login in ["gone", "author"] {
        assert!(!forge.can_write(&id, &User { id: 987_654, login: login.into() }).await?);
    }
    for (team, who, member) in [
        ("acme/platform", Reviewer, true),
        ("Acme/Platform", Reviewer, true),
        ("acme/platform", Author, false),
        ("acme/nothing", Reviewer, false),
        ("nowhere/platform", Reviewer, false),
    ] {
        assert_eq!(forge.in_team(team, &rig.user(who).await?).await?, member, "{team} {who:?}");
    }
    Ok(())
}
