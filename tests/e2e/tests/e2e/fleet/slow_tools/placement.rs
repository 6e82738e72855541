//! Stacks that go to the cluster with more room.

use anyhow::Result;
use serde_json::json;
use stackhook_world::aws::{EcsClient, Machine};
use stackhook_world::harness::World;
use stackhook_world::kubernetes::{Cluster, Clusters};

use crate::fleet::{YAML, assert_has};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/shop/deployments/web";
const SUBSCRIPTION: &str =
    "/apis/operators.coreos.com/v1alpha1/namespaces/operators/subscriptions/logging";
const POLICY: &str = "
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: { name: logging }
spec:
  object-templates:
    - complianceType: musthave
      objectDefinition: { apiVersion: v1, kind: Namespace, metadata: { name: operators } }
    - complianceType: musthave
      objectDefinition:
        apiVersion: operators.coreos.com/v1alpha1
        kind: Subscription
        metadata: { name: logging, namespace: operators }
        spec: { channel: stable }
";

fn web(image: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{ name: web }}
spec:
  selector: {{ matchLabels: {{ app: web }} }}
  template:
    metadata: {{ labels: {{ app: web }} }}
    spec: {{ containers: [{{ name: web, image: '{image}' }}] }}
"
    )
}

async fn add_node(cluster: &Cluster, name: &str, cpus: u32) -> Result<()> {
    let path = format!("/api/v1/nodes/{name}");
    cluster.create("/api/v1/nodes", json!({ "metadata": { "name": name } })).await?;
    let offered = json!({ "cpu": cpus.to_string(), "memory": format!("{}Gi", cpus * 2) });
    let ready = json!([{ "type": "Ready", "status": "True" }]);
    cluster.report(&path, json!({ "allocatable": offered, "conditions": ready })).await?;
    // The server taints a new node until a controller has seen it ready.
    cluster.edit(&path, json!({ "spec": { "taints": null } })).await
}

async fn image(cluster: &Cluster) -> Result<Option<String>> {
    let containers = &cluster.get(DEPLOYMENT).await?["spec"]["template"]["spec"]["containers"];
    Ok(containers[0]["image"].as_str().map(str::to_owned))
}

#[tokio::test]
async fn an_application_lands_on_the_cluster_with_more_room_stays_and_moves_safely() -> Result<()> {
    let (world, clusters) = tokio::try_join!(World::quick(), Clusters::start(2))?;
    let [busy, roomy] = clusters.all() else { unreachable!() };
    for (cluster, cpus) in [(busy, 16), (roomy, 8)] {
        cluster.define("operators.coreos.com/v1alpha1", "Subscription", "Namespaced").await?;
        add_node(cluster, "one", cpus).await?;
    }
    let requests = json!({ "requests": { "cpu": "14", "memory": "28Gi" } });
    let containers = json!([{ "name": "hog", "image": "hog", "resources": requests }]);
    let pod = json!({ "metadata": { "name": "hog" }, "spec": { "nodeName": "one", "containers": containers } });
    busy.create("/api/v1/namespaces/default/pods", pod).await?;
    let targets = format!(
        "version: 1
targets:
  busy: {{ labels: {{ tier: gold }}, cluster: {} }}
  roomy: {{ labels: {{ tier: gold, drain: no }}, cluster: {} }}
policies:
  operators: {{ objects: policy.yaml, mode: enforce, targets: tier=gold }}
",
        busy.setting(&world).await?,
        roomy.setting(&world).await?
    );
    let repo = world.repository("placed").await?;
    repo.deploy(&[(YAML, &format!("{targets}stacks: {{}}\n")), ("policy.yaml", POLICY)]).await?;
    for cluster in [busy, roomy] {
        assert_eq!(cluster.get(SUBSCRIPTION).await?["spec"], json!({ "channel": "stable" }));
    }

    let config = format!(
        "{targets}stacks:
  web:
    targets: drain!=yes
    placement: {{ count: 1, prefer: {{ cpu: 10, memory: 10 }} }}
    kubernetes: {{ path: web.yaml, namespace: shop }}
"
    );
    let request = repo.propose(&[(YAML, &config), ("web.yaml", &web("web:1"))]).await?;
    request.planned().await?;
    let choice = "`web` goes to `roomy` (8.0 CPUs and 16.0 GiB free), and not to `busy` (2.0 CPUs";
    request.comment_with(choice).await?;
    add_node(busy, "two", 64).await?;
    let commit = request.merge().await?;
    roomy.with_controllers("shop", repo.applied(&commit)).await?;
    roomy.with_controllers("shop", repo.deploy(&[("web.yaml", &web("web:2"))])).await?;
    assert_eq!((image(busy).await?, image(roomy).await?), (None, Some("web:2".to_owned())));

    let request = repo.propose(&[(YAML, &config.replace("drain: no", "drain: yes"))]).await?;
    request.planned().await?;
    assert_has(&request.comment_with("`web` goes to `busy`").await?.body, &["delete the stack"]);
    let commit = request.merge().await?;
    repo.wait_until("the new copy", || async { Ok(image(busy).await?.is_some()) }).await?;
    request.comment_with("waits for `web@busy`").await?;
    assert!(image(roomy).await?.is_some());
    busy.with_controllers("shop", repo.applied(&commit)).await?;
    assert_eq!((image(busy).await?, image(roomy).await?), (Some("web:2".to_owned()), None));

    // A request cannot have a cluster's token sent where it likes.
    let rival =
        "  other: { targets: all, placement: { count: 1 }, kubernetes: { path: web.yaml } }\n";
    let diverted = config.replace(roomy.url(), &format!("{}/elsewhere", roomy.url())) + rival;
    let request = repo.propose(&[(YAML, &diverted)]).await?;
    request.comment_with("`roomy` (not measured: `its token is not used before the merge").await?;
    request.close().await
}

#[tokio::test]
async fn a_service_lands_on_the_ecs_cluster_with_more_room() -> Result<()> {
    const TASK: &str = "containerDefinitions: [{ name: app, image: 'app:1', memory: 128 }]\n";
    let world = World::quick().await?;
    let (repo, ecs) =
        (world.repository("ecs-room").await?, EcsClient::new(&world.description().aws_endpoint)?);
    let machine = Machine { cpu_units: 1024, mebibytes: 2048, draining: false, connected: true };
    let large = Machine { cpu_units: 8192, mebibytes: 32_768, ..machine };
    let unusable =
        [machine, Machine { draining: true, ..large }, Machine { connected: false, ..large }];
    for (name, machines) in [("a", unusable), ("b", [machine; 3])] {
        ecs.call("CreateCluster", json!({ "clusterName": repo.stack(name) })).await?;
        ecs.set_machines(&repo.stack(name), &machines).await?;
    }
    let config = "\
version: 1
targets: { a: {}, b: {} }
stacks:
  app:
    targets: all
    placement: { count: 1 }
    ecs:
      cluster: $REPO-${{ target.name }}
      service: $REPO
      task_definition: task.yaml
      service_definition: service.yaml
";
    let files = [(YAML, config), ("task.yaml", TASK), ("service.yaml", "desiredCount: 1\n")];
    let request = repo.propose(&files).await?;
    request.planned().await?;
    request.comment_with("`b` (3.0 CPUs and 6.0 GiB free), and not to `a` (1.0 CPUs").await?;
    repo.applied(&request.merge().await?).await?;
    assert_eq!(ecs.image(&repo.stack("b"), repo.name()).await?, "app:1");
    assert!(ecs.service(&repo.stack("a"), repo.name()).await?.is_null());
    Ok(())
}
