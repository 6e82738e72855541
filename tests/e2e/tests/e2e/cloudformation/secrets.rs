//! Secrets reach the stack, and nothing that people can read.

use aws_sdk_dynamodb::types::AttributeValue;
use stackhook_world::harness::{Author, WorldOptions};

use super::*;

const FROM_STORE: &str = "  Password: ${{ secrets.ssm./stackhook/secrets/$REPO }}";

fn template(more: &str) -> String {
    format!(
        "Parameters:\n  Password: {{ Type: String, NoEcho: true }}\nResources:\n{}{more}",
        setting("Stored", "!Sub 'user:${Password}'")
    )
}

async fn plant(app: &App, secret: &str) -> Result<()> {
    let put =
        app.world.ssm().put_parameter().name(format!("/stackhook/secrets/{}", app.repo.name()));
    put.value(secret).r#type("SecureString".into()).overwrite(true).send().await?;
    Ok(())
}

#[tokio::test]
async fn an_unchanged_no_echo_value_is_no_difference_and_a_changed_one_is_not_shown() -> Result<()>
{
    let app =
        App::deployed("no-echo", &["parameters: { Password: first-word }"], &template("")).await?;

    let plan = app.change(&[(TEMPLATE, &template(&setting("Other", "x")))]).await?;
    assert_lacks(&plan, &["Password", "Stored"]);

    let plan = app.change(&[(YAML, &config(&["parameters: { Password: second-word }"]))]).await?;
    assert_has(&plan, &["Parameters.Password: changed", "update Stored", "Value: changed"]);
    assert_lacks(&plan, &["first-word", "second-word"]);
    assert_eq!(app.setting("Stored").await?, "user:second-word");
    Ok(())
}

#[tokio::test]
async fn adopting_a_stack_with_a_no_echo_value_waits_for_a_command() -> Result<()> {
    let app = App::new("adopt").await?;
    let password = aws_sdk_cloudformation::types::Parameter::builder().parameter_key("Password");
    (app.world.cloudformation().create_stack().stack_name(&app.stack))
        .template_body(template("").replace("$REPO", app.repo.name()))
        .parameters(password.parameter_value("the-same-word").build())
        .send()
        .await?;
    app.wait_for_status("CREATE_COMPLETE").await?;
    plant(&app, "the-same-word").await?;

    let yaml = config(&["parameters:", FROM_STORE]);
    let commit = app.repo.push("main", &[(YAML, &yaml), (TEMPLATE, &template(""))]).await?;
    let issue = app.repo.issue_with("adopting it would change it").await?;
    assert_has(&issue.body, &["overwrite it unseen", "keep_parameters"]);

    issue.say(Author, "stackhook apply").await?;
    app.repo.applied(&commit).await?;
    Ok(())
}

#[tokio::test]
async fn a_secret_that_cannot_be_had_is_named() -> Result<()> {
    let app = App::new("no-secret").await?;
    for (reference, cause) in [
        ("secrets.ssm./stackhook/secrets/$REPO", "Parameter Store has no"),
        ("secrets.secretsmanager.stackhook/secrets/$REPO", "Secrets Manager has no"),
        ("secrets.ssm./stackhook/system/$REPO", "stackhook's own"),
    ] {
        let yaml = config(&["parameters:", &format!("  Password: ${{{{ {reference} }}}}")]);
        assert_has(&app.refusal(&[(YAML, &yaml), (TEMPLATE, &template(""))]).await?, &[cause]);
    }
    Ok(())
}

/// Fails to deploy, in words that quote the password.
const QUOTING: &str =
    "  Log: { Type: AWS::Logs::LogGroup, Properties: { RetentionInDays: !Ref Password } }\n";

#[tokio::test]
async fn a_reason_is_withheld_if_it_could_quote_what_cannot_be_masked() -> Result<()> {
    let app = App::new("unmaskable").await?;
    plant(&app, "first-word").await?;
    let from_store = config(&["parameters:", FROM_STORE]);
    app.repo.deploy(&[(YAML, &from_store), (TEMPLATE, &template(""))]).await?;
    let failure = async |files: Files<'_>, text| {
        let commit = app.repo.push("main", files).await?;
        app.repo.status_ends(&commit, APPLY, State::Failure).await?;
        anyhow::Ok(app.repo.issue_with(text).await?.body)
    };

    let kept = config(&["keep_parameters: [Password]"]);
    let issue =
        failure(&[(YAML, &kept), (TEMPLATE, &template(QUOTING))], "keep_parameters").await?;
    assert_has(&issue, &["Log (AWS::Logs::LogGroup) failed"]);
    assert_lacks(&issue, &["first-word"]);
    let events = app.world.cloudformation().describe_stack_events().stack_name(&app.stack);
    assert_has(&format!("{:?}", events.send().await?), &["first-word"]);

    // The version that is deployed goes with the parameter.
    let name = format!("/stackhook/secrets/{}", app.repo.name());
    app.world.ssm().delete_parameter().name(name).send().await?;
    plant(&app, "second-word").await?;
    let issue = failure(&[(YAML, &from_store)], "can no longer read").await?;
    assert_lacks(&issue, &["first-word", "second-word"]);
    Ok(())
}

#[tokio::test]
async fn a_template_may_resolve_a_secret_that_it_generates_but_a_config_may_not() -> Result<()> {
    let generating = format!(
        "Resources:\n  Secret:\n    Type: AWS::SecretsManager::Secret\n    \
         Properties: {{ Name: $REPO-db, GenerateSecretString: {{ PasswordLength: 20 }} }}\n{}",
        setting("Stored", "!Sub '{{resolve:secretsmanager:${Secret}}}'")
    );
    let app = App::deployed("generated", &[], &generating).await?;
    let password = app.setting("Stored").await?;
    assert_eq!(password.len(), 20);

    // A push has no plan first, so it is the apply role that asks.
    let yaml = config(&["parameters:", "  Password: ${{ secrets.secretsmanager.$REPO-db }}"]);
    let commit = app.repo.push("main", &[(YAML, &yaml), (TEMPLATE, &template(""))]).await?;
    app.repo.status_ends(&commit, APPLY, State::Failure).await?;
    assert_lacks(&app.repo.issue_with("AccessDenied").await?.body, &[&password]);
    Ok(())
}

/// Every item of the table, and every version of every object.
async fn everything_stored(world: &World) -> Result<String> {
    let table = aws_sdk_dynamodb::Client::new(world.sdk_config()).scan();
    let items = table.table_name(world.installed("TableName").await?).into_paginator().items();
    let mut stored = String::new();
    for value in items.send().try_collect().await?.iter().flat_map(|item| item.values()) {
        stored += &match value {
            AttributeValue::B(bytes) => String::from_utf8_lossy(bytes.as_ref()).into_owned(),
            other => format!("{other:?}"),
        };
    }
    let (s3, bucket) =
        (aws_sdk_s3::Client::new(world.sdk_config()), world.installed("BucketName").await?);
    let listed = s3.list_object_versions().bucket(&bucket).send().await?;
    assert_ne!(listed.is_truncated(), Some(true));
    for version in listed.versions() {
        let get = s3.get_object().bucket(&bucket).set_key(version.key.clone());
        let object = get.set_version_id(version.version_id.clone()).send().await?;
        stored += &String::from_utf8_lossy(&object.body.collect().await?.to_vec());
    }
    Ok(stored)
}

#[tokio::test]
async fn a_planted_secret_is_in_no_comment_status_log_item_or_object() -> Result<()> {
    const SECRETS: [&str; 4] =
        ["planted-first", "planted-second", "planted-field", "planted-by-hand"];
    // A world of its own, so that all it has stored can be read.
    let app =
        App::on(World::start(WorldOptions::new(World::test_forge()?)).await?, "secret").await?;
    plant(&app, SECRETS[0]).await?;
    (aws_sdk_secretsmanager::Client::new(app.world.sdk_config()).create_secret())
        .name("stackhook/secrets/api")
        .secret_string(format!(r#"{{"token": "{}"}}"#, SECRETS[2]))
        .send()
        .await?;
    let token = "  Token: ${{ secrets.secretsmanager.stackhook/secrets/api#token }}";
    let yaml = config(&["parameters:", FROM_STORE, token]);
    let template = |more: &str| {
        let outputs = "Outputs:\n  Plain: { Value: in-the-open }\n  Direct: { Value: !Ref Token }\n  \
                       Relayed: { Value: !GetAtt Stored.Value }\n";
        template(&format!("{}{more}{outputs}", setting("Other", "!Ref Token")))
            .replace("Resources:", "  Token: { Type: String, NoEcho: true }\nResources:")
    };

    let mut seen = app.change(&[(YAML, &yaml), (TEMPLATE, &template(""))]).await?;
    assert_eq!(app.setting("Stored").await?, format!("user:{}", SECRETS[0]));
    assert_eq!(app.setting("Other").await?, SECRETS[2]);

    // The stack still holds the first value, which nothing that stackhook reads now matches.
    plant(&app, SECRETS[1]).await?;
    let by_hand = app.world.ssm().put_parameter().name(format!("/{}/Stored", app.repo.name()));
    by_hand.value(SECRETS[3]).overwrite(true).send().await?;
    let drift = app.drift("Stored").await?;
    assert_has(&drift, &["secrets.ssm./stackhook/secrets/", "(secret)"]);

    let (request, plan) = app.plan(&[(TEMPLATE, &template(QUOTING))]).await?;
    assert_has(&plan, &["Parameters.Password: changed"]);
    let failure = app.merge(&request, State::Failure).await?;
    assert_has(&failure, &["Log (AWS::Logs::LogGroup) failed", "****"]);
    let events = app.world.cloudformation().describe_stack_events().stack_name(&app.stack);
    assert_has(&format!("{:?}", events.send().await?), &[SECRETS[1]]);

    seen += &app.change(&[(TEMPLATE, &template(&setting("Last", "x")))]).await?;
    app.world.settle().await?;
    let stored = everything_stored(&app.world).await?;
    assert_has(&stored, &["in-the-open", "UPDATE_ROLLBACK_COMPLETE"]);
    for text in
        [seen, drift, plan, failure, stored, app.repo.evidence().await, app.world.logs().join("\n")]
    {
        assert_lacks(&text, &SECRETS);
    }
    Ok(())
}
