//! Every status that a stack can be found in has a way forward.

use stackhook_world::harness::samples::{TOO_LONG, queue};
use stackhook_world::harness::{Author, MAIN};

use super::*;

const NO_STACKS: &str = "version: 1\nstacks: {}\nrules: [{ removed: delete }]\n";

async fn found_in(purpose: &str, status: &str) -> Result<App> {
    let app = App::deployed(purpose, &[], &queue(30)).await?;
    app.world.proxy()?.set_status(&app.stack, status).await?;
    Ok(app)
}

#[tokio::test]
async fn a_failed_first_create_is_deleted_and_created_again_but_only_by_the_apply() -> Result<()> {
    let app = App::new("first").await?;
    let failure = app.failure(&[(YAML, &config(&[])), (TEMPLATE, &queue(TOO_LONG))]).await?;
    assert_has(&failure, &["Queue (AWS::SQS::Queue) failed", "creates it again"]);

    let (request, plan) = app.plan(&[(TEMPLATE, &queue(30))]).await?;
    assert_has(&plan, &["deleted and created again"]);
    assert_eq!(app.status().await?, "ROLLBACK_COMPLETE");

    app.merge(&request, State::Success).await?;
    assert_eq!(app.status().await?, "CREATE_COMPLETE");
    assert_eq!(app.world.queue_timeout(&app.stack).await?, 30);
    Ok(())
}

#[tokio::test]
async fn a_rollback_names_the_first_failure_and_not_the_cancelled_ones() -> Result<()> {
    let template = |timeout, value| {
        let others = setting("Before", value) + &setting("Zlast", value);
        queue(timeout).replace("Outputs:", &(others + "Outputs:"))
    };
    let app = App::deployed("rollback", &[], &template(30, "a")).await?;

    let failure = app.failure(&[(TEMPLATE, &template(TOO_LONG, "b"))]).await?;

    assert_has(&failure, &["Queue (AWS::SQS::Queue) failed: ", "rolled back"]);
    assert_lacks(&failure, &["cancelled"]);
    Ok(())
}

#[tokio::test]
async fn a_failed_rollback_is_explained_and_continued_by_the_next_apply() -> Result<()> {
    let app = App::deployed("stuck", &[], &queue(30)).await?;
    app.behave(StackRules { hold: true, ..Default::default() }).await?;
    let (request, _) = app.plan(&[(TEMPLATE, &queue(60))]).await?;
    let merged = request.merge().await?;
    app.wait_for_status("UPDATE_IN_PROGRESS").await?;
    app.world.proxy()?.set_status(&app.stack, "UPDATE_ROLLBACK_FAILED").await?;
    app.repo.status_ends(&merged, APPLY, State::Failure).await?;
    assert_has(&report(&request).await?, &["could not be rolled back", "--resources-to-skip"]);

    app.behave(StackRules::default()).await?;
    let plan = app.change(&[(TEMPLATE, &queue(90))]).await?;

    assert_has(&plan, &["continues that rollback", "VisibilityTimeout: 30 → 90"]);
    assert_eq!(app.world.queue_timeout(&app.stack).await?, 90);
    Ok(())
}

#[tokio::test]
async fn a_plan_waits_for_someone_elses_update_and_says_so() -> Result<()> {
    let app = found_in("busy", "UPDATE_IN_PROGRESS").await?;

    let request = app.repo.propose(&[(TEMPLATE, &queue(60))]).await?;
    request.comment_with("someone else is changing the stack (UPDATE_IN_PROGRESS)").await?;
    app.world.proxy()?.release(&app.stack).await?;

    request.planned().await?;
    assert_has(&report(&request).await?, &["VisibilityTimeout: 30 → 60"]);
    Ok(())
}

#[tokio::test]
async fn a_stack_deleted_by_hand_is_drift_and_is_created_again() -> Result<()> {
    let app = App::deployed("by-hand", &[], &queue(30)).await?;
    app.world.cloudformation().delete_stack().stack_name(&app.stack).send().await?;
    app.wait_for_status("absent").await?;
    assert_has(&app.drift("deleted").await?, &[&app.stack]);

    let plan = app.change(&[(TEMPLATE, &queue(60))]).await?;

    assert_has(&plan, &["deleted after its last apply", "create Queue"]);
    assert_eq!(app.status().await?, "CREATE_COMPLETE");
    Ok(())
}

#[tokio::test]
async fn an_update_by_hand_is_drift() -> Result<()> {
    let app = App::deployed("updated", &[], &queue(30)).await?;
    let update = app.world.cloudformation().update_stack().stack_name(&app.stack);
    update.template_body(queue(60)).send().await?;
    app.wait_for_status("UPDATE_COMPLETE").await?;

    assert_has(&app.drift("someone else").await?, &["`VisibilityTimeout` | `30` | `60`"]);
    Ok(())
}

#[tokio::test]
async fn a_stack_that_failed_with_rollback_off_is_updated_from_there() -> Result<()> {
    let app = found_in("halfway", "UPDATE_FAILED").await?;

    assert_has(&app.change(&[(TEMPLATE, &queue(60))]).await?, &["rollback turned off"]);

    assert_eq!(app.status().await?, "UPDATE_COMPLETE");
    Ok(())
}

#[tokio::test]
async fn what_is_left_of_a_failed_deletion_is_shown_as_lost() -> Result<()> {
    let named =
        |timeout| queue(timeout).replace("Properties:", "Properties:\n      QueueName: $REPO");
    let app = App::deployed("wreck", &[], &named(30)).await?;
    app.world.proxy()?.set_status(&app.stack, "DELETE_FAILED").await?;

    let plan = app.change(&[(TEMPLATE, &named(60))]).await?;

    assert_has(&plan, &["deletion failed", "replace Queue (AWS::SQS::Queue): its data is lost"]);
    assert_eq!(app.status().await?, "CREATE_COMPLETE");
    Ok(())
}

#[tokio::test]
async fn a_failed_import_rollback_is_left_to_a_person() -> Result<()> {
    let app = found_in("person", "IMPORT_ROLLBACK_FAILED").await?;

    let refusal = app.refusal(&[(TEMPLATE, &queue(60))]).await?;

    assert_has(&refusal, &["IMPORT_ROLLBACK_FAILED", "CloudFormation console"]);
    Ok(())
}

#[tokio::test]
async fn an_empty_stack_that_someone_left_is_created() -> Result<()> {
    let app = App::new("review").await?;
    let theirs = app.world.cloudformation().create_change_set().stack_name(&app.stack);
    let theirs = theirs.change_set_name("theirs").change_set_type("CREATE".into());
    theirs.template_body(queue(1)).send().await?;

    app.change(&[(YAML, &config(&[])), (TEMPLATE, &queue(30))]).await?;

    assert_eq!(app.world.queue_timeout(&app.stack).await?, 30);
    Ok(())
}

#[tokio::test]
async fn termination_protection_is_never_lifted_for_a_deletion() -> Result<()> {
    let app = App::new("protected").await?;
    let yaml =
        |on| config(&[&format!("termination_protection: {on}")]) + "rules: [{ removed: delete }]\n";
    app.repo.deploy(&[(YAML, &yaml(true)), (TEMPLATE, &queue(30))]).await?;
    assert_has(&app.refusal(&[(YAML, NO_STACKS)]).await?, &["has termination protection"]);

    assert_has(
        &app.change(&[(YAML, &yaml(false))]).await?,
        &["TerminationProtection: true → false"],
    );
    let plan = app.change(&[(YAML, NO_STACKS)]).await?;

    assert_has(&plan, &["delete Queue (AWS::SQS::Queue): its data is lost"]);
    assert_eq!(app.status().await?, "absent");
    Ok(())
}

#[tokio::test]
async fn a_failed_deletion_is_explained_and_can_be_tried_again() -> Result<()> {
    let app = App::new("undeleted").await?;
    let yaml = config(&[]) + "rules: [{ removed: delete }]\n";
    app.repo.deploy(&[(YAML, &yaml), (TEMPLATE, &queue(30))]).await?;
    app.behave(StackRules { fail_deletes: true, ..Default::default() }).await?;

    let (request, _) = app.plan(&[(YAML, NO_STACKS)]).await?;
    let failure = app.merge(&request, State::Failure).await?;
    assert_has(&failure, &["Queue (AWS::SQS::Queue) failed", "--retain-resources"]);

    app.behave(StackRules::default()).await?;
    request.ask(Author, "stackhook apply").await?;
    let head = app.repo.head(MAIN).await?;
    app.repo.status_where(&head, APPLY, |status| status.state == State::Success).await?;
    assert_eq!(app.status().await?, "absent");
    Ok(())
}

#[tokio::test]
async fn a_cancelled_update_is_rolled_back() -> Result<()> {
    let app = App::deployed("cancel", &[], &queue(30)).await?;
    app.behave(StackRules { hold: true, ..Default::default() }).await?;
    let (request, _) = app.plan(&[(TEMPLATE, &queue(60))]).await?;
    let merged = request.merge().await?;
    app.wait_for_status("UPDATE_IN_PROGRESS").await?;

    request.ask(Author, "stackhook cancel").await?;

    app.repo.status_ends(&merged, APPLY, State::Failure).await?;
    assert_eq!(app.status().await?, "UPDATE_ROLLBACK_COMPLETE");
    assert_eq!(app.world.queue_timeout(&app.stack).await?, 30);
    Ok(())
}
