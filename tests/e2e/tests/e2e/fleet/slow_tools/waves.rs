//! `examples/fleet`, on three accounts in two regions.

use std::fs;

use anyhow::Result;
use aws_sdk_cloudwatch::types::StateValue;
use stackhook_world::harness::{APPLY, MAIN, State, World};
use stackhook_world::tools::checkout;

const EUROPE: &str = "eu-west-1";
const AMERICA: &str = "us-east-1";

#[tokio::test]
async fn a_new_target_receives_its_stacks_and_a_failed_canary_stops_the_rollout() -> Result<()> {
    let world = World::quick().await?;
    let repo = world.repository("fleet-waves").await?;
    let canary = world.new_account(&[EUROPE]).await?;
    let main = world.new_account(&[EUROPE, AMERICA]).await?;
    let late = world.new_account(&[AMERICA]).await?;
    let read = |path: &str| fs::read_to_string(checkout().join("examples/fleet").join(path));
    let template = read("jobs.yaml")?;
    let config = read("stackhook.yaml")?
        .replace("111111111111", &canary)
        .replace("222222222222", &main)
        .replace("fleet-jobs", "$REPO-jobs");
    let hasty = |config: &str| config.replace("pause: 10m", "pause: 1s");
    let stack = repo.stack("jobs");
    let others = [world.at(&main, EUROPE), world.at(&main, AMERICA), world.at(&late, AMERICA)];
    let canary = world.at(&canary, EUROPE);

    repo.deploy(&[("stackhook.yaml", &hasty(&config)), ("jobs.yaml", &template)]).await?;

    let target = format!(
        "  late: {{ account: '{late}', region: {AMERICA}, labels: {{ env: prod }} }}\n\nstacks:\n"
    );
    let config = config.replace("\nstacks:\n", &target);
    repo.deploy(&[("stackhook.yaml", &hasty(&config))]).await?;
    assert_eq!(others[2].queue_timeout(&stack).await?, 30);

    let template = template.replace("VisibilityTimeout: 30", "VisibilityTimeout: 40");
    let commit = repo.push(MAIN, &[("stackhook.yaml", &config), ("jobs.yaml", &template)]).await?;
    let is_live = || async { Ok(canary.queue_timeout(&stack).await? == 40) };
    repo.wait_until("the change on the canary", is_live).await?;
    let alarm = aws_sdk_cloudwatch::Client::new(canary.sdk_config()).set_alarm_state();
    let alarm = alarm.alarm_name(format!("{stack}-backlog")).state_value(StateValue::Alarm);
    alarm.state_reason("Jobs pile up").send().await?;

    repo.status_ends(&commit, APPLY, State::Failure).await?;
    let issue = repo.issue_with("went off: Jobs pile up").await?.body;
    assert!(issue.contains("| `jobs` | **failed** | skipped | skipped | skipped |"), "{issue}");
    for other in &others {
        assert_eq!(other.queue_timeout(&stack).await?, 30);
    }
    Ok(())
}
