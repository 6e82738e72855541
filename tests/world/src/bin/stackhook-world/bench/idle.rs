//! The monthly bill of an installation on which nobody works, from its calls and list prices.

use anyhow::{Context, Result};
use stackhook_domain::yaml::{self, Node};
use stackhook_world::aws::{Call, StackRules};
use stackhook_world::harness::{Task, World};
use stackhook_world::tools::checkout;

use super::cost::{Cost, warm_world};
use super::print_against_aim;

const STACKS: usize = 100;
const MINUTES: f64 = 730.0 * 60.0;

// Dollars in us-east-1, without the free tier.
const LAMBDA_REQUEST: f64 = 0.20e-6;
const LAMBDA_GB_SECOND: f64 = 16.6667e-6;
const SQS_REQUEST: f64 = 0.40e-6;
const TABLE_WRITE_UNIT: f64 = 0.625e-6;
const TABLE_READ_UNIT: f64 = 0.125e-6;
const S3_WRITE: f64 = 5e-6;
const S3_READ: f64 = 0.4e-6;
const ALARM: f64 = 0.10;

/// What a function is taken to spend on each call, to AWS or to the forge.
const AWS_SECONDS: f64 = 0.02;
const FORGE_SECONDS: f64 = 0.2;
/// Lambda keeps five polls of 20 s open on each queue.
const POLLS_A_MINUTE: f64 = 15.0;

pub async fn run() -> Result<()> {
    println!("\nAn idle installation with {STACKS} stacks, for a month at list prices");
    let template = Template::read()?;
    let world = warm_world().await?;
    let repo = world.repository("idle").await?;
    // The world has another repository, of one stack.
    repo.applied(&repo.push_tenants(STACKS - 2).await?).await?;
    let rules = StackRules { pending_reads: 1, ..StackRules::default() };
    world.proxy()?.set_rules(repo.name(), rules).await?;

    let mut total = 0.0;
    let mut print = |name: &str, dollars: f64| {
        total += dollars;
        println!("  {name:<48} {:>9}", format!("${dollars:.2}"));
    };
    let alarms = template.count("AWS::CloudWatch::Alarm");
    print(&format!("{alarms} alarms"), alarms as f64 * ALARM);
    print("Lambda's polls of 3 empty queues", 3.0 * POLLS_A_MINUTE * MINUTES * SQS_REQUEST);
    // The first catch-up has everything to learn.
    once(&world, Task::CatchUp).await?;
    let scans = template.minutes_between_scans()?;
    for (task, minutes) in [(Task::Sweep, 1.0), (Task::CatchUp, 5.0), (Task::Drift, scans)] {
        let cost = once(&world, task).await?;
        let each = price(&cost, &template)?;
        print(&format!("{task:?}, every {minutes} min, at ${each:.7}"), each * MINUTES / minutes);
        println!("    {}", cost.calls());
    }
    print_against_aim("in all", format!("${total:.2}"), "under $2", total < 2.0);
    Ok(())
}

async fn once(world: &World, task: Task) -> Result<Cost> {
    Cost::of(world, async || world.schedule(task).await, async |()| Ok(())).await
}

/// As if no two calls overlapped, and each message had an invocation of its own.
fn price(cost: &Cost, template: &Template) -> Result<f64> {
    let dispatch = template.gigabytes("dispatch")? * LAMBDA_GB_SECOND;
    let mut dollars = LAMBDA_REQUEST + cost.forge.len() as f64 * FORGE_SECONDS * dispatch;
    for call in &cost.aws {
        let function = call.function.as_deref().context("a call has no function")?;
        dollars += of_call(call) + AWS_SECONDS * template.gigabytes(function)? * LAMBDA_GB_SECOND;
    }
    Ok(dollars)
}

/// A request is larger than the items in it, so this errs high. The `due` index adds two writes.
fn of_call(call: &Call) -> f64 {
    let writes = call.sent.div_ceil(1024) as f64;
    match (&*call.service, &*call.action) {
        ("dynamodb", "TransactWriteItems") => writes * 3.0 * TABLE_WRITE_UNIT,
        ("dynamodb", "PutItem" | "DeleteItem") => (writes + 2.0) * TABLE_WRITE_UNIT,
        ("dynamodb", "BatchGetItem") => call.received.div_ceil(1024) as f64 * TABLE_READ_UNIT,
        ("dynamodb", _) => call.received.div_ceil(4096) as f64 * TABLE_READ_UNIT,
        // It is sent, received and deleted.
        ("sqs", _) => 3.0 * SQS_REQUEST + LAMBDA_REQUEST,
        ("s3", "GetObject" | "HeadObject") => S3_READ,
        ("s3", "DeleteObject") => 0.0,
        ("s3", _) => S3_WRITE,
        _ => 0.0,
    }
}

struct Template(Node);

impl Template {
    fn read() -> Result<Self> {
        let text = std::fs::read(checkout().join("infra/template.yaml"))?;
        yaml::parse("template.yaml", &text).map(Self).map_err(|why| anyhow::anyhow!("{why:?}"))
    }

    fn at(&self, path: &[&str]) -> Option<&str> {
        path.iter().try_fold(&self.0, |node, key| node.get(key))?.as_str()
    }

    fn count(&self, kind: &str) -> usize {
        let resources = self.0.get("Resources").and_then(Node::as_map).unwrap_or_default();
        resources.iter().filter(|it| self.at(&["Resources", &it.key, "Type"]) == Some(kind)).count()
    }

    fn gigabytes(&self, function: &str) -> Result<f64> {
        let name = function[..1].to_uppercase() + &function[1..];
        let own = self.at(&["Resources", &name, "Properties", "MemorySize"]);
        let size = own.or(self.at(&["Globals", "Function", "MemorySize"]));
        Ok(size.context("no MemorySize")?.parse::<f64>()? / 1024.0)
    }

    fn minutes_between_scans(&self) -> Result<f64> {
        let rate = self.at(&["Parameters", "DriftSchedule", "Default"]).unwrap_or_default();
        let hours = rate.strip_prefix("rate(").and_then(|rate| rate.split_once(" hour"));
        Ok(hours.context("DriftSchedule is no rate in hours")?.0.parse::<f64>()? * 60.0)
    }
}
