//! Targets: their order, their values and their branches.

use stackhook_world::harness::MAIN;
use stackhook_world::harness::samples::TOO_LONG;

use super::*;

/// One stack on every target, physically `$REPO-TARGET`, with the target's time-out.
fn config(targets: &str) -> String {
    let entry =
        relay("queue", "${{ target.vars.timeout }}").replace("-queue", "-${{ target.name }}");
    format!("version: 1\ntargets:\n{targets}stacks:\n{entry}    targets: all\n")
}

#[tokio::test]
async fn a_commit_comes_to_a_target_once_it_is_live_on_the_one_before() -> Result<()> {
    let config = |staging: u32, prod: u32| {
        config(&format!(
            "  staging: {{ vars: {{ timeout: {staging} }} }}\n  \
             prod: {{ after: [staging], branch: main, vars: {{ timeout: {prod} }} }}\n"
        ))
    };
    let repo = deployed("after", &config(30, 31)).await?;

    let commit = repo.push(MAIN, &[("stackhook.yaml", &config(TOO_LONG, 41))]).await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    repo.issue_with("skipped: `queue@staging` did not succeed").await?;
    assert_eq!(timeout(&repo, "prod").await?, 31);

    repo.deploy(&[("stackhook.yaml", &config(40, 41))]).await?;
    assert_eq!((timeout(&repo, "staging").await?, timeout(&repo, "prod").await?), (40, 41));
    repo.issues_closed().await
}

#[tokio::test]
async fn a_target_follows_the_branch_that_the_default_branch_names() -> Result<()> {
    let config = |branch: &str, timeout: u32| {
        config(&format!(
            "  staging: {{ vars: {{ timeout: {timeout} }} }}\n  \
             prod: {{ branch: {branch}, vars: {{ timeout: {timeout} }} }}\n"
        ))
    };
    let repo = deployed("branches", &config("release", 30)).await?;
    assert_eq!(repo.world().stack_status(&repo.stack("prod")).await?, "absent");

    let rogue = repo.push("rogue", &[("stackhook.yaml", &config("rogue", 66))]).await?;
    repo.hook_for(&rogue).await?;
    repo.applied(&repo.push("release", &[("stackhook.yaml", &config("release", 41))]).await?)
        .await?;

    assert_eq!((timeout(&repo, "staging").await?, timeout(&repo, "prod").await?), (30, 41));
    assert_eq!(repo.statuses(&rogue).await?, []);

    repo.deploy(&[("stackhook.yaml", &config("main", 50))]).await?;
    assert_eq!(timeout(&repo, "prod").await?, 50);
    Ok(())
}

#[tokio::test]
async fn a_request_cannot_take_another_branchs_target_before_its_merge() -> Result<()> {
    let config =
        |branch: &str| config(&format!("  prod: {{ {branch} vars: {{ timeout: 30 }} }}\n"));
    let repo = deployed("take-target", &config("branch: release,")).await?;
    let request = repo.propose(&[("stackhook.yaml", &config(""))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    assert_has(&request.ask(Author, "stackhook apply").await?.body, &["only after the merge"]);
    Ok(())
}

#[tokio::test]
async fn the_end_of_a_hold_reaches_a_dependent_on_another_branch() -> Result<()> {
    let config = |timeout: &str, tag: &str| {
        let upstream = relay("up", timeout) + "    targets: [staging]\n";
        let downstream = relay("down", &timeout_of("up@staging"));
        let targets = "targets:\n  staging: {}\n  prod: { branch: release }\n";
        stacks(&[
            upstream,
            format!("{downstream}      tags: {{ by: {tag} }}\n    targets: [prod]\n"),
        ]) + targets
    };
    let repo = deployed("other-branch", &config("30", "a")).await?;
    repo.applied(&repo.push("release", &[("README.md", "Words")]).await?).await?;
    let request = repo.propose(&[("stackhook.yaml", &config("41", "a"))]).await?;
    apply_early(&request).await?;

    let commit = repo.push("release", &[("stackhook.yaml", &config("30", "b"))]).await?;
    waits(&repo, &commit, "hold").await?;
    request.merge().await?;
    repo.applied(&commit).await?;
    assert_eq!(timeout(&repo, "down").await?, 41);
    Ok(())
}
