//! Stacks that the real Sceptre and the real SAM CLI deployed.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use aws_sdk_cloudformation::types::TemplateStage;
use stackhook_world::harness::{Author, Files, MAIN, Repo, World};
use stackhook_world::ministack::{KEY, REGION, require_loopback};
use stackhook_world::process::output_of;
use stackhook_world::sam::sam;
use stackhook_world::tools::Tool;
use tempfile::TempDir;

const QUEUE: &str = "\
Parameters:
  Timeout: { Type: Number }
  Version: { Type: String, Default: none }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties: { VisibilityTimeout: !Ref Timeout, Tags: [{ Key: version, Value: !Ref Version }] }
Outputs:
  Url: { Value: !Ref Queue }
";

const SETTINGS: &str = "\
Parameters:
  Own: { Type: String }
  Shared: { Type: CommaDelimitedList }
Resources:
{% for name in sceptre_user_data.names %}
  {{ name | capitalize }}:
    Type: AWS::SSM::Parameter
    Properties:
      Name: /$REPO/{{ sceptre_user_data.stage }}/{{ name }}
      Type: String
      Value: !Join [' ', [!Ref Own, !Select [0, !Ref Shared]]]
{% endfor %}
";

const SCEPTRE: Files<'static> = &[
    ("templates/queue.yaml", QUEUE),
    ("templates/settings.j2", SETTINGS),
    (
        "config/config.yaml",
        "project_code: $REPO\nregion: {{ var.region }}\nstack_tags: { team: shop, paid: yes }\n",
    ),
    (
        "config/shared/queue.yaml",
        "template: { path: queue.yaml }\nstack_name: $REPO-base\nparameters: { Timeout: 20 }\n",
    ),
    (
        "config/dev/config.yaml",
        "stage: dev\nseconds: 10\nstack_tags_inheritance: merge\nstack_tags: { stage: dev }\n",
    ),
    (
        "config/dev/app/queue.yaml",
        "template: { path: queue.yaml }\nparameters:\n  Timeout: {{ seconds * 3 }}\n  Version: 1.10\n",
    ),
    (
        "config/dev/app/settings.yaml",
        "template: { path: settings.j2 }\ndependencies: [shared/queue.yaml]\nparameters:\n  \
         Own: !stack_output dev/app/queue.yaml::Url\n  Shared:\n    \
         - !stack_output_external $REPO-base::Url\n    - other\nsceptre_user_data:\n  \
         stage: {{ stack_group_config.stage }}\n  names:\n{% for name in ['first', 'second'] %}\n    \
         - {{ name }}\n{% endfor %}\n",
    ),
];

const FUNCTIONS: &str = "\
Transform: AWS::Serverless-2016-10-31
Parameters:
  Timeout: { Type: Number }
  Greeting: { Type: String, Default: hello }
Globals:
  Function: { Runtime: python3.13, Handler: main.handle }
Resources:
  Queue: { Type: AWS::SQS::Queue, Properties: { VisibilityTimeout: !Ref Timeout } }
  Api:
    Type: AWS::Serverless::Function
    Properties: { CodeUri: api/, Environment: { Variables: { GREETING: !Ref Greeting } } }
  Worker: { Type: AWS::Serverless::Function, Properties: { CodeUri: worker/ } }
";

const SAM: Files<'static> = &[
    ("template.yaml", FUNCTIONS),
    (
        "api/main.py",
        "from lib.words import WORD\n\n\ndef handle(event, context):\n    return WORD\n",
    ),
    ("api/lib/words.py", "WORD = 'one'\n"),
    ("worker/main.py", "def handle(event, context):\n    return 2\n"),
    (
        "samconfig.toml",
        "version = 0.1\n[default.deploy.parameters]\nstack_name = \"$REPO-app\"\ns3_bucket = \"$REPO\"\n\
         s3_prefix = \"app\"\ncapabilities = \"CAPABILITY_IAM\"\nparameter_overrides = \"Timeout=45\"\n\
         tags = \"team=shop\"\n",
    ),
];

/// Runs `stackhook init`, proposes what it wrote, and merges that once its plan is empty.
async fn adopt(repo: &Repo, arguments: &[&str], stacks: &[&str]) -> Result<()> {
    let mut before = Vec::new();
    for stack in stacks {
        before.push(repo.world().stack(&repo.stack(stack)).await?.context("it is not deployed")?);
    }
    let report = repo.cli(&[&["init", "--json"], arguments].concat()).await?.json()?;
    assert_eq!(report["problems"], serde_json::json!([]));
    assert_eq!(report["stacks"].as_array().map(Vec::len), Some(stacks.len()));
    let config = fs::read_to_string(repo.work_tree().join("stackhook.yaml"))?;
    repo.git(&["clean", "--force"]).await?;

    let request = repo.propose(&[("stackhook.yaml", &config)]).await?;
    let status = request.planned().await?;
    let comment = request.bot_comments().await?;
    assert_eq!(status.description, "No changes", "{config}\n{comment:#?}");

    repo.applied(&request.merge().await?).await?;
    for (stack, before) in stacks.iter().zip(before) {
        assert_eq!(repo.world().stack(&repo.stack(stack)).await?, Some(before));
    }
    Ok(())
}

#[tokio::test]
async fn a_sceptre_project_is_adopted_with_an_empty_plan() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("sceptre").await?;
    repo.push(MAIN, SCEPTRE).await?;
    let (endpoint, region) = (&world.description().aws_endpoint, format!("region={REGION}"));
    require_loopback(endpoint)?;
    let home = TempDir::new()?;
    let mut sceptre = Command::new(Tool::Sceptre.program("sceptre")?);
    sceptre
        .args(["--var", &region, "launch", "--yes", "dev"])
        .current_dir(repo.work_tree())
        .env_clear()
        .env("HOME", home.path())
        .envs([("AWS_ENDPOINT_URL", endpoint.as_str()), ("AWS_EC2_METADATA_DISABLED", "true")])
        .envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY)]);
    output_of(sceptre).await?;

    adopt(&repo, &["--var", &region], &["base", "dev-app-queue", "dev-app-settings"]).await
}

#[tokio::test]
async fn a_sam_project_is_adopted_with_an_empty_plan_and_then_changes_only_what_git_does()
-> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("samcli").await?;
    repo.push(MAIN, SAM).await?;
    aws_sdk_s3::Client::new(world.sdk_config()).create_bucket().bucket(repo.name()).send().await?;
    let home = TempDir::new()?;
    let mut deploy = sam(&world.description().aws_endpoint, home.path())?;
    deploy.current_dir(repo.work_tree()).args(["deploy", "--no-confirm-changeset"]);
    // As a pipeline would: this value is nowhere in the repository.
    deploy.args(["--parameter-overrides", "Timeout=45", "Greeting=hi"]);
    output_of(deploy).await?;

    adopt(&repo, &[], &["app"]).await?;

    let sams_bucket = format!("s3://{}/app/", repo.name());
    let left_with_sam = || async {
        let live = world.cloudformation().get_template().stack_name(repo.stack("app"));
        let live = live.template_stage(TemplateStage::Original).send().await?;
        anyhow::Ok(live.template_body().unwrap_or_default().matches(&sams_bucket).count())
    };
    assert_eq!(left_with_sam().await?, 2);
    let request = repo.propose(&[("api/lib/words.py", "WORD = 'two'\n")]).await?;
    request.planned().await?;
    let plan = request.comment_with("<!-- stackhook").await?.body;
    assert!(
        plan.contains("update Api") && !plan.contains("Worker") && !plan.contains("Queue"),
        "{plan}"
    );
    repo.applied(&request.merge().await?).await?;
    assert_eq!(left_with_sam().await?, 1);

    request.say(Author, "stackhook redeploy *").await?;
    repo.wait_until("the last code moves", || async { Ok(left_with_sam().await? == 0) }).await
}
