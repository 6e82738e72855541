//! Stacks that need each other's outputs.

use stackhook_world::harness::samples::TOO_LONG;
use stackhook_world::harness::{MAIN, PLAN};

use super::*;

#[tokio::test]
async fn one_command_applies_a_chain_in_order_and_a_failure_skips_the_rest() -> Result<()> {
    let repo = deployed("chain", &chain(30)).await?;

    let request = repo.propose(&[("stackhook.yaml", &chain(45))]).await?;
    request.planned().await?;
    assert_has(&request.comment_with("third").await?.body, &["3 instances", "mermaid", "unknown"]);
    apply_early(&request).await?;
    for stack in ["first", "second", "third"] {
        assert_eq!(timeout(&repo, stack).await?, 45);
    }

    let since = mark(&repo).await?;
    request.push(&[("stackhook.yaml", &chain(TOO_LONG))]).await?;
    request.planned().await?;
    request.approve(Reviewer).await?;
    assert_has(&request.ask(Author, "stackhook apply third").await?.body, &["comes after"]);
    assert_has(&request.ask(Author, "stackhook apply frist").await?.body, &["mean `first`"]);
    request.say(Author, "stackhook apply").await?;
    request.status_ends(APPLY, State::Failure).await?;
    let report = request.comment_with("skipped").await?.body;
    assert_eq!(report.matches("skipped: `first` did not succeed").count(), 2, "{report}");
    assert_eq!(executions(&repo, "", since).await?, 1);
    Ok(())
}

#[tokio::test]
async fn an_output_that_the_same_request_adds_is_unknown_and_then_real() -> Result<()> {
    let repo = deployed("new-output", CONFIG).await?;
    let upstream = format!("{}  Timeout: {{ Value: 77 }}\n", queue(30));
    let config = format!("{CONFIG}{}", relay("user", &timeout_of("queue")));

    let request = repo.propose(&[("stackhook.yaml", &config)]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    assert_has(&request.comment_with("Timeout").await?.body, &["stackhook.yaml:", "Url"]);

    request.push(&[("queue.yaml", &upstream)]).await?;
    request.planned().await?;
    assert_has(&request.comment_with("`user`").await?.body, &["unknown until applied"]);
    repo.applied(&request.merge().await?).await?;
    assert_eq!(timeout(&repo, "user").await?, 77);
    Ok(())
}

#[tokio::test]
async fn a_dependent_whose_inputs_come_out_the_same_costs_no_call() -> Result<()> {
    let config = format!("{CONFIG}{}", relay("user", &timeout_of("queue")));
    let upstream = |timeout| format!("{}  Timeout: {{ Value: 77 }}\n", queue(timeout));
    let repo = World::quick().await?.repository("same-inputs").await?;
    let files =
        [("stackhook.yaml", &*config), ("queue.yaml", &upstream(30)), ("relay.yaml", RELAY)];
    repo.deploy(&files).await?;
    let since = mark(&repo).await?;

    let request = repo.propose(&[("queue.yaml", &upstream(31))]).await?;
    request.planned().await?;
    repo.applied(&request.merge().await?).await?;

    assert_eq!(timeout(&repo, "queue").await?, 31);
    let about_user = CallFilter::stacks(repo.stack("user")).since(since);
    assert_eq!(repo.world().proxy()?.count(about_user).await?, 0);
    Ok(())
}

#[tokio::test]
async fn an_import_orders_the_stacks_and_their_removal_runs_backwards() -> Result<()> {
    let exporter = format!(
        "{}  Timeout:\n    Value: 55\n    Export: {{ Name: !Sub '${{AWS::StackName}}-timeout' }}\n",
        queue(30)
    );
    let importer = queue(30).replace("30", "{ 'Fn::ImportValue': $REPO-z-timeout }");
    let rules = "rules:\n  - removed: delete\n";
    let config = stackhook_world::harness::samples::config(&["a", "z"]) + rules;
    let repo = World::quick().await?.repository("imports").await?;

    let files = [("stackhook.yaml", &*config), ("a.yaml", &importer), ("z.yaml", &exporter)];
    let request = repo.propose(&files).await?;
    request.planned().await?;
    repo.applied(&request.merge().await?).await?;
    assert_eq!(timeout(&repo, "a").await?, 55);

    let request =
        repo.propose(&[("stackhook.yaml", &format!("version: 1\nstacks: {{}}\n{rules}"))]).await?;
    request.planned().await?;
    repo.applied(&request.merge().await?).await?;
    for stack in ["a", "z"] {
        assert_eq!(repo.world().stack_status(&repo.stack(stack)).await?, "absent");
    }
    Ok(())
}

#[tokio::test]
async fn a_merge_on_a_tenant_waits_for_the_one_on_the_shared_stack() -> Result<()> {
    let config = |shared: &str, tag: &str| {
        let tenant =
            relay("tenant", &timeout_of("shared")) + &format!("      tags: {{ by: {tag} }}\n");
        stacks(&[relay("shared", shared), tenant])
    };
    let repo = deployed("second-apart", &config("30", "a")).await?;
    stall(&repo).await?;

    let first = repo.push(MAIN, &[("stackhook.yaml", &config("60", "a"))]).await?;
    is_updating(&repo, "shared").await?;
    let since = mark(&repo).await?;
    let second = repo.push(MAIN, &[("stackhook.yaml", &config("60", "b"))]).await?;
    waits(&repo, &second, "").await?;
    release(&repo).await?;

    repo.applied(&second).await?;
    repo.applied(&first).await?;
    assert_eq!(timeout(&repo, "tenant").await?, 60);
    assert_eq!(executions(&repo, "tenant", since).await?, 1);
    assert_eq!(executions(&repo, "shared", since).await?, 0);
    Ok(())
}
