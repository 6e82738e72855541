//! What work costs in calls. `make bench` has the figures at scale.

use std::collections::BTreeMap;

use anyhow::Result;
use stackhook_world::aws::CallFilter;
use stackhook_world::harness::tenants::besides_waiting;
use stackhook_world::harness::{ForgeKind, Repo, World, WorldOptions};

/// The calls from `push` to rest, by `function service`.
async fn calls_of(
    repo: &Repo,
    push: impl Future<Output = Result<String>>,
) -> Result<BTreeMap<String, usize>> {
    let proxy = repo.world().proxy()?;
    let mark = proxy.mark().await?;
    repo.applied(&push.await?).await?;
    repo.world().settle().await?;
    let calls = proxy.calls(CallFilter::all().since(mark).by_functions()).await?;
    let mut counts = BTreeMap::new();
    for call in besides_waiting(&calls) {
        let function = call.function.as_deref().unwrap_or_default();
        *counts.entry(format!("{function} {}", call.service)).or_default() += 1;
    }
    Ok(counts)
}

#[tokio::test]
async fn an_apply_costs_a_fixed_number_of_calls_and_an_unchanged_stack_none() -> Result<()> {
    // A world of its own, since it counts every call.
    let world = World::start(WorldOptions::new(ForgeKind::Github)).await?;
    let repo = world.repository("counts").await?;

    let first = calls_of(&repo, repo.push_tenants(3)).await?;
    assert_eq!(first["applier cloudformation"], 4 * 6, "{first:#?}");

    // A cold function reads more, and a slow machine makes a worker leave and come back. The
    // least of a few rounds has neither.
    let mut least = BTreeMap::<String, usize>::new();
    for timeout in 100..103 {
        for (kind, count) in calls_of(&repo, repo.change_tenant(1, timeout)).await? {
            least.entry(kind).and_modify(|least| *least = count.min(*least)).or_insert(count);
        }
    }
    assert_eq!(least["applier cloudformation"], 8, "{least:#?}");
    for (kind, most) in [
        ("applier dynamodb", 6),
        ("applier s3", 1),
        ("applier sqs", 1),
        ("applier sts", 1),
        ("dispatch dynamodb", 24),
        // Another dispatch process may have seen the last commit, and left its pack.
        ("dispatch s3", 2),
    ] {
        assert!(least.get(kind).is_none_or(|count| *count <= most), "{kind}: {least:#?}");
    }
    assert!(least.keys().all(|kind| !kind.starts_with("planner")), "{least:#?}");
    Ok(())
}
