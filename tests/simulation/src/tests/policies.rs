//! Policies on plans, in the language of `toy/policy.rs`.

use super::*;

const POLICY: &str = "safe.rego";
const EXPOSED: (&str, &str) =
    ("side.toy", "output Out 1\ndata Db 1\nresource Public 1\nresource Open 1");

/// [`deployed`], under a policy that denies the resource `Public`.
fn policed() -> Simulation {
    let policies = "policies: { safe: { rego: safe.rego, mode: enforce, owners: [bob] } }";
    let mut world = deployed();
    world.push(ADA, &[(CONFIG_FILE, &format!("{CONFIG}{policies}")), (POLICY, "deny Public")]);
    world.settle();
    world
}

#[test]
fn the_denial_that_stops_an_early_apply_replaces_those_of_its_plan_and_can_be_waived() {
    let mut world = policed();
    let request = world.open(ADA, &[EXPOSED]);
    world.approve(BOB, request);
    world.settle();
    world.ask(BOB, request, "stackhook waive safe it is a web site");
    world.push(BOB, &[(POLICY, "deny Open")]);
    world.settle();

    world.ask(ADA, request, "stackhook apply");
    let report = world.report(request);
    assert!(report.contains("it has Open") && !report.contains("it has Public"), "{report}");
    world.ask(BOB, request, "stackhook waive safe it still is");
    world.ask(ADA, request, "stackhook apply");
    assert_eq!(later_deployments(&world), ["side"], "{}", world.trace());
}

#[test]
fn a_merged_requests_comment_drops_a_denial_that_a_later_commit_has_ended() {
    let mut world = policed();
    let request = world.open(ADA, &[EXPOSED]);
    world.settle();
    world.merge(ADA, request);
    world.settle();
    assert!(world.report(request).contains("it has Public"), "{}", world.trace());

    world.push(ADA, &[("side.toy", "output Out 1\ndata Db 1")]);
    world.settle();
    assert!(!world.report(request).contains("it has Public"), "{}", world.report(request));
}

#[test]
fn a_request_is_told_of_the_policy_that_it_breaks_and_of_no_other() {
    let mut world = policed();
    let request = world.open(ADA, &[(POLICY, "dney Open")]);
    world.settle();
    let report = world.report(request);
    assert!(report.contains("does not compile. safe.rego: no rule"), "{}", world.trace());
    assert!(world.plan_status(request).starts_with("Failure"));
    world.update(request, &[(POLICY, "deny Open")]);
    world.settle();
    assert!(world.plan_status(request).starts_with("Success"), "{}", world.trace());

    let mut world = policed();
    world.push(BOB, &[(POLICY, "dney Open")]);
    world.settle();
    let other = world.open(ADA, &[("README.md", "Words")]);
    world.settle();
    assert!(world.plan_status(other).starts_with("Success"), "{}", world.trace());
}

#[test]
fn a_commit_that_changes_a_policy_shows_the_denials_of_both_versions() {
    let mut world = policed();
    let request = world.open(ADA, &[EXPOSED, (POLICY, "deny Open")]);
    world.settle();
    world.merge(ADA, request);
    world.settle();
    let report = world.report(request);
    assert!(report.contains("it has Open") && report.contains("it has Public"), "{report}");

    world.ask(BOB, request, "stackhook waive safe it is a web site");
    assert_eq!(later_deployments(&world), ["side"], "{}", world.trace());
}

#[test]
fn a_merged_change_reads_as_applied_once_it_is_repaired_but_not_once_it_is_reverted() {
    let failing = ("side.toy", "output Out 2\ndata Db 1\nfails");
    for change in [EXPOSED, failing] {
        for (text, reverts) in
            [("output Out 1\ndata Db 1", true), ("output Out 2\ndata Db 1", false)]
        {
            let mut world = policed();
            let request = world.open(ADA, &[change]);
            world.settle();
            world.merge(ADA, request);
            world.settle();
            let next = world.open(ADA, &[("side.toy", text)]);
            world.settle();
            world.merge(ADA, next);
            world.settle();

            let report = world.report(request);
            assert_eq!(report.contains("took this change back"), reverts, "{report}");
            assert_eq!(report.contains("### Applied"), !reverts, "{report}");
            assert!(!world.report(next).contains("took this change back"), "{}", world.trace());
            assert!(world.apply_status().starts_with("Success"), "{}", world.trace());
        }
    }
}

#[test]
fn a_waiver_ends_with_the_next_commit_that_changes_its_instance() {
    for before_the_merge in [false, true] {
        let mut world = policed();
        let request = world.open(ADA, &[("side.toy", &format!("{}\nfails", EXPOSED.1))]);
        world.settle();
        if !before_the_merge {
            world.merge(ADA, request);
            world.settle();
        }
        world.ask(BOB, request, "stackhook waive safe it is a web site");
        if before_the_merge {
            world.merge(ADA, request);
            world.settle();
        }
        assert_eq!(later_deployments(&world), ["side"], "{}", world.trace());

        world.push(ADA, &[EXPOSED]);
        world.settle();
        assert_eq!(later_deployments(&world), ["side"], "{}", world.trace());
        world.ask(BOB, request, "stackhook waive safe it still is");
        assert_eq!(later_deployments(&world), ["side", "side"], "{}", world.trace());
    }
}
