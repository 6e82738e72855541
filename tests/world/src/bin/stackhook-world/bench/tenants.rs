//! A shared stack, and many tenants that use one of its outputs.

use std::time::Duration;

use anyhow::Result;
use stackhook_world::harness::{ForgeKind, MAIN, Repo, World, WorldOptions};

use super::cost::Cost;
use super::{median_by, print_against_aim};

const ROUNDS: u32 = 5;

pub(super) const CONFIG: &str = r#"version: 1
stacks:
  shared:
    cloudformation: { name: $REPO-shared, template: shared.yaml }
  tenant:
    for_each: tenants/*.yaml
    cloudformation:
      name: $REPO-${{ each.key }}
      template: tenant.yaml
      parameter_files: ["${{ each.path }}"]
      parameters:
        Delay: ${{ stacks.shared.outputs.Delay }}
"#;

pub(super) const TENANT: &str = "\
Parameters:
  Delay: { Type: Number }
  Timeout: { Type: Number }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties: { DelaySeconds: !Ref Delay, VisibilityTimeout: !Ref Timeout }
";

/// The shared stack, whose output changes with `delay`, and so every tenant.
pub(super) fn shared(delay: u32) -> String {
    format!(
        "\
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {{ Type: String, Value: '{delay}' }}
Outputs:
  Delay: {{ Value: !GetAtt Setting.Value }}
"
    )
}

pub async fn run() -> Result<()> {
    let (few, many) = (with_tenants(50).await?, with_tenants(500).await?);
    let ratio = many.as_secs_f64() / few.as_secs_f64();
    println!();
    let name = "one changed tenant, among 500 against among 50";
    print_against_aim(name, format!("{ratio:.2}x"), "at most 1.5x", ratio <= 1.5);
    Ok(())
}

/// Prints the figures, and returns the time to plan and apply one changed tenant.
async fn with_tenants(count: u32) -> Result<Duration> {
    println!("\n1 shared stack and {count} tenants on Gitea");
    let world = World::start(WorldOptions::new(ForgeKind::Gitea)).await?;
    let world = world.with_patience(Duration::from_secs(3600));
    let repo = world.repository("bench").await?;
    let print = |name: &str, cost: &Cost| {
        println!("  {name:<48} {:>9}\n    {}", cost.seconds(), cost.calls());
    };

    let push = async || push_tenants(&repo, count).await;
    let first = Cost::of(&world, push, async |commit| repo.applied(&commit).await.map(drop));
    print("first deployment", &first.await?);

    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let request = repo.propose(&[("README.md", &round.to_string())]).await?;
        request.planned().await?;
        let value = 20_000 + round;
        let files = [("tenants/t0007.yaml", &*format!("Timeout: {value}\n"))];
        let plan = Cost::of_plan(&request, &files, value).await?;
        rounds.push([plan, Cost::of_merge(&request).await?]);
    }
    let tenant = repo.stack("t0007");
    let calls = rounds.iter().flatten().flat_map(Cost::to_cloudformation);
    let others = calls.filter(|call| call.resource.as_ref().is_some_and(|stack| *stack != tenant));
    let others = others.count();
    let [plan, apply] = median_by(rounds, |[plan, apply]| plan.time + apply.time);
    print(&format!("one tenant changed: plan (median of {ROUNDS})"), &plan);
    print("one tenant changed: apply", &apply);
    print_against_aim("calls about any other stack", others, "none", others == 0);

    let request = repo.propose(&[("README.md", "Shared")]).await?;
    request.planned().await?;
    let change = Cost::of_plan(&request, &[("shared.yaml", &shared(777))], 777).await?;
    print("shared stack changed: plan", &change);
    print("shared stack changed: apply", &Cost::of_merge(&request).await?);
    Ok(plan.time + apply.time)
}

async fn push_tenants(repo: &Repo, count: u32) -> Result<String> {
    let shared = shared(1);
    let tenants: Vec<_> =
        (0..count).map(|n| (format!("tenants/t{n:04}.yaml"), format!("Timeout: {n}\n"))).collect();
    let mut files =
        vec![("stackhook.yaml", CONFIG), ("shared.yaml", &shared), ("tenant.yaml", TENANT)];
    files.extend(tenants.iter().map(|(path, text)| (&**path, &**text)));
    repo.push(MAIN, &files).await
}
