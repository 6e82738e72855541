//! One deployment group.

use aws_sdk_codedeploy::config::retry::RetryConfig;
use aws_sdk_codedeploy::operation::list_deployments::builders::ListDeploymentsFluentBuilder;
use aws_sdk_codedeploy::primitives::DateTime;
use aws_sdk_codedeploy::types::{
    AutoRollbackConfiguration, DeploymentGroupInfo, DeploymentInfo, DeploymentStatus,
    InstanceTarget, RevisionLocation, RevisionLocationType, S3Location, TargetFilterName,
    TimeRange,
};
use aws_sdk_codedeploy::{Client, Config};
use stackhook_aws::{Fault, Sorted, Target};

use crate::decide::deployment;
use crate::decide::release::Revision;
use crate::model::spec::Release;

/// The most ids that a batch call takes.
const BATCH: usize = 25;

pub(crate) struct Group<'a> {
    client: Client,
    release: &'a Release<String>,
}

impl<'a> Group<'a> {
    pub(crate) fn new(target: &Target, release: &'a Release<String>) -> Self {
        Self { client: Client::new(target.config()), release }
    }

    pub(crate) async fn describe(&self) -> Result<Option<DeploymentGroupInfo>, Fault> {
        let call = (self.client.get_deployment_group())
            .application_name(&self.release.application)
            .deployment_group_name(&self.release.group);
        let answer = unless_absent(call.send().await.sorted("GetDeploymentGroup"))?;
        Ok(answer.and_then(|answer| answer.deployment_group_info))
    }

    pub(crate) async fn deployment(&self, id: &str) -> Result<Option<DeploymentInfo>, Fault> {
        let answer = self.client.get_deployment().deployment_id(id).send().await;
        Ok(unless_absent(answer.sorted("GetDeployment"))?.and_then(|answer| answer.deployment_info))
    }

    async fn list(&self, call: ListDeploymentsFluentBuilder) -> Result<Vec<String>, Fault> {
        let call = call
            .application_name(&self.release.application)
            .deployment_group_name(&self.release.group);
        let ids = call.into_paginator().items().send().try_collect().await;
        Ok(unless_absent(ids.sorted("ListDeployments"))?.unwrap_or_default())
    }

    /// The id of a deployment that has not ended.
    pub(crate) async fn running(&self) -> Result<Option<String>, Fault> {
        use DeploymentStatus::{Baking, Created, InProgress, Queued, Ready};
        let statuses = vec![Created, Queued, InProgress, Baking, Ready];
        let call = self.client.list_deployments().set_include_only_statuses(Some(statuses));
        Ok(self.list(call).await?.pop())
    }

    /// The id of the deployment that the operation with `token` made, at or after `since`.
    pub(crate) async fn made_by(
        &self,
        token: &str,
        since: Option<i64>,
    ) -> Result<Option<String>, Fault> {
        let range =
            since.map(|since| TimeRange::builder().start(DateTime::from_secs(since)).build());
        let ids = self.list(self.client.list_deployments().set_create_time_range(range)).await?;
        for batch in ids.chunks(BATCH) {
            let call = self.client.batch_get_deployments().set_deployment_ids(Some(batch.to_vec()));
            let found = call.send().await.sorted("BatchGetDeployments")?.deployments_info;
            let mut found = found.into_iter().flatten();
            if let Some(ours) = found.find(|it| deployment::is_made_by(it, token)) {
                return Ok(ours.deployment_id);
            }
        }
        Ok(None)
    }

    /// Sent once: the call has no token, so only a search tells whether to repeat it.
    pub(crate) async fn create(
        &self,
        revision: &Revision,
        token: &str,
    ) -> Result<Option<String>, Fault> {
        let Release { application, group, config, description, conduct, .. } = self.release;
        let location = S3Location::builder()
            .bucket(&revision.bucket)
            .key(&revision.key)
            .bundle_type(revision.bundle_type.as_str().into())
            .set_version(revision.version.clone())
            .set_e_tag(revision.etag.clone());
        let revision = RevisionLocation::builder()
            .revision_type(RevisionLocationType::S3)
            .s3_location(location.build());
        let rollback = conduct.rollback.as_ref().map(|events| {
            let settings = AutoRollbackConfiguration::builder().enabled(!events.is_empty());
            events.iter().fold(settings, |it, event| it.events(event.as_str().into())).build()
        });
        let call = (self.client.create_deployment())
            .application_name(application)
            .deployment_group_name(group)
            .revision(revision.build())
            .description(deployment::description(token, description.as_deref()))
            .set_deployment_config_name(config.clone())
            .set_file_exists_behavior(conduct.file_exists.as_deref().map(Into::into))
            .ignore_application_stop_failures(conduct.ignore_stop_failures)
            .set_auto_rollback_configuration(rollback);
        let once = Config::builder().retry_config(RetryConfig::disabled());
        let answer = call.customize().config_override(once).send().await;
        Ok(answer.sorted("CreateDeployment")?.deployment_id)
    }

    pub(crate) async fn stop(&self, id: &str, rolls_back: bool) -> Result<(), Fault> {
        let call =
            self.client.stop_deployment().deployment_id(id).auto_rollback_enabled(rolls_back);
        match call.send().await.sorted("StopDeployment") {
            Err(fault) if fault.is("DeploymentAlreadyCompletedException") => Ok(()),
            answer => answer.map(drop),
        }
    }

    /// The first instances on which a deployment failed.
    pub(crate) async fn failed_instances(&self, id: &str) -> Result<Vec<InstanceTarget>, Fault> {
        let (mut ids, mut token) = (Vec::new(), None);
        loop {
            let call = (self.client.list_deployment_targets().deployment_id(id))
                .target_filters(TargetFilterName::TargetStatus, vec!["Failed".to_owned()]);
            let page = call.set_next_token(token).send().await.sorted("ListDeploymentTargets")?;
            ids.extend(page.target_ids.unwrap_or_default());
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() || ids.len() >= BATCH {
                break;
            }
        }
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        ids.truncate(BATCH);
        let call = self.client.batch_get_deployment_targets().deployment_id(id);
        let answer = call.set_target_ids(Some(ids)).send().await;
        let targets = answer.sorted("BatchGetDeploymentTargets")?.deployment_targets;
        Ok(targets.into_iter().flatten().filter_map(|target| target.instance_target).collect())
    }
}

fn unless_absent<T>(answer: Result<T, Fault>) -> Result<Option<T>, Fault> {
    let is_absence = |fault: &Fault| {
        let kinds = ["Application", "DeploymentGroup", "Deployment"];
        kinds.iter().any(|kind| fault.is(&format!("{kind}DoesNotExistException")))
    };
    match answer {
        Err(fault) if is_absence(&fault) => Ok(None),
        answer => answer.map(Some),
    }
}
