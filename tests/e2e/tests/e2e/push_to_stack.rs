//! From a push to a deployed stack, through the forge's API and git alone.

use anyhow::Result;
use stackhook_world::aws::{CallFilter, Mark, StackRules};
use stackhook_world::harness::samples::{CONFIG, TOO_LONG, config, queue};
use stackhook_world::harness::{
    APPLY, Author, Delivery, MAIN, Reader, Repo, Reviewer, State, Task, World, WorldOptions,
};

/// A repository whose stack `queue` is live, with a time-out of 30.
async fn deployed(world: &World, purpose: &str) -> Result<Repo> {
    let repo = world.repository(purpose).await?;
    repo.deploy(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    Ok(repo)
}

async fn executions(repo: &Repo, since: Mark) -> Result<usize> {
    let filter = CallFilter::stacks(repo.name()).action("ExecuteChangeSet").since(since);
    repo.world().proxy()?.count(filter).await
}

#[tokio::test]
async fn a_request_is_planned_and_its_merge_creates_the_stack() -> Result<()> {
    let world = World::shared().await?;
    let repo = world.repository("create").await?;
    let stack = repo.stack("queue");

    let request = repo.propose(&[("stackhook.yaml", CONFIG), ("queue.yaml", &queue(30))]).await?;
    request.planned().await?;
    let plan = request.comment_with("AWS::SQS::Queue").await?;
    assert!(plan.body.starts_with("<!-- stackhook"), "{}", plan.body);
    assert!(!plan.body.contains("stackhook-scratch"), "{}", plan.body);
    assert_eq!(world.stack_status(&stack).await?, "absent");

    repo.applied(&request.merge().await?).await?;
    assert_eq!(world.stack_status(&stack).await?, "CREATE_COMPLETE");
    assert_eq!(world.queue_timeout(&stack).await?, 30);
    let report = request.comment_with("Applied").await?;
    assert_eq!(report.id, plan.id);
    assert!(report.body.contains(&world.outputs(&stack).await?["Url"]), "{}", report.body);
    Ok(())
}

#[tokio::test]
async fn an_update_touches_only_the_changed_stack_and_edits_one_comment() -> Result<()> {
    let world = World::shared().await?;
    let repo = world.repository("update").await?;
    let (config, template) = (config(&["orders", "mail"]), queue(30));
    let files =
        [("stackhook.yaml", &*config), ("orders.yaml", &template), ("mail.yaml", &template)];
    repo.deploy(&files).await?;
    let mark = world.proxy()?.mark().await?;

    let request = repo.propose(&[("orders.yaml", &queue(4711))]).await?;
    let first = request.comment_with("4711").await?;
    request.push(&[("orders.yaml", &queue(4812))]).await?;
    request.planned().await?;
    let second = request.comment_with("4812").await?;
    assert_eq!(second.id, first.id);
    assert_eq!(request.bot_comments().await?.len(), 1);
    assert!(!second.body.contains("mail"), "{}", second.body);
    assert_eq!(world.queue_timeout(&repo.stack("orders")).await?, 30);

    repo.applied(&request.merge().await?).await?;
    let about_mail = CallFilter::stacks(repo.stack("mail")).since(mark);
    assert_eq!(world.proxy()?.count(about_mail).await?, 0);
    assert_eq!(world.queue_timeout(&repo.stack("orders")).await?, 4812);
    let left = world.cloudformation().list_change_sets().stack_name(repo.stack("orders"));
    assert_eq!(left.send().await?.summaries(), []);
    Ok(())
}

#[tokio::test]
async fn no_change_ends_both_statuses_with_no_call_to_the_target() -> Result<()> {
    let world = World::shared().await?;
    let repo = deployed(&world, "no-change").await?;
    let mark = world.proxy()?.mark().await?;

    let request = repo.propose(&[("README.md", "Words")]).await?;
    request.planned().await?;
    repo.applied(&request.merge().await?).await?;

    assert_eq!(world.proxy()?.count(CallFilter::stacks(repo.name()).since(mark)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_failed_update_names_the_resource_and_the_next_commit_repairs_it() -> Result<()> {
    let world = World::shared().await?;
    let repo = deployed(&world, "failed").await?;
    let stack = repo.stack("queue");

    let request = repo.propose(&[("queue.yaml", &queue(TOO_LONG))]).await?;
    request.planned().await?;
    repo.status_ends(&request.merge().await?, APPLY, State::Failure).await?;

    assert_eq!(world.stack_status(&stack).await?, "UPDATE_ROLLBACK_COMPLETE");
    let events = world.cloudformation().describe_stack_events().stack_name(&stack).send().await?;
    let failure = events.stack_events().iter().rfind(|event| {
        event.resource_status().is_some_and(|status| status.as_str() == "UPDATE_FAILED")
    });
    let reason = failure.and_then(|event| event.resource_status_reason()).expect("a reason");
    let report = request.comment_with(reason).await?;
    assert!(report.body.contains("Queue"), "{}", report.body);

    repo.deploy(&[("queue.yaml", &queue(60))]).await?;
    assert_eq!(world.queue_timeout(&stack).await?, 60);
    Ok(())
}

#[tokio::test]
async fn apply_is_refused_without_write_access_or_approval() -> Result<()> {
    let world = World::shared().await?;
    let repo = deployed(&world, "refused").await?;
    let mark = world.proxy()?.mark().await?;
    let request = repo.propose(&[("queue.yaml", &queue(60))]).await?;
    request.planned().await?;
    request.comment_with("VisibilityTimeout").await?;

    let answer = request.ask(Author, "stackhook apply").await?;
    assert!(answer.body.contains("approv"), "{}", answer.body);
    request.approve(Reviewer).await?;
    let answer = request.ask(Reader, "stackhook apply").await?;
    assert!(answer.body.contains("write"), "{}", answer.body);
    assert_eq!(executions(&repo, mark).await?, 0);

    request.ask(Author, "stackhook apply").await?;
    request.status_ends(APPLY, State::Success).await?;
    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 60);
    Ok(())
}

#[tokio::test]
async fn repeated_hooks_make_one_comment_one_answer_and_one_apply() -> Result<()> {
    let world = World::shared().await?;
    let repo = deployed(&world, "repeated").await?;
    let mark = world.proxy()?.mark().await?;
    repo.deliver_hooks(Delivery::Repeat).await?;

    let request = repo.propose(&[("queue.yaml", &queue(60))]).await?;
    request.planned().await?;
    request.comment_with("VisibilityTimeout").await?;
    request.ask(Author, "stackhook help").await?;
    let merged = request.merge().await?;
    repo.applied(&merged).await?;
    assert_eq!(repo.hook_for(&merged).await?.answers, [202; 3]);
    world.settle().await?;

    assert_eq!(request.bot_comments().await?.len(), 2, "{}", repo.evidence().await);
    assert_eq!(executions(&repo, mark).await?, 1);
    Ok(())
}

#[tokio::test]
async fn the_catch_up_finds_a_push_whose_hook_was_lost() -> Result<()> {
    let world = World::shared().await?;
    let repo = deployed(&world, "lost").await?;
    repo.deliver_hooks(Delivery::Lose).await?;

    let commit = repo.push(MAIN, &[("queue.yaml", &queue(60))]).await?;
    assert!(repo.hook_for(&commit).await?.answers.is_empty());
    world.schedule(Task::CatchUp).await?;

    repo.applied(&commit).await?;
    assert_eq!(world.queue_timeout(&repo.stack("queue")).await?, 60);
    Ok(())
}

#[tokio::test]
async fn of_two_pushes_at_once_the_later_one_stays() -> Result<()> {
    let world = World::shared().await?;
    let repo = deployed(&world, "two-pushes").await?;
    let (stack, proxy) = (repo.stack("queue"), world.proxy()?);
    let mark = proxy.mark().await?;
    proxy.set_rules(&stack, StackRules { hold: true, ..StackRules::default() }).await?;

    let first = repo.push(MAIN, &[("queue.yaml", &queue(60))]).await?;
    repo.wait_until("the first apply", || async { Ok(executions(&repo, mark).await? == 1) })
        .await?;
    let second = repo.push(MAIN, &[("queue.yaml", &queue(90))]).await?;
    repo.status_where(&second, APPLY, |status| status.state == State::Pending).await?;
    assert_eq!(executions(&repo, mark).await?, 1);

    proxy.release(&stack).await?;
    repo.applied(&second).await?;
    repo.applied(&first).await?;
    assert_eq!(world.queue_timeout(&stack).await?, 90);
    assert_eq!(executions(&repo, mark).await?, 2);
    Ok(())
}

#[tokio::test]
async fn drift_is_kept_in_one_issue_that_closes_when_all_is_well() -> Result<()> {
    // A world of its own, since the schedule scans every repository.
    let world = World::start(WorldOptions::new(World::test_forge()?)).await?;
    let repo = deployed(&world, "drift").await?;
    let stack = repo.stack("queue");

    world.set_queue_timeout(&stack, 4711).await?;
    world.schedule(Task::Drift).await?;
    let issue = repo.issue_with("4711").await?;
    assert!(issue.body.contains("VisibilityTimeout"), "{}", issue.body);
    assert_eq!(world.queue_timeout(&stack).await?, 4711);

    world.set_queue_timeout(&stack, 4812).await?;
    let scan = repo.cli(&["drift"]).await?;
    assert!(scan.stdout.contains("queue"), "{scan:?}");
    assert_eq!(repo.issue_with("4812").await?.number, issue.number);

    world.set_queue_timeout(&stack, 30).await?;
    repo.cli(&["drift"]).await?.succeeded()?;
    repo.issues_closed().await?;
    assert_eq!(repo.issues().await?.len(), 1);
    Ok(())
}
