//! How a deployment group differs from the revision that it should run.

use aws_sdk_codedeploy::types::{DeploymentCreator, DeploymentInfo, S3Location};
use serde::{Deserialize, Serialize};
use stackhook_domain::drift::{Drift, Property};
use stackhook_domain::plan::{Difference, Effect, Plan, Value, Verb};

use super::{
    FROM_SOURCES, UNCERTAIN, action, closing, deployment, difference, gap, modified, text,
};
use crate::model::spec::REVISION;

pub(crate) const GROUP_TYPE: &str = "AWS::CodeDeploy::DeploymentGroup";
const TYPE: &str = "AWS::CodeDeploy::Deployment";
const NAME: &str = "Deployment";

/// An archive in S3.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub bucket: String,
    pub key: String,
    pub bundle_type: String,
    pub version: Option<String>,
    pub etag: Option<String>,
}

impl Revision {
    pub(crate) fn url(&self) -> String {
        format!("s3://{}/{}", self.bucket, self.key)
    }
}

/// What a deployment group has been given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fleet {
    /// The last deployment that succeeded.
    pub good: Option<DeploymentInfo>,
    /// A later one that did not.
    pub later: Option<DeploymentInfo>,
}

impl Fleet {
    pub(crate) fn location(&self) -> Option<&S3Location> {
        self.good.as_ref()?.revision()?.s3_location()
    }

    pub(crate) fn url(&self) -> Value {
        match (self.location(), &self.good) {
            (Some(at), _) => {
                let (bucket, key) = (at.bucket().unwrap_or_default(), at.key().unwrap_or_default());
                text(format!("s3://{bucket}/{key}"))
            }
            (None, Some(_)) => text("a revision that is not in S3"),
            (None, None) => Value::Absent,
        }
    }

    pub(crate) fn drift(&self, wanted: &Revision, is_missing: bool) -> Drift {
        modified(NAME, TYPE, self.gaps(wanted, is_missing))
    }

    /// What keeps the group from being as wanted. `is_missing` says that S3 lacks the archive.
    fn gaps(&self, wanted: &Revision, is_missing: bool) -> Vec<Property> {
        let mut gaps = Vec::new();
        let shown =
            |value: Option<&str>| value.map_or(Value::Absent, |it| text(it.trim_matches('"')));
        if self.url() != text(wanted.url()) {
            gaps.push(gap(REVISION, text(wanted.url()), self.url()));
        } else if is_missing {
            gaps.push(gap("Archive", text("in S3"), text("deleted from S3")));
        } else if let Some(live) = self.location() {
            let pins = [
                ("Version", &wanted.version, live.version()),
                ("ETag", &wanted.etag, live.e_tag()),
            ];
            for (path, wanted, live) in pins {
                if wanted.is_some() && shown(wanted.as_deref()) != shown(live) {
                    gaps.push(gap(path, shown(wanted.as_deref()), shown(live)));
                }
            }
        }
        if let Some(count @ 1..) = self.good.as_ref().map(deployment::left_behind) {
            gaps.push(gap("FailedInstances", text("0"), text(count.to_string())));
        }
        // Auto Scaling ends an instance whose first deployment fails, so that leaves no trace.
        let is_scaling = |it: &&DeploymentInfo| {
            use DeploymentCreator::{Autoscaling, AutoscalingTermination};
            matches!(it.creator(), Some(Autoscaling | AutoscalingTermination))
        };
        if let Some(later) = self.later.as_ref().filter(|it| !is_scaling(it)) {
            let status = later.status().map_or("unknown", |status| status.as_str());
            let actual = format!("{status} ({})", later.deployment_id().unwrap_or_default());
            gaps.push(gap("LastDeployment", text("Succeeded"), text(actual)));
        }
        gaps
    }
}

/// What a plan is made from.
pub(crate) struct Comparison<'a> {
    /// `None` if the group is still to be made.
    pub fleet: Option<&'a Fleet>,
    pub wanted: &'a Revision,
    pub is_missing: bool,
    /// Whether the group, or the archive's address, may be another by the time of the apply.
    pub is_uncertain: bool,
    pub redeploys: bool,
    /// The bundle's files that change.
    pub files: Vec<Difference>,
}

impl Comparison<'_> {
    pub(crate) fn plan(self) -> Plan {
        let new = Fleet::default();
        let fleet = self.fleet.unwrap_or(&new);
        let gaps = fleet.gaps(self.wanted, self.is_missing);
        let mut differences: Vec<_> = gaps.into_iter().map(closing).collect();
        if self.is_uncertain {
            differences.retain(|it| it.path != REVISION);
            differences.insert(0, difference(REVISION, fleet.url(), Value::Unknown));
        }
        if differences.is_empty() && !self.redeploys {
            return Plan::default();
        }
        let warning = match self.fleet {
            None => Some(FROM_SOURCES),
            Some(_) if self.is_uncertain => Some(UNCERTAIN),
            Some(_) => differences.is_empty().then_some("The same revision is deployed again."),
        };
        let outputs = differences.iter().filter(|it| it.path == REVISION).cloned().collect();
        differences.extend(self.files);
        let (effect, verb) = match fleet.good {
            Some(_) => (Effect::Update, Verb::Update),
            None => (Effect::Create, Verb::Create),
        };
        Plan {
            effect,
            actions: vec![action(verb, TYPE, NAME, differences)],
            outputs,
            warnings: warning.into_iter().map(str::to_owned).collect(),
            ..Plan::default()
        }
    }
}
