//! What the rules let through, and what they do not.

use super::*;
use crate::forge::Style;

#[test]
fn a_request_whose_plan_goes_void_after_an_apply_is_not_merged() {
    let mut world = deployed();
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");

    world.push(BOB, &[(CONFIG_FILE, "version: 1\nstaks: {}")]);
    world.settle();
    assert!(world.plan_status(request).starts_with("Failure"), "{}", world.trace());
    assert!(world.is_open(request));
}

#[test]
fn a_push_that_came_with_a_broken_config_is_still_its_authors() {
    let mut world = under("approvals: 1");
    world.push(ADA, &[("net.toy", "output Out 2"), (CONFIG_FILE, "version: 1\nstaks: {}")]);
    world.settle();
    world.push(BOB, &[(CONFIG_FILE, &ruled("approvals: 1"))]);
    world.settle();

    let issue = world.issues()[0];
    assert!(world.ask(ADA, issue, "stackhook apply").starts_with("Refused"));
    assert!(later_deployments(&world).is_empty());
    world.ask(CLEO, issue, "stackhook apply");
    assert_eq!(later_deployments(&world), ["net", "app"]);
}

#[test]
fn a_push_cannot_hide_behind_an_approved_merge_that_lands_with_it() {
    let mut world = under("approvals: 1");
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
    world.approve(BOB, request);
    world.settle();

    world.take_forge_down(30);
    world.push(ADA, &[("net.toy", "output Out 2")]);
    world.merge(ADA, request);
    world.settle();
    assert_eq!(later_deployments(&world), ["side"]);
    assert!(world.apply_status().contains("lacks 1 approval"), "{}", world.apply_status());
}

#[test]
fn an_approval_counts_however_late_the_forge_calls_the_request_merged() {
    for style in [Style::Merge, Style::Squash, Style::Rebase] {
        for (planned, lag) in [(true, 3), (true, 60), (false, 3), (false, 60)] {
            let mut world = under("approvals: 1");
            let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
            world.approve(BOB, request);
            if planned {
                world.settle();
            }
            world.merge_slowly(ADA, request, style, lag);
            world.settle();
            assert_eq!(later_deployments(&world), ["side"], "{}", world.trace());
            let report = world.report(request);
            assert!(report.contains("### Applied") && report.contains("`side`"), "{report}");
        }
    }
}

#[test]
fn what_a_request_showed_outlasts_a_look_in_the_middle_of_its_merge() {
    for style in [Style::Merge, Style::Squash, Style::Rebase] {
        let mut world = deployed();
        let request = world.open(ADA, &[("side.toy", "output Out 1")]);
        world.settle();
        world.merge_slowly(ADA, request, style, 3);
        world.settle();
        assert_eq!(later_deployments(&world), ["side"], "{}", world.trace());
    }
}

#[test]
fn a_request_whose_change_was_pushed_by_another_comes_to_show_none() {
    let mut world = deployed();
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.push(BOB, &[("net.toy", "output Out 2")]);
    world.settle();
    assert!(world.report(request).contains("No stack is affected"), "{}", world.trace());
}

#[test]
fn closing_returns_to_the_branch_with_no_new_approval() {
    let mut world = under("approvals: 1");
    let [first, second] = ["2", "3"].map(|value| format!("output Out {value}\ndata Db 1"));
    let merged = world.open(ADA, &[("side.toy", &first)]);
    world.approve(BOB, merged);
    world.settle();
    world.merge(ADA, merged);
    world.settle();

    let closed = world.open(ADA, &[("side.toy", &second)]);
    world.approve(BOB, closed);
    world.settle();
    world.ask(ADA, closed, "stackhook apply");
    assert_eq!(out(&world, "side"), "3");
    world.close(ADA, closed);
    world.settle();
    assert_eq!(out(&world, "side"), "2");
}

#[test]
fn a_cancel_outlasts_its_upstreams_apply_and_other_commits() {
    let mut world = deployed();
    let request = world.open(ADA, &[("net.toy", "output Out 2\ntakes 120")]);
    world.settle();
    world.merge(ADA, request);
    world.wait(30);
    assert!(world.ask(ADA, request, "stackhook cancel app").starts_with("Cancelling"));
    world.push(BOB, &[("README.md", "Words")]);
    world.settle();
    assert_eq!(later_deployments(&world), ["net"]);

    world.ask(ADA, request, "stackhook apply");
    assert_eq!(out(&world, "app"), "2");
}

#[test]
fn correcting_the_appliers_frees_what_waits_for_them() {
    let mut world = under("apply: manual, appliers: [bbo]");
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.merge(ADA, request);
    world.settle();
    assert!(world.ask(BOB, request, "stackhook apply").contains("`appliers`"));

    world.push(ADA, &[(CONFIG_FILE, &ruled("apply: manual, appliers: [bob]"))]);
    world.settle();
    assert!(later_deployments(&world).is_empty());
    world.ask(BOB, request, "stackhook apply");
    assert_eq!(later_deployments(&world), ["net", "app"]);
}

#[test]
fn a_forks_request_that_is_merged_unplanned_shows_its_apply() {
    let mut world = deployed();
    let request = world.open(READER, &[("net.toy", "output Out 2")]);
    world.settle();
    world.merge(ADA, request);
    world.settle();
    let report = world.report(request);
    assert!(report.contains("### Applied") && report.contains("2 instances"), "{report}");
}

#[test]
fn an_approved_repair_does_not_vouch_for_what_was_pushed_while_the_branch_was_broken() {
    let mut world = under("approvals: 1");
    world.push(CLEO, &[("net.toy", "nonsense"), ("side.toy", "output Out 2\ndata Db 1")]);
    world.settle();
    let repair = world.open(ADA, &[("net.toy", "output Out 1")]);
    world.approve(BOB, repair);
    world.settle();
    world.merge(ADA, repair);
    world.settle();
    assert!(later_deployments(&world).is_empty(), "{}", world.trace());
    assert!(world.apply_status().contains("lacks 1 approval"), "{}", world.apply_status());
}

#[test]
fn an_approved_return_of_the_config_does_not_vouch_for_what_was_pushed_without_it() {
    let mut world = under("approvals: 1");
    world.push(CLEO, &[(CONFIG_FILE, ""), ("side.toy", "output Out 2\ndata Db 1")]);
    world.settle();
    let repair = world.open(ADA, &[(CONFIG_FILE, &ruled("approvals: 1"))]);
    world.approve(BOB, repair);
    world.settle();
    world.merge(ADA, repair);
    world.settle();
    assert!(later_deployments(&world).is_empty(), "{}", world.trace());
}

#[test]
fn an_approval_vouches_for_nothing_where_the_merge_base_is_unknown() {
    let config =
        "version: 1\nstacks: { net: { toy: { template: net.toy } } }\nrules: [{ approvals: 1 }]";
    let mut world = Simulation::with(&[(CONFIG_FILE, "staks: {}"), ("net.toy", "output Out 1")]);
    let repair = world.open(BOB, &[(CONFIG_FILE, config)]);
    world.approve(CLEO, repair);
    world.merge(BOB, repair);
    world.settle();
    assert!(world.deployments().is_empty(), "{}", world.trace());
    assert!(world.apply_status().contains("lacks 1 approval"), "{}", world.apply_status());
}

/// `side` is deployed under `removed: delete`, and a stack `other` exists that nobody owns.
fn beside_an_orphan() -> Simulation {
    let mut world = deployed();
    let both = format!("{CONFIG}  other: {{ toy: {{ template: side.toy }} }}\n");
    for config in [&both, CONFIG, &ruled("removed: delete, confirm: never")] {
        world.push(ADA, &[(CONFIG_FILE, config)]);
        world.settle();
    }
    world
}

fn with_side_named(name: &str) -> String {
    let toy = format!("template: side.toy, name: {name}");
    ruled("removed: delete, confirm: never").replace("template: side.toy", &toy)
}

#[test]
fn a_new_physical_name_deletes_the_old_one_only_if_the_new_one_had_to_be_created() {
    for (name, is_kept) in [("fresh", false), ("other", true)] {
        let mut world = beside_an_orphan();
        let request = world.open(ADA, &[(CONFIG_FILE, &with_side_named(name))]);
        world.settle();
        let report = world.report(request);
        assert_eq!(report.contains("kept as it is"), is_kept, "{report}");
        world.merge(ADA, request);
        world.settle();
        assert!(world.outputs(name).is_some());
        assert_eq!(world.outputs("side").is_some(), is_kept, "{}", world.trace());
    }
}

#[test]
fn closing_a_request_does_not_delete_what_it_took_over() {
    let mut world = beside_an_orphan();
    let changes =
        [(CONFIG_FILE, &*with_side_named("other")), ("side.toy", "output Out 2\ndata Db 1")];
    let request = world.open(ADA, &changes);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");
    assert_eq!(out(&world, "other"), "2", "{}", world.trace());
    world.close(ADA, request);
    world.settle();
    assert!(world.outputs("other").is_some() && world.outputs("side").is_some());
}
