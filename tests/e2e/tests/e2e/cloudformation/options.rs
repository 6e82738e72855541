//! A stack's options reach CloudFormation, and leave it again.

use anyhow::Context;
use stackhook_world::harness::samples::queue;

use super::*;

#[tokio::test]
async fn role_topics_alarms_and_tags_are_set_and_cleared() -> Result<()> {
    let app = App::new("options").await?;
    let support = "\
Resources:
  Topic: { Type: AWS::SNS::Topic }
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{ Effect: Allow, Action: sts:AssumeRole, Principal: { Service: cloudformation.amazonaws.com } }]
      ManagedPolicyArns: [arn:aws:iam::aws:policy/AdministratorAccess]
Outputs:
  Topic: { Value: !Ref Topic }
  Role: { Value: !GetAtt Role.Arn }
";
    let with_support = |lines: &[&str]| {
        config(lines)
            + "  support:\n    cloudformation:\n      name: $REPO-support\n      \
               template: support.yaml\n      capabilities: [CAPABILITY_IAM]\n"
    };
    let yaml = with_support(&[
        "service_role: ${{ stacks.support.outputs.Role }}",
        "notification_topics: ['${{ stacks.support.outputs.Topic }}']",
        "rollback_alarms: [errors]",
        "rollback_monitoring: 5m",
        "tags: { team: a }",
    ]);
    app.change(&[(YAML, &yaml), (TEMPLATE, &queue(30)), ("support.yaml", support)]).await?;

    let given = app.world.outputs(&app.repo.stack("support")).await?;
    let stack = app.world.stack(&app.stack).await?.context("no stack")?;
    let rollback = stack.rollback_configuration().context("no alarms")?;
    assert_eq!(stack.role_arn(), Some(&*given["Role"]));
    assert_eq!(stack.notification_arns(), [&*given["Topic"]]);
    assert!(
        rollback.rollback_triggers()[0].arn().is_some_and(|arn| arn.ends_with(":alarm:errors"))
    );
    assert_eq!((rollback.monitoring_time_in_minutes(), stack.tags().len()), (Some(5), 1));

    let plan = app.change(&[(YAML, &with_support(&[]))]).await?;
    assert_has(
        &plan,
        &["Tags.team: a → (not set)", "NotificationTopics", "keeps its service role"],
    );
    let stack = app.world.stack(&app.stack).await?.context("no stack")?;
    assert_eq!((stack.notification_arns().len(), stack.tags().len()), (0, 0));
    Ok(())
}

#[tokio::test]
async fn a_stack_policy_guards_updates_until_it_is_taken_out() -> Result<()> {
    let policy = "stack_policy: { Statement: [{ Effect: Deny, Action: 'Update:*', Principal: '*', Resource: '*' }] }";
    let app = App::deployed("policy", &[policy], &queue(30)).await?;

    assert_has(&app.failure(&[(TEMPLATE, &queue(60))]).await?, &["stack policy"]);

    let plan = app.change(&[(YAML, &config(&[])), (TEMPLATE, &queue(30))]).await?;
    assert_has(&plan, &["StackPolicy"]);
    app.repo.deploy(&[(TEMPLATE, &queue(60))]).await?;
    assert_eq!(app.world.queue_timeout(&app.stack).await?, 60);
    Ok(())
}

#[tokio::test]
async fn a_resource_that_exists_is_imported() -> Result<()> {
    let app = App::new("import").await?;
    let put = app.world.ssm().put_parameter().name(format!("/{}/Old", app.repo.name()));
    put.value("kept").r#type("String".into()).send().await?;
    let template = format!("Resources:\n{}    DeletionPolicy: Retain\n", setting("Old", "kept"));

    let plan =
        app.change(&[(YAML, &config(&["import_existing: true"])), (TEMPLATE, &template)]).await?;

    assert_has(&plan, &["import Old"]);
    assert_has(&app.world.physical_id(&app.stack, "Old").await?, &["/Old"]);
    Ok(())
}

#[tokio::test]
async fn only_kept_parameters_carry_over() -> Result<()> {
    let template = format!(
        "Parameters:\n  A: {{ Type: String, Default: default }}\n  \
         B: {{ Type: String, Default: default }}\nResources:\n{}",
        setting("Both", "!Sub '${A} ${B}'")
    );
    let app = App::deployed("keep", &["parameters: { A: a, B: b }"], &template).await?;

    let plan = app.change(&[(YAML, &config(&["keep_parameters: [A]"]))]).await?;

    assert_has(&plan, &["Parameters.B: b → default"]);
    assert_eq!(app.setting("Both").await?, "a default");
    Ok(())
}
