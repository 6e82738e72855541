use anyhow::Result;
use serde_json::{Value, json};
use stackhook_world::harness::{APPLY, Author, PLAN, State};
use stackhook_world::process::free_port;

use super::super::{heal, plan_with};
use super::Scene;

const PASSWORD: &str = "correct-horse-battery";
const RULES: &str = "rules: [{ drift: heal, removed: delete }]\n";
const STACK: &str = "stacks:\n  shop:\n    kubernetes: { path: shop, namespace: $REPO }\n";

const APP: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      hostNetwork: false
      containers:
        - name: web
          image: web:1
          ports: [{ containerPort: 80 }]
          resources: { limits: { cpu: 0.5, memory: 1024Mi } }
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: OLD, value: gone-soon }
---
apiVersion: v1
kind: Service
metadata: { name: web }
spec: { selector: { app: web }, ports: [{ name: http, port: 80 }] }
---
apiVersion: v1
kind: Secret
metadata: { name: login }
stringData:
  user: first-user-name
  password: ${{ secrets.ssm./stackhook/secrets/$REPO }}
---
apiVersion: example.com/v1
kind: Widget
metadata: { name: late, annotations: { argocd.argoproj.io/sync-wave: "1" } }
spec: { size: 1 }
---
apiVersion: batch/v1
kind: Job
metadata: { name: migrate, annotations: { argocd.argoproj.io/hook: PreSync } }
spec: { template: { spec: { restartPolicy: Never, containers: [{ name: a, image: migrate }] } } }
"#;

const BASE: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: widgets.example.com }
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Widget, plural: widgets }
  versions:
    - name: v1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
---
{ apiVersion: v1, kind: Namespace, metadata: { name: $REPO } }
";

const OLD: &str = "
{ apiVersion: v1, kind: ConfigMap, metadata: { name: old } }
---
{ apiVersion: v1, kind: ConfigMap, metadata: { name: swapped } }
";

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

#[tokio::test]
async fn manifests_go_in_waves_and_are_changed_pruned_healed_and_deleted() -> Result<()> {
    let scene = Scene::start("shop").await?;
    let Scene { repo, cluster, .. } = &scene;
    scene.store_secret(PASSWORD).await?;
    let config = scene.config(&format!("{STACK}{RULES}"));
    let files = [("shop/app.yaml", APP), ("shop/base.yaml", BASE), ("shop/old.yaml", OLD)];
    let commit =
        repo.push("main", &[&[("stackhook.yaml", config.as_str())], &files[..]].concat()).await?;

    let exists = async |plural, name| anyhow::Ok(!scene.get(plural, name).await?.is_null());
    repo.wait_until("the hook", || exists("jobs", "migrate")).await?;
    assert!(!exists("deployments", "web").await?);
    scene.played(repo.applied(&commit)).await?;
    let version = |it: Value| it["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>();
    assert!(
        version(scene.get("widgets", "late").await?)?
            > version(scene.get("deployments", "web").await?)?
    );
    assert_eq!(
        scene.get("secrets", "login").await?["data"]["password"],
        "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5"
    );

    // Somebody else's object takes the place of one that is about to be pruned.
    cluster.delete(&scene.path("configmaps", "swapped")).await?;
    cluster.create(&scene.path("configmaps", ""), json!({"metadata": {"name": "swapped"}})).await?;
    let app = APP.replace("web:1", "web:2").replace("first-user", "second-user");
    let app = app.replace("- { name: OLD, value: gone-soon }", "");
    let request = repo.propose(&[("shop/app.yaml", &app), ("shop/old.yaml", "")]).await?;
    let plan = plan_with(&request, "containers.web.image").await?;
    for shown in ["env.OLD", "/old (ConfigMap)", "no longer marked", "Plans may not read Secret"] {
        assert!(plan.contains(shown), "{shown}: {plan}");
    }
    for hidden in ["cpu", "memory", "hostNetwork", "fieldRef", "(Service)", "(Widget"] {
        assert!(!plan.contains(hidden), "{hidden}: {plan}");
    }
    let first_run = scene.get("jobs", "migrate").await?["metadata"]["uid"].clone();
    scene.played(repo.applied(&request.merge().await?)).await?;
    assert_ne!(scene.get("jobs", "migrate").await?["metadata"]["uid"], first_run);
    assert!(!exists("configmaps", "old").await? && exists("configmaps", "swapped").await?);
    let web = scene.get("deployments", "web").await?;
    assert_eq!(container(&web)["image"], "web:2");
    assert_eq!(container(&web)["env"].as_array().unwrap().len(), 1);
    let log = repo.cli(&["logs", "shop"]).await?.succeeded()?;
    assert!(log.contains("Applied Secret"), "{log}");
    let everything = format!("{log}{:?}{:?}", request.comments().await?, repo.world().logs());
    for secret in [PASSWORD, "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5", "second-user", "c2Vjb25kLXVzZXI"] {
        assert!(!everything.contains(secret), "{secret}");
    }

    // The port is the key of its list, so putting it back means removing the other.
    let service = scene.path("services", "web");
    cluster.edit(&service, json!({"spec": {"ports": [{"name": "http", "port": 81}]}})).await?;
    cluster
        .edit(&scene.path("deployments", "web"), json!({"metadata": {"labels": {"a": "b"}}}))
        .await?;
    scene.played(heal(repo)).await?;
    let ports = &cluster.get(&service).await?["spec"]["ports"];
    assert_eq!((&ports[0]["port"], &ports[1]), (&json!(80), &Value::Null));
    assert_eq!(scene.get("deployments", "web").await?["metadata"]["labels"]["a"], "b");

    let removal = repo
        .propose(&[("stackhook.yaml", &scene.config(&format!("stacks: {{}}\n{RULES}")))])
        .await?;
    plan_with(&removal, "(Namespace): its data is lost").await?;
    scene.played(repo.applied(&removal.merge().await?)).await?;
    assert!(!exists("deployments", "web").await? && !exists("configmaps", "stackhook.shop").await?);
    assert!(cluster.get(&format!("/api/v1/namespaces/{}", repo.name())).await?.is_null());
    Ok(())
}

#[tokio::test]
async fn a_bad_manifest_changes_nothing_and_a_failed_hook_stops_the_apply() -> Result<()> {
    let scene = Scene::start("mistakes").await?;
    let repo = &scene.repo;
    let web = APP.split("---").next().unwrap();
    scene.deploy(&[("stackhook.yaml", &scene.config(STACK)), ("shop/web.yaml", web)]).await?;
    let uid =
        async || anyhow::Ok(scene.get("deployments", "web").await?["metadata"]["uid"].clone());
    let first = uid().await?;

    let moved = web.replace("app: web", "app: shop");
    let early = "{ apiVersion: v1, kind: ConfigMap, metadata: { name: early } }";
    let request = repo.propose(&[("shop/web.yaml", &moved), ("shop/early.yaml", early)]).await?;
    plan_with(&request, "cannot change").await?;
    repo.status_ends(&request.merge().await?, APPLY, State::Failure).await?;
    request.comment_with("field is immutable").await?;
    assert!(scene.get("configmaps", "early").await?.is_null());

    let force = "{ name: web, annotations: { argocd.argoproj.io/sync-options: Force=true } }";
    let request =
        repo.propose(&[("shop/web.yaml", &moved.replacen("{ name: web }", force, 1))]).await?;
    request.planned().await?;
    scene.played(repo.applied(&request.merge().await?)).await?;
    let second = uid().await?;
    assert_ne!(second, first);

    let restarted = async || {
        let web = scene.get("deployments", "web").await?;
        anyhow::Ok(
            web["spec"]["template"]["metadata"]["annotations"]["stackhook/redeploy"].is_string(),
        )
    };
    request.say(Author, "stackhook redeploy shop").await?;
    scene.played(repo.wait_until("a restart", restarted)).await?;
    assert_eq!(uid().await?, second);

    let hook = APP.split("---").last().unwrap().replace("image: migrate", "image: fails");
    let alert = "{ apiVersion: v1, kind: ConfigMap, metadata: { name: alert, \
                 annotations: { argocd.argoproj.io/hook: SyncFail } } }";
    let late = early.replace("early", "late");
    let files =
        [("shop/hook.yaml", &*hook), ("shop/alert.yaml", alert), ("shop/late.yaml", &*late)];
    let commit = repo.push("main", &files).await?;
    scene.played(repo.status_ends(&commit, APPLY, State::Failure)).await?;
    assert!(scene.get("configmaps", "late").await?.is_null());
    assert!(scene.get("configmaps", "alert").await?.is_object());

    let typo = repo.propose(&[("shop/late.yaml", &late.replace("ConfigMap", "ConfigMop"))]).await?;
    typo.status_ends(PLAN, State::Failure).await?;
    typo.comment_with("has no kind").await.map(drop)
}

#[tokio::test]
async fn an_unreachable_cluster_holds_up_no_other_and_a_review_gets_a_namespace() -> Result<()> {
    let scene = Scene::start("apart").await?;
    let Scene { repo, cluster, setting } = &scene;
    // A port of our own that takes connections and never answers.
    let silent = std::net::TcpListener::bind(("127.0.0.1", free_port()?))?;
    let away = setting.replace(cluster.url(), &format!("https://{}", silent.local_addr()?));
    let config = |targets: &str| {
        scene.config(&format!(
            "  away: {{ cluster: {away} }}\n  sandbox: {{ review_envs: true, cluster: {setting} }}\n\
             {STACK}    targets: {targets}\n    review_env: {{ target: sandbox }}\n"
        ))
    };
    let map = |value| {
        format!(
            "{{ apiVersion: v1, kind: ConfigMap, metadata: {{ name: a }}, data: {{ v: {value} }} }}"
        )
    };
    let commit = repo
        .push("main", &[("stackhook.yaml", &config("[away, main]")), ("shop/a.yaml", &map("one"))])
        .await?;
    repo.status_ends(&commit, APPLY, State::Failure).await?;
    assert_eq!(scene.get("configmaps", "a").await?["data"]["v"], "one");
    let status = repo.cli(&["status", "--json"]).await?.stdout;
    assert!(status.contains("cannot be reached"), "{status}");

    let request = repo
        .propose(&[("stackhook.yaml", &config("[main]")), ("shop/a.yaml", &map("two"))])
        .await?;
    let copy = format!("{}-r{}", repo.name(), request.number);
    let namespace = format!("/api/v1/namespaces/{copy}");
    let value = async || {
        anyhow::Ok(cluster.get(&format!("{namespace}/configmaps/a")).await?["data"]["v"] == "two")
    };
    repo.wait_until("the copy", value).await?;
    assert_eq!(scene.get("configmaps", "a").await?["data"]["v"], "one");
    request.close().await?;
    let is_gone = async || anyhow::Ok(cluster.get(&namespace).await?.is_null());
    cluster.with_controllers(&copy, repo.wait_until("the copy's end", is_gone)).await
}
