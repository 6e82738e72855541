use anyhow::Result;
use stackhook_driver::ports::engine::{Directive, Mode, Outcome, Purpose};
use stackhook_world::aws::{CallFilter, Effect, Fault, RefreshRules};

use super::{assert_says, config, drift, failure, finish_dying, live, machines, until_it_says};
use crate::rig::{Operation, Rig};

fn to<'a>(rig: &'a Rig, purpose: Purpose, version: &str) -> Result<Operation<'a>> {
    let block =
        format!("instance_refresh: {{group: fleet, launch_template: web, version: {version}}}");
    rig.operation(purpose, &[("stackhook.yaml", &config(&block))])
}

#[tokio::test]
async fn one_operation_makes_one_refresh_which_can_fail_be_cancelled_and_go_back() -> Result<()> {
    let rig = machines().await?;
    let control = &rig.control;
    let set = |hold_after, broken: Option<&str>| {
        let rules = RefreshRules { hold_after, broken_version: broken.map(Into::into) };
        control.set_refresh_rules("fleet", rules)
    };
    live(&mut to(&rig, Purpose::Apply, "1")?).await?;
    assert!(matches!(finish_dying(&mut to(&rig, Purpose::Apply, "2")?).await?, Outcome::Live(_)));
    assert_eq!(control.refreshes("fleet").await?, ["Successful"]);
    assert_eq!(control.instance_versions("fleet").await?, ["2"; 3]);

    // A redeploy replaces instances that match, so only the search keeps it from running twice.
    let start = CallFilter::service("autoscaling").action("StartInstanceRefresh");
    control.inject(Fault::new(Effect::LoseAnswer, start).times(1)).await?;
    let mut again = to(&rig, Purpose::Apply, "2")?;
    again.mode = Mode::Redeploy;
    assert!(again.finish().await.is_err());
    until_it_says(&mut again, "2 instances to go").await?;
    live(&mut again).await?;
    assert_eq!(control.refreshes("fleet").await?, ["Successful"; 2]);

    set(None, Some("3")).await?;
    let cause = failure(&mut to(&rig, Purpose::Apply, "3")?).await?;
    assert_says(&cause, &["was rolled back", "failed its health checks"]);
    assert_eq!(control.instance_versions("fleet").await?, ["2"; 3]);

    set(Some(1), None).await?;
    for (version, left) in [("4", ["2", "2", "2"]), ("4, rollback: false", ["2", "2", "4"])] {
        let mut cancelled = to(&rig, Purpose::Apply, version)?;
        until_it_says(&mut cancelled, "2 instances to go").await?;
        cancelled.directive = Directive::Stop;
        assert_eq!(finish_dying(&mut cancelled).await?, Outcome::Stopped);
        assert_eq!(control.instance_versions("fleet").await?, left);
    }
    assert_eq!(drift(&mut to(&rig, Purpose::CheckDrift, "2")?).await?, ["OutdatedInstances"]);

    // Someone else starts one between the plan and the refresh.
    let mut heal = to(&rig, Purpose::Apply, "2")?;
    heal.mode = Mode::Heal;
    heal.prepare().await?;
    until_it_says(&mut to(&rig, Purpose::Apply, "5")?, "to go").await?;
    until_it_says(&mut heal, "another instance refresh is under way").await?;
    set(None, None).await?;
    live(&mut heal).await?;
    assert_eq!(control.refreshes("fleet").await?[5..], ["Successful"; 2]);
    assert_eq!(drift(&mut to(&rig, Purpose::CheckDrift, "2")?).await?, [""; 0]);
    Ok(())
}
