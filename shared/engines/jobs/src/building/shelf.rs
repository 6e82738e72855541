//! Where the outputs of one digest are kept.
//!
//! A worker, never a job, puts them there, under the digest of what the job was given. The first
//! to arrive stay. The applier takes over a plan's outputs into a part that plans cannot write.

use serde::{Deserialize, Serialize};
use stackhook_aws::Fault;
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::model::MAX_SOURCE_BYTES;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Recipe;
use stackhook_driver::ports::engine::{Desired, Job};
use stackhook_order::{Document, layout};

use crate::{Jobs, now};

pub(super) struct Shelf<'a> {
    jobs: &'a Jobs,
    job: &'a Job<'a>,
    digest: Digest,
}

/// Tells other operations that one is running this build.
#[derive(Serialize, Deserialize)]
pub(crate) struct Claim {
    token: String,
    until: Timestamp,
}

impl Document for Claim {
    const NAME: &str = "The claim on a build";
}

/// All that the outputs may depend on. `step` is the build as its job is given it.
fn digest(recipe: &Recipe, step: &Desired, job: &Job<'_>) -> Digest {
    let mut hasher = Hasher::new("build 1").field(serde_json::json!(recipe).to_string());
    hasher = hasher.field(serde_json::json!(step.files).to_string());
    // A secret's name means another value elsewhere.
    if recipe.secrets().next().is_some() {
        hasher = hasher.field(job.identity.account()).field(job.identity.region());
    }
    hasher.finish()
}

impl<'a> Shelf<'a> {
    pub(super) fn new(jobs: &'a Jobs, job: &'a Job<'a>, recipe: &Recipe, step: &Desired) -> Self {
        Self { jobs, job, digest: digest(recipe, step, job) }
    }

    fn key(&self, lane: &str, ending: &str) -> String {
        let repo = layout::segment(self.job.repo.as_str());
        format!("builds/{lane}/{repo}/{}.{ending}", self.digest)
    }

    /// The key of the outputs, if they were made before.
    pub(super) async fn find(&self) -> Result<Option<String>, Fault> {
        let (applied, planned) = (self.key("apply", "tar"), self.key("plan", "tar"));
        if self.jobs.bucket.has(&applied).await? {
            return Ok(Some(applied));
        }
        match self.jobs.bucket.has(&planned).await? {
            true if self.jobs.settings.lane == "plan" => Ok(Some(planned)),
            true => self.keep(self.read(&planned).await?).await.map(Some),
            false => Ok(None),
        }
    }

    pub(super) async fn read(&self, key: &str) -> Result<Vec<u8>, Fault> {
        let archive = self.jobs.bucket.get(key, MAX_SOURCE_BYTES).await?;
        archive.ok_or_else(|| Fault::permanent(format!("The build's outputs, {key}, are gone.")))
    }

    /// Gives the key of the outputs that count, which may be another operation's.
    pub(super) async fn keep(&self, archive: Vec<u8>) -> Result<String, Fault> {
        let key = self.key(self.jobs.settings.lane, "tar");
        self.jobs.bucket.create(&key, archive).await.map(|()| key)
    }

    fn claim_key(&self) -> String {
        self.key(self.jobs.settings.lane, "claim")
    }

    pub(super) async fn claim(&self) -> Result<(), Fault> {
        let claim = Claim { token: self.job.token.to_owned(), until: self.job.deadline };
        self.jobs.bucket.create(&self.claim_key(), claim.to_bytes()).await
    }

    /// Whether another operation is running this build.
    pub(super) async fn is_taken(&self) -> Result<bool, Fault> {
        let claim = self.jobs.bucket.read::<Claim>(&self.claim_key()).await?;
        Ok(claim.is_some_and(|claim| claim.token != self.job.token && now() < claim.until))
    }

    pub(super) async fn release(&self) -> Result<(), Fault> {
        if self.is_taken().await? {
            return Ok(());
        }
        self.jobs.bucket.delete(&self.claim_key()).await
    }
}
