//! Compares a deployment group with the wanted revision, for a plan or a drift check.

use aws_sdk_codedeploy::types::{ComputePlatform, DeploymentGroupInfo, LastDeploymentInfo};
use stackhook_aws::Fault;
use stackhook_domain::expr::Expr;
use stackhook_domain::plan::Difference;
use stackhook_domain::problem::quoted;
use stackhook_driver::ports::engine::{Purpose, Step};

use super::state::{Order, State};
use super::{Work, checked, output, read};
use crate::api::{Bucket, Group, Presence};
use crate::bundle::{self, Manifest};
use crate::decide::deleted;
use crate::decide::release::{Comparison, Fleet, GROUP_TYPE, Revision};
use crate::decide::values::{Certainty, Lookup};
use crate::model::spec::{REVISION, Release, Source, bucket_and_key, bundle_type, suffixed};

impl Work<'_> {
    pub(super) async fn compare(
        &self,
        spec: &Release<Expr>,
        suffix: &str,
        lookup: &Lookup<'_>,
    ) -> Result<Step, Fault> {
        let mut release = spec.map(|value| lookup.text(value));
        release.group = suffixed(&release.group, suffix);
        let of_group = lookup.certainty(&spec.application).max(lookup.certainty(&spec.group));
        let mut of_source = Certainty::Known;
        spec.source.map(|value| of_source = of_source.max(lookup.certainty(value)));

        let api = Group::new(&self.target, &release);
        let group = if of_group == Certainty::Unknown { None } else { api.describe().await? };
        let name = format!("{}/{}", release.application, release.group);
        let fleet = match &group {
            Some(group) => match api.running().await? {
                Some(id) => return Ok(self.busy(&name, format!("deployment {id} is under way"))),
                None => Some(fleet(&api, group).await?),
            },
            None if self.checks_drift() => return Ok(checked(deleted(&name, GROUP_TYPE))),
            None if self.may_appear(of_group) || self.reads_outputs() => None,
            None => return Err(self.no_group(&format!("deployment group {}", quoted(&name)))),
        };
        if self.reads_outputs() {
            return Ok(read(REVISION, fleet.map(|fleet| fleet.url())));
        }
        let (revision, is_missing) = self.revision(&release.source, of_source).await?;
        if self.checks_drift() {
            return Ok(checked(fleet.unwrap_or_default().drift(&revision, is_missing)));
        }

        let (files, warning) = match &release.source {
            Source::Folder { path, .. } => self.changed_files(path, fleet.as_ref()).await?,
            Source::Object { .. } if is_missing => (Vec::new(), Some(self.not_built(&revision)?)),
            Source::Object { .. } => (Vec::new(), None),
        };
        let comparison = Comparison {
            fleet: fleet.as_ref(),
            wanted: &revision,
            is_missing,
            is_uncertain: of_group.max(of_source) != Certainty::Known,
            redeploys: self.redeploys(),
            files,
        };
        let mut plan = comparison.plan();
        plan.warnings.extend(warning);
        let latest = group.as_ref().and_then(|it| it.last_attempted_deployment()?.create_time());
        let outputs = output(REVISION, revision.url());
        let order = Order { release, revision, since: latest.map(|time| time.secs()) };
        Ok(self.offer(plan, State::Pushing(Box::new(order)), outputs))
    }

    /// The archive to deploy, and whether S3 is known to lack it.
    async fn revision(
        &self,
        source: &Source<String>,
        certainty: Certainty,
    ) -> Result<(Revision, bool), Fault> {
        let is_known = certainty != Certainty::Unknown;
        let (url, version, etag, kind) = match source {
            Source::Folder { path, like } => {
                let like = match like {
                    Some(like) => like.clone(),
                    None => self.default_address().await?,
                };
                let digest = Manifest::of(path, &self.job.desired.files).digest();
                (bundle::key(&like, &digest), None, None, Some("zip"))
            }
            Source::Object { url, version, etag, bundle_type: given } => {
                (url.clone(), version.clone(), etag.clone(), given.as_deref().or(bundle_type(url)))
            }
        };
        let (Some((bucket, key)), Some(kind)) = (
            bucket_and_key(&url).or((!is_known).then_some(("", ""))),
            kind.or((!is_known).then_some("")),
        ) else {
            return Err(Fault::permanent(format!(
                "{} is not an archive's address. Write `s3://bucket/key`, and set `bundle_type` \
                 unless it ends in .zip, .tar or .tgz.",
                quoted(&url)
            )));
        };
        // A listing shows only the latest version, so one that is pinned is left to CodeDeploy.
        let presence = if is_known && version.is_none() {
            let is_stackhooks = matches!(source, Source::Folder { like: None, .. });
            match Bucket::new(&self.target, bucket, is_stackhooks).find(key).await {
                Err(fault) if fault.is("NoSuchBucket") && self.is_patient(certainty) => {
                    Presence::Missing
                }
                presence => presence?,
            }
        } else {
            Presence::Unknown
        };
        // A bundle's key tells its content. Another archive is pinned as it is now.
        let etag = match (&presence, source) {
            (Presence::Present { etag: seen }, Source::Object { .. }) => etag.or(seen.clone()),
            _ => etag,
        };
        let (bucket, key, bundle_type) = (bucket.to_owned(), key.to_owned(), kind.to_owned());
        Ok((Revision { bucket, key, bundle_type, version, etag }, presence == Presence::Missing))
    }

    /// Whether a missing bucket is something to report and not a reason to fail.
    fn is_patient(&self, certainty: Certainty) -> bool {
        self.checks_drift() || self.may_appear(certainty)
    }

    /// CI often builds the archive only after the merge, so its absence fails no plan.
    fn not_built(&self, revision: &Revision) -> Result<String, Fault> {
        let url = revision.url();
        if self.job.purpose == Purpose::Plan {
            return Ok(format!("{url} is not in S3 yet. It must be there when this is applied."));
        }
        Err(Fault::permanent(format!(
            "{url} is not in S3. If CI builds it, name CI's check under `wait_for`."
        )))
    }

    /// The bundle's changes, or why they cannot be told.
    async fn changed_files(
        &self,
        folder: &str,
        fleet: Option<&Fleet>,
    ) -> Result<(Vec<Difference>, Option<String>), Fault> {
        let wanted = Manifest::of(folder, &self.job.desired.files);
        let Some(fleet) = fleet.filter(|fleet| fleet.good.is_some()) else {
            return Ok((wanted.changes(None), None));
        };
        let live = match fleet.location().and_then(|at| bundle::digest_in(at.key()?)) {
            Some(digest) if digest == wanted.digest() => return Ok((Vec::new(), None)),
            Some(digest) => self.manifest(digest).await?,
            None => None,
        };
        let unknown = "The files of the live revision are not known, so all are listed as new.";
        Ok((wanted.changes(live.as_ref()), live.is_none().then(|| unknown.to_owned())))
    }
}

async fn fleet(api: &Group<'_>, group: &DeploymentGroupInfo) -> Result<Fleet, Fault> {
    if let Some(other) = group.compute_platform().filter(|it| **it != ComputePlatform::Server) {
        return Err(Fault::permanent(format!(
            "This deployment group deploys to {other}. `ec2` needs one for EC2 or on-premises servers."
        )));
    }
    let good = group.last_successful_deployment().and_then(LastDeploymentInfo::deployment_id);
    let last = group.last_attempted_deployment().and_then(LastDeploymentInfo::deployment_id);
    let mut fleet = Fleet::default();
    if let Some(id) = good {
        fleet.good = api.deployment(id).await?;
    }
    if let Some(id) = last.filter(|_| last != good) {
        fleet.later = api.deployment(id).await?;
    }
    Ok(fleet)
}
