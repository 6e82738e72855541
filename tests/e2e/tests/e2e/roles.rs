//! What the template's roles may do, with IAM enforced.

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::AttributeValue;
use aws_sdk_s3::config::Credentials;
use aws_sdk_ssm::types::ParameterType;
use stackhook_world::harness::{ForgeKind, World, WorldOptions, samples};
use stackhook_world::installation::STACK;
use stackhook_world::ministack::sdk_config_as;

async fn assume(world: &World, caller: &SdkConfig, role: &str) -> Result<SdkConfig> {
    let assume = aws_sdk_sts::Client::new(caller).assume_role();
    let keys = assume.role_arn(role).role_session_name("test").send().await?.credentials;
    let keys = keys.context("no keys")?;
    let token = Some(keys.session_token);
    let keys = Credentials::new(keys.access_key_id, keys.secret_access_key, token, None, "test");
    Ok(sdk_config_as(&world.description().aws_endpoint, keys))
}

/// The keys that a function runs with. The emulator's administrator can stand in for Lambda.
pub async fn function_keys(world: &World, function: &str) -> Result<SdkConfig> {
    let roles = world.outputs(&world.physical_id(STACK, "FunctionRoles").await?).await?;
    assume(world, world.sdk_config(), &roles[&format!("{function}RoleArn")]).await
}

/// The keys that a function reaches targets with.
async fn target_keys(world: &World, function: &str, role: &str) -> Result<SdkConfig> {
    assume(world, &function_keys(world, function).await?, &world.installed(role).await?).await
}

#[track_caller]
fn assert_denied<T: std::fmt::Debug, E: ProvideErrorMetadata>(answer: Result<T, E>) {
    let code = answer.map_err(|error| error.code().unwrap_or_default().to_owned());
    assert!(code.as_ref().is_err_and(|code| code.starts_with("AccessDenied")), "got {code:?}");
}

#[tokio::test]
async fn the_plan_role_is_refused_every_write_to_a_target() -> Result<()> {
    let world = World::shared().await?;
    let stack = world.repository("plan-role").await?.stack("queue");
    let create = world.cloudformation().create_stack().stack_name(&stack);
    create.template_body(samples::queue(30)).send().await?;
    let created =
        || async { Ok((world.stack_status(&stack).await? == "CREATE_COMPLETE").then_some(())) };
    world.wait_for("the stack", created).await?;
    let queue = world.physical_id(&stack, "Queue").await?;

    let keys = target_keys(&world, "Planner", "PlanRoleArn").await?;
    let planner = aws_sdk_cloudformation::Client::new(&keys);
    let plan = planner.create_change_set().stack_name(&stack).change_set_name("plan");
    plan.template_body(samples::queue(60)).send().await?;

    assert_denied(
        planner.execute_change_set().stack_name(&stack).change_set_name("plan").send().await,
    );
    assert_denied(
        planner.update_stack().stack_name(&stack).template_body(samples::queue(60)).send().await,
    );
    assert_denied(planner.delete_stack().stack_name(&stack).send().await);
    let sqs = aws_sdk_sqs::Client::new(&keys);
    assert_denied(sqs.delete_queue().queue_url(&queue).send().await);
    assert_denied(sqs.receive_message().queue_url(&queue).send().await);
    let put = aws_sdk_s3::Client::new(&keys).put_object().key("artifacts/apply/code.zip");
    assert_denied(put.bucket(world.installed("BucketName").await?).send().await);
    assert_eq!(world.queue_timeout(&stack).await?, 30);

    planner.delete_change_set().stack_name(&stack).change_set_name("plan").send().await?;
    Ok(())
}

#[tokio::test]
async fn target_roles_read_users_secrets_and_nothing_of_stackhooks() -> Result<()> {
    let world = World::shared().await?;
    let name = world.repository("role-secrets").await?.name().to_owned();
    let (allowed, other) = (format!("/stackhook/secrets/{name}"), format!("payroll/{name}"));
    let put = world.ssm().put_parameter().name(&allowed).value("x");
    put.r#type(ParameterType::SecureString).send().await?;
    let secrets = aws_sdk_secretsmanager::Client::new(world.sdk_config());
    for name in [&allowed, &other] {
        secrets.create_secret().name(name).secret_string("x").send().await?;
    }

    // The world's apply role has AdministratorAccess, so only the template's denials stop it.
    for (function, role) in [("Planner", "PlanRoleArn"), ("Applier", "ApplyRoleArn")] {
        let keys = target_keys(&world, function, role).await?;
        let parameter = aws_sdk_ssm::Client::new(&keys).get_parameter().with_decryption(true);
        parameter.clone().name(&allowed).send().await?;
        assert_denied(parameter.name("/stackhook/system/forge-token").send().await);

        let secret = aws_sdk_secretsmanager::Client::new(&keys).get_secret_value();
        secret.clone().secret_id(&allowed).send().await?;
        assert_denied(secret.secret_id(&other).send().await);

        let item = aws_sdk_dynamodb::Client::new(&keys).get_item();
        let item =
            item.key("pk", AttributeValue::S("x".into())).key("sk", AttributeValue::S("x".into()));
        assert_denied(item.table_name(world.installed("TableName").await?).send().await);

        let message = aws_sdk_sqs::Client::new(&keys).get_queue_attributes();
        assert_denied(message.queue_url(world.installed("EventsQueueUrl").await?).send().await);

        let object = aws_sdk_s3::Client::new(&keys).put_object().key("records/instance/x");
        assert_denied(object.bucket(world.installed("BucketName").await?).send().await);

        let stacks = aws_sdk_cloudformation::Client::new(&keys);
        assert_denied(stacks.get_template().stack_name(STACK).send().await);
    }
    Ok(())
}

#[tokio::test]
async fn only_the_applier_gets_the_apply_role_and_only_dispatch_the_token() -> Result<()> {
    let world = World::shared().await?;
    let apply_role = world.installed("ApplyRoleArn").await?;
    for function in ["Webhook", "Dispatch", "Planner", "Applier", "Scheduler"] {
        let keys = function_keys(&world, function).await?;
        let token = aws_sdk_ssm::Client::new(&keys).get_parameter();
        let token = token.name("/stackhook/system/forge-token").send().await;
        assert_eq!(token.is_ok(), function == "Dispatch", "{function}");
        let applies = assume(&world, &keys, &apply_role).await;
        assert_eq!(applies.is_ok(), function == "Applier", "{function}");
    }
    Ok(())
}

#[tokio::test]
async fn the_planner_cannot_write_a_lock_or_an_applied_record() -> Result<()> {
    let world = World::shared().await?;
    let keys = function_keys(&world, "Planner").await?;
    let keys = keys.into_builder().app_name(aws_config::AppName::new("planner")?).build();
    let table = world.installed("TableName").await?;
    let delete_in = |partition: &str| {
        let delete = aws_sdk_dynamodb::Client::new(&keys).delete_item().table_name(&table);
        let key = AttributeValue::S(partition.into());
        delete.key("pk", key.clone()).key("sk", key).send()
    };

    delete_in("plan#none").await?;
    assert_denied(delete_in("instance#none").await);
    assert_denied(delete_in("apply#none").await);
    Ok(())
}

#[tokio::test]
async fn a_private_installation_has_no_webhook_and_only_what_the_operator_adds() -> Result<()> {
    let options = WorldOptions { polling: true, ..WorldOptions::new(ForgeKind::Gitea) }
        .parameter("SubnetIds", "subnet-0123abcd,subnet-4567abcd")
        .parameter("SecurityGroupIds", "sg-0123abcd")
        .parameter("TemplateBuckets", "first-templates,second-templates")
        .parameter("ExtraSecretArns", "arn:aws:secretsmanager:*:*:secret:payroll/*");
    let world = World::start(options).await?;

    let resources = world.cloudformation().describe_stack_resources().stack_name(STACK);
    let resources = resources.send().await?.stack_resources.unwrap_or_default();
    let names: Vec<_> = resources.iter().filter_map(|it| it.logical_resource_id()).collect();
    assert!(names.contains(&"Dispatch"), "{names:?}");
    assert!(!names.iter().any(|name| name.starts_with("Webhook")), "{names:?}");
    assert!(!world.outputs(STACK).await?.contains_key("WebhookUrl"));

    let keys = target_keys(&world, "Planner", "PlanRoleArn").await?;
    let s3 = aws_sdk_s3::Client::new(world.sdk_config());
    for (bucket, allowed) in
        [("first-templates", true), ("second-templates", true), ("data", false)]
    {
        s3.create_bucket().bucket(bucket).send().await?;
        s3.put_object().bucket(bucket).key("file").send().await?;
        let read = aws_sdk_s3::Client::new(&keys).get_object().bucket(bucket).key("file");
        assert_eq!(read.send().await.is_ok(), allowed, "{bucket}");
    }
    let secrets = aws_sdk_secretsmanager::Client::new(world.sdk_config());
    for (name, allowed) in [("payroll/key", true), ("legal/key", false)] {
        secrets.create_secret().name(name).secret_string("x").send().await?;
        let read = aws_sdk_secretsmanager::Client::new(&keys).get_secret_value().secret_id(name);
        assert_eq!(read.send().await.is_ok(), allowed, "{name}");
    }
    Ok(())
}
