//! The engine's steps may die or be stopped anywhere, which no push can be timed to show.

use anyhow::{Result, bail};
use stackhook_domain::ids::Identity;
use stackhook_domain::plan::Effect;
use stackhook_driver::ports::engine::{Directive, Outcome, Purpose};
use stackhook_world::aws::{self, CallFilter, Fault, StackRules};
use stackhook_world::harness::samples::{TOO_LONG, queue};

use super::assert_has;
use super::rig::Rig;

/// What the stack is before the operation.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Absent,
    Different,
    Same,
    Wrecked,
}

async fn set_up(rig: &Rig, name: &str, start: Start) -> Result<()> {
    let timeout = match start {
        Start::Absent => return Ok(()),
        Start::Different => 30,
        Start::Same => 60,
        Start::Wrecked => TOO_LONG,
    };
    rig.client.create_stack().stack_name(name).template_body(queue(timeout)).send().await?;
    rig.at_rest(name).await.map(drop)
}

/// Lets the operation die at each of its steps in turn; then it goes on, or is stopped.
async fn sweep(purpose: Purpose, starts: &[Start]) -> Result<()> {
    let rig = Rig::start().await?;
    rig.control.set_rules("", StackRules { pending_reads: 1, ..Default::default() }).await?;
    for (&start, stops) in starts.iter().flat_map(|start| [(start, false), (start, true)]) {
        'deaths: for death in 0.. {
            let name = format!("{start:?}-{stops}-{death}");
            set_up(&rig, &name, start).await?;
            let before = rig.at_rest(&name).await?;
            let mut operation = rig.operation(purpose, &name, &queue(60))?;
            for _ in 0..death {
                if operation.step().await?.is_some() {
                    break 'deaths;
                }
            }
            let was_allowed = operation.directive == Directive::Proceed;
            operation.die().await?;
            if stops {
                operation.directive = Directive::Stop;
            }

            let outcome = operation.finish().await?;

            let after = rig.at_rest(&name).await?;
            match outcome {
                Outcome::Live(live) => {
                    assert!(live.outputs.contains_key("Url"), "{name}");
                    let expected = if start == Start::Different { 2 } else { 1 };
                    assert_eq!(rig.deployments(&name).await?, expected, "{name}");
                }
                Outcome::Deleted { .. } => assert_eq!(after, "absent", "{name}"),
                Outcome::Stopped if stops || purpose == Purpose::Plan => {
                    assert!(was_allowed || after == before, "{name} went from {before} to {after}");
                }
                other => bail!("{name} ended as {other:?}"),
            }
            rig.assert_tidy(&name).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_leaves_nothing_wherever_it_dies() -> Result<()> {
    sweep(Purpose::Plan, &[Start::Absent, Start::Different, Start::Wrecked]).await
}

#[tokio::test]
async fn an_apply_deploys_once_and_leaves_nothing_wherever_it_dies() -> Result<()> {
    sweep(Purpose::Apply, &[Start::Absent, Start::Different, Start::Same, Start::Wrecked]).await
}

#[tokio::test]
async fn a_deletion_ends_wherever_it_dies() -> Result<()> {
    sweep(Purpose::Delete, &[Start::Absent, Start::Same]).await
}

#[tokio::test]
async fn an_applied_stack_costs_at_most_eight_calls_besides_waiting() -> Result<()> {
    let rig = Rig::start().await?;
    rig.control.set_rules("", StackRules { stale_reads: 0, ..Default::default() }).await?;
    for (timeout, effect) in [(30, Effect::Create), (60, Effect::Update), (60, Effect::Nothing)] {
        let mark = rig.control.mark().await?;
        let mut apply = rig.operation(Purpose::Apply, "app", &queue(timeout))?;
        apply.prepare().await?;
        let outcome = match apply.step().await? {
            Some(outcome) => outcome,
            None => rig.at_rest("app").await.and(apply.finish().await)?,
        };

        assert!(matches!(outcome, Outcome::Live(live) if live.outputs.contains_key("Url")));
        assert_eq!(apply.plans.iter().map(|plan| plan.effect).collect::<Vec<_>>(), [effect]);
        let calls = CallFilter::service("cloudformation").role("target").since(mark);
        let counts = rig.control.counts(calls).await?;
        assert!((4..=8).contains(&counts.values().sum::<usize>()), "{effect:?}: {counts:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_that_someone_made_void_is_judged_anew() -> Result<()> {
    let rig = Rig::start().await?;
    set_up(&rig, "app", Start::Different).await?;
    let mut apply = rig.operation(Purpose::Apply, "app", &queue(60))?;
    apply.prepare().await?;

    rig.client.update_stack().stack_name("app").template_body(queue(45)).send().await?;

    assert!(matches!(apply.finish().await?, Outcome::Live(_)));
    assert_has(&format!("{:?}", apply.plans[1]), &["\"45\"", "\"60\""]);
    rig.assert_tidy("app").await
}

#[tokio::test]
async fn a_deployment_past_its_timeout_is_cut_short() -> Result<()> {
    let rig = Rig::start().await?;
    for (start, end) in [(Start::Different, "UPDATE_ROLLBACK_COMPLETE"), (Start::Absent, "absent")]
    {
        let name = format!("{start:?}");
        set_up(&rig, &name, start).await?;
        rig.control.set_rules(&name, StackRules { hold: true, ..Default::default() }).await?;
        let mut apply = rig.operation(Purpose::Apply, &name, &queue(60))?;
        // The config's least is a minute.
        apply.desired.spec["timeout"] = serde_json::json!({ "secs": 0, "nanos": 0 });

        let Outcome::Failed { cause, .. } = apply.finish().await? else { bail!("it did not fail") };

        assert_has(&cause, &["`timeout`"]);
        assert_eq!(rig.at_rest(&name).await?, end);
    }
    Ok(())
}

#[tokio::test]
async fn a_scratch_name_is_refused_before_any_call() -> Result<()> {
    let rig = Rig::start().await?;
    let mut apply = rig.operation(Purpose::Apply, "stackhook-scratch-mine", &queue(60))?;

    let Outcome::Failed { cause, .. } = apply.finish().await? else { bail!("it did not fail") };

    assert_has(&cause, &["another `name`"]);
    assert_eq!(rig.control.count(CallFilter::all().role("target")).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_change_set_that_is_not_found_at_first_is_neither_lost_nor_left_behind() -> Result<()> {
    let rig = Rig::start().await?;
    for (name, stale_reads, made) in [("once", 1, 1), ("twice", 2, 2)] {
        set_up(&rig, name, Start::Different).await?;
        let calls = |action| CallFilter::stacks(name).action(action);
        let absent = aws::Effect::Fail { status: 404, code: "ChangeSetNotFound".to_owned() };
        rig.control
            .inject(Fault::new(absent, calls("DescribeChangeSet")).times(stale_reads))
            .await?;
        let mut plan = rig.operation(Purpose::Plan, name, &queue(60))?;

        assert_eq!(plan.finish().await?, Outcome::Stopped);

        assert_eq!(plan.plans[0].effect, Effect::Update);
        assert_eq!(rig.control.count(calls("CreateChangeSet")).await?, made);
        rig.assert_tidy(name).await?;
    }
    Ok(())
}

#[tokio::test]
async fn why_a_new_stacks_change_set_failed_is_read_without_property_values() -> Result<()> {
    let rig = Rig::start().await?;
    let named = queue(60).replace("Properties:", "Properties:\n      QueueName: taken");
    rig.client.create_stack().stack_name("owner").template_body(&named).send().await?;
    rig.at_rest("owner").await?;
    let reads = || CallFilter::stacks("app").action("DescribeChangeSet");
    // A fault that only counts the requests with this body.
    let valued = Fault::new(aws::Effect::Delay(Default::default()), reads())
        .body_containing("IncludePropertyValues=true");
    let valued = rig.control.inject(valued).await?;
    let mut apply = rig.operation(Purpose::Apply, "app", &named)?;

    let Outcome::Failed { cause, .. } = apply.finish().await? else { bail!("it did not fail") };

    assert_has(&cause, &["Choose another name"]);
    assert_eq!(rig.control.remove(valued).await?, 1);
    assert_eq!(rig.control.count(reads()).await?, 2);
    rig.assert_tidy("app").await
}

#[tokio::test]
async fn a_worker_asks_for_no_role_in_an_account_that_was_not_granted() -> Result<()> {
    let rig = Rig::start().await?;
    let mut scan = rig.operation(Purpose::CheckDrift, "app", &queue(60))?;
    scan.identity = Identity::of("222222222222", "eu-west-1", "cloudformation", "app");

    let Outcome::Failed { cause, .. } = scan.finish().await? else { bail!("it did not fail") };

    assert_has(&cause, &["222222222222=acme/infra", "TargetAccounts"]);
    assert_eq!(rig.control.count(CallFilter::service("sts")).await?, 0);
    Ok(())
}

#[tokio::test]
async fn each_operation_has_one_session_that_is_named_after_it() -> Result<()> {
    let rig = Rig::start().await?;
    let assumptions = || CallFilter::service("sts").action("AssumeRole");
    for (number, name) in ["first", "second"].into_iter().enumerate() {
        // A fault that only counts the requests with this body.
        let named = Fault::new(aws::Effect::Delay(Default::default()), assumptions())
            .body_containing(format!("RoleSessionName=stackhook-{number:032x}&"));
        let named = rig.control.inject(named).await?;

        let outcome = rig.operation(Purpose::Apply, name, &queue(60))?.finish().await?;

        assert!(matches!(outcome, Outcome::Live(_)), "{outcome:?}");
        assert_eq!(rig.control.remove(named).await?, 1);
    }
    assert_eq!(rig.control.count(assumptions()).await?, 2);
    Ok(())
}
