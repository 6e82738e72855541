use std::process::Command;

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::json;
use stackhook_world::harness::{PLAN, State};
use stackhook_world::process::{Scratch, output_of};
use stackhook_world::tools::Tool;

use super::super::plan_with;
use super::Scene;

const OVERLAY: &str = "
resources: [../../base]
namePrefix: prod-
patches: [{ path: patch.yaml }]
configMapGenerator:
  - name: settings
    literals: ['REGION=${{ target.region }}']
    files: [motd.txt]
";
const BASE: &str =
    "{ apiVersion: v1, kind: ConfigMap, metadata: { name: app }, data: { a: 'no', b: base } }";
const PATCH: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: app }\ndata:\n  commit: ${{ commit.sha }}\n";

const CHART: &str = "apiVersion: v2\nname: shop\nversion: 1.2.3\n";
const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ .Release.Name }} }
data:
  tag: {{ .Values.tag | quote }}
  size: {{ .Values.size | quote }}
  place: {{ .Values.place | quote }}
  jobs: {{ .Capabilities.APIVersions.Has "batch/v1/Job" | quote }}
  random: {{ randAlphaNum 20 | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-installed
  annotations: { helm.sh/hook: post-install }
"#;
/// `robot:open-sesame-please`
const LOGIN: &str = "Basic cm9ib3Q6b3Blbi1zZXNhbWUtcGxlYXNl";

#[tokio::test]
async fn a_kustomization_follows_its_base() -> Result<()> {
    let scene = Scene::start("kustomize").await?;
    let config = scene
        .config("stacks:\n  app:\n    kubernetes: { path: overlays/prod, namespace: $REPO }\n");
    let commit = scene
        .deploy(&[
            ("stackhook.yaml", &config),
            ("base/kustomization.yaml", "resources: [app.yaml]"),
            ("base/app.yaml", BASE),
            ("overlays/prod/kustomization.yaml", OVERLAY),
            ("overlays/prod/patch.yaml", PATCH),
            ("overlays/prod/motd.txt", "Grüße ${{ kept }}"),
        ])
        .await?;
    assert_eq!(
        scene.get("configmaps", "prod-app").await?["data"],
        json!({"a": "no", "b": "base", "commit": commit})
    );
    let generated = async || {
        let all = scene.get("configmaps", "").await?;
        let texts = all["items"].as_array().into_iter().flatten().map(|it| &it["data"]["motd.txt"]);
        anyhow::Ok(texts.filter(|text| text.is_string()).cloned().collect::<Vec<_>>())
    };
    assert_eq!(generated().await?, ["Grüße ${{ kept }}"]);

    scene
        .deploy(&[
            ("base/app.yaml", &BASE.replace("b: base", "b: new")),
            ("overlays/prod/motd.txt", "Hi"),
        ])
        .await?;
    assert_eq!(scene.get("configmaps", "prod-app").await?["data"]["b"], "new");
    assert_eq!(generated().await?, ["Hi"]);
    Ok(())
}

/// Serves the chart to those who log in. Gives the repository's address.
async fn chart_repository(scene: &Scene, folder: &Scratch) -> Result<String> {
    let root = folder.path().to_owned();
    scene
        .repo
        .write(&root, &[("shop/Chart.yaml", CHART), ("shop/templates/all.yaml", TEMPLATE)])?;
    for arguments in [&["package", "shop"][..], &["repo", "index", "."]] {
        let mut helm = Command::new(Tool::Kubernetes.program("helm")?);
        helm.args(arguments).current_dir(&root).env_clear().env("HOME", &root);
        output_of(helm).await?;
    }
    let serve = move |uri: Uri, headers: HeaderMap| {
        let file = std::fs::read(root.join(uri.path().rsplit('/').next().unwrap_or_default()));
        let is_open = uri.path().starts_with("/open/");
        std::future::ready(
            match is_open || headers.get("authorization").is_some_and(|it| it == LOGIN) {
                true => file.map_err(|_| StatusCode::NOT_FOUND),
                false => Err(StatusCode::UNAUTHORIZED),
            },
        )
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
    Ok(url)
}

#[tokio::test]
async fn charts_come_from_a_chart_repository_or_from_git() -> Result<()> {
    let scene = Scene::start("helm").await?;
    let folder = Scratch::new("charts")?;
    let url = chart_repository(&scene, &folder).await?;
    scene.store_secret("open-sesame-please").await?;
    let config = scene.config(&format!(
        "stacks:
  remote:
    kubernetes:
      chart: {{ repo: '{url}', name: shop, version: 1.2.3 }}
      namespace: $REPO
      value_files: [values.yaml]
      values: {{ tag: 1.10 }}
      env:
        STACKHOOK_HELM_USERNAME: robot
        STACKHOOK_HELM_PASSWORD: ${{{{ secrets.ssm./stackhook/secrets/$REPO }}}}
  local:
    kubernetes: {{ path: umbrella, namespace: $REPO, values: {{ shop: {{ size: 7 }} }} }}
"
    ));
    let umbrella = format!(
        "apiVersion: v2\nname: umbrella\nversion: 0.1.0\n\
         dependencies: [{{ name: shop, version: 1.2.3, repository: '{url}/open' }}]\n"
    );
    let values = "tag: lost\nsize: 2\nplace: ${{ target.name }}\n";
    scene
        .deploy(&[
            ("stackhook.yaml", &config),
            ("values.yaml", values),
            ("umbrella/Chart.yaml", &umbrella),
        ])
        .await?;
    let mut data = scene.get("configmaps", "remote").await?["data"].take();
    let random = data["random"].clone();
    assert_eq!(
        data,
        json!({"tag": "1.10", "size": "2", "place": "main", "jobs": "true", "random": random})
    );
    assert_eq!(scene.get("configmaps", "local").await?["data"]["size"], "7");
    let installed = scene.get("configmaps", "remote-installed").await?;
    assert!(installed.is_object());
    scene.has_no_drift().await?;

    scene.deploy(&[("values.yaml", &values.replace('2', "3"))]).await?;
    data["size"] = "3".into();
    assert_eq!(scene.get("configmaps", "remote").await?["data"], data);
    assert_eq!(scene.get("configmaps", "remote-installed").await?, installed);

    let request =
        scene.repo.propose(&[("umbrella/templates/a.yaml", "a: 1\nb: {{ nothing }}\n")]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    request.comment_with("umbrella/templates/a.yaml:2").await?;
    request.push(&[("umbrella/templates/a.yaml", BASE)]).await?;
    plan_with(&request, "/app (ConfigMap)").await.map(drop)
}
