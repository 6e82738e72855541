//! Task definitions and tasks.

use serde_json::{Value, json};
use stackhook_aws::Fault;

use super::carrier::call;
use super::{Api, read_all, turn_page};
use crate::decide::live::{Revision, Task};
use crate::decide::order::without_empty_tags;
use crate::json::{self, items, text};

/// How many pages of a hundred stopped tasks are searched for a cause.
const MOST_PAGES: usize = 5;

impl Api {
    /// A revision by its ARN, or the latest of a family.
    pub(crate) async fn revision(&self, name: &str) -> Result<Option<Revision>, Fault> {
        let input = json!({ "taskDefinition": name, "include": ["TAGS"] });
        match call!(self, describe_task_definition, "DescribeTaskDefinition", input) {
            Err(fault) if fault.is("ClientException") && !fault.says("not authorized") => Ok(None),
            other => Ok(Some(Revision::read(&other?))),
        }
    }

    /// Gives the new revision's ARN.
    pub(crate) async fn register(&self, definition: &Value) -> Result<String, Fault> {
        let input = without_empty_tags(definition.clone());
        let answer = call!(once self, register_task_definition, "RegisterTaskDefinition", input)?;
        Ok(Revision::read(&answer).arn)
    }

    /// Deregisters a few of the family's revisions. True once none is left.
    pub(crate) async fn deregister_some(&self, family: &str) -> Result<bool, Fault> {
        let mut input = json!({ "familyPrefix": family, "maxResults": 10 });
        loop {
            let page = call!(self, list_task_definitions, "ListTaskDefinitions", input)?;
            let arns = items(&page, "taskDefinitionArns").iter().filter_map(Value::as_str);
            let own: Vec<_> =
                arns.filter(|arn| json::short(arn).split(':').next() == Some(family)).collect();
            for arn in &own {
                let input = json!({ "taskDefinition": arn });
                call!(self, deregister_task_definition, "DeregisterTaskDefinition", input)?;
            }
            if !own.is_empty() || !turn_page(&mut input, &page) {
                return Ok(own.is_empty());
            }
        }
    }

    /// Starts a task, or finds the one that `token` started. Gives its ARN.
    pub(crate) async fn run_task(
        &self,
        cluster: &str,
        revision: &str,
        input: &Value,
        token: &str,
    ) -> Result<String, Fault> {
        let mut whole = json!({
            "cluster": cluster, "taskDefinition": revision, "clientToken": token, "startedBy": starter(token),
        });
        json::fill(&mut whole, input);
        let answer = call!(self, run_task, "RunTask", whole)?;
        match text(&answer, "tasks/0/taskArn") {
            "" => {
                let [reason, detail] =
                    ["failures/0/reason", "failures/0/detail"].map(|it| text(&answer, it));
                Err(Fault::permanent(
                    format!("ECS could not place it: {reason} {detail}").trim_end(),
                ))
            }
            arn => Ok(arn.to_owned()),
        }
    }

    /// The task that `token` started, unless it has stopped.
    pub(crate) async fn running_task(
        &self,
        cluster: &str,
        token: &str,
    ) -> Result<Option<String>, Fault> {
        let mut input = json!({ "cluster": cluster, "startedBy": starter(token) });
        loop {
            let page = call!(self, list_tasks, "ListTasks", input)?;
            let found = json::at(&page, "taskArns/0").as_str().map(str::to_owned);
            if found.is_some() || !turn_page(&mut input, &page) {
                return Ok(found);
            }
        }
    }

    /// Of at most a hundred tasks, those that ECS knows.
    pub(crate) async fn tasks(&self, cluster: &str, arns: &[Value]) -> Result<Vec<Task>, Fault> {
        if arns.is_empty() {
            return Ok(Vec::new());
        }
        let answer = call!(
            self,
            describe_tasks,
            "DescribeTasks",
            json!({ "cluster": cluster, "tasks": arns })
        )?;
        read_all(items(&answer, "tasks"))
    }

    /// The service's tasks that stopped in about the last hour.
    pub(crate) async fn stopped_tasks(&self, cluster: &str) -> Result<Vec<Task>, Fault> {
        let mut input =
            json!({ "cluster": cluster, "serviceName": self.service, "desiredStatus": "STOPPED" });
        let mut tasks = Vec::new();
        for _ in 0..MOST_PAGES {
            let page = call!(self, list_tasks, "ListTasks", input)?;
            tasks.extend(self.tasks(cluster, items(&page, "taskArns")).await?);
            if !turn_page(&mut input, &page) {
                break;
            }
        }
        Ok(tasks)
    }

    pub(crate) async fn stop_task(
        &self,
        cluster: &str,
        arn: &str,
        reason: &str,
    ) -> Result<(), Fault> {
        call!(
            self,
            stop_task,
            "StopTask",
            json!({ "cluster": cluster, "task": arn, "reason": reason })
        )
        .map(drop)
    }
}

fn starter(token: &str) -> String {
    format!("stackhook-{token}")
}
