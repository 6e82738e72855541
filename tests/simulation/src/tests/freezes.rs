//! Freezes, windows and emergencies.

use super::*;
use crate::Order::{Freeze, Thaw};

const SIDE: (&str, &str) = ("side.toy", "output Out 2\ndata Db 1\ntakes 1");

#[test]
fn a_freeze_stops_what_it_names_until_the_thaw() {
    let mut world = deployed();
    assert!(world.operate(Freeze(Some("nte"))).contains("did you mean `net`?"));
    world.operate(Freeze(Some("net")));
    world.push(ADA, &[("net.toy", "output Out 2"), SIDE]);
    world.settle();
    assert_eq!(later_deployments(&world), ["side"]);
    assert_eq!(world.apply_status(), "Pending: net: waits for the freeze to end: fire");

    world.operate(Thaw);
    assert_eq!(later_deployments(&world), ["side", "net", "app"]);
    assert_eq!(world.issues(), []);
}

#[test]
fn a_freeze_also_stops_an_apply_that_is_already_ordered() {
    let mut world = deployed();
    world.strand_applies(true);
    world.push(ADA, &[SIDE]);
    world.wait(10);
    world.operate(Freeze(None));
    world.settle();
    assert!(later_deployments(&world).is_empty());
    assert!(world.apply_status().contains("waits for the freeze"), "{}", world.trace());
}

#[test]
fn an_emergency_passes_a_freeze_once() {
    let mut world = deployed();
    world.operate(Freeze(None));
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1\nfails")]);
    world.settle();
    world.merge(ADA, request);
    world.settle();
    let waits = "Confirmed `side`. The apply waits for the freeze to end: `fire`.";
    assert_eq!(world.ask(BOB, request, "stackhook apply"), waits);
    assert_eq!(world.ask(BOB, request, "stackhook apply --emergency it burns"), "Applying `side`.");
    assert_eq!(world.ask(BOB, request, "stackhook apply"), waits);
    world.push(ADA, &[SIDE]);
    world.settle();
    assert_eq!(later_deployments(&world), ["side"]);
}

#[test]
fn an_early_apply_is_refused_under_a_freeze_and_an_emergency_still_needs_its_approval() {
    let mut world = deployed();
    world.operate(Freeze(None));
    let request = world.open(ADA, &[SIDE]);
    world.settle();
    assert!(world.ask(ADA, request, "stackhook apply --emergency x").contains("needs 1 approval"));
    world.approve(BOB, request);
    assert!(world.ask(ADA, request, "stackhook apply").contains("waits for the freeze"));
    assert!(later_deployments(&world).is_empty());
    world.ask(ADA, request, "stackhook apply --emergency x");
    assert_eq!(out(&world, "side"), "2");
}

#[test]
fn an_emergency_ends_a_hold() {
    let mut world = deployed();
    let holder = world.open(CLEO, &[SIDE]);
    world.approve(BOB, holder);
    world.settle();
    world.ask(CLEO, holder, "stackhook apply");
    let hotfix = world.open(ADA, &[("side.toy", "output Out 3\ndata Db 1")]);
    world.settle();
    world.merge(ADA, hotfix);
    world.settle();
    assert_eq!(out(&world, "side"), "2");

    world.ask(ADA, hotfix, "stackhook apply --emergency it burns");
    assert_eq!(out(&world, "side"), "3");
    world.push(ADA, &[("side.toy", "output Out 4\ndata Db 1")]);
    world.settle();
    assert_eq!(out(&world, "side"), "4");
}

/// Every story begins at 08:00 UTC, on Friday 15 January 2027.
#[test]
fn an_apply_waits_for_its_window_which_its_own_commit_cannot_take_away() {
    let mut world = under("window: '* 12-13 * * * Europe/Berlin'");
    world.push(ADA, &[SIDE, ("stackhook.yaml", CONFIG)]);
    world.wait(2 * 3600);
    assert_eq!(world.apply_status(), "Pending: side: waits for its window at 2027-01-15 11:00 UTC");
    assert!(later_deployments(&world).is_empty());
    world.wait(3600);
    assert_eq!(later_deployments(&world), ["side"]);
}
