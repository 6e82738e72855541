//! Targets that are listed on AWS.

use anyhow::Result;
use serde_json::{Value, json};
use stackhook_world::aws::{CallFilter, Effect, Fault, Member, Unit};
use stackhook_world::harness::samples::queue;
use stackhook_world::harness::{Author, PLAN, Repo, State, Task, World};
use stackhook_world::ministack::{ACCOUNT, REGION};

use crate::fleet::{YAML, assert_has};

const EUROPE: &str = "eu-west-1";

fn config(target: &str, physical: &str) -> String {
    format!(
        "version: 1
targets:
  all-of: {target}
stacks:
  queue:
    cloudformation:
      name: $REPO-{physical}
      template: queue.yaml
      tags: {{ ring: '${{{{ target.labels.ring }}}}' }}
rules: [{{ removed: delete, confirm: never }}]
"
    )
}

fn new_unit() -> String {
    format!("ou-ab12-{}", World::unused_account())
}

/// The only entry with `discover`, once `holds` is true of it.
async fn listed(repo: &Repo, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    repo.world().schedule(Task::CatchUp).await?;
    let probe = || async {
        let entry = repo.cli(&["status", "--discovered", "--json"]).await?.json()?[0].take();
        Ok(holds(&entry).then_some(entry))
    };
    repo.wait_for("a listing", probe).await
}

fn state_of<'a>(entry: &'a Value, key: &str) -> &'a str {
    let mut targets = entry["targets"].as_array().into_iter().flatten();
    let target = targets.find(|it| it["name"] == format!("all-of-{key}"));
    target.and_then(|it| it["state"].as_str()).unwrap_or("absent")
}

#[tokio::test]
async fn a_new_account_gets_its_stacks_and_neither_a_vanished_one_nor_a_failure_deletes()
-> Result<()> {
    let world = World::quick().await?;
    let (repo, proxy) = (world.repository("fleet-unit").await?, world.proxy()?);
    let (manager, first) =
        (world.new_account(&[REGION]).await?, world.new_account(&[EUROPE]).await?);
    let [late, suspended, excepted] = [(); 3].map(|()| World::unused_account());
    let (top, below, stack) = (new_unit(), new_unit(), repo.stack("queue"));
    let accounts = [
        (first.clone(), Member::new("ACTIVE", &[("a", "1"), ("b", "2"), ("ring", "canary")])),
        (suspended.clone(), Member::new("SUSPENDED", &[])),
        (excepted.clone(), Member::new("ACTIVE", &[])),
    ];
    let mut nested =
        Unit { manager: manager.clone(), units: Vec::new(), accounts: accounts.into() };
    proxy.set_unit(&below, &nested).await?;
    let mut outer =
        Unit { manager: manager.clone(), units: vec![below.clone()], ..Unit::default() };
    proxy.set_unit(&top, &outer).await?;
    let target = |via: &str| {
        let discover = format!("unit: {top}, {via}tag_labels: [ring], except: ['{excepted}']");
        let target =
            format!("{{ discover: {{ {discover} }}, region: {EUROPE}, labels: {{ ring: main }} }}");
        config(&target, "queue")
    };

    let request = repo.propose(&[(YAML, &target("")), ("queue.yaml", &queue(30))]).await?;
    request.status_ends(PLAN, State::Failure).await?;
    request.comment_with("`discover.via`").await?;
    let calls = CallFilter::service("organizations").prefix(&below);
    proxy.inject(Fault::new(Effect::Throttle, calls.clone()).after(1).times(4)).await?;
    request.push(&[(YAML, &target(&format!("via: '{manager}', ")))]).await?;
    request.planned().await?;
    request.comment_with(&format!("queue@all-of-{first}")).await?;
    repo.applied(&request.merge().await?).await?;
    let there = world.at(&first, EUROPE);
    let tags = there.stack(&stack).await?.and_then(|stack| stack.tags).unwrap_or_default();
    assert!(tags.iter().any(|tag| tag.value() == Some("canary")), "{tags:?}");

    // It joins before its roles are there.
    outer.accounts.insert(late.clone(), Member::new("ACTIVE", &[]));
    proxy.set_unit(&top, &outer).await?;
    listed(&repo, |it| state_of(it, &late) == "listed").await?;
    repo.issue_with(&format!("Account {late} does not let stackhook in")).await?;
    world.prepare_account(&late, &[EUROPE], &[]).await?;
    world.schedule(Task::CatchUp).await?;
    repo.issues_closed().await?;
    assert_eq!(world.at(&late, EUROPE).queue_timeout(&stack).await?, 30);

    let denied = Effect::Fail { status: 400, code: "AccessDeniedException".to_owned() };
    let fault = proxy.inject(Fault::new(denied, calls)).await?;
    let entry = listed(&repo, |it| it["failure"].is_string()).await?;
    let states = [&first, &late, &suspended, &excepted].map(|account| state_of(&entry, account));
    assert_eq!(states, ["listed", "listed", "absent", "excepted"]);
    let status = repo.cli(&["status"]).await?;
    assert_has(&status.stdout, &["DISCOVERED", &format!("all-of-{late}")]);
    assert_has(&status.stderr, &["cannot be listed; they stay as they were", "AccessDenied"]);

    nested.accounts.insert(first.clone(), Member::new("SUSPENDED", &[]));
    proxy.set_unit(&below, &nested).await?;
    proxy.remove(fault).await?;
    listed(&repo, |it| state_of(it, &first) == "vanished" && it["failure"].is_null()).await?;
    repo.issue_with("no longer listed").await?.say(Author, "stackhook apply").await?;
    repo.issues_closed().await?;
    assert_eq!(there.queue_timeout(&stack).await?, 30);

    let callers = proxy.calls(CallFilter::service("organizations").prefix(&top)).await?;
    assert!(callers.iter().all(|call| call.function.as_deref() == Some("planner")), "{callers:?}");
    Ok(())
}

#[tokio::test]
async fn clusters_are_found_by_tag_and_an_account_without_a_grant_is_barred() -> Result<()> {
    const FAR: &str = "ap-south-1";
    let world = World::quick().await?;
    let (repo, proxy) = (world.repository("tagged").await?, world.proxy()?);
    let ours = |state| Member::new(state, &[("fleet", "edge"), ("ring", "one")]);
    let clusters = [
        ("a", ours("ACTIVE")),
        ("b", ours("CREATING")),
        ("c", ours("GONE")),
        ("d", Member::new("ACTIVE", &[("fleet", "core")])),
        ("e", ours("UPDATING")),
    ];
    proxy.set_clusters(ACCOUNT, FAR, &clusters).await?;
    let target =
        format!("{{ discover: {{ eks: {{ fleet: edge }}, tag_labels: ring }}, region: {FAR} }}");
    let yaml = config(&target, "${{ target.name }}");
    repo.deploy(&[(YAML, &yaml), ("queue.yaml", &queue(30))]).await?;
    let rows = repo.cli(&["status", "--json"]).await?.json()?;
    let rows = rows.as_array().into_iter().flatten().map(|it| [&it["target"], &it["state"]]);
    assert_eq!(
        json!(Vec::from_iter(rows)),
        json!([["all-of-a", "applied"], ["all-of-e", "applied"]])
    );

    let (unit, foreign) = (new_unit(), World::unused_account());
    let accounts = [(foreign.clone(), Member::new("ACTIVE", &[]))].into();
    proxy
        .set_unit(&unit, &Unit { manager: ACCOUNT.to_owned(), units: Vec::new(), accounts })
        .await?;
    let other = world.repository("barred").await?;
    let yaml = config(&format!("{{ discover: {{ unit: {unit}, tag_labels: ring }} }}"), "queue");
    other.deploy(&[(YAML, &yaml), ("queue.yaml", &queue(30))]).await?;
    assert_eq!(state_of(&listed(&other, |_| true).await?, &foreign), "barred");
    assert_eq!(other.cli(&["status", "--json"]).await?.json()?, json!([]));
    Ok(())
}
