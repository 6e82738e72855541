//! What happens on a request.

use insta::assert_snapshot;

use super::*;

#[test]
fn a_request_is_planned_and_its_merge_applied_once_though_everything_comes_twice() {
    let mut world = deployed();
    let calls = world.calls("side");
    world.deliver_everything_twice();

    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    assert!(world.plan_status(request).starts_with("Success"));
    assert!(later_deployments(&world).is_empty());

    world.merge(ADA, request);
    world.settle();
    assert_eq!(later_deployments(&world), ["net", "app"]);
    assert_eq!((out(&world, "app").as_str(), world.calls("side")), ("2", calls));
    assert!(world.report(request).contains("### Applied"));
}

#[test]
fn an_early_apply_needs_write_access_and_an_approval_of_the_head() {
    let mut world = deployed();
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.approve(BOB, request);
    world.update(request, &[("net.toy", "output Out 3")]);
    world.approve(READER, request);
    world.settle();

    assert_snapshot!(world.ask(READER, request, "stackhook apply"), @"Refused: commands need write access, and `reader` lacks that permission.");
    assert_snapshot!(world.ask(ADA, request, "stackhook apply"), @"Refused: `app` needs 1 approval of `ee1699e` from someone other than the author, and has 0. Only `approvers` with write access count.");
    assert!(later_deployments(&world).is_empty());

    world.approve(BOB, request);
    assert_snapshot!(world.ask(ADA, request, "stackhook apply"), @"Applying `net`, `app`.");
    assert_eq!(out(&world, "app"), "3");
}

#[test]
fn a_hold_keeps_others_out_until_its_request_is_closed() {
    let mut world = deployed();
    let [first, second] = ["2", "3"].map(|value| {
        let request = world.open(ADA, &[("net.toy", &format!("output Out {value}"))]);
        world.approve(BOB, request);
        request
    });
    world.settle();
    world.ask(ADA, first, "stackhook apply");
    assert_snapshot!(world.ask(CLEO, second, "stackhook apply"), @"Refused: `app` is held by #1, which applied it before merging. The hold ends when that request is merged, closed or unlocked.");

    world.push(CLEO, &[("net.toy", "output Out 4")]);
    world.settle();
    assert_snapshot!(world.apply_status(), @"Pending: net: waits for the hold of #1 to end");
    assert_eq!(out(&world, "net"), "2");

    world.close(ADA, first);
    world.settle();
    assert_eq!([out(&world, "net"), out(&world, "app")], ["4", "4"]);
}

#[test]
fn merging_what_was_applied_early_deploys_nothing_more() {
    let mut world = deployed();
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");
    world.merge(ADA, request);
    world.settle();
    assert_eq!(later_deployments(&world), ["net", "app"]);
    assert!(world.apply_status().starts_with("Success"));
}

#[test]
fn automerge_follows_a_whole_apply() {
    let mut world = deployed();
    world.push(ADA, &[("stackhook.yaml", &format!("{CONFIG}rules: [{{ automerge: true }}]"))]);
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply net");
    assert!(world.is_open(request));
    world.ask(ADA, request, "stackhook apply");
    assert!(!world.is_open(request));
}

#[test]
fn a_command_from_before_the_merge_does_not_pass_a_gate_after_it() {
    let mut world = deployed();
    world.push(ADA, &[("stackhook.yaml", &format!("{CONFIG}rules: [{{ apply: manual }}]"))]);
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.take_forge_down(30);
    world.comment(BOB, request, "stackhook apply");
    world.wait(10);
    world.merge(ADA, request);
    world.settle();
    assert!(later_deployments(&world).is_empty(), "{}", world.trace());

    world.ask(BOB, request, "stackhook apply");
    assert_eq!(later_deployments(&world), ["net", "app"]);
}

#[test]
fn a_command_from_after_the_merge_counts_also_if_both_are_heard_late() {
    let mut world = deployed();
    world.push(ADA, &[("stackhook.yaml", &format!("{CONFIG}rules: [{{ apply: manual }}]"))]);
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.take_forge_down(30);
    world.merge(ADA, request);
    world.wait(10);
    world.comment(BOB, request, "stackhook apply");
    world.settle();
    assert_eq!(later_deployments(&world), ["net", "app"], "{}", world.trace());
}

#[test]
fn the_branch_queues_behind_the_apply_of_a_request_that_was_closed() {
    let mut world = deployed();
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1\ntakes 300")]);
    world.approve(BOB, request);
    world.settle();
    world.comment(ADA, request, "stackhook apply");
    world.wait(30);
    world.close(ADA, request);
    world.settle();
    assert_eq!(later_deployments(&world), ["side", "side"]);
    assert_eq!(out(&world, "side"), "1");
}

#[test]
fn an_early_apply_that_the_branch_overtakes_in_part_is_not_green() {
    let mut world = deployed();
    let side = ("side.toy", "output Out 2\ndata Db 1\ntakes 1");
    let request = world.open(ADA, &[side, ("app.toy", "output Out a\ntakes 300\nfails")]);
    world.approve(BOB, request);
    world.settle();
    world.comment(ADA, request, "stackhook apply");
    world.wait(60);
    world.push(CLEO, &[("app.toy", "output Out b")]);
    world.settle();
    assert_snapshot!(world.early_apply_status(request), @"Failure: The apply did not run to its end");
}
