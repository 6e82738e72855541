//! Targets in other accounts and regions.

use std::collections::BTreeSet;

use anyhow::Context;
use stackhook_world::harness::MAIN;
use stackhook_world::harness::samples::queue;
use stackhook_world::ministack::{ACCOUNT, REGION};

use super::*;

const FAR: &str = "eu-west-1";
const FUNCTION: &str = "\
Transform: AWS::Serverless-2016-10-31
Parameters:
  Queue: { Type: String }
Resources:
  Function:
    Type: AWS::Serverless::Function
    Properties: { Runtime: python3.13, Handler: main.handle, CodeUri: code }
Outputs:
  Given: { Value: !Ref Queue }
";

/// A queue on the first of `targets`, and on each other one a function that is told of it.
fn fleet(targets: &[(&str, &str, &str)]) -> String {
    let places = targets.iter().map(|(name, account, region)| {
        format!("  {name}: {{ account: '{account}', region: {region} }}\n")
    });
    let names: Vec<_> = targets.iter().map(|(name, ..)| *name).collect();
    let (hub, others) = (names[0], names[1..].join(", "));
    format!(
        "version: 1\ntargets:\n{}stacks:
  queue:
    targets: [{hub}]
    cloudformation: {{ name: $REPO-queue, template: queue.yaml }}
  app:
    targets: [{others}]
    cloudformation:
      name: $REPO-app
      template: app.yaml
      capabilities: [CAPABILITY_IAM, CAPABILITY_AUTO_EXPAND]
      parameters:
        Queue: ${{{{ stacks.queue@{hub}.outputs.Url }}}}
",
        places.collect::<String>()
    )
}

async fn push(repo: &Repo, branch: &str, yaml: &str) -> Result<String> {
    let code = "def handle(event, context):\n    return 1\n";
    let files =
        [(YAML, yaml), ("queue.yaml", &queue(30)), (TEMPLATE, FUNCTION), ("code/main.py", code)];
    repo.push(branch, &files).await
}

#[tokio::test]
async fn three_accounts_in_two_regions_share_outputs_and_one_that_refuses_fails_alone() -> Result<()>
{
    let world = World::quick().await?;
    let repo = world.repository("fleet").await?;
    let (hub, spoke) = (world.new_account(&[REGION]).await?, World::unused_account());
    let repositories = format!("else/*,{}", repo.path());
    world.prepare_account(&spoke, &[REGION, FAR], &[("Repositories", &repositories)]).await?;
    world.prepare_account(ACCOUNT, &[FAR], &[]).await?;
    let (bare, choosy) = (World::unused_account(), World::unused_account());
    world.prepare_account(&choosy, &[REGION], &[("Repositories", "acme/other,else/*")]).await?;
    let yaml = fleet(&[
        ("hub", &hub, REGION),
        ("home", ACCOUNT, FAR),
        ("spoke", &spoke, FAR),
        ("bare", &bare, REGION),
        ("choosy", &choosy, REGION),
    ]);

    let commit = push(&repo, MAIN, &yaml).await?;

    repo.status_ends(&commit, APPLY, State::Failure).await?;
    let url = world.at(&hub, REGION).outputs(&repo.stack("queue")).await?.remove("Url");
    let url = url.context("no output")?;
    assert_has(&url, &[&hub]);
    for account in [ACCOUNT, &spoke] {
        let there = world.at(account, FAR);
        assert_eq!(there.outputs(&repo.stack("app")).await?["Given"], url);
        let template = there.cloudformation().get_template().stack_name(repo.stack("app"));
        let bucket = format!("s3://stackhook-{ACCOUNT}-{account}-{FAR}/artifacts/apply/");
        let template = template.template_stage("Original".into()).send().await?.template_body;
        assert_has(&template.unwrap_or_default(), &[&bucket]);
    }
    let issue = repo.issue_with("trust policy").await?.body;
    let applier = world.installed("ApplierRoleArn").await?;
    let condition = format!(r#""sts:ExternalId":"{}""#, repo.path());
    for account in [&bare, &choosy] {
        let refusal = format!("Account {account} does not let stackhook in");
        assert_has(&issue, &[&refusal, &applier, &condition]);
    }

    // The plan role gets there too, and may upload and clean up.
    push(&repo, "fewer", &fleet(&[("hub", &hub, REGION), ("spoke", &spoke, FAR)])).await?;
    repo.push("fewer", &[("code/main.py", "def handle(event, context):\n    return 2\n")]).await?;
    let request = repo.open("fewer", MAIN).await?;
    request.planned().await?;
    assert_has(&report(&request).await?, &["app@spoke", "Code.S3Key"]);

    // Naming the hub's stack gives a stranger none of its outputs.
    let stranger = world.repository("stranger").await?;
    let theirs = fleet(&[("hub", &hub, REGION), ("home", ACCOUNT, REGION)]);
    push(&stranger, "peek", &theirs.replace("$REPO-queue", &repo.stack("queue"))).await?;
    let echo = format!(
        "Parameters:\n  Queue: {{ Type: String }}\nResources:\n{}",
        setting("Echo", "!Ref Queue")
    );
    stranger.push("peek", &[(TEMPLATE, &echo)]).await?;
    let request = stranger.open("peek", MAIN).await?;
    request.status_ends(PLAN, State::Failure).await?;
    let comment = report(&request).await?;
    assert_has(&comment, &[&format!("{hub}={}", stranger.path()), "TargetAccounts"]);
    assert_lacks(&comment, &[url.rsplit('/').next().context("no name")?]);

    let calls = world.proxy()?.calls(CallFilter::stacks(repo.name())).await?;
    let roles: BTreeSet<_> = calls.into_iter().filter_map(|call| call.role).collect();
    for kind in ["plan", "apply"] {
        assert!(roles.contains(&format!("stackhook-{kind}-{ACCOUNT}")), "{roles:?}");
    }
    Ok(())
}
