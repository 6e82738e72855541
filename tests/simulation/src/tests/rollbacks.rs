//! Rollbacks, and their pins.

use stackhook_domain::ids::Thread;

use super::*;
use crate::Order::{Freeze, Rollback, Scan};

fn merged(world: &mut Simulation, files: &[(&str, &str)]) -> Thread {
    let request = world.open(ADA, files);
    world.settle();
    world.merge(ADA, request);
    world.settle();
    request
}

fn outs(world: &Simulation) -> [String; 2] {
    ["net", "app"].map(|stack| out(world, stack))
}

#[test]
fn a_pin_shows_on_plans_and_ends_with_the_next_commit_that_changes_its_instance() {
    let mut world = deployed();
    let request = merged(&mut world, &[("net.toy", "output Out 2")]);
    let result = world.ask(BOB, request, "stackhook rollback");
    assert!(result.contains("`net`: rolled back, and pinned"), "{}", world.trace());
    assert_eq!(outs(&world), ["1", "1"]);

    world.push(ADA, &[("README.md", "Words")]);
    world.push(ADA, &[("app.toy", "output Out new-{In}")]);
    world.settle();
    assert_eq!(outs(&world), ["1", "new-1"]);
    assert!(world.apply_status().starts_with("Success: net: rolled back, and pinned"));

    let fix = world.open(ADA, &[("net.toy", "output Out 3")]);
    world.settle();
    assert!(world.report(fix).contains("It is pinned by a rollback"), "{}", world.report(fix));
    world.merge(ADA, fix);
    world.settle();
    assert_eq!(outs(&world), ["3", "new-3"]);
    assert!(!world.apply_status().contains("pinned"));
}

#[test]
fn only_the_latest_request_rolls_back_and_only_on_an_appliers_word() {
    let mut world = under("appliers: [bob]");
    let [older, latest] =
        ["2", "3"].map(|value| merged(&mut world, &[("net.toy", &format!("output Out {value}"))]));
    assert!(world.ask(BOB, older, "stackhook rollback").contains("no stack was last changed"));
    assert!(world.ask(ADA, latest, "stackhook rollback").contains("`appliers`"));
    assert_eq!(out(&world, "net"), "3");
    world.ask(BOB, latest, "stackhook rollback");
    assert!(world.ask(BOB, latest, "stackhook rollback").starts_with("Refused"));
    assert_eq!(out(&world, "net"), "2");
}

#[test]
fn what_a_request_applied_early_is_never_gone_back_to() {
    let mut world = deployed();
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    for value in ["3", "4"] {
        world.update(request, &[("net.toy", &format!("output Out {value}"))]);
        world.approve(BOB, request);
        world.settle();
        world.ask(ADA, request, "stackhook apply");
    }
    assert!(world.operate(Rollback("net", None)).contains("request 1 holds net"));
    world.merge(ADA, request);
    world.settle();
    world.ask(BOB, request, "stackhook rollback");
    assert_eq!(outs(&world), ["1", "1"]);
}

#[test]
fn a_rollback_passes_a_freeze_and_a_broken_config_and_takes_its_dependents_along() {
    let mut world = deployed();
    merged(&mut world, &[("net.toy", "output Out 2")]);
    world.operate(Freeze(None));
    world.push(ADA, &[("stackhook.yaml", "version: 1\nstaks: {}")]);
    let printed = world.operate(Rollback("net", None));
    assert!(printed.starts_with("app: applied; net: rolled back"), "{}", world.trace());
    assert_eq!(outs(&world), ["1", "1"]);
}

#[test]
fn rollbacks_go_further_back_and_a_run_can_be_named() {
    let mut world = deployed();
    for value in 2..=5 {
        merged(&mut world, &[("net.toy", &format!("output Out {value}"))]);
    }
    for value in ["4", "3"] {
        world.operate(Rollback("net", None));
        assert_eq!(out(&world, "net"), value);
    }
    assert!(world.operate(Rollback("net", None)).contains("no earlier deployment of net"));
    assert!(
        world.operate(Rollback("net", Some(world.first_run("side")))).contains("deployed side")
    );
    world.operate(Rollback("net", Some(world.first_run("net"))));
    assert_eq!(outs(&world), ["1", "1"]);
}

#[test]
fn a_rollback_that_loses_data_is_shown_first() {
    let mut world = deployed();
    let request = merged(&mut world, &[("side.toy", "output Out 2\ndata Db 2")]);
    assert!(world.ask(BOB, request, "stackhook rollback").contains("waits for `stackhook apply`"));
    assert_eq!(out(&world, "side"), "2");
    let [issue] = world.issues()[..] else { panic!("{}", world.trace()) };
    assert!(world.report(issue).contains("**replace** `Db`"));
    world.ask(BOB, issue, "stackhook apply");
    assert_eq!((out(&world, "side").as_str(), world.issues()), ("1", vec![]));
}

#[test]
fn a_pin_over_a_failure_keeps_the_status_failing_and_a_command_tries_again() {
    let mut world = deployed();
    let request = merged(&mut world, &[("net.toy", "output Out 2\nfails")]);
    world.ask(BOB, request, "stackhook rollback");
    world.push(ADA, &[("README.md", "Words")]);
    world.settle();
    assert!(world.apply_status().starts_with("Failure: net"), "{}", world.trace());
    assert!(world.apply_status().contains("Rolled back to"));
    assert_eq!(later_deployments(&world), ["net"]);

    world.ask(BOB, request, "stackhook apply");
    assert_eq!(later_deployments(&world), ["net", "net"]);
}

#[test]
fn a_pin_does_not_launder_an_unapproved_push() {
    let mut world = deployed();
    merged(&mut world, &[("side.toy", "output Out {Size}\ndata Db 1")]);
    world.push(ADA, &[("stackhook.yaml", &ruled("approvals: 1"))]);
    world.settle();
    world.push(ADA, &[("side.toy", "output Out unapproved\ndata Db 1")]);
    world.operate(Rollback("side", None));
    let config = ruled("approvals: 1").replace("side.toy", "side.toy, parameters: { Size: 2 }");
    let request = world.open(ADA, &[("stackhook.yaml", &config)]);
    world.approve(BOB, request);
    world.settle();
    world.merge(ADA, request);
    world.settle();
    assert!(world.apply_status().contains("lacks 1 approval"), "{}", world.trace());
    assert_eq!(out(&world, "side"), "1");
}

#[test]
fn a_heal_keeps_to_the_pin() {
    let mut world = under("drift: heal");
    merged(&mut world, &[("net.toy", "output Out 2")]);
    world.operate(Rollback("net", None));
    world.tamper("net", crate::Tampering::Knob);
    world.operate(Scan);
    assert_eq!((world.is_tampered("net"), out(&world, "net").as_str()), (false, "1"));
}

#[test]
fn a_change_that_was_rolled_back_on_one_target_does_not_go_on_to_the_next() {
    let config = "version: 1
targets: { staging: {}, prod: { region: eu-west-1, after: [staging] } }
stacks: { net: { targets: all, toy: { template: net.toy } } }";
    let mut world = Simulation::with(&[("stackhook.yaml", config), ("net.toy", "output Out 1")]);
    world.operate(Freeze(Some("net@prod")));
    merged(&mut world, &[("net.toy", "output Out 2")]);
    world.operate(Rollback("net@staging", None));
    world.operate(crate::Order::Thaw);
    assert_eq!((world.deployments().len(), out(&world, "net").as_str()), (4, "1"));
    assert!(world.apply_status().contains("net@prod: skipped"), "{}", world.trace());
}

#[test]
fn an_apply_from_before_a_merge_does_not_undo_what_its_request_applied() {
    let mut world = deployed();
    world.strand_applies(true);
    world.push(CLEO, &[("side.toy", "output Out 2\ndata Db 1\ntakes 1")]);
    world.wait(10);
    world.strand_applies(false);
    let request = world.open(ADA, &[("side.toy", "output Out 3\ndata Db 1\ntakes 1")]);
    world.approve(BOB, request);
    world.wait(30);
    world.comment(ADA, request, "stackhook apply");
    world.wait(240);

    // The hold ends, and the stranded apply wakes before it is told that it is superseded.
    world.ambush_dispatch(true);
    world.merge(ADA, request);
    world.lose_last_hook();
    world.wait(10);
    world.ambush_dispatch(false);
    world.settle();
    assert_eq!(later_deployments(&world), ["side"], "{}", world.trace());
    assert_eq!(out(&world, "side"), "3");
}

#[test]
fn a_merge_that_is_forced_away_while_dispatch_is_dead_is_undone() {
    let mut world = deployed();
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");

    world.ambush_dispatch(true);
    world.merge(ADA, request);
    world.lose_last_hook();
    world.wait(10);
    world.ambush_dispatch(false);
    world.force_back(ADA);
    world.wait(900);
    assert_eq!(out(&world, "side"), "1", "{}", world.trace());
}

/// `app` rolls back by itself, and has an earlier version than the live one. `side` follows it.
fn verified() -> Simulation {
    let config = CONFIG
        .replace("app: { ", "app: { verify: { alarms: [errors], for: 1m, on_failure: rollback }, ")
        .replace("side.toy", r#"side.toy, parameters: { In: "${{ stacks.app.outputs.Out }}" }"#);
    let mut world = Simulation::with(&[
        (CONFIG_FILE, &config),
        ("net.toy", "output Out 1"),
        ("app.toy", "output Out old"),
        ("side.toy", "output Out {In}"),
    ]);
    merged(&mut world, &[("app.toy", "output Out good-{In}")]);
    world
}

#[test]
fn an_unhealthy_release_is_rolled_back_by_itself_and_reaches_no_dependent() {
    let mut world = verified();
    let before = world.deployments().len();
    world.deliver_everything_twice();
    let request = merged(&mut world, &[("app.toy", "output Out sick")]);
    assert_eq!(world.deployments().split_off(before), ["app", "app"], "{}", world.trace());
    assert_eq!(["app", "side"].map(|stack| out(&world, stack)), ["good-1", "good-1"]);
    assert!(world.apply_status().starts_with("Failure: app"), "{}", world.apply_status());
    assert!(world.report(request).contains("Rolled back to"), "{}", world.report(request));

    merged(&mut world, &[("app.toy", "output Out cured")]);
    assert_eq!(out(&world, "side"), "cured");
    assert!(world.apply_status().starts_with("Success"), "{}", world.apply_status());
}

#[test]
fn a_stack_that_an_upstream_makes_unhealthy_fails_and_keeps_its_sources() {
    let mut world = verified();
    merged(&mut world, &[("net.toy", "output Out sick")]);
    assert_eq!(["app", "side"].map(|stack| out(&world, stack)), ["good-sick", "good-1"]);
    assert!(world.apply_status().starts_with("Failure: app"), "{}", world.trace());
}

#[test]
fn an_early_apply_that_is_unhealthy_goes_back_to_the_branchs_state() {
    let mut world = verified();
    let request = world.open(ADA, &[("app.toy", "output Out sick")]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");
    assert_eq!(["app", "side"].map(|stack| out(&world, stack)), ["good-1", "good-1"]);
    assert!(world.early_apply_status(request).starts_with("Failure"), "{}", world.trace());
}

#[test]
fn a_fix_does_not_wait_for_the_watch_of_the_release_before_it() {
    let config = |time| {
        CONFIG.replace("app: { ", &format!("app: {{ verify: {{ alarms: [errors], for: {time} }}, "))
    };
    let mut world = deployed();
    world.push(ADA, &[(CONFIG_FILE, &config("12h")), ("app.toy", "output Out slow")]);
    world.wait(300);
    assert!(world.apply_status().starts_with("Pending"), "{}", world.apply_status());
    world.push(ADA, &[(CONFIG_FILE, &config("1m")), ("app.toy", "output Out fixed")]);
    world.wait(600);
    assert_eq!(out(&world, "app"), "fixed");
    assert!(world.apply_status().starts_with("Success"), "{}", world.apply_status());
}
