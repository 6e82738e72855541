//! Real Kubernetes API servers on one etcd, with no nodes and no controllers.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::harness::World;
use crate::process::{Scratch, Server, free_port, http_client_builder};
use crate::tools::Tool;

/// The token of an account that may do anything.
const ADMIN: &str = "token-of-the-cluster-admin";
/// The token of an account that may only read, and not Secrets.
const READER: &str = "token-of-the-cluster-reader";
const TOKEN_PATH: &str = "/stackhook/secrets/local-cluster";

/// Running API servers. They end on drop.
pub struct Clusters {
    clusters: Vec<Cluster>,
    _servers: Vec<Server>,
    _folder: Scratch,
}

/// One API server, as its administrator.
#[derive(Clone)]
pub struct Cluster {
    url: String,
    authority: String,
    http: reqwest::Client,
}

impl Clusters {
    /// Starts `count` clusters that share nothing but their etcd.
    pub async fn start(count: usize) -> Result<Self> {
        let folder = Scratch::new("kubernetes")?;
        let home = folder.path();
        let authority = write_keys(home)?;
        let (store, peer) = (loopback()?, loopback()?);
        let mut etcd = program("etcd", home)?;
        etcd.arg("--data-dir=etcd")
            .args(["listen", "advertise"].map(|flag| format!("--{flag}-client-urls={store}")))
            .args(["listen", "initial-advertise"].map(|flag| format!("--{flag}-peer-urls={peer}")))
            .arg(format!("--initial-cluster=default={peer}"));
        let etcd = Server::start(etcd, home.join("etcd.log"), &format!("{store}/health")).await?;

        let started = (0..count).map(|index| Cluster::start(home, index, &store, &authority));
        let (clusters, mut servers): (Vec<_>, Vec<_>) =
            futures::future::try_join_all(started).await?.into_iter().unzip();
        servers.push(etcd);
        Ok(Self { clusters, _servers: servers, _folder: folder })
    }

    /// The clusters.
    pub fn all(&self) -> &[Cluster] {
        &self.clusters
    }
}

impl Cluster {
    /// The cluster that tests share, each in namespaces of its own. It starts at the first call.
    pub async fn shared() -> Result<Self> {
        static SHARED: OnceCell<Clusters> = OnceCell::const_new();
        let shared = SHARED.get_or_try_init(|| Clusters::start(1)).await?;
        shared.all().first().cloned().context("no cluster")
    }

    async fn start(
        home: &Path,
        index: usize,
        etcd: &str,
        authority: &str,
    ) -> Result<(Self, Server)> {
        let port = free_port()?;
        let mut command = program("kube-apiserver", home)?;
        command.args([
            &format!("--secure-port={port}"),
            &format!("--etcd-servers={etcd}"),
            &format!("--etcd-prefix=/cluster-{index}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--endpoint-reconciler-type=none",
            "--enable-priority-and-fairness=false",
            "--watch-cache=false",
            // These wait for controllers.
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
        ]);
        let (url, authority) = (format!("https://127.0.0.1:{port}"), authority.to_owned());
        let cluster =
            Self { url, http: http_client_builder(Some(&authority))?.build()?, authority };
        let (log, health) =
            (home.join(format!("api-{index}.log")), format!("{}/readyz", cluster.url));
        let server = Server::start_with(command, log, &health, &cluster.http).await?;
        cluster.admit_reader().await?;
        Ok((cluster, server))
    }

    async fn admit_reader(&self) -> Result<()> {
        const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
        let core = [
            "configmaps",
            "limitranges",
            "namespaces",
            "nodes",
            "persistentvolumeclaims",
            "pods",
            "services",
        ];
        let groups = [
            "apiextensions.k8s.io",
            "apps",
            "batch",
            "example.com",
            "operators.coreos.com",
            "rbac.authorization.k8s.io",
            "s3.aws.upbound.io",
        ];
        let rules = json!([
            {"apiGroups": [""], "resources": core, "verbs": ["get", "list"]},
            {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]},
        ]);
        let role = json!({"metadata": {"name": "reader"}, "rules": rules});
        self.create(&format!("{RBAC}/clusterroles"), role).await?;
        let binding = json!({
            "metadata": {"name": "reader"},
            "roleRef": {"kind": "ClusterRole", "name": "reader"},
            "subjects": [{"kind": "User", "name": "reader"}],
        });
        self.create(&format!("{RBAC}/clusterrolebindings"), binding).await
    }

    /// What a target's `cluster` says to reach it, on one line. Plans get the token that can only
    /// read. Both tokens are stored in `world`.
    pub async fn setting(&self, world: &World) -> Result<String> {
        for (name, token) in [("apply", ADMIN), ("plan", READER)] {
            let put = world.ssm().put_parameter().name(format!("{TOKEN_PATH}/{name}")).value(token);
            // A new version would be drift in the tests that share the world.
            match put
                .r#type("SecureString".into())
                .send()
                .await
                .map_err(|it| it.into_service_error())
            {
                Err(error) if !error.is_parameter_already_exists() => return Err(error.into()),
                _ => {}
            }
        }
        let token = |name| format!("${{{{ secrets.ssm.{TOKEN_PATH}/{name} }}}}");
        let setting = json!({
            "server": self.url,
            "ca": STANDARD.encode(&self.authority),
            "token": token("apply"),
            "plan_token": token("plan"),
        });
        Ok(setting.to_string())
    }

    /// Its address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The object or list at `path`, or null.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, Value::Null).await
    }

    /// Adds an object to the collection at `path`.
    pub async fn create(&self, path: &str, object: Value) -> Result<()> {
        let made = self.call(Method::POST, path, object).await?;
        ensure!(!made.is_null(), "there is no {path}");
        Ok(())
    }

    /// Changes an object as `kubectl patch --type=merge` does.
    pub async fn edit(&self, path: &str, patch: Value) -> Result<()> {
        let url = format!("{path}?fieldManager=kubectl-patch");
        ensure!(!self.call(Method::PATCH, &url, patch).await?.is_null(), "there is no {path}");
        Ok(())
    }

    /// Deletes an object.
    pub async fn delete(&self, path: &str) -> Result<()> {
        ensure!(
            !self.call(Method::DELETE, path, Value::Null).await?.is_null(),
            "there is no {path}"
        );
        Ok(())
    }

    /// Writes an object's status as its controller would, if the object exists.
    pub async fn report(&self, path: &str, status: Value) -> Result<()> {
        self.call(Method::PATCH, &format!("{path}/status"), json!({"status": status}))
            .await
            .map(drop)
    }

    /// Defines a kind that takes any fields and has a status.
    pub async fn define(&self, api_version: &str, kind: &str, scope: &str) -> Result<()> {
        let (group, version) = api_version.split_once('/').context("no group")?;
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({
            "name": version, "served": true, "storage": true,
            "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
        });
        let names = json!({"kind": kind, "plural": plural});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": scope, "names": names, "versions": [version]},
        });
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await
    }

    /// Runs `work` while playing the controllers of `namespace`: Deployments roll out, Jobs end
    /// (those with the image `fails` badly), and the namespace goes once it is deleted.
    pub async fn with_controllers<T>(
        &self,
        namespace: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.alongside(|| self.reconcile(namespace), work).await
    }

    /// Runs `work`, and `round` again and again until that ends.
    pub async fn alongside<T, F: Future<Output = Result<()>>>(
        &self,
        round: impl Fn() -> F,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let rounds = async {
            loop {
                round().await?;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        tokio::select! {
            result = work => result,
            failed = rounds => failed,
        }
    }

    async fn reconcile(&self, namespace: &str) -> Result<()> {
        for (group, plural) in [("apps", "deployments"), ("batch", "jobs")] {
            let collection = format!("/apis/{group}/v1/namespaces/{namespace}/{plural}");
            for object in self.get(&collection).await?["items"].as_array().into_iter().flatten() {
                let status = if group == "apps" { rolled_out(object) } else { ended(object) };
                let name = object["metadata"]["name"].as_str().unwrap_or_default();
                self.report(&format!("{collection}/{name}"), status).await?;
            }
        }
        let path = format!("/api/v1/namespaces/{namespace}");
        let mut live = self.get(&path).await?;
        if live["status"]["phase"] == "Terminating" {
            live["spec"] = json!({});
            self.call(Method::PUT, &format!("{path}/finalize"), live).await?;
        }
        Ok(())
    }

    async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let mut request = self.http.request(method.clone(), format!("{}{path}", self.url));
        if method == Method::PATCH {
            request = request.header("content-type", "application/merge-patch+json");
        }
        if !body.is_null() {
            request = request.json(&body);
        }
        let answer = request.bearer_auth(ADMIN).send().await?;
        let (status, text) = (answer.status(), answer.text().await?);
        if status == StatusCode::NOT_FOUND {
            return Ok(Value::Null);
        }
        ensure!(status.is_success(), "the cluster answered {status} to {method} {path}: {text}");
        Ok(serde_json::from_str(&text)?)
    }
}

fn rolled_out(deployment: &Value) -> Value {
    let count = &deployment["spec"]["replicas"];
    json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": count, "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
    })
}

/// The server insists on the conditions that lead up to the last one, and on the times.
fn ended(job: &Value) -> Value {
    let fails = job["spec"]["template"]["spec"]["containers"][0]["image"] == "fails";
    let conditions =
        if fails { ["FailureTarget", "Failed"] } else { ["SuccessCriteriaMet", "Complete"] };
    let conditions = conditions.map(|name| json!({"type": name, "status": "True"}));
    let time = &job["metadata"]["creationTimestamp"];
    json!({"conditions": conditions, "startTime": time, "completionTime": (!fails).then_some(time)})
}

fn loopback() -> Result<String> {
    Ok(format!("http://127.0.0.1:{}", free_port()?))
}

fn program(name: &str, home: &Path) -> Result<Command> {
    let mut command = Command::new(Tool::Kubernetes.program(name)?);
    command.current_dir(home).env_clear();
    Ok(command)
}

/// Writes the tokens and a certificate for loopback. Gives the authority's PEM.
fn write_keys(home: &Path) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "Local cluster authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let server = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
    fs::write(home.join("server.crt"), server.pem())?;
    fs::write(home.join("server.key"), key.serialize_pem())?;
    let tokens = format!("{ADMIN},admin,admin,system:masters\n{READER},reader,reader\n");
    fs::write(home.join("tokens.csv"), tokens)?;
    Ok(authority.pem())
}
