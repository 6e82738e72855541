//! How operations run, fail and end.

use stackhook_world::aws::StackRules;

use super::{Aws, QUEUE, assert_refused, queue_with};

#[tokio::test]
async fn outputs_alone_are_a_change_and_an_export_in_use_stays() {
    let aws = Aws::start().await;
    let exporting = |value: &str| {
        format!("{QUEUE}Outputs:\n  Out: {{ Value: {value}, Export: {{ Name: shared }} }}\n")
    };
    aws.deploy(aws.create("base", &exporting("one"))).await;

    let set = aws
        .plan(
            aws.update("base", &exporting("two"))
                .role_arn("arn:aws:iam::000000000000:role/deployer"),
        )
        .await;
    assert!(aws.changes(&set, false).await.is_empty());
    aws.execute(&set, "outputs").await;
    assert_eq!(aws.status("base").await, "CREATE_COMPLETE", "the first read is stale");
    assert_eq!(aws.ending(&set).await, "EXECUTE_COMPLETE");
    let stack = aws.stack("base").await;
    assert_eq!(stack.outputs()[0].output_value(), Some("two"));
    assert_eq!(stack.role_arn(), Some("arn:aws:iam::000000000000:role/deployer"));
    assert_eq!(
        aws.events("base", "outputs").await,
        [
            "base UPDATE_IN_PROGRESS User Initiated",
            "base UPDATE_COMPLETE_CLEANUP_IN_PROGRESS",
            "base UPDATE_COMPLETE"
        ]
    );

    let importing = "Resources:\n  P: { Type: AWS::SSM::Parameter, Properties: { Type: String, Value: !ImportValue shared } }";
    aws.deploy(aws.create("user", importing)).await;
    assert_eq!(aws.apply(aws.update("base", QUEUE), "remove").await, "EXECUTE_FAILED");
    assert_eq!(
        aws.events("base", "remove").await[1],
        "base UPDATE_ROLLBACK_IN_PROGRESS Export shared cannot be deleted as it is in use by user"
    );
    aws.cloudformation.delete_stack().stack_name("base").send().await.unwrap();
    assert!(aws.stack("base").await.stack_status_reason.unwrap().starts_with("Delete canceled"));
}

#[tokio::test]
async fn failures_cancel_siblings_and_policies_apply() {
    let aws = Aws::start().await;
    let broken = format!(
        "{}  Topic: {{ Type: AWS::SNS::Topic }}\n",
        queue_with("VisibilityTimeout: 999999")
    );
    assert_eq!(aws.apply(aws.create("app", &broken), "first").await, "EXECUTE_FAILED");
    let events = aws.events("app", "first").await;
    let failures: Vec<_> = events.iter().filter(|event| event.contains("_FAILED")).collect();
    assert!(failures[0].starts_with("Queue CREATE_FAILED"), "{events:?}");
    assert_eq!(failures[1], "Topic CREATE_FAILED Resource creation cancelled");

    let failed = aws.stack("app").await.stack_id.unwrap();
    assert_refused(aws.update("app", QUEUE).send().await, "is in ROLLBACK_COMPLETE state");
    assert_refused(aws.create("app", QUEUE).send().await, "already exists");
    aws.cloudformation.delete_stack().stack_name("app").send().await.unwrap();
    aws.wait_until_deleted(&failed).await;
    aws.deploy(aws.create("app", QUEUE)).await;
    assert_eq!(aws.status(&failed).await, "DELETE_COMPLETE");

    let policy = r#"{"Statement": [{"Effect": "Allow", "Action": "Update:*", "Principal": "*", "Resource": "*"},
        {"Effect": "Deny", "Action": "Update:Replace", "Principal": "*", "Resource": "LogicalResourceId/Que*"}]}"#;
    aws.cloudformation
        .set_stack_policy()
        .stack_name("app")
        .stack_policy_body(policy)
        .send()
        .await
        .unwrap();
    assert_eq!(
        aws.apply(aws.update("app", &queue_with("QueueName: other")), "replace").await,
        "EXECUTE_FAILED"
    );
    assert!(
        aws.events("app", "replace").await[1]
            .starts_with("Queue UPDATE_FAILED Action denied by stack policy")
    );
    assert_eq!(
        aws.apply(aws.update("app", &queue_with("DelaySeconds: 1")), "modify").await,
        "EXECUTE_COMPLETE"
    );
    assert_eq!(aws.status("app").await, "UPDATE_COMPLETE");
}

#[tokio::test]
async fn each_status_allows_what_it_does_on_aws() {
    let aws = Aws::start().await;
    let client = &aws.cloudformation;
    let changed = queue_with("DelaySeconds: 1");
    aws.deploy(aws.create("app", QUEUE)).await;

    for status in
        ["UPDATE_IN_PROGRESS", "ROLLBACK_FAILED", "DELETE_FAILED", "UPDATE_ROLLBACK_FAILED"]
    {
        aws.control.set_status("app", status).await.unwrap();
        assert_refused(aws.update("app", &changed).send().await, &format!("is in {status} state"));
    }
    assert_refused(
        client.cancel_update_stack().stack_name("app").send().await,
        "current stack status",
    );
    assert_refused(
        client.delete_stack().stack_name("app").retain_resources("Queue").send().await,
        "DELETE_FAILED",
    );
    client.continue_update_rollback().stack_name("app").send().await.unwrap();
    assert_eq!(aws.status("app").await, "UPDATE_ROLLBACK_COMPLETE");

    aws.control
        .set_rules("app", StackRules { hold: true, fail_deletes: true, ..StackRules::default() })
        .await
        .unwrap();
    let cancelled = aws.plan(aws.update("app", &changed)).await;
    aws.execute(&cancelled, "cancelled").await;
    assert_eq!(aws.events("app", "cancelled").await, ["app UPDATE_IN_PROGRESS User Initiated"]);
    assert_refused(
        client.delete_stack().stack_name("app").send().await,
        "while in status UPDATE_IN_PROGRESS",
    );
    client.cancel_update_stack().stack_name("app").send().await.unwrap();
    assert_eq!(aws.ending(&cancelled).await, "EXECUTE_FAILED");

    let held = aws.plan(aws.update("app", &changed)).await;
    aws.execute(&held, "held").await;
    assert_eq!(aws.describe(&held).await.execution_status.unwrap().as_str(), "EXECUTE_IN_PROGRESS");
    aws.control.release("app").await.unwrap();
    assert_eq!(aws.ending(&held).await, "EXECUTE_COMPLETE");
    assert_eq!(
        aws.events("app", "held").await[..3],
        [
            "app UPDATE_IN_PROGRESS User Initiated",
            "Queue UPDATE_IN_PROGRESS",
            "Queue UPDATE_COMPLETE"
        ]
    );

    let protect = |on| {
        client
            .update_termination_protection()
            .stack_name("app")
            .enable_termination_protection(on)
            .send()
    };
    protect(true).await.unwrap();
    assert_refused(client.delete_stack().stack_name("app").send().await, "TerminationProtection");
    protect(false).await.unwrap();
    client.delete_stack().stack_name("app").send().await.unwrap();
    let stack = aws.stack("app").await;
    assert_eq!(stack.stack_status.unwrap().as_str(), "DELETE_FAILED");
    client.delete_stack().stack_name("app").retain_resources("Queue").send().await.unwrap();
    aws.wait_until_deleted(&stack.stack_id.unwrap()).await;
    assert_refused(client.describe_stack_events().stack_name("app").send().await, "does not exist");
}
