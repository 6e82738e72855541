//! Takes a deployment through its instances, one after another, and then through its rollback.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::agent::Agent;
use super::{CodeDeploy, Deployment, State, items, text};
use crate::aws::exchange::Cloud;
use crate::aws::lock;
use crate::aws::signing::Unsigned;
use crate::process::Scratch;

const ENCODED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

enum Next {
    Instance {
        index: usize,
        disk: PathBuf,
        info: Value,
    },
    Held,
    /// It has ended, and this deployment takes it back.
    Rollback(String),
    Done,
}

impl CodeDeploy {
    pub(super) async fn roll_out(self, cloud: Cloud, mut id: String) {
        loop {
            let changed = self.changed.notified();
            // An error means that its group was deleted.
            let next = lock(&self.state).next(&id).unwrap_or(Next::Done);
            match next {
                Next::Done => return,
                Next::Held => changed.await,
                Next::Rollback(back) => id = back,
                Next::Instance { index, disk, info } => {
                    let bundle = download(&cloud, &info["revision"]["s3Location"]).await;
                    let events = Agent::new(disk, info).deploy(bundle).await;
                    let failed = events.last().is_some_and(|event| event["status"] == "Failed");
                    if let Ok(deployment) = lock(&self.state).deployment(&id) {
                        let target = &mut deployment.targets[index];
                        target["status"] = if failed { "Failed" } else { "Succeeded" }.into();
                        target["lifecycleEvents"] = events.into();
                    }
                }
            }
        }
    }
}

async fn download(cloud: &Cloud, location: &Value) -> Result<Bytes> {
    let path = format!("/{}/{}", text(&location["bucket"]), text(&location["key"]));
    let path = utf8_percent_encode(&path, ENCODED_IN_PATHS).to_string();
    let (headers, body) = Default::default();
    let answer = cloud.send(Unsigned { service: "s3", method: Method::GET, path, headers, body });
    let answer = answer.await?;
    ensure!(answer.status.is_success(), "The specified key does not exist.");
    let actual = answer.headers.get("etag").context("no ETag")?.to_str()?.trim_matches('"');
    let expected = location["eTag"].as_str().unwrap_or(actual).trim_matches('"');
    ensure!(
        expected == actual,
        "Expected deployment artifact bundle etag {expected} but was {actual}"
    );
    Ok(answer.body)
}

impl Deployment {
    /// Whether so many instances have failed that it cannot succeed.
    fn is_lost(&self) -> bool {
        let (failed, all) = (self.count("Failed"), self.targets.len());
        match text(&self.info["deploymentConfigName"]).rsplit('.').next() {
            Some("AllAtOnce") => failed > 0 && failed == all,
            Some("HalfAtATime") => failed > all / 2,
            // The last instance may fail, unless it is the only one.
            _ => failed > 0 && (self.count("Pending") > 0 || all == 1),
        }
    }

    /// Ends it, and says whether it is to be rolled back.
    fn end(&mut self) -> bool {
        let (status, event) = match self.stop {
            _ if self.is_lost() => ("Failed", "DEPLOYMENT_FAILURE"),
            Some(_) => ("Stopped", "DEPLOYMENT_STOP_ON_REQUEST"),
            None => ("Succeeded", ""),
        };
        self.info["status"] = status.into();
        if status == "Failed" {
            let message = "The overall deployment failed because too many individual instances \
                           failed deployment.";
            self.info["errorInformation"] =
                json!({ "code": "HEALTH_CONSTRAINTS", "message": message });
        }
        for target in self.targets.iter_mut().filter(|target| target["status"] == "Pending") {
            target["status"] = "Skipped".into();
        }
        let settings = &self.info["autoRollbackConfiguration"];
        let is_set =
            settings["enabled"] == true && items(&settings["events"]).contains(&event.into());
        (is_set || self.stop == Some(true)) && self.info["creator"] == "user"
    }
}

impl State {
    fn next(&mut self, id: &str) -> Result<Next> {
        let disks = match &self.disks {
            Some(disks) => disks.path().to_owned(),
            None => self.disks.insert(Scratch::new("instances")?).path().to_owned(),
        };
        let deployment = self.deployments.iter_mut().find(|it| it.id() == id).context("gone")?;
        let pending = deployment.targets.iter().position(|target| target["status"] == "Pending");
        if let Some(index) = pending.filter(|_| deployment.stop.is_none() && !deployment.is_lost())
        {
            deployment.info["status"] = "InProgress".into();
            let hold = self.holds.get(text(&deployment.info["applicationName"]));
            if hold == Some(&index) && deployment.info["creator"] == "user" {
                return Ok(Next::Held);
            }
            let target = &mut deployment.targets[index];
            target["status"] = "InProgress".into();
            let disk = disks.join(text(&target["targetId"]));
            return Ok(Next::Instance { index, disk, info: deployment.info.clone() });
        }
        if !deployment.end() || deployment.info["previousRevision"].is_null() {
            return Ok(Next::Done);
        }

        let Deployment { group, mut info, targets, .. } = deployment.clone();
        info["revision"] = info["previousRevision"].take();
        info["errorInformation"] = Value::Null;
        info["creator"] = "codeDeployRollback".into();
        info["rollbackInfo"] = json!({ "rollbackTriggeringDeploymentId": id });
        let instances: Vec<_> = targets.iter().map(|it| text(&it["targetId"]).to_owned()).collect();
        let back = self.begin(&group, info, &instances);
        if let Ok(deployment) = self.deployment(id) {
            deployment.info["rollbackInfo"] = json!({ "rollbackDeploymentId": back });
        }
        Ok(Next::Rollback(back))
    }
}
