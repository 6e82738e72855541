//! Clusters, services and their deployments.

use serde_json::{Map, Value, json};
use stackhook_aws::Fault;
use stackhook_domain::time::Timestamp;

use super::carrier::call;
use super::{Api, read_all, turn_page, unreadable};
use crate::decide::live::{Record, Service};
use crate::json::{self, at, items, text};

impl Api {
    pub(crate) async fn has_cluster(&self, cluster: &str) -> Result<bool, Fault> {
        let answer =
            call!(self, describe_clusters, "DescribeClusters", json!({ "clusters": [cluster] }))?;
        Ok(matches!(text(&answer, "clusters/0/status"), "ACTIVE" | "PROVISIONING"))
    }

    /// `None` if it is deleted or never was, or if its cluster is.
    pub(crate) async fn service(&self, cluster: &str) -> Result<Option<Service>, Fault> {
        let input = json!({ "cluster": cluster, "services": [self.service], "include": ["TAGS"] });
        let answer = match call!(self, describe_services, "DescribeServices", input) {
            Err(fault) if fault.is("ClusterNotFoundException") => return Ok(None),
            other => other?,
        };
        match (items(&answer, "services").first(), text(&answer, "failures/0/reason")) {
            (Some(service), _) if text(service, "status") == "INACTIVE" => Ok(None),
            (Some(service), _) => Service::read(service).map(Some).map_err(unreadable),
            (None, "MISSING") => Ok(None),
            (None, reason) => Err(Fault::Passing(format!("DescribeServices failed: {reason}"))),
        }
    }

    pub(crate) async fn create_service(
        &self,
        cluster: &str,
        mut input: Value,
        token: &str,
    ) -> Result<Service, Fault> {
        let names =
            json!({ "cluster": cluster, "serviceName": self.service, "clientToken": token });
        json::fill(&mut input, &names);
        let answer = call!(self, create_service, "CreateService", input)?;
        Service::read(at(&answer, "service")).map_err(unreadable)
    }

    pub(crate) async fn update_service(
        &self,
        cluster: &str,
        fields: &Map<String, Value>,
    ) -> Result<Service, Fault> {
        let mut input = Value::Object(fields.clone());
        json::fill(&mut input, &json!({ "cluster": cluster, "service": self.service }));
        let answer = call!(once self, update_service, "UpdateService", input)?;
        Service::read(at(&answer, "service")).map_err(unreadable)
    }

    pub(crate) async fn delete_service(&self, cluster: &str) -> Result<(), Fault> {
        let input = json!({ "cluster": cluster, "service": self.service, "force": true });
        match call!(self, delete_service, "DeleteService", input) {
            Err(fault)
                if fault.is("ServiceNotFoundException")
                    || fault.is("ServiceNotActiveException") =>
            {
                Ok(())
            }
            other => other.map(drop),
        }
    }

    pub(crate) async fn retag(
        &self,
        arn: &str,
        tags: &[Value],
        gone: &[String],
    ) -> Result<(), Fault> {
        if !gone.is_empty() {
            call!(
                self,
                untag_resource,
                "UntagResource",
                json!({ "resourceArn": arn, "tagKeys": gone })
            )?;
        }
        if !tags.is_empty() {
            call!(self, tag_resource, "TagResource", json!({ "resourceArn": arn, "tags": tags }))?;
        }
        Ok(())
    }

    /// The records of the deployments that began after `since`, oldest first.
    pub(crate) async fn records(
        &self,
        cluster: &str,
        since: Timestamp,
    ) -> Result<Vec<Record>, Fault> {
        let created = json!({ "after": since.seconds() });
        let mut input =
            json!({ "cluster": cluster, "service": self.service, "createdAt": created });
        let mut records: Vec<Record> = Vec::new();
        loop {
            let page = call!(self, list_service_deployments, "ListServiceDeployments", input)?;
            records.extend(read_all(items(&page, "serviceDeployments"))?);
            if !turn_page(&mut input, &page) {
                records.sort_by_key(|record| record.created_at.timestamp());
                return Ok(records);
            }
        }
    }

    /// The task definition that the recorded deployment set out to run.
    pub(crate) async fn revision_of(&self, record: &Record) -> Result<String, Fault> {
        let input = json!({ "serviceRevisionArns": [record.target_service_revision_arn] });
        let answer = call!(self, describe_service_revisions, "DescribeServiceRevisions", input)?;
        Ok(text(&answer, "serviceRevisions/0/taskDefinition").to_owned())
    }

    pub(crate) async fn roll_back(&self, record: &Record) -> Result<(), Fault> {
        let input = json!({ "serviceDeploymentArn": record.service_deployment_arn, "stopType": "ROLLBACK" });
        call!(once self, stop_service_deployment, "StopServiceDeployment", input).map(drop)
    }
}
