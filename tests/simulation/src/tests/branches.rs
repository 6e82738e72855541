//! What happens on the branch.

use insta::assert_snapshot;
use stackhook_driver::ports::forge::State;
use stackhook_driver::scheduler::Task;

use super::*;

#[test]
fn of_the_pushes_that_meet_a_running_apply_only_the_last_is_deployed() {
    let mut world = deployed();
    for value in 2..=4 {
        world.push(ADA, &[("side.toy", &format!("output Out {value}\ndata Db 1\ntakes 300"))]);
        world.wait(30);
    }
    world.settle();
    assert_eq!(later_deployments(&world), ["side", "side"]);
    assert_eq!(out(&world, "side"), "4");
}

#[test]
fn a_failure_is_shown_and_stops_its_dependents() {
    let mut world = deployed();
    world.push(ADA, &[("net.toy", "output Out 2\nfails"), ("app.toy", "output Out new-{In}")]);
    world.settle();
    assert_eq!(later_deployments(&world), ["net"]);
    assert_snapshot!(world.apply_status(), @"Failure: net (and 1 more) failed: the toy broke, and rolled back");
}

#[test]
fn a_loss_of_data_that_no_request_showed_waits_for_a_command() {
    let mut world = deployed();
    world.push(ADA, &[("side.toy", "output Out 1\ndata Db 2")]);
    world.settle();
    assert!(later_deployments(&world).is_empty());

    let [issue] = world.issues()[..] else { panic!("{}", world.trace()) };
    assert!(world.report(issue).contains("**replace** `Db`"));
    world.ask(BOB, issue, "stackhook apply");
    assert_eq!(later_deployments(&world), ["side"]);
    assert_eq!(world.issues(), []);
}

#[test]
fn a_stack_waits_for_its_checks() {
    let mut world = deployed();
    let config = CONFIG.replace("side: {", "side: { wait_for: { checks: [build], timeout: 30m },");
    world.push(ADA, &[("stackhook.yaml", &config), ("side.toy", "output Out 2\ndata Db 1")]);
    world.wait(600);
    assert!(later_deployments(&world).is_empty());

    world.check("build", State::Success);
    world.settle();
    assert_eq!(later_deployments(&world), ["side"]);
}

#[test]
fn drift_keeps_an_issue_open_until_it_is_gone() {
    let mut world = deployed();
    world.tamper("app", crate::Tampering::Knob);
    world.schedule(Task::Drift);
    world.settle();
    let [issue] = world.issues()[..] else { panic!("{}", world.trace()) };
    assert!(world.report(issue).contains("### `app`"));

    world.push(ADA, &[("app.toy", "output Out new-{In}")]);
    world.settle();
    world.schedule(Task::Drift);
    world.settle();
    assert_eq!(world.issues(), []);
}

#[test]
fn a_command_confirms_only_what_its_own_thread_shows() {
    let mut world = deployed();
    world.push(CLEO, &[("app.toy", "output Out {In}\ndata Db 1")]);
    world.settle();
    world.push(CLEO, &[("app.toy", "output Out {In}\ndata Db 2")]);
    let request = world.open(ADA, &[("net.toy", "resource New 1\noutput Out 1\ntakes 100")]);
    world.settle();
    world.merge(ADA, request);
    world.wait(2);
    world.ask(ADA, request, "stackhook apply");
    assert_eq!(later_deployments(&world), ["app", "net"]);
}

#[test]
fn a_merge_onto_a_broken_head_says_why_nothing_happens() {
    let mut world = deployed();
    let request = world.open(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.push(CLEO, &[("side.toy", "nonsense")]);
    world.merge(ADA, request);
    world.settle();
    assert!(world.report(request).contains("has 1 error"), "{}", world.trace());

    world.push(CLEO, &[("side.toy", "output Out 1\ndata Db 1")]);
    world.settle();
    assert!(world.report(request).contains("### Applied"), "{}", world.trace());
    assert_eq!(out(&world, "app"), "2");
}

#[test]
fn a_comment_that_the_merge_began_ends_also_when_its_change_is_taken_back() {
    let mut world = deployed();
    let request = world.open(ADA, &[("side.toy", "output Out 1\ndata Db 2")]);
    world.merge(ADA, request);
    world.settle();
    assert!(world.report(request).contains("### Apply waiting"), "{}", world.trace());

    world.push(ADA, &[("side.toy", "output Out 1\ndata Db 1")]);
    world.settle();
    assert!(world.report(request).contains("took this change back"), "{}", world.trace());
}
