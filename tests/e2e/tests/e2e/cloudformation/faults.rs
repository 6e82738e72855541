//! Lost answers, stale reads and throttling change nothing but the time that it takes.

use stackhook_world::aws::{Effect, Fault};
use stackhook_world::harness::samples::{TOO_LONG, queue};

use super::*;

#[tokio::test]
async fn lost_answers_deploy_once() -> Result<()> {
    let app = App::deployed("lost", &[], &queue(30)).await?;
    let proxy = app.world.proxy()?;
    let mut faults = Vec::new();
    for action in ["CreateChangeSet", "ExecuteChangeSet"] {
        // More often than the SDK tries by itself, so that the whole step is repeated.
        let calls = CallFilter::stacks(&app.stack).action(action);
        faults.push(proxy.inject(Fault::new(Effect::LoseAnswer, calls).times(3)).await?);
    }

    app.repo.deploy(&[(TEMPLATE, &queue(60))]).await?;

    for fault in faults {
        assert_eq!(proxy.remove(fault).await?, 3);
    }
    let events = app.world.cloudformation().describe_stack_events().stack_name(&app.stack);
    let events = events.into_paginator().items().send().try_collect().await?;
    let starts = events.iter().filter(|event| {
        event.logical_resource_id() == Some(&app.stack)
            && event.resource_status().is_some_and(|status| status.as_str() == "UPDATE_IN_PROGRESS")
    });
    assert_eq!(starts.count(), 1);
    assert_eq!(app.world.queue_timeout(&app.stack).await?, 60);
    app.assert_no_change_set().await
}

#[tokio::test]
async fn a_stale_success_is_not_taken_for_ours() -> Result<()> {
    let app = App::deployed("stale", &[], &queue(30)).await?;
    app.repo.deploy(&[(TEMPLATE, &queue(60))]).await?;
    app.behave(StackRules { stale_reads: 10, ..Default::default() }).await?;

    assert_has(&app.failure(&[(TEMPLATE, &queue(TOO_LONG))]).await?, &["rolled back"]);
    Ok(())
}

/// Applies `count` stacks while every third call is throttled.
async fn all_apply_while_throttled(count: usize) -> Result<()> {
    let world = World::quick().await?.with_patience(std::time::Duration::from_secs(900));
    let repo = world.repository("throttled").await?;
    let yaml = config(&[])
        .replace("    cloudformation:", "    for_each: tenants/*\n    cloudformation:")
        .replace("$REPO-app", "$REPO-${{ each.key }}");
    let (template, tenants) =
        (queue(30), (0..count).map(|number| format!("tenants/t{number}.yaml")));
    let tenants: Vec<_> = tenants.collect();
    let mut files = vec![(YAML, &*yaml), (TEMPLATE, &template)];
    files.extend(tenants.iter().map(|path| (&**path, "{}")));
    let throttle = Fault::new(Effect::Throttle, CallFilter::stacks(repo.name())).one_in(3);
    let fault = world.proxy()?.inject(throttle).await?;

    repo.deploy(&files).await?;

    assert!(world.proxy()?.remove(fault).await? >= count as u64);
    for number in 0..count {
        assert_eq!(
            world.stack_status(&repo.stack(&format!("t{number}"))).await?,
            "CREATE_COMPLETE"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_dozen_stacks_apply_while_the_service_throttles() -> Result<()> {
    all_apply_while_throttled(12).await
}

/// Left to `make test-full`.
mod slow_tools {
    #[tokio::test]
    async fn two_hundred_stacks_apply_while_the_service_throttles() -> anyhow::Result<()> {
        super::all_apply_while_throttled(200).await
    }
}
