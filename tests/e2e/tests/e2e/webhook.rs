//! The webhook function, behind its Function URL.

use anyhow::{Context, Result};
use serde_json::json;
use stackhook_world::aws::{CallFilter, Effect, Fault};
use stackhook_world::harness::{ForgeKind, World, WorldOptions};
use stackhook_world::process::http_client;

/// Posts a GitLab push, whose token is the secret itself. Gives the status.
async fn push(world: &World, token: &str, repo: &str, padding: usize) -> Result<u16> {
    let body = json!({
        "object_kind": "push",
        "ref": "refs/heads/not-deployed",
        "after": "2".repeat(40),
        "project": { "path_with_namespace": repo },
        "padding": "x".repeat(padding),
    });
    let post =
        http_client()?.post(&world.description().webhook.as_ref().context("no webhook")?.url);
    Ok(post.header("x-gitlab-token", token).json(&body).send().await?.status().as_u16())
}

#[tokio::test]
async fn a_hook_costs_one_call_and_a_bad_one_none() -> Result<()> {
    // A world of its own, since it counts every call and changes the secret.
    let world = World::start(WorldOptions::new(ForgeKind::Gitlab)).await?;
    let (proxy, secret) =
        (world.proxy()?, world.description().webhook.clone().context("no webhook")?.secret);
    // The other functions send in batches.
    let sends = || CallFilter::service("sqs").action("SendMessage");
    let reads = || CallFilter::service("ssm").action("GetParameter").containing("webhook");
    let queued = async || proxy.count(sends()).await;

    assert_eq!(push(&world, &secret, "acme/infra", 0).await?, 202);
    let (sent, read) = (queued().await?, proxy.count(reads()).await?);
    assert_eq!(push(&world, &secret, "acme/infra", 3_900_000).await?, 202);
    assert_eq!(push(&world, &secret, "acme/infra", 4_200_000).await?, 413);
    assert_eq!(push(&world, &secret, "elsewhere/infra", 0).await?, 200);
    assert_eq!(proxy.count(reads()).await?, read);
    assert_eq!(push(&world, "wrong", "acme/infra", 0).await?, 401);
    assert_eq!(push(&world, "", "acme/infra", 0).await?, 401);
    assert_eq!(queued().await?, sent + 1);

    let outage = Effect::Fail { status: 500, code: "InternalFailure".to_owned() };
    let outage = proxy.inject(Fault::new(outage, sends())).await?;
    assert_eq!(push(&world, &secret, "acme/infra", 0).await?, 503);
    proxy.remove(outage).await?;

    let calls = proxy.calls(reads()).await?;
    let parameter =
        calls.into_iter().find_map(|call| call.resource).context("no secret was read")?;
    let rotate = world.ssm().put_parameter().name(parameter).overwrite(true);
    rotate.r#type("SecureString".into()).value(format!("{secret}\nnext")).send().await?;
    let passes =
        || async { Ok((push(&world, "next", "acme/infra", 0).await? == 202).then_some(())) };
    world.wait_for("the new secret to pass", passes).await?;
    assert_eq!(push(&world, &secret, "acme/infra", 0).await?, 202);
    Ok(())
}
