//! A cluster's container instances.

use serde_json::{Value, json};
use stackhook_aws::Fault;
use stackhook_domain::fleet::Room;

use super::carrier::call;
use super::{Api, turn_page};
use crate::json::{at, items, text};

const UNITS_PER_CPU: u64 = 1024;

impl Api {
    /// What the instances that take tasks have left. Fargate has none.
    pub(crate) async fn room(&self, cluster: &str) -> Result<Room, Fault> {
        let mut input = json!({ "cluster": cluster, "status": "ACTIVE" });
        let (mut units, mut mebibytes) = (0, 0);
        loop {
            let page = call!(self, list_container_instances, "ListContainerInstances", input)?;
            let arns = items(&page, "containerInstanceArns");
            if !arns.is_empty() {
                let named = json!({ "cluster": cluster, "containerInstances": arns });
                let answer =
                    call!(self, describe_container_instances, "DescribeContainerInstances", named)?;
                let instances = items(&answer, "containerInstances").iter();
                for instance in instances.filter(|it| at(it, "agentConnected") == true) {
                    units += remaining(instance, "CPU");
                    mebibytes += remaining(instance, "MEMORY");
                }
            }
            if !turn_page(&mut input, &page) {
                return Ok(Room { millicpus: units * 1000 / UNITS_PER_CPU, mebibytes });
            }
        }
    }
}

fn remaining(instance: &Value, name: &str) -> u64 {
    let resource = items(instance, "remainingResources").iter().find(|it| text(it, "name") == name);
    resource.and_then(|it| at(it, "integerValue").as_u64()).unwrap_or_default()
}
