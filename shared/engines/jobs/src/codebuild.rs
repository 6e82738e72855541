//! Runs a job as a CodeBuild build whose source is the job's binary, so that it needs nothing of
//! the image but a shell.

use std::io::{Cursor, Write as _};
use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_codebuild::primitives::DateTime;
use aws_sdk_codebuild::types::{
    Build, EnvironmentVariable, ImagePullCredentialsType, SourceType, StatusType,
};
use stackhook_aws::{Fault, Sorted};
use stackhook_domain::digest::Digest;
use stackhook_domain::time::Timestamp;
use stackhook_order::Key;
use stackhook_order::layout::{BUCKET_VARIABLE, KEY_VARIABLE, MAILBOX_VARIABLE};
use zip::write::SimpleFileOptions;

use crate::bucket::Bucket;
use crate::launcher::{Launch, Launcher, Run, Status};
use crate::{Settings, now};

const BUILDSPEC: &str = "\
version: 0.2
phases:
  build:
    commands:
      - chmod +x stackhook-job && ./stackhook-job
";

/// CodeBuild honours a token for five minutes.
const TOKEN_LASTS: Duration = Duration::from_secs(4 * 60);
const CLOCK_SKEW: Duration = Duration::from_secs(60);

pub(crate) struct CodeBuild {
    own: SdkConfig,
    client: OnceLock<aws_sdk_codebuild::Client>,
    bucket: Bucket,
    settings: Settings,
    /// The key of the binary's archive, once it is known to be in the bucket.
    program: OnceLock<String>,
}

impl CodeBuild {
    pub(crate) fn new(own: &SdkConfig, bucket: Bucket, settings: Settings) -> Self {
        Self {
            own: own.clone(),
            client: OnceLock::new(),
            bucket,
            settings,
            program: OnceLock::new(),
        }
    }

    fn client(&self) -> &aws_sdk_codebuild::Client {
        self.client.get_or_init(|| aws_sdk_codebuild::Client::new(&self.own))
    }

    fn project(&self, launch: &Launch<'_>) -> String {
        let project = &self.settings.project;
        launch.network.map_or_else(|| project.clone(), |network| format!("{project}_{network}"))
    }

    /// The binary is deployed with the worker, so the two are always of one version.
    async fn program(&self) -> Result<&str, Fault> {
        if let Some(key) = self.program.get() {
            return Ok(key);
        }
        let path = &self.settings.program;
        let unusable = |error: std::io::Error| {
            Fault::permanent(format!(
                "The job's binary {} cannot be read: {error}. Deploy stackhook again, with `sam \
                 build && sam deploy`.",
                path.display()
            ))
        };
        let binary = std::fs::read(path).map_err(unusable)?;
        let key = format!("jobs/{}/programs/{}.zip", self.settings.lane, Digest::of(&binary));
        if !self.bucket.has(&key).await? {
            self.bucket.put(&key, archive(&binary).map_err(unusable)?).await?;
        }
        Ok(self.program.get_or_init(|| key))
    }

    async fn builds(&self, ids: Vec<String>) -> Result<Vec<Build>, Fault> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let answer = self.client().batch_get_builds().set_ids(Some(ids)).send().await;
        Ok(answer.sorted("BatchGetBuilds")?.builds.unwrap_or_default())
    }

    async fn start_build(&self, launch: &Launch<'_>) -> Result<Run, Fault> {
        let key = Key::random().map_err(Fault::Passing)?.reveal();
        let variables = [
            (BUCKET_VARIABLE, self.bucket.name()),
            (MAILBOX_VARIABLE, launch.mailbox.0.as_str()),
            (KEY_VARIABLE, key.as_str()),
            ("STACKHOOK_JOB_FOR", launch.subject.as_str()),
        ];
        let variables = variables.into_iter().filter_map(|(name, value)| {
            EnvironmentVariable::builder().name(name).value(value).build().ok()
        });
        // The job ends itself in time. This is for one that cannot.
        let minutes = launch.deadline.since(now()).as_secs() / 60 + 1;
        let minutes = i32::try_from(minutes).unwrap_or(i32::MAX);
        let puller = launch.image.map(|image| match image.starts_with("aws/codebuild/") {
            true => ImagePullCredentialsType::Codebuild,
            false => ImagePullCredentialsType::ServiceRole,
        });
        let request = (self.client().start_build())
            .project_name(self.project(launch))
            .idempotency_token(launch.token)
            .source_type_override(SourceType::S3)
            .source_location_override(format!("{}/{}", self.bucket.name(), self.program().await?))
            .buildspec_override(BUILDSPEC)
            .set_environment_variables_override(Some(variables.collect()))
            .set_image_override(launch.image.map(str::to_owned))
            .set_image_pull_credentials_type_override(puller)
            .timeout_in_minutes_override(minutes.clamp(5, 2160))
            .queued_timeout_in_minutes_override(minutes.clamp(5, 480));
        let started = request.send().await.sorted("StartBuild")?.build_value;
        started
            .as_ref()
            .and_then(run)
            .ok_or_else(|| Fault::Passing("StartBuild gave no build.".into()))
    }
}

#[async_trait]
impl Launcher for CodeBuild {
    async fn start(&self, launch: &Launch<'_>) -> Result<Run, Fault> {
        if now().since(launch.since) > TOKEN_LASTS
            && let Some(run) = self.find(launch).await?
        {
            return Ok(run);
        }
        match (self.start_build(launch).await, launch.network) {
            // Each attempt has a new key, so a token that was used before is refused.
            (Err(fault), _) if fault.is("InvalidInputException") => {
                let is_repeat = fault.to_string().to_lowercase().contains("idempoten");
                let found = self.find(launch).await?;
                found.ok_or(if is_repeat { fault.into_passing() } else { fault })
            }
            (Err(fault), _) if fault.is("AccountLimitExceededException") => {
                Err(fault.into_passing())
            }
            (Err(fault), Some(network)) if fault.is("ResourceNotFoundException") => {
                Err(Fault::permanent(format!(
                    "The installation has no network `{network}`. Correct the target's `network`, \
                     or deploy stackhook's infra/network.yaml with Name={network}."
                )))
            }
            (other, _) => other,
        }
    }

    /// Builds are listed newest first.
    async fn find(&self, launch: &Launch<'_>) -> Result<Option<Run>, Fault> {
        let list = self.client().list_builds_for_project().project_name(self.project(launch));
        let mut pages = list.into_paginator().send();
        while let Some(page) = pages.next().await {
            let page = match page.sorted("ListBuildsForProject") {
                Err(fault) if fault.is("ResourceNotFoundException") => break,
                other => other?,
            };
            let builds = self.builds(page.ids.unwrap_or_default()).await?;
            let is_ours =
                |build: &&Build| variable(build, MAILBOX_VARIABLE) == Some(&launch.mailbox.0);
            if let Some(build) = builds.iter().find(is_ours) {
                return Ok(run(build));
            }
            let mut starts = builds.iter().filter_map(|build| moment(build.start_time()));
            if starts.any(|start| start + CLOCK_SKEW < launch.since) {
                break;
            }
        }
        Ok(None)
    }

    async fn look(&self, id: &str) -> Result<Option<Run>, Fault> {
        Ok(self.builds(vec![id.to_owned()]).await?.first().and_then(run))
    }

    async fn kill(&self, id: &str) -> Result<(), Fault> {
        match self.client().stop_build().id(id).send().await.sorted("StopBuild") {
            // It has ended meanwhile.
            Err(no) if no.is("InvalidInputException") || no.is("ResourceNotFoundException") => {
                Ok(())
            }
            other => other.map(drop),
        }
    }
}

fn archive(binary: &[u8]) -> std::io::Result<Vec<u8>> {
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("stackhook-job", options.unix_permissions(0o755))?;
    archive.write_all(binary)?;
    Ok(archive.finish()?.into_inner())
}

fn variable<'a>(build: &'a Build, name: &str) -> Option<&'a String> {
    let variables = build.environment()?.environment_variables();
    variables.iter().find(|variable| variable.name == name).map(|variable| &variable.value)
}

fn moment(time: Option<&DateTime>) -> Option<Timestamp> {
    Some(Timestamp(time?.to_millis().ok()?.try_into().ok()?))
}

fn run(build: &Build) -> Option<Run> {
    let status = match build.current_phase() {
        _ if build.build_complete() => {
            Status::Over { at: moment(build.end_time()).unwrap_or_else(now), how: ending(build) }
        }
        Some("QUEUED") => Status::Queued,
        None | Some("SUBMITTED" | "PROVISIONING") => Status::Starting,
        Some(_) => Status::Running,
    };
    let key = Key::parse(variable(build, KEY_VARIABLE)?)?;
    Some(Run { id: build.id()?.to_owned(), key, status })
}

fn ending(build: &Build) -> String {
    let id = build.id().unwrap_or_default();
    let status = build.build_status().map_or("over", StatusType::as_str);
    let failed = build
        .phases()
        .iter()
        .find(|phase| phase.phase_status().is_some_and(|status| *status != StatusType::Succeeded));
    let contexts = failed.into_iter().flat_map(|phase| phase.contexts());
    let said: Vec<_> = contexts.flat_map(|it| [it.status_code(), it.message()]).flatten().collect();
    let said = said.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(": ");
    let phase = failed.and_then(|phase| phase.phase_type()).map_or("", |phase| phase.as_str());
    if phase == "PROVISIONING" && said.to_lowercase().contains("pull") {
        let image = build.environment().map_or("", |environment| environment.image());
        return format!(
            "The image {image} could not be pulled. Correct `image`; one in a private ECR \
             repository must be in the installation's JobImageArns. CodeBuild says: {said}"
        );
    }
    let place = if phase.is_empty() { String::new() } else { format!(" in its phase {phase}") };
    let said = if said.is_empty() { said } else { format!(" CodeBuild says: {said}") };
    format!("The build {id} ended as {status}{place}, before the job reported its end.{said}")
}
