//! Task definitions, with what ECS fills in and reorders.

use serde_json::{Value, json};

use super::{fill, invalid, items, now, short, text};
use crate::aws::exchange::{Rejection, Reply};

#[derive(Default)]
pub(super) struct Definitions(Vec<Revision>);

struct Revision {
    described: Value,
    tags: Value,
}

fn refused(message: &str) -> Rejection {
    Rejection::new("ClientException", message)
}

impl Definitions {
    /// `arns` is how this region's ARNs start.
    pub(super) fn register(&mut self, arns: &str, input: &Value) -> Reply<Value> {
        let mut described = input.clone();
        let tags = described.as_object_mut().and_then(|members| members.remove("tags"));
        if tags.as_ref().is_some_and(|tags| items(tags).is_empty()) {
            return Err(refused("Tags can not be empty."));
        }
        for (key, unit) in [("cpu", "vcpu"), ("memory", "gb")] {
            let count = text(&input[key])
                .to_lowercase()
                .strip_suffix(unit)
                .map(|it| it.trim().parse::<f64>());
            if let Some(count) = count {
                let count =
                    count.map_err(|_| invalid(format!("Invalid '{key}' setting for task.")))?;
                described[key] = (count * 1024.0).to_string().into();
            }
        }
        for key in ["taskRoleArn", "executionRoleArn"] {
            if let Some(name) = input[key].as_str().filter(|name| !name.starts_with("arn:")) {
                let account = arns.rsplit(':').next().unwrap_or_default();
                described[key] = format!("arn:aws:iam::{account}:role/{name}").into();
            }
        }
        let on_fargate = items(&input["requiresCompatibilities"]).contains(&json!("FARGATE"));
        for container in described["containerDefinitions"].as_array_mut().into_iter().flatten() {
            let logs = container["logConfiguration"]["logDriver"] == "awslogs";
            if on_fargate && logs && input["executionRoleArn"].is_null() {
                return Err(refused(
                    "Fargate requires task definition to have execution role ARN to support log driver awslogs.",
                ));
            }
            fill_container(container, matches!(text(&input["networkMode"]), "awsvpc" | "host"))?;
        }
        let family = text(&input["family"]);
        let revision = self.0.iter().filter(|it| it.described["family"] == family).count() + 1;
        let filled = json!({
            "taskDefinitionArn": format!("{arns}:task-definition/{family}:{revision}"),
            "revision": revision,
            "status": "ACTIVE",
            "volumes": [],
            "placementConstraints": [],
            "compatibilities": if on_fargate { json!(["EC2", "FARGATE"]) } else { json!(["EC2"]) },
            "requiresAttributes": [{ "name": "com.amazonaws.ecs.capability.docker-remote-api.1.18" }],
            "registeredAt": now(),
            "registeredBy": "arn:aws:iam::000000000000:root",
        });
        fill(&mut described, &filled);
        let tags = tags.unwrap_or_else(|| json!([]));
        self.0.push(Revision { described: described.clone(), tags: tags.clone() });
        Ok(json!({ "taskDefinition": described, "tags": tags }))
    }

    /// By ARN, by `family:revision`, or the latest active one of a family.
    fn position(&self, name: &str) -> Reply<usize> {
        let found = self.0.iter().rposition(|Revision { described, .. }| {
            short(text(&described["taskDefinitionArn"])) == short(name)
                || (described["family"] == name && described["status"] == "ACTIVE")
        });
        found.ok_or_else(|| refused("Unable to describe task definition."))
    }

    pub(super) fn describe(&self, input: &Value) -> Reply<Value> {
        let Revision { described, tags } =
            &self.0[self.position(text(&input["taskDefinition"]))?];
        let tags = if items(&input["include"]).is_empty() { json!([]) } else { tags.clone() };
        Ok(json!({ "taskDefinition": described, "tags": tags }))
    }

    /// A revision that new tasks may start from.
    pub(super) fn active(&self, name: &Value) -> Reply<&Value> {
        let position =
            self.position(text(name)).map_err(|_| refused("TaskDefinition not found."))?;
        let described = &self.0[position].described;
        if described["status"] == "ACTIVE" {
            Ok(described)
        } else {
            Err(refused("TaskDefinition is inactive"))
        }
    }

    pub(super) fn deregister(&mut self, input: &Value) -> Reply<Value> {
        let position = self.position(text(&input["taskDefinition"]))?;
        self.0[position].described["status"] = "INACTIVE".into();
        self.describe(input)
    }

    pub(super) fn list(&self, input: &Value) -> Value {
        let listed = self.0.iter().map(|it| &it.described).filter(|it| {
            it["status"] == input["status"].as_str().unwrap_or("ACTIVE")
                && input["familyPrefix"].as_str().is_none_or(|family| it["family"] == family)
        });
        json!({ "taskDefinitionArns": listed.map(|it| &it["taskDefinitionArn"]).collect::<Vec<_>>() })
    }
}

fn fill_container(container: &mut Value, shares_ports: bool) -> Reply<()> {
    let filled = json!({
        "cpu": 0, "essential": true, "portMappings": [], "environment": [], "mountPoints": [],
        "volumesFrom": [], "systemControls": [],
    });
    fill(container, &filled);
    if let Some(check) = container.get_mut("healthCheck") {
        fill(check, &json!({ "interval": 30, "timeout": 5, "retries": 3 }));
    }
    container["environment"].as_array_mut().into_iter().for_each(|variables| variables.reverse());
    for ports in container["portMappings"].as_array_mut().into_iter().flatten() {
        let host = if shares_ports { ports["containerPort"].clone() } else { json!(0) };
        fill(ports, &json!({ "protocol": "tcp", "hostPort": host }));
        if shares_ports && ports["hostPort"] != host {
            return Err(refused(
                "When networkMode=awsvpc, the host ports and container ports in port mappings must match.",
            ));
        }
    }
    Ok(())
}
