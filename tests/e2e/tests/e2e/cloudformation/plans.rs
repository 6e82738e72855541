//! What a plan shows.

use stackhook_world::harness::samples::queue;

use super::*;

#[tokio::test]
async fn a_change_of_outputs_alone_is_shown_and_applied() -> Result<()> {
    let app = App::deployed("outputs", &[], &queue(30)).await?;

    let plan = app.change(&[(TEMPLATE, &(queue(30) + "  Owner:\n    Value: billing\n"))]).await?;

    assert_has(&plan, &["Owner: billing"]);
    assert_lacks(&plan, &["Url", "AWS::SQS::Queue"]);
    assert_eq!(app.world.outputs(&app.stack).await?["Owner"], "billing");
    Ok(())
}

#[tokio::test]
async fn every_action_of_a_change_set_in_pages_is_shown() -> Result<()> {
    let template = |value: &str| {
        let settings = (1..=7).map(|number| setting(&format!("S{number}"), value));
        format!("Resources:\n{}", settings.collect::<String>())
    };
    let app = App::deployed("pages", &[], &template("old")).await?;
    let drop_with_values = vec!["S4".to_owned()];
    let rules =
        StackRules { page_size: 2, empty_pages: true, pending_reads: 2, ..Default::default() };
    app.behave(StackRules { drop_with_values, ..rules }).await?;

    let plan = app.change(&[(TEMPLATE, &template("new"))]).await?;

    (1..=7).for_each(|number| assert_has(&plan, &[&format!("update S{number} ")]));
    assert_eq!(plan.matches("Value: old → new").count(), 7, "{plan}");
    assert_eq!(app.setting("S7").await?, "new");
    app.assert_no_change_set().await
}

#[tokio::test]
async fn a_new_stack_shows_a_resource_that_the_description_with_values_drops() -> Result<()> {
    let app = App::new("dropped").await?;
    app.behave(StackRules { drop_with_values: vec!["S2".to_owned()], ..Default::default() })
        .await?;
    let template = format!("Resources:\n{}{}", setting("S1", "one"), setting("S2", "two"));

    let (_, plan) = app.plan(&[(YAML, &config(&[])), (TEMPLATE, &template)]).await?;

    assert_has(&plan, &["create S1 ", "create S2 "]);
    Ok(())
}

#[tokio::test]
async fn replacements_losses_access_and_settings_are_called_out() -> Result<()> {
    let before = "\
Parameters: { Name: { Type: String } }
Resources:
  Queue: { Type: AWS::SQS::Queue, Properties: { QueueName: !Ref Name } }
  Kept: { Type: AWS::S3::Bucket, DeletionPolicy: Retain }
";
    let role = "Role: { Type: AWS::IAM::Role, Properties: { AssumeRolePolicyDocument: { Statement: [] } } }";
    let after = before.replace("Kept: { Type: AWS::S3::Bucket, DeletionPolicy: Retain }", role);
    let app = App::deployed("risks", &["parameters: { Name: $REPO-a }"], before).await?;

    let lines =
        ["parameters: { Name: $REPO-b }", "capabilities: [CAPABILITY_IAM]", "tags: { team: a }"];
    let (_, plan) = app.plan(&[(YAML, &config(&lines)), (TEMPLATE, &after)]).await?;

    let rename = format!("{0}-a → {0}-b", app.repo.name());
    assert_has(
        &plan,
        &[
            "replace Queue (AWS::SQS::Queue): its data is lost",
            &format!("QueueName: {rename}  (causes replacement)"),
            "delete Kept (AWS::S3::Bucket): the old resource is retained",
            "create Role (AWS::IAM::Role): changes access",
            &format!("Parameters.Name: {rename}"),
            "Tags.team: a",
        ],
    );
    app.assert_no_change_set().await
}

#[tokio::test]
async fn a_new_stack_is_shown_under_its_real_name_and_a_taken_name_is_explained() -> Result<()> {
    let app = App::new("taken").await?;
    let named = |name: &str| {
        format!(
            "Resources:\n  Queue: {{ Type: AWS::SQS::Queue, Properties: {{ QueueName: {name} }} }}"
        )
    };
    let own = named("!Sub '${AWS::StackName}-jobs'");
    let (_, plan) = app.plan(&[(YAML, &config(&[])), (TEMPLATE, &own)]).await?;
    assert_has(&plan, &[&format!("QueueName: {}-jobs", app.stack)]);

    app.world.sqs().create_queue().queue_name(app.repo.name()).send().await?;
    let refusal = app.refusal(&[(YAML, &config(&[])), (TEMPLATE, &named("$REPO"))]).await?;
    assert_has(&refusal, &["/Resources/Queue", "already exists", "import_existing"]);
    assert_lacks(&(plan + &refusal), &["stackhook-scratch"]);
    assert_eq!(app.status().await?, "absent");
    Ok(())
}

fn with_tenant(tenant: &str) -> String {
    config(&[])
        + "  tenant:\n    cloudformation:\n      name: $REPO-tenant\n      template: tenant.yaml\n"
        + tenant
}

#[tokio::test]
async fn an_export_in_use_is_caught_by_the_plan_and_one_to_come_is_no_error() -> Result<()> {
    let app = App::new("exports").await?;
    let exporter = queue(30) + "    Export: { Name: $REPO-url }\n";
    let importer = format!("Resources:\n{}", setting("Url", "!ImportValue $REPO-url"));

    let files = [(YAML, &*with_tenant("")), (TEMPLATE, &exporter), ("tenant.yaml", &importer)];
    assert_has(&app.change(&files).await?, &["create Url", "from the sources alone"]);
    assert_eq!(app.setting("Url").await?, app.world.outputs(&app.stack).await?["Url"]);

    let refusal = app.refusal(&[(TEMPLATE, &queue(30))]).await?;
    assert_has(&refusal, &["cannot change or go", &app.repo.stack("tenant")]);
    app.assert_no_change_set().await
}

#[tokio::test]
async fn what_uses_an_output_that_may_change_is_marked_and_nothing_else() -> Result<()> {
    let app = App::new("may-change").await?;
    let upstream = |value| {
        format!(
            "Resources:\n{}Outputs:\n  Name: {{ Value: !GetAtt Name.Value }}\n",
            setting("Name", value)
        )
    };
    let tenant = format!(
        "Parameters: {{ Name: {{ Type: String }} }}\nResources:\n{}{}  \
         Queue: {{ Type: AWS::SQS::Queue, Properties: {{ QueueName: !Ref Name }} }}\n",
        setting("Copy", "!Ref Name"),
        setting("Apart", "same"),
    );
    let yaml = with_tenant("      parameters:\n        Name: ${{ stacks.app.outputs.Name }}\n");
    app.repo
        .deploy(&[(YAML, &yaml), (TEMPLATE, &upstream("$REPO-a")), ("tenant.yaml", &tenant)])
        .await?;

    let plan = app.change(&[(TEMPLATE, &upstream("$REPO-b"))]).await?;

    assert_has(&plan, &["update Copy", "may replace Queue", "(unknown until applied)"]);
    assert_lacks(&plan, &["Apart"]);
    assert_eq!(app.setting("Copy").await?, app.repo.stack("b"));
    Ok(())
}

#[tokio::test]
async fn outside_values_are_read_at_the_target_and_a_changed_one_is_drift() -> Result<()> {
    let app = App::new("outside").await?;
    let name = format!("/{}/size", app.repo.name());
    let put = |value| {
        let put = app.world.ssm().put_parameter().name(&name).value(value);
        put.r#type("String".into()).overwrite(true).send()
    };
    let template = format!(
        "Parameters:\n  Size: {{ Type: String }}\n  Other: {{ Type: String }}\n  \
         Typed: {{ Type: 'AWS::SSM::Parameter::Value<String>' }}\nResources:\n{}",
        setting("All", "!Sub '${Size} ${Other} ${Typed}'")
    );
    let yaml = config(&[
        "parameters:",
        "  Size: ${{ ssm./$REPO/size }}",
        "  Other: ${{ external.$REPO-other.outputs.Word }}",
        "  Typed: /$REPO/size",
    ]);
    let files = [(YAML, &*yaml), (TEMPLATE, &template)];
    assert_has(&app.refusal(&files).await?, &["Parameter Store has no", "the target has no stack"]);

    put("small").await?;
    let other = app.world.cloudformation().create_stack().stack_name(app.repo.stack("other"));
    other.template_body(queue(30) + "  Word:\n    Value: hello\n").send().await?;
    let is_there = async || Ok(!app.world.outputs(&app.repo.stack("other")).await?.is_empty());
    app.repo.wait_until("the other stack", is_there).await?;
    app.repo.deploy(&files).await?;
    assert_eq!(app.setting("All").await?, "small hello small");

    put("large").await?;
    assert_has(&app.drift("large").await?, &[&format!("ssm.{name}"), "small"]);
    Ok(())
}

#[tokio::test]
async fn a_new_stack_that_imports_by_its_own_name_can_be_planned() -> Result<()> {
    let app = App::new("own-name").await?;
    let other = app.world.cloudformation().create_stack().stack_name(app.repo.stack("other"));
    let export = format!("    Export: {{ Name: {}-url }}\n", app.stack);
    other.template_body(queue(30) + &export).send().await?;
    let is_there = async || Ok(!app.world.outputs(&app.repo.stack("other")).await?.is_empty());
    app.repo.wait_until("the other stack", is_there).await?;
    let import = "{ Fn::ImportValue: !Sub '${AWS::StackName}-url' }";
    let template = format!("Resources:\n{}", setting("Url", import));

    let plan = app.change(&[(YAML, &config(&[])), (TEMPLATE, &template)]).await?;

    assert_has(&plan, &["create Url", "depends on its own"]);
    assert_lacks(&plan, &["stackhook-scratch"]);
    Ok(())
}
