//! Runs one build's commands as a local process, with the credentials of its project's role.

use std::fs::{self, File};
use std::io::Cursor;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use hyper::Method;
use serde_json::{Value, json};
use stackhook_domain::yaml::{self, Node};
use tokio::process::Command;

use super::text;
use crate::aws::exchange::Cloud;
use crate::aws::signing::Unsigned;
use crate::aws::wire::between;
use crate::ministack::require_loopback;
use crate::process::Scratch;
use crate::tools::Tool;

/// What every image has.
const TOOLS: [Tool; 4] = [Tool::OpenTofu, Tool::Terraform, Tool::Kubernetes, Tool::Pulumi];

/// Once its input closes, ends the session `$1`: the build and all that it started. They are
/// stopped first, so that none sees another die.
const SWEEP: &str = r#"read -r _
for signal in STOP KILL; do
    for process in /proc/[0-9]*; do
        read -r id _ _ _ _ session _ <"$process/stat" && [ "$session" = "$1" ] && kill -s $signal "$id"
    done
done"#;

pub(super) struct Machine {
    pub cloud: Cloud,
    /// Where the build sends its AWS calls.
    pub endpoint: String,
    pub id: String,
    /// The ARN of the project's role.
    pub role: String,
    pub environment: Value,
    /// `BUCKET/KEY` of a zip file.
    pub source: String,
    pub buildspec: String,
}

pub(super) struct Failure {
    pub status: &'static str,
    pub phase: &'static str,
    pub code: &'static str,
    pub message: String,
}

fn failure(phase: &'static str, code: &'static str) -> impl Fn(anyhow::Error) -> Failure {
    move |error| Failure { status: "FAILED", phase, code, message: format!("{error:#}") }
}

impl Machine {
    /// Nothing of the build runs when this returns. `ended` gives the status of an early end.
    pub(super) async fn run(
        &self,
        ended: impl Future<Output = &'static str>,
    ) -> Result<(), Failure> {
        let image = text(&self.environment["image"]);
        if image.split(['/', ':']).next().is_some_and(|host| host.ends_with(".invalid")) {
            let why = anyhow!("Unable to pull customer's container image. no such host");
            return Err(failure("PROVISIONING", "BUILD_CONTAINER_UNABLE_TO_PULL_IMAGE")(why));
        }
        let folder = Scratch::new("build").map_err(failure("PROVISIONING", "FAULT"))?;
        let command = self.prepare(folder.path()).await;
        let command = command.map_err(failure("DOWNLOAD_SOURCE", "CLIENT_ERROR"))?;
        let executed = execute(command, folder.path(), ended).await;
        match executed.map_err(failure("BUILD", "COMMAND_EXECUTION_ERROR"))? {
            None => Ok(()),
            Some(status) => {
                Err(Failure { status, phase: "BUILD", code: "", message: String::new() })
            }
        }
    }

    async fn prepare(&self, folder: &Path) -> Result<Command> {
        require_loopback(&self.endpoint)?;
        let [source, home, temporary] = ["src", "home", "tmp"].map(|name| folder.join(name));
        [&source, &home, &temporary].into_iter().try_for_each(fs::create_dir)?;
        let (keys, ()) = tokio::try_join!(self.session(), self.download(&source))?;
        let own_path = std::env::var_os("PATH").unwrap_or_default();
        let path = TOOLS.map(|tool| tool.folder().join("bin"));
        let path = std::env::join_paths(path.into_iter().chain(std::env::split_paths(&own_path)))?;
        let variables = self.environment["environmentVariables"].as_array().into_iter().flatten();

        let mut command = Command::new("setsid");
        command
            .args(["sh", "-ec", &self.script()?])
            .current_dir(&source)
            .env_clear()
            .envs(variables.map(|variable| (text(&variable["name"]), text(&variable["value"]))))
            .envs([("CODEBUILD_SRC_DIR", source), ("HOME", home), ("TMPDIR", temporary)])
            .env("PATH", path)
            .envs([("CODEBUILD_BUILD_ID", &self.id), ("AWS_REGION", &self.cloud.region)])
            .envs(keys)
            // Without these two it would call real AWS.
            .env("AWS_ENDPOINT_URL", &self.endpoint)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_SDK_UA_APP_ID", "job");
        Ok(command)
    }

    fn script(&self) -> Result<String> {
        let spec = yaml::parse("buildspec.yml", self.buildspec.as_bytes());
        let spec = spec.map_err(|problem| anyhow!("{problem:?}"))?;
        ensure!(spec.get("version").and_then(Node::as_str) == Some("0.2"), "invalid buildspec");
        let phases = ["install", "pre_build", "build", "post_build"].into_iter();
        let lists =
            phases.filter_map(|name| spec.get("phases")?.get(name)?.get("commands")?.as_list());
        let commands: Option<Vec<_>> = lists.flatten().map(Node::as_str).collect();
        Ok(commands.context("Expected Commands to be of string type")?.join("\n"))
    }

    async fn session(&self) -> Result<Vec<(&'static str, String)>> {
        self.act_as_the_service().await?;
        let fields = [
            ("Action", "AssumeRole"),
            ("Version", "2011-06-15"),
            ("RoleArn", &self.role),
            ("RoleSessionName", "AWSCodeBuild"),
        ];
        let answer = self.cloud.query("sts", &fields).await?;
        let variables = [
            ("AWS_ACCESS_KEY_ID", "<AccessKeyId>"),
            ("AWS_SECRET_ACCESS_KEY", "<SecretAccessKey>"),
            ("AWS_SESSION_TOKEN", "<SessionToken>"),
        ];
        let read = |(name, tag)| Some((name, between(answer.text(), tag, "<")?.to_owned()));
        variables.into_iter().map(read).collect::<Option<_>>().context("STS gave no session")
    }

    /// The emulator has no way to call as a service. So a role that trusts CodeBuild is made to
    /// trust the administrator, as whom the stand-in calls.
    async fn act_as_the_service(&self) -> Result<()> {
        let role = [("Version", "2010-05-08"), ("RoleName", self.role_name())];
        let found =
            self.cloud.query("iam", &[&role[..], &[("Action", "GetRole")]].concat()).await?;
        let service = "codebuild.amazonaws.com";
        ensure!(found.text().contains(service), "CodeBuild may not assume {}", self.role);
        let administrator = format!("arn:aws:iam::{}:root", self.cloud.account);
        let principal = json!({ "Service": service, "AWS": administrator });
        let statement =
            json!({ "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal });
        let trust = json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string();
        let update = [("Action", "UpdateAssumeRolePolicy"), ("PolicyDocument", &trust)];
        self.cloud.query("iam", &[role, update].concat()).await.map(drop)
    }

    fn role_name(&self) -> &str {
        self.role.rsplit('/').next().unwrap_or_default()
    }

    async fn download(&self, to: &Path) -> Result<()> {
        let role = self.role_name();
        let arn = format!("arn:aws:s3:::{}", self.source);
        ensure!(self.cloud.allows(role, "s3:GetObject", &arn).await?, "AccessDenied for {arn}");
        let (path, (headers, body)) = (format!("/{}", self.source), Default::default());
        let get = Unsigned { service: "s3", method: Method::GET, path, headers, body };
        let answer = self.cloud.send(get).await?;
        ensure!(answer.status.is_success(), "NoSuchKey for {arn}");
        Ok(zip::ZipArchive::new(Cursor::new(answer.body))?.extract(to)?)
    }
}

/// Gives what `ended` gave, if that came first.
async fn execute(
    mut command: Command,
    folder: &Path,
    ended: impl Future<Output = &'static str>,
) -> Result<Option<&'static str>> {
    let log = folder.join("build.log");
    let output = File::create(&log)?;
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    let mut build = command.spawn().context("could not start `setsid`")?;
    let mut sweeper = Command::new("sh")
        .args(["-c", SWEEP, "sweep", &build.id().context("the build has no process")?.to_string()])
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    let early = tokio::select! {
        _ = build.wait() => None,
        status = ended => Some(status),
    };
    // `wait` closes its input first.
    sweeper.wait().await?;
    // An end may come before there is a session.
    let _ = build.start_kill();
    let status = build.wait().await?;
    ensure!(
        early.is_some() || status.success(),
        "Error while executing command. Reason: {status}: {}",
        fs::read_to_string(log)?.trim()
    );
    Ok(early)
}
