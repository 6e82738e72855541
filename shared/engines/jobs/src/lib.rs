//! The acting half of the engines that run as jobs: it starts a build, and follows it.

mod bucket;
mod building;
mod codebuild;
mod grants;
mod holder;
mod launcher;
mod ordering;
mod state;
mod steps;
#[cfg(test)]
mod stored;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use stackhook_aws::Access;
use stackhook_domain::model::Model;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{Directive, Engine, Job, Opaque, Retry, Step};
use stackhook_driver::ports::store::Objects;

use bucket::Bucket;
use codebuild::CodeBuild;
pub use launcher::{Launch, Launcher, Run, Status};

/// The keys of the engines that run as jobs.
const KEYS: [&str; 3] = ["terraform", "pulumi", "kubernetes"];

/// The largest plan document that policies are given.
const LARGEST_SOURCE: u64 = 20 << 20;

/// What the installation has for one worker's jobs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `plan` or `apply`. Each has its own projects, roles and part of the bucket.
    pub lane: &'static str,
    /// The CodeBuild project. That of the network `NAME` is `PROJECT_NAME`.
    pub project: String,
    /// The ARN of the role whose sessions let a job reach its places in the bucket.
    pub store_role: String,
    /// The job's binary.
    pub program: PathBuf,
}

/// Runs jobs. Keep it across invocations.
pub struct Jobs {
    access: Arc<Access>,
    settings: Settings,
    bucket: Bucket,
    launcher: Box<dyn Launcher>,
    last_built: building::LastBuilt,
}

impl Jobs {
    /// Jobs that run in CodeBuild. It makes no call.
    pub fn in_codebuild(access: Arc<Access>, settings: Settings) -> Arc<Self> {
        let launcher =
            Box::new(CodeBuild::new(access.own(), Bucket::new(&access), settings.clone()));
        let (bucket, last_built) = (Bucket::new(&access), Default::default());
        Arc::new(Self { access, settings, bucket, launcher, last_built })
    }

    /// Jobs on a user's machine, which keep the user's credentials and share `objects`.
    pub fn local(
        access: Arc<Access>,
        objects: Arc<dyn Objects>,
        launcher: Box<dyn Launcher>,
    ) -> Arc<Self> {
        let (project, store_role, program, last_built) = Default::default();
        let settings = Settings { lane: "apply", project, store_role, program };
        let bucket = Bucket::local(&access, objects);
        Arc::new(Self { access, settings, bucket, launcher, last_built })
    }

    /// Terraform, Pulumi and Kubernetes.
    pub fn engines(self: &Arc<Self>) -> impl Iterator<Item = Box<dyn Engine>> {
        KEYS.into_iter().map(|key| Box::new(JobEngine { key, jobs: Arc::clone(self) }) as _)
    }

    /// `engine`, which first runs the `build` of a stack that has one. `model` is its pure half.
    pub fn with_builds(
        self: &Arc<Self>,
        model: Box<dyn Model>,
        engine: Box<dyn Engine>,
    ) -> Box<dyn Engine> {
        Box::new(building::WithBuilds { jobs: Arc::clone(self), model, engine })
    }
}

struct JobEngine {
    key: &'static str,
    jobs: Arc<Jobs>,
}

#[async_trait]
impl Engine for JobEngine {
    fn key(&self) -> &'static str {
        self.key
    }

    async fn step(
        &self,
        job: &Job<'_>,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        self.jobs.step(job, state, directive).await
    }

    /// A plan that was made from the sources alone has none.
    async fn document(&self, job: &Job<'_>, _: &Opaque) -> Result<Option<Opaque>, Retry> {
        let key = stackhook_order::layout::source(job.log);
        let stored = self.jobs.bucket.get(&key, LARGEST_SOURCE).await;
        let stored = stored.map_err(|fault| Retry(fault.to_string()))?;
        let read = stored.map(|json| serde_json::from_slice(&json)).transpose();
        read.map_err(|error| Retry(format!("{key} cannot be read: {error}")))
    }
}

fn now() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
