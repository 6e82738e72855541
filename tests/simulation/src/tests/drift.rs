//! Scans, heals and redeploys.

use stackhook_driver::scheduler::Task;

use super::*;
use crate::Order::{Freeze, Redeploy, Scan, Thaw};
use crate::Tampering::{Dial, Knob, Lock};

fn issue(world: &Simulation) -> String {
    let [issue] = world.issues()[..] else { panic!("{}", world.trace()) };
    world.report(issue)
}

#[test]
fn drift_is_healed_and_opens_no_issue() {
    let mut world = under("drift: heal");
    let status = world.apply_status();
    world.tamper("net", Knob);
    world.operate(Scan);
    assert_eq!(later_deployments(&world), ["net"]);
    assert_eq!((world.is_tampered("net"), world.issues()), (false, vec![]));
    assert_eq!((world.checks(), world.apply_status()), (4, status));
}

#[test]
fn the_fourth_heal_of_a_day_is_a_fight_which_ends_with_that_day() {
    let mut world = under("drift: heal");
    for _ in 0..4 {
        world.tamper("side", Knob);
        world.operate(Scan);
    }
    assert_eq!(later_deployments(&world).len(), 3);
    assert!(issue(&world).contains("it healed `App.Knob` three times"), "{}", issue(&world));

    world.wait(24 * 3600);
    world.operate(Scan);
    assert_eq!((world.is_tampered("side"), world.issues()), (false, vec![]));
}

#[test]
fn what_is_ignored_is_neither_reported_nor_undone_without_a_command() {
    let mut world = under("drift: heal, ignore_drift: ['*.Dial']");
    world.tamper("side", Dial);
    world.operate(Scan);
    assert_eq!(world.issues(), []);

    world.tamper("side", Knob);
    world.operate(Scan);
    assert!(issue(&world).contains("would also undo `App.Dial`"), "{}", issue(&world));
    assert!(later_deployments(&world).is_empty());
    assert_eq!(world.ask(BOB, world.issues()[0], "stackhook apply"), "Healing `side`.");
    assert!(!world.is_tampered("side"));
}

#[test]
fn a_heal_that_loses_data_waits_for_an_applier() {
    let mut world = under("drift: heal, appliers: [bob]");
    world.tamper("side", Lock);
    world.operate(Scan);
    assert!(issue(&world).contains("replace Vault"), "{}", issue(&world));
    let thread = world.issues()[0];
    for who in [READER, ADA] {
        assert!(world.ask(who, thread, "stackhook apply").starts_with("Refused"));
    }
    assert!(world.is_tampered("side"));
    world.ask(BOB, thread, "stackhook apply");
    assert_eq!((world.is_tampered("side"), world.issues()), (false, vec![]));
}

#[test]
fn a_heal_waits_for_a_thaw_and_then_goes_ahead_by_itself() {
    let mut world = under("drift: heal");
    world.operate(Freeze(Some("side")));
    world.tamper("side", Knob);
    world.operate(Scan);
    assert!(issue(&world).contains("waits for the freeze to end: `fire`"), "{}", issue(&world));
    world.operate(Thaw);
    assert_eq!((world.is_tampered("side"), world.issues()), (false, vec![]));
}

#[test]
fn nothing_is_healed_under_a_hold_or_after_a_failed_apply() {
    let mut world = under("drift: heal");
    let request = world.open(ADA, &[("app.toy", "output Out new")]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");
    let failing = world.open(ADA, &[("side.toy", "output Out 1\ndata Db 1\nfails")]);
    world.merge(ADA, failing);
    world.settle();
    world.tamper("app", Knob);
    world.tamper("side", Knob);
    world.operate(Scan);
    assert_eq!(later_deployments(&world), ["app", "side"]);
    for cause in ["waits for the hold of #1", "its last apply did not succeed"] {
        assert!(issue(&world).contains(cause), "{}", issue(&world));
    }
}

#[test]
fn a_scheduled_scan_is_spread_over_its_interval_unless_someone_waits_for_it() {
    let stack = |n| format!("  s{n}: {{ toy: {{ template: a.toy }} }}\n");
    let config = format!("version: 1\nstacks:\n{}", (0..30).map(stack).collect::<String>());
    let mut world = Simulation::with(&[("stackhook.yaml", &config), ("a.toy", "takes 1")]);
    let mut checks = Vec::new();
    for quarter in 0..9 {
        if quarter % 4 == 0 {
            world.schedule(Task::Drift);
        }
        world.wait(600);
        checks.push(world.checks());
        world.wait(300);
    }
    assert_eq!(checks, [30, 30, 30, 30, 40, 50, 60, 60, 70]);
    world.operate(Scan);
    assert_eq!(world.checks(), 120);
}

#[test]
fn a_redeploy_deploys_only_what_it_names_and_carries_no_change_past_a_gate() {
    let mut world = under("apply: manual");
    assert_eq!(world.operate(Redeploy("net")), "net: applied");
    assert_eq!(later_deployments(&world), ["net"]);

    world.push(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    assert!(world.operate(Redeploy("net")).contains("is not as its branch says"));
    assert_eq!(out(&world, "net"), "1");
}

#[test]
fn the_drift_issue_takes_a_redeploy() {
    let mut world = deployed();
    world.tamper("side", Knob);
    world.operate(Scan);
    let thread = world.issues()[0];
    world.ask(BOB, thread, "stackhook redeploy side");
    assert_eq!(world.answers(thread), ["Redeploying `side`.", "- `side`: applied"]);
    assert!(!world.is_tampered("side"));
}
