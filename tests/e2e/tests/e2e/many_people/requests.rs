//! A request is planned as it would merge, whatever happens to it meanwhile.

use stackhook_world::aws::{Effect, Fault};
use stackhook_world::harness::samples::config;
use stackhook_world::harness::{MAIN, MergeStyle, PLAN};

use super::*;

/// Lets no plan of the repository finish until the fault is removed.
async fn stall_plans(repo: &Repo) -> Result<stackhook_world::aws::FaultId> {
    let calls = CallFilter::stacks(repo.name()).action("DescribeChangeSet");
    repo.world().proxy()?.inject(Fault::new(Effect::Throttle, calls)).await
}

async fn plan_is_stalled(repo: &Repo, fault: stackhook_world::aws::FaultId) -> Result<()> {
    let hit = || async { Ok(repo.world().proxy()?.hits(fault).await? > 0) };
    repo.wait_until("the plan to begin", hit).await
}

async fn no_change_set_is_left(repo: &Repo) -> Result<()> {
    repo.wait_until("the change sets to go", || async {
        let list = repo.world().cloudformation().list_change_sets().stack_name(repo.stack("queue"));
        Ok(list.send().await?.summaries().is_empty())
    })
    .await
}

#[tokio::test]
async fn a_plan_never_undoes_what_others_merged_in_any_merge_style() -> Result<()> {
    let names = ["merge", "squash", "rebase"];
    let repo = World::quick().await?.repository("as-merged").await?;
    let (config, template) = (config(&names), queue(30));
    let paths = names.map(|name| format!("{name}.yaml"));
    let files: Vec<_> = paths.iter().map(|path| (&**path, &*template)).collect();
    repo.deploy(&[&files[..], &[("stackhook.yaml", &config)]].concat()).await?;
    let mut requests = Vec::new();
    for path in &paths {
        requests.push(repo.propose(&[(path, &queue(40))]).await?);
    }

    let styles = [MergeStyle::Merge, MergeStyle::Squash, MergeStyle::Rebase];
    for ((request, name), style) in requests.iter().zip(names).zip(styles) {
        request.push(&[(&format!("{name}.yaml"), &queue(4050))]).await?;
        request.planned().await?;
        assert_has(&request.comment_with("4050").await?.body, &["1 instance", name]);
        repo.applied(&request.merge_as(Author, style).await?).await?;
        assert_has(&request.comment_with("Applied").await?.body, &["1 instance", "4050"]);
    }
    for name in names {
        assert_eq!(timeout(&repo, name).await?, 4050);
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_is_refreshed_when_the_branch_moves_under_it() -> Result<()> {
    let config = |timeout| stacks(&[relay("queue", timeout)]);
    let repo = deployed("refresh", &config("30")).await?;
    let template = |delay| {
        RELAY.replace("Properties:\n", &format!("Properties:\n      DelaySeconds: {delay}\n"))
    };
    let request = repo.propose(&[("relay.yaml", &template(7))]).await?;
    request.planned().await?;

    let since = mark(&repo).await?;
    repo.deploy(&[("stackhook.yaml", &config("4141"))]).await?;
    repo.wait_until("a new plan", || async {
        let plans = CallFilter::stacks(repo.name()).action("DeleteChangeSet").since(since);
        Ok(repo.world().proxy()?.count(plans).await? > 0)
    })
    .await?;
    request.planned().await?;
    let plan = request.comment_with("DelaySeconds").await?.body;
    assert!(!plan.contains("4141"), "{plan}");

    repo.deploy(&[("relay.yaml", &template(8))]).await?;
    assert_has(&request.comment_with("behind: update the branch").await?.body, &["relay.yaml"]);
    request.update_branch().await?;
    request.planned().await?;
    request.comment_with("8 → 7").await.map(drop)
}

#[tokio::test]
async fn after_a_force_push_during_a_plan_only_the_new_head_is_applied() -> Result<()> {
    let repo = deployed("force-push", CONFIG).await?;
    let fault = stall_plans(&repo).await?;
    let request = repo.propose(&[("queue.yaml", &queue(4001))]).await?;
    let old_head = request.head().await?;
    plan_is_stalled(&repo, fault).await?;
    request.approve(Reviewer).await?;
    assert_has(&request.ask(Author, "stackhook apply").await?.body, &["Refused"]);

    request.force_push(&[("queue.yaml", &queue(4002))]).await?;
    request.push(&[("queue.yaml", &queue(4003))]).await?;
    repo.world().proxy()?.remove(fault).await?;
    request.planned().await?;
    repo.status(&old_head, PLAN).await?;
    assert_has(&request.ask(Author, "stackhook apply").await?.body, &["Refused", "approval"]);

    let since = mark(&repo).await?;
    apply_early(&request).await?;
    assert_eq!(timeout(&repo, "queue").await?, 4003);
    assert_eq!(executions(&repo, "queue", since).await?, 1);
    no_change_set_is_left(&repo).await
}

#[tokio::test]
async fn a_request_closed_during_its_plan_leaves_nothing() -> Result<()> {
    let repo = deployed("closed", CONFIG).await?;
    let fault = stall_plans(&repo).await?;
    let request = repo.propose(&[("queue.yaml", &queue(40))]).await?;
    let head = request.head().await?;
    plan_is_stalled(&repo, fault).await?;

    request.close().await?;
    repo.status(&head, PLAN).await?;
    repo.world().proxy()?.remove(fault).await?;

    no_change_set_is_left(&repo).await?;
    repo.deploy(&[("queue.yaml", &queue(50))]).await?;
    assert_eq!(timeout(&repo, "queue").await?, 50);
    Ok(())
}

#[tokio::test]
async fn an_empty_request_is_green_and_gets_no_comment() -> Result<()> {
    let repo = deployed("empty", CONFIG).await?;
    let request = repo.propose(&[("README.md", "Words")]).await?;
    request.planned().await?;
    repo.remove(&request.branch, &["README.md"]).await?;
    let head = repo.head(&request.branch).await?;
    repo.status_ends(&head, PLAN, State::Success).await?;
    assert_eq!(request.bot_comments().await?, []);
    Ok(())
}

#[tokio::test]
async fn of_two_requests_with_one_head_neither_applies_for_the_other() -> Result<()> {
    let repo = deployed("twins", CONFIG).await?;
    let first = repo.propose(&[("queue.yaml", &queue(4040))]).await?;
    repo.git(&["push", "origin", "HEAD:refs/heads/twin"]).await?;
    let second = repo.open("twin", MAIN).await?;
    assert_ne!(first.comment_with("4040").await?.id, second.comment_with("4040").await?.id);

    first.approve(Reviewer).await?;
    assert_has(&second.ask(Author, "stackhook apply").await?.body, &["Refused", "approval"]);
    assert_eq!(timeout(&repo, "queue").await?, 30);
    apply_early(&first).await?;
    assert!(!second.comment_with("4040").await?.body.contains("| applied"));
    Ok(())
}

#[tokio::test]
async fn a_folder_with_spaces_and_accents_is_as_any_other() -> Result<()> {
    let config = "version: 1\ninclude: [équipes/*/stackhook.yaml]\n";
    let folder = "équipes/Café du coin";
    let (included, template) = (format!("{folder}/stackhook.yaml"), format!("{folder}/queue.yaml"));
    let repo = World::quick().await?.repository("accents").await?;
    let entries = CONFIG.replace("version: 1\n", "");
    repo.deploy(&[("stackhook.yaml", config), (&included, &entries), (&template, &queue(30))])
        .await?;

    let request = repo.propose(&[(&template, &queue(4141))]).await?;
    apply_early(&request).await?;
    assert_eq!(timeout(&repo, "queue").await?, 4141);
    Ok(())
}
