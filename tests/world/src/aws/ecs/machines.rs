//! Container instances. They run nothing: a test says what each has left.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{items, short, text};
use crate::aws::organizations::page;

pub(super) const SERVED: [&str; 2] = ["DescribeContainerInstances", "ListContainerInstances"];

/// A container instance.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub cpu_units: u32,
    pub mebibytes: u32,
    pub draining: bool,
    pub connected: bool,
}

impl Machine {
    fn status(&self) -> &'static str {
        if self.draining { "DRAINING" } else { "ACTIVE" }
    }
}

pub(super) fn serve(action: &str, input: &Value, machines: &[Machine]) -> Value {
    let arn =
        |number| format!("arn:aws:ecs:::container-instance/{}/{number}", text(&input["cluster"]));
    if action == "ListContainerInstances" {
        let chosen = |it: &Machine| input["status"].as_str().is_none_or(|only| only == it.status());
        let arns = machines.iter().enumerate().filter(|(_, it)| chosen(it));
        let (arns, next) =
            page(arns.map(|(at, _)| arn(at).into()).collect(), input["nextToken"].as_str());
        return json!({ "containerInstanceArns": arns, "nextToken": next });
    }
    let describe = |named: &Value| {
        let machine = machines.get(short(text(named)).parse::<usize>().ok()?)?;
        let left = |name, value| json!({ "name": name, "type": "INTEGER", "integerValue": value });
        Some(json!({
            "containerInstanceArn": named,
            "status": machine.status(),
            "agentConnected": machine.connected,
            "remainingResources": [left("CPU", machine.cpu_units), left("MEMORY", machine.mebibytes)],
        }))
    };
    let described: Vec<_> =
        items(&input["containerInstances"]).iter().filter_map(describe).collect();
    json!({ "containerInstances": described, "failures": [] })
}
