//! Selectors, and rollouts in waves.

use stackhook_domain::ids::Thread;

use super::*;
use crate::Order::{Rollback, Scan};

const PAUSED: &str = "[{ targets: ring=canary, pause: 1h }, { count: 1, confirm: true }]";
const PLAIN: &str = "[{ targets: ring=canary }, { count: 1 }]";
const SECOND: (&str, &str) = ("app.toy", "output Out 2\ntakes 20");

/// One stack, named after each of its targets. `c` is the canary.
fn config(rollout: &str) -> String {
    let rollout = if rollout.is_empty() { String::new() } else { format!("rollout: {rollout}") };
    format!(
        "version: 1
targets:
  a: {{ labels: {{ env: prod }} }}
  b: {{ labels: {{ env: prod }} }}
  c: {{ labels: {{ env: prod, ring: canary }} }}
stacks:
  app:
    targets: env in (prod)
    toy: {{ template: app.toy, name: '${{{{ target.name }}}}' }}
    {rollout}
rules: [{{ removed: delete, confirm: never, drift: heal }}]
"
    )
}

/// Deployed, in three deployments, and given its `rollout` afterwards.
fn fleet(rollout: &str) -> Simulation {
    let mut world = Simulation::with(&[(CONFIG_FILE, &config("")), ("app.toy", "output Out 1")]);
    world.push(ADA, &[(CONFIG_FILE, &config(rollout))]);
    world.settle();
    assert_deployed(&world, "");
    world
}

#[track_caller]
fn assert_deployed(world: &Simulation, targets: &str) {
    assert_eq!(later_deployments(world).concat(), targets, "{}", world.trace());
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text}");
}

fn approved(world: &mut Simulation, files: &[(&str, &str)]) -> Thread {
    let request = world.open(ADA, files);
    world.approve(BOB, request);
    world.settle();
    request
}

fn merged(world: &mut Simulation, files: &[(&str, &str)]) -> Thread {
    let request = approved(world, files);
    world.merge(ADA, request);
    world.settle();
    request
}

#[test]
fn waves_pause_and_wait_for_a_confirmation_however_often_they_are_told() {
    for twice in [false, true] {
        let mut world = fleet(PAUSED);
        if twice {
            world.deliver_everything_twice();
        }
        let request = merged(&mut world, &[SECOND]);
        assert_says(&world.apply_status(), "waits for the pause after an earlier wave");
        assert_says(&world.report(request), "| `app` | applied | waiting | waiting |");

        // Neither a command ahead of time nor another commit ends the pause or confirms.
        world.ask(BOB, request, "stackhook apply");
        world.push(ADA, &[("README.md", "Words")]);
        world.wait(1800);
        assert_deployed(&world, "c");
        world.wait(1800);
        world.push(ADA, &[("README.md", "More words")]);
        world.settle();
        assert_deployed(&world, "ca");
        assert_says(&world.report(request), "| `app` | applied | applied | **to confirm** |");

        world.ask(BOB, request, "stackhook apply");
        assert_deployed(&world, "cab");
        assert_says(&world.apply_status(), "Success");
    }
}

#[test]
fn a_failure_stops_the_later_waves_until_it_is_fixed() {
    let mut world = fleet(PLAIN);
    let request = merged(&mut world, &[("app.toy", "output Out 2\nfails")]);
    assert_deployed(&world, "c");
    assert_says(&world.report(request), "| `app` | **failed** | skipped | skipped |");
    world.push(ADA, &[SECOND]);
    world.settle();
    assert_deployed(&world, "ccab");
}

#[test]
fn a_failed_canary_that_leaves_its_wave_stops_the_others_until_someone_asks() {
    for labels in ["env: test", "env: prod"] {
        let mut world = fleet(PLAIN);
        let others = |world: &Simulation| later_deployments(world).concat().replace('c', "");
        let request = merged(&mut world, &[("app.toy", "output Out 2\nfails")]);
        let relabelled = config(PLAIN).replace("env: prod, ring: canary", labels);
        world.push(ADA, &[(CONFIG_FILE, &relabelled)]);
        world.settle();
        world.push(ADA, &[("README.md", "Words")]);
        world.settle();
        assert_eq!(others(&world), "", "{}", world.trace());
        assert_says(&world.report(request), "skipped");

        world.ask(BOB, request, "stackhook apply");
        assert_eq!(others(&world), "a", "{}", world.trace());
    }
}

#[test]
fn a_new_commit_in_the_middle_starts_at_the_first_wave_again() {
    let mut world = fleet(PAUSED);
    let request = merged(&mut world, &[SECOND]);
    world.wait(3600);
    assert_deployed(&world, "ca");
    world.push(ADA, &[("app.toy", "output Out 3")]);
    world.settle();
    world.ask(BOB, request, "stackhook apply");
    assert_deployed(&world, "cac");
    world.wait(3600);
    world.settle();
    assert_deployed(&world, "caca");
    world.ask(BOB, request, "stackhook apply");
    assert_deployed(&world, "cacab");
    assert_eq!(out(&world, "b"), "3");
}

#[test]
fn a_rollback_and_a_heal_wait_for_no_wave_and_what_was_rolled_back_goes_no_further() {
    let mut world = fleet(PAUSED);
    world.tamper("b", crate::Tampering::Knob);
    world.operate(Scan);
    assert_deployed(&world, "b");
    merged(&mut world, &[SECOND]);
    world.operate(Rollback("app@c", None));
    world.wait(3600);
    world.settle();
    assert_deployed(&world, "bcc");
    assert_says(&world.apply_status(), "skipped: app@c did not succeed");
}

#[test]
fn an_emergency_passes_a_pause_and_a_commit_can_end_a_rollout() {
    let mut world = fleet(PAUSED);
    let request = merged(&mut world, &[SECOND]);
    world.ask(BOB, request, "stackhook apply --emergency it burns");
    assert_deployed(&world, "ca");
    world.push(ADA, &[(CONFIG_FILE, &config(""))]);
    world.settle();
    assert_deployed(&world, "cab");
}

#[test]
fn an_apply_before_the_merge_keeps_to_the_waves() {
    let mut world = fleet(PLAIN);
    let request = approved(&mut world, &[("app.toy", "output Out 2\nfails")]);
    assert_says(&world.ask(ADA, request, "stackhook apply app@a"), "comes after `app@c`");
    world.ask(ADA, request, "stackhook apply");
    assert_deployed(&world, "c");
    world.update(request, &[SECOND]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");
    assert_deployed(&world, "ccab");
}

#[test]
fn a_request_can_neither_loosen_a_rollout_nor_skip_its_pause() {
    let relabelled = config(PLAIN).replace(", ring: canary", "");
    for (before, after) in [(PLAIN, config("")), (PLAIN, relabelled), (PAUSED, config(PAUSED))] {
        let mut world = fleet(before);
        let request = approved(&mut world, &[SECOND, (CONFIG_FILE, &after)]);
        assert_says(&world.ask(ADA, request, "stackhook apply"), "has a `rollout`");
        assert_deployed(&world, "");
    }
}

#[test]
fn alarms_that_cannot_be_read_stop_a_rollout_but_not_a_heal() {
    let mut world = fleet("[{ targets: c, alarms: missing }]");
    world.tamper("c", crate::Tampering::Knob);
    world.operate(Scan);
    assert!(!world.is_tampered("c"));
    let request = approved(&mut world, &[SECOND]);
    world.ask(ADA, request, "stackhook apply");
    assert_says(&world.early_apply_status(request), "was not verified");
    world.merge(ADA, request);
    world.settle();
    assert_says(&world.apply_status(), "was not verified");
    assert_eq!([out(&world, "a"), out(&world, "b")], ["1", "1"]);
}

#[test]
fn a_selector_that_matches_nothing_deletes_nothing_by_itself() {
    let mut world = fleet("");
    let request = approved(&mut world, &[(CONFIG_FILE, &config("").replace("(prod)", "(prd)"))]);
    assert_says(&world.report(request), "The targets have `env: prod`, `ring: canary`.");
    world.merge(ADA, request);
    world.settle();
    assert_deployed(&world, "");
    assert_says(&world.apply_status(), "no longer matches");
    world.ask(BOB, request, "stackhook apply app@a");
    assert_deployed(&world, "a");
}
