//! `stackhook doctor`, with one thing after another broken.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use stackhook_world::aws::{CallFilter, Effect, Fault};
use stackhook_world::harness::{Admin, ForgeKind, WorldOptions};
use stackhook_world::installation::store_secret;

use super::{SECRET, connect, hooks, unconnected};
use crate::install::{Diagnosis, as_admin, fed, stackhook};

#[tokio::test]
async fn each_fault_is_named_with_its_fix() -> Result<()> {
    let repo = unconnected(WorldOptions::new(ForgeKind::Gitea)).await?;
    let (world, api) = (repo.world(), repo.world().api());
    let doctor = || Diagnosis::of(stackhook(&repo, "doctor"));
    let run_connect = "Run `stackhook connect`.";

    let fresh = doctor().await?;
    fresh.has("token", &["forge-token is missing", run_connect]);
    fresh.has("webhook", &["has no secret", run_connect]);
    fresh.has("forge", &["dispatch cannot read", "ParameterNotFound"]);
    let other = Diagnosis::of(stackhook(&repo, "doctor --repo else/where")).await?;
    other.has("installation", &["else/where added to Repositories"]);

    connect(&repo).await?;
    let healthy = fed(stackhook(&repo, "doctor"), "").await?.succeeded()?;
    assert!(healthy.ends_with("All is in order.\n"), "{healthy}");

    let hook = repo.api_path(&format!("hooks/{}", hooks(&repo).await?[0]["id"]));
    api.call(Admin, Method::PATCH, &hook, json!({ "events": ["push"] })).await?;
    doctor().await?.has("hook", &["does not send pull_request, issue_comment", run_connect]);
    api.call(Admin, Method::PATCH, &hook, json!({ "active": false })).await?;
    doctor().await?.has("hook", &["turned off", run_connect]);
    api.call(Admin, Method::DELETE, &hook, json!(null)).await?;
    let gone = Diagnosis::of(as_admin(&repo, "doctor")).await?;
    gone.has("hook", &["has none", run_connect]);
    connect(&repo).await?;

    let team = json!({ "name": "contractors", "permission": "write", "includes_all_repositories": true, "units": ["repo.code"] });
    let team = api.call(Admin, Method::POST, "orgs/acme/teams", team).await?;
    doctor().await?.has("token", &["the team contractors", "its account in that team"]);
    api.call(Admin, Method::DELETE, &format!("teams/{}", team["id"]), json!(null)).await?;
    let tokens = &world.forge().tokens;
    for (token, words) in [
        ("revoked", ["expired or revoked", "--token-file"]),
        (&*tokens.author, ["who may give commands", "administrator access"]),
        (&*tokens.reader, ["cannot set statuses", "write:repository"]),
    ] {
        store_secret(world.sdk_config(), "forge-token", token).await?;
        doctor().await?.has("token", &words);
    }
    store_secret(world.sdk_config(), "forge-token", &tokens.bot).await?;

    let dead = world.installed("AppliesDeadLettersUrl").await?;
    world.sqs().send_message().queue_url(dead).message_body("{}").send().await?;
    let deny = Effect::Fail { status: 403, code: "AccessDenied".into() };
    let puts = CallFilter::service("s3").action("PutObject").containing("plans/probes");
    world.proxy()?.inject(Fault::new(deny, puts)).await?;
    world.ssm().delete_parameter().name(SECRET).send().await?;
    let printed = fed(stackhook(&repo, "doctor --timeout 5"), "").await?;
    assert_eq!(printed.code, Some(1));
    for words in [
        "FAULT    webhook: /stackhook/system/webhook-secret has no secret",
        "FAULT    queue plans: stackhook-planner did not answer within 5 s\n         fix: Look for",
        "FAULT    dead letters applies: applier gave up on 1 message\n",
        "start-message-move-task --source-arn arn:aws:sqs:",
        "Found 3 faults.",
    ] {
        assert!(printed.stdout.contains(words), "{words}: {}", printed.stdout);
    }
    Ok(())
}
