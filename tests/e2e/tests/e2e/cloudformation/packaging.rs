//! Templates that refer to other files, or come from elsewhere.

use stackhook_world::harness::WorldOptions;
use stackhook_world::harness::samples::{TOO_LONG, queue};

use super::*;

const FUNCTION: &str = "\
Transform: AWS::Serverless-2016-10-31
Resources:
  Function:
    Type: AWS::Serverless::Function
    Properties: { Runtime: python3.13, Handler: main.handle, CodeUri: code }
";

async fn uploads(app: &App, since: Mark) -> Result<usize> {
    let puts = CallFilter::service("s3").action("PutObject").containing("/artifacts/").since(since);
    let puts = app.world.proxy()?.calls(puts).await?;
    Ok(puts
        .iter()
        .filter(|put| put.resource.as_ref().is_some_and(|key| key.ends_with(".zip")))
        .count())
}

#[tokio::test]
async fn a_template_over_the_inline_limit_goes_through_s3() -> Result<()> {
    let app = App::new("large").await?;
    let large = |timeout| queue(timeout) + &"# A comment that takes up room.\n".repeat(2_000);
    assert!(large(30).len() > 51_200);

    app.change(&[(YAML, &config(&[])), (TEMPLATE, &large(30))]).await?;
    let plan = app.change(&[(TEMPLATE, &large(60))]).await?;

    assert_has(&plan, &["VisibilityTimeout: 30 → 60"]);
    assert_eq!(app.world.queue_timeout(&app.stack).await?, 60);
    Ok(())
}

#[tokio::test]
async fn nested_stacks_are_opened_in_plans_failures_and_drift() -> Result<()> {
    let app = App::new("nested").await?;
    let parent = "\
Resources:
  Jobs: { Type: AWS::CloudFormation::Stack, Properties: { TemplateURL: parts/jobs.yaml } }
  Mail: { Type: AWS::CloudFormation::Stack, Properties: { TemplateURL: parts/mail.yaml } }
";
    let (jobs, mail) = (queue(30), queue(31));
    let files = [
        (YAML, &*config(&[])),
        (TEMPLATE, parent),
        ("parts/jobs.yaml", &jobs),
        ("parts/mail.yaml", &mail),
    ];
    assert_has(&app.change(&files).await?, &["create Jobs/Queue", "create Mail/Queue"]);

    let plan = app.change(&[("parts/jobs.yaml", &queue(60))]).await?;
    assert_has(&plan, &["update Jobs/Queue", "VisibilityTimeout: 30 → 60"]);
    assert_lacks(&plan, &["Mail", "artifacts/plan"]);

    app.behave(StackRules { fail_nested_plans: true, ..Default::default() }).await?;
    let (request, plan) = app.plan(&[("parts/jobs.yaml", &queue(90))]).await?;
    assert_has(&plan, &["none is opened up", "may replace Jobs"]);
    assert_lacks(&plan, &["Jobs/Queue"]);
    app.assert_no_change_set().await?;
    request.close().await?;
    app.behave(StackRules::default()).await?;

    let child = app.world.physical_id(&app.stack, "Jobs").await?;
    app.world.set_queue_timeout(&child, 4711).await?;
    assert_has(&app.drift("4711").await?, &["Jobs/Queue", "VisibilityTimeout"]);

    let broken = queue(60).replace("Outputs:", &format!(
        "  Late: {{ Type: AWS::SQS::Queue, Properties: {{ VisibilityTimeout: {TOO_LONG} }} }}\nOutputs:"
    ));
    let failure = app.failure(&[("parts/jobs.yaml", &broken)]).await?;
    assert_has(&failure, &["Jobs/Late (AWS::SQS::Queue) failed"]);
    Ok(())
}

#[tokio::test]
async fn code_is_zipped_for_sam_and_uploaded_only_when_it_changes() -> Result<()> {
    // A world of its own, so that every upload is this test's.
    let app = App::on(
        World::start(WorldOptions::new(stackhook_world::harness::ForgeKind::Github)).await?,
        "sam",
    )
    .await?;
    let yaml = config(&["capabilities: [CAPABILITY_IAM, CAPABILITY_AUTO_EXPAND]"]);
    let code = |answer| format!("def handle(event, context):\n    return {answer}\n");
    let plan =
        app.change(&[(YAML, &yaml), (TEMPLATE, FUNCTION), ("code/main.py", &code(1))]).await?;
    assert_has(&plan, &["create Function (AWS::Lambda::Function)", "create FunctionRole"]);

    let mark = app.world.proxy()?.mark().await?;
    let slower = FUNCTION.replace("CodeUri", "Timeout: 9, CodeUri");
    let plan = app.change(&[(TEMPLATE, &slower)]).await?;
    assert_has(&plan, &["Timeout: 9"]);
    assert_lacks(&plan, &["Code"]);
    assert_eq!(uploads(&app, mark).await?, 0);

    assert_has(&app.change(&[("code/main.py", &code(2))]).await?, &["Code.S3Key"]);
    assert_eq!(uploads(&app, mark).await?, 2, "one for the plan and one for the apply");

    let elsewhere =
        yaml.replace("    cloudformation:", "    region: eu-north-1\n    cloudformation:");
    assert_has(&app.refusal(&[(YAML, &elsewhere)]).await?, &["infra/target.yaml in eu-north-1"]);
    Ok(())
}

#[tokio::test]
async fn an_included_snippet_is_uploaded_and_counts_as_a_source() -> Result<()> {
    let app = App::new("include").await?;
    let template = "\
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      Fn::Transform: { Name: AWS::Include, Parameters: { Location: snippet.yaml } }
";
    let yaml = config(&["capabilities: [CAPABILITY_AUTO_EXPAND]"]);
    app.change(&[(YAML, &yaml), (TEMPLATE, template), ("snippet.yaml", "VisibilityTimeout: 30")])
        .await?;

    let plan = app.change(&[("snippet.yaml", "VisibilityTimeout: 60")]).await?;

    assert_has(&plan, &["VisibilityTimeout: 30 → 60"]);
    assert_eq!(app.world.queue_timeout(&app.stack).await?, 60);
    Ok(())
}

#[tokio::test]
async fn a_jinja_template_is_rendered_with_its_vars() -> Result<()> {
    let app = App::new("jinja").await?;
    let yaml = config(&["template: app.yaml.j2", "template_vars: { names: [A, B] }"]);
    let template = format!(
        "Resources:\n{{% for n in names %}}\n{}{{% endfor %}}\n",
        setting("{{ n }}", "x{{ n }}")
    );

    app.change(&[(YAML, &yaml), ("app.yaml.j2", &template)]).await?;

    assert_eq!([app.setting("A").await?, app.setting("B").await?], ["xA", "xB"]);
    Ok(())
}

#[tokio::test]
async fn a_remote_template_must_be_allowed_and_match_its_digest() -> Result<()> {
    const BODY: &str = "Resources:\n  Queue:\n    Type: AWS::SQS::Queue\n";
    const SHA256: &str = "0071aa9fcc9c93295a97e97933275c4d1e5903b4be5f1dea2f444669d63eaf3c";
    let options = WorldOptions::new(stackhook_world::harness::ForgeKind::Github)
        .parameter("TemplateBuckets", "templates");
    let app = App::on(World::start(options).await?, "remote").await?;
    let s3 = aws_sdk_s3::Client::new(app.world.sdk_config());
    s3.create_bucket().bucket("templates").send().await?;
    for (key, body) in [("queue.yaml", BODY.to_owned()), ("huge.yaml", "#".repeat(2 << 20))] {
        s3.put_object().bucket("templates").key(key).body(body.into_bytes().into()).send().await?;
    }
    let from = |address: &str, sha256: &str| {
        config(&[&format!("template: {address}"), &format!("template_sha256: '{sha256}'")])
    };

    for (yaml, cause) in [
        (from("s3://others/queue.yaml", SHA256), "may not come from s3://others"),
        (from("s3://templates/queue.yaml", &"0".repeat(64)), SHA256),
        (from("s3://templates/huge.yaml", SHA256), "larger than 1 MB"),
        (from("s3://templates/missing.yaml", SHA256), "could not be fetched"),
    ] {
        assert_has(&app.refusal(&[(YAML, &yaml)]).await?, &[cause]);
    }

    app.change(&[(YAML, &from("s3://templates/queue.yaml", SHA256))]).await?;
    assert_eq!(app.status().await?, "CREATE_COMPLETE");
    Ok(())
}
