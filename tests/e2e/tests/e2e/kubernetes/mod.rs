//! The Kubernetes engine on a real API server. Plans get a token that can only read.

mod slow_tools;

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use stackhook_world::harness::{APPLY, Repo, Request, State, World};
use stackhook_world::kubernetes::Cluster;
use stackhook_world::tools::checkout;

const BUCKET: &str = "/apis/s3.aws.upbound.io/v1beta1/buckets/reports";

/// Proposes an example as it is, but for the local cluster and with a stack name of its own.
async fn propose_example(repo: &Repo, cluster: &Cluster, name: &str) -> Result<Request> {
    let (example, setting) =
        (checkout().join("examples").join(name), cluster.setting(repo.world()).await?);
    let copy = |tree: &Path| {
        let status =
            std::process::Command::new("cp").arg("-R").arg(example.join(".")).arg(tree).status()?;
        anyhow::ensure!(status.success(), "could not copy the example");
        let config = fs::read_to_string(tree.join("stackhook.yaml"))?;
        let config =
            config.replace("{ eks: platform }", &setting).replace("name: orders-", "name: $REPO-");
        repo.write(tree, &[("stackhook.yaml", &config)])
    };
    repo.edit("example", copy).await?;
    repo.open("example", "main").await
}

/// The comment of a request whose plan has succeeded, once it has `text`.
async fn plan_with(request: &Request, text: &str) -> Result<String> {
    request.planned().await?;
    Ok(request.comment_with(text).await?.body)
}

/// Runs a drift scan, which must heal one instance.
async fn heal(repo: &Repo) -> Result<()> {
    let scan = repo.cli(&["drift"]).await?.succeeded()?;
    assert!(scan.contains("1 healed"), "{scan}");
    Ok(())
}

#[tokio::test]
async fn a_crossplane_bucket_is_waited_for_and_healed() -> Result<()> {
    let (world, cluster) = tokio::try_join!(World::quick(), Cluster::shared())?;
    cluster.define("s3.aws.upbound.io/v1beta1", "Bucket", "Cluster").await?;
    let repo = world.repository("crossplane").await?;
    let request = propose_example(&repo, &cluster, "crossplane").await?;
    plan_with(&request, "create reports (Bucket.s3.aws.upbound.io)").await?;
    assert!(cluster.get(BUCKET).await?.is_null());

    let provider = async |synced: &str, message: &str| {
        let synced = json!({"type": "Synced", "status": synced, "message": message});
        let conditions = json!([{"type": "Ready", "status": "True"}, synced]);
        let at_provider = json!({"arn": "arn:aws:s3:::reports"});
        cluster.report(BUCKET, json!({"conditions": conditions, "atProvider": at_provider})).await
    };
    let commit = request.merge().await?;
    let says_why = async || Ok(repo.cli(&["logs", "bucket"]).await?.stdout.contains("slow down"));
    let waits = repo.wait_until("the provider's message in the log", says_why);
    cluster.alongside(|| provider("False", "slow down"), waits).await?;
    let statuses = repo.statuses(&commit).await?;
    assert!(
        statuses.iter().any(|it| it.name == APPLY && it.state == State::Pending),
        "{statuses:?}"
    );
    provider("True", "").await?;
    repo.applied(&commit).await?;
    let applied = cluster.get(BUCKET).await?;
    assert_eq!(applied["spec"]["forProvider"]["tags"], json!({"team": "finance"}));

    let edit = json!({"spec": {"forProvider": {"tags": {"team": "me"}, "forceDestroy": true}}});
    cluster.edit(BUCKET, edit).await?;
    heal(&repo).await?;
    assert_eq!(cluster.get(BUCKET).await?["spec"], applied["spec"]);

    cluster.delete(BUCKET).await?;
    cluster.alongside(|| provider("True", ""), heal(&repo)).await?;
    assert_eq!(cluster.get(BUCKET).await?["spec"], applied["spec"]);
    Ok(())
}

#[tokio::test]
async fn cloudformation_feeds_terraform_which_feeds_kubernetes() -> Result<()> {
    let (world, cluster) = tokio::try_join!(World::quick(), Cluster::shared())?;
    let repo = world.repository("three-engines").await?;
    let request = propose_example(&repo, &cluster, "three-engines").await?;
    let plan = plan_with(&request, "settings (ConfigMap)").await?;
    assert!(plan.contains("data.TOPIC") && !plan.contains("stackhook-unknown"), "{plan}");

    repo.applied(&request.merge().await?).await?;
    let arn = &world.outputs(&repo.stack("queue")).await?["Arn"];
    let settings = cluster.get("/api/v1/namespaces/orders/configmaps/settings").await?;
    assert_eq!(settings["data"]["TOPIC"], format!("orders:{}", arn.rsplit(':').next().unwrap()));
    Ok(())
}
