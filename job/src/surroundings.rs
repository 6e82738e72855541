//! The variables and files through which tools find their credentials and their cluster.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use aws_credential_types::provider::{ProvideCredentials as _, SharedCredentialsProvider};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use stackhook_domain::reference::Supplied;
use stackhook_domain::time::Timestamp;
use stackhook_order::{BUILD, Cluster, ClusterLogin, Grant, Keys};

use crate::context::{Context, STATE_PROFILE};
use crate::tool::{Doing, Error, Result};

/// How the variables start that would lead a tool to the build's own role, or to the job's key.
const NOT_FOR_TOOLS: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_CONTAINER_",
    "AWS_PROFILE",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "STACKHOOK_JOB_",
];

/// What a user's shell may have set for their own runs, and would lead a tool to another state.
const NOT_FROM_USERS: [&str; 2] = ["TF_DATA_DIR", "TF_WORKSPACE"];
/// A shorter value is a placeholder, whose mask would garble the log.
const SHORTEST_KEY: usize = 16;

/// Makes the folders and files, and fills in the context's environment. With no `grant`, tools
/// keep the credentials of whoever runs this.
pub(crate) fn prepare(cx: &mut Context, grant: Option<&Grant>) -> Result<()> {
    let bin = cx.scratch.join("bin");
    for folder in [&bin, &cx.folder()] {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).doing("make a folder")?;
    }
    let mut env: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    if grant.is_some() {
        env.retain(|name, _| {
            !NOT_FOR_TOOLS.iter().any(|no| name.to_string_lossy().starts_with(no))
        });
    } else {
        env.retain(|name, _| !NOT_FROM_USERS.iter().any(|no| name == no));
        let secrets = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].map(std::env::var);
        let secrets = secrets.iter().flatten().filter(|secret| secret.len() >= SHORTEST_KEY);
        secrets.for_each(|secret| cx.add_secret(secret));
    }
    let mut set = |name: &str, value: OsString| _ = env.insert(name.into(), value);
    // What a build makes serves every instance with its digest, so it is told of none.
    if cx.order.identity.engine() != BUILD {
        set("AWS_REGION", cx.order.identity.region().into());
        set("AWS_DEFAULT_REGION", cx.order.identity.region().into());
        set("STACKHOOK_INSTANCE", cx.order.instance.as_str().into());
    }
    set("CI", "true".into());
    // Terraform and Pulumi would ask their makers for updates, which a closed network delays.
    set("CHECKPOINT_DISABLE", "1".into());
    set("PULUMI_SKIP_UPDATE_CHECK", "true".into());
    set("STACKHOOK_BIN", bin.clone().into());
    if let Some(grant) = grant {
        let config = cx.scratch.join("aws-config");
        write(&config, &aws_config(cx, grant))?;
        set("AWS_CONFIG_FILE", config.into());
        set("AWS_SHARED_CREDENTIALS_FILE", cx.scratch.join("aws-credentials").into());
    }
    if let Some(cluster) = &cx.order.cluster {
        let file = cx.scratch.join("kubeconfig");
        write(&file, &kubeconfig(cluster, &cx.scratch.join("cluster-token")).to_string())?;
        set("KUBECONFIG", file.clone().into());
        // Terraform's providers for Kubernetes and Helm do not read `KUBECONFIG`.
        set("KUBE_CONFIG_PATH", file.clone().into());
        cx.kubeconfig = Some(file);
    }
    let common = &cx.order.spec.common;
    for (name, expr) in common.env.iter().chain(&common.apply_env) {
        if let Supplied::Known(value) | Supplied::MayChange(value) = cx.resolve(expr) {
            set(name, value.into());
        }
    }
    let path = env.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
    *path = [bin.into_os_string(), path.clone()].join(":".as_ref());
    cx.env = env;
    Ok(())
}

/// Writes what expires: the sessions that the profiles print, and the cluster's token.
pub(crate) fn renew(cx: &Context, grant: &Grant) -> Result<()> {
    let target = grant.target.as_ref();
    for (name, keys) in [("target", target), ("store", Some(&grant.store))] {
        let Some(keys) = keys else { continue };
        cx.add_secret(&keys.secret);
        cx.add_secret(&keys.token);
        write(&cx.scratch.join(format!("{name}.json")), &session(keys)?.to_string())?;
    }
    write_cluster_token(cx, target)
}

/// Like [`renew`], for tools that keep the user's credentials, which `own` gives.
pub(crate) async fn renew_own(cx: &Context, own: Option<&SharedCredentialsProvider>) -> Result<()> {
    let is_eks = |cluster: &Cluster| matches!(cluster.login, ClusterLogin::Eks(_));
    let Some(own) = own.filter(|_| cx.order.cluster.as_ref().is_some_and(is_eks)) else {
        return write_cluster_token(cx, None);
    };
    let own = own.provide_credentials().await.doing("get your AWS credentials")?;
    let keys = Keys {
        id: own.access_key_id().to_owned(),
        secret: own.secret_access_key().to_owned(),
        token: own.session_token().unwrap_or_default().to_owned(),
        expires: Timestamp(0),
    };
    write_cluster_token(cx, Some(&keys))
}

fn write_cluster_token(cx: &Context, target: Option<&Keys>) -> Result<()> {
    let token = match (cx.order.cluster.as_ref().map(|cluster| &cluster.login), target) {
        (None, _) => return Ok(()),
        (Some(ClusterLogin::Token(token)), _) => token.trim().to_owned(),
        (Some(ClusterLogin::Eks(name)), Some(keys)) => {
            eks_token(name, cx.order.identity.region(), keys, SystemTime::now())?
        }
        (Some(ClusterLogin::Eks(name)), None) => {
            return Err(Error::Failed(format!(
                "The job has no credentials for the cluster {name}."
            )));
        }
    };
    cx.add_secret(&token);
    write(&cx.scratch.join("cluster-token"), &token)
}

/// Whole or not at all, since a tool may read it at any moment.
fn write(file: &Path, content: &str) -> Result<()> {
    let draft = file.with_extension("draft");
    (fs::write(&draft, content).and_then(|()| fs::rename(&draft, file)))
        .doing(&format!("write {}", file.display()))
}

fn aws_config(cx: &Context, grant: &Grant) -> String {
    let process =
        |name: &str| format!("credential_process = cat \"{}/{name}.json\"\n", cx.scratch.display());
    if grant.target.is_none() {
        return String::new();
    }
    let target = process("target");
    format!(
        "[default]\nregion = {}\n{target}\n[profile {STATE_PROFILE}]\nregion = {}\n{}",
        cx.order.identity.region(),
        cx.order.places.region,
        process("store")
    )
}

/// As a `credential_process` prints it.
fn session(keys: &Keys) -> Result<Value> {
    let seconds = i64::try_from(keys.expires.seconds()).unwrap_or(i64::MAX);
    let expires = jiff::Timestamp::from_second(seconds).doing("read when the session expires")?;
    Ok(json!({
        "Version": 1,
        "AccessKeyId": keys.id,
        "SecretAccessKey": keys.secret,
        "SessionToken": keys.token,
        "Expiration": expires.to_string(),
    }))
}

fn kubeconfig(cluster: &Cluster, token_file: &Path) -> Value {
    let mut server = serde_json::Map::from_iter([("server".into(), cluster.server.trim().into())]);
    if let Some(ca) = &cluster.ca {
        let data: String = if ca.contains("-----BEGIN") {
            STANDARD.encode(ca)
        } else {
            ca.split_whitespace().collect()
        };
        server.insert("certificate-authority-data".into(), data.into());
    }
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "target", "cluster": server }],
        "users": [{ "name": "stackhook", "user": { "tokenFile": token_file.to_string_lossy() } }],
        "contexts": [{ "name": "target", "context": { "cluster": "target", "user": "stackhook" } }],
        "current-context": "target",
    })
}

/// A signed question "who am I?", which the cluster puts to STS. It is good for 15 minutes.
fn eks_token(cluster: &str, region: &str, keys: &Keys, now: SystemTime) -> Result<String> {
    const ACTION: &str = "sign in to the cluster";
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let url = format!("https://sts.{region}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15");
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_secs(60));
    let identity = crate::bucket::credentials(keys).into();
    let params = SigningParams::builder().identity(&identity).region(region).name("sts");
    let params = params.time(now).settings(settings).build().doing(ACTION)?;
    let header = [("x-k8s-aws-id", cluster)].into_iter();
    let request = SignableRequest::new("GET", &url, header, SignableBody::Bytes(&[]));
    let signed = sign(request.doing(ACTION)?, &params.into()).doing(ACTION)?;
    let mut url = reqwest::Url::parse(&url).doing(ACTION)?;
    url.query_pairs_mut().extend_pairs(signed.output().params());
    Ok(format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(url.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signature is the one that botocore makes from the same values.
    #[test]
    fn an_eks_token_is_a_presigned_call_that_names_the_cluster() {
        let (id, secret, token) = ("AKID".to_owned(), "secret".to_owned(), "a/b+c=".to_owned());
        let keys = Keys { id, secret, token, expires: Timestamp(0) };
        let at = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        let token = eks_token("edge-1", "eu-west-1", &keys, at).unwrap();
        let url = URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap();
        let url = String::from_utf8(url).unwrap();
        assert!(url.starts_with("https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity"));
        assert!(url.contains("X-Amz-SignedHeaders=host%3Bx-k8s-aws-id"), "{url}");
        assert!(
            url.contains(
                "X-Amz-Signature=1b697d13384c3146a5aa83f3ece97442b58153d1f2731af7750228456e43826f"
            ),
            "{url}"
        );
    }
}
