//! `stackhook apply` from a work tree, where there is an installation.

use super::*;
use crate::Order::{Apply, Freeze, Rollback, Thaw};
use crate::operator::Local;

const SIDE: &str = "output Out 2\ndata Db 1";
const SLOW_SIDE: &str = "output Out 2\ndata Db 1\ntakes 200";

fn edited(edits: &[(&'static str, &str)]) -> Local {
    let edits = edits.iter().map(|(path, text)| (*path, (*text).to_owned())).collect();
    Local { edits, ..Local::default() }
}

fn side() -> Local {
    edited(&[("side.toy", SIDE)])
}

fn only(stack: &str, local: Local) -> Local {
    Local { stacks: vec![stack.to_owned()], ..local }
}

impl Simulation {
    #[track_caller]
    fn applies(&mut self, local: Local, expected: &str) {
        self.applies_while(local, |_| {}, expected);
    }

    /// `meanwhile` happens a minute after the command began.
    #[track_caller]
    fn applies_while(&mut self, local: Local, meanwhile: impl FnOnce(&mut Self), expected: &str) {
        let mut printed = self.executor.operate(Apply(local));
        self.wait(60);
        meanwhile(self);
        self.settle();
        let printed = printed.try_recv().ok().flatten().unwrap_or_default();
        assert!(printed.contains(expected), "{printed}\n{}", self.trace());
    }

    #[track_caller]
    fn has(&self, stack: &str, value: &str) {
        assert_eq!(out(self, stack), value, "{}", self.trace());
    }

    #[track_caller]
    fn says(&self, start: &str) {
        assert!(self.apply_status().starts_with(start), "{}", self.trace());
    }
}

/// A day that stores all that work trees do.
pub(super) fn tinkered() -> Simulation {
    let mut world = deployed();
    world.world.state().audit.stored = Some(Vec::new());
    world.applies(edited(&[("net.toy", "output Out 2")]), "app: applied");
    world.applies(
        Local { interrupted: Some(60), ..edited(&[("side.toy", SLOW_SIDE)]) },
        "cancelled",
    );
    world
}

#[test]
fn an_apply_leaves_a_pin_until_a_commit_changes_that_stack() {
    for twice in [false, true] {
        let mut world = deployed();
        if twice {
            world.deliver_everything_twice();
        }
        let calls = world.calls("net");
        world.applies(side(), "side: applied");
        world.says("Success: side: pinned to a work tree");
        world.applies(side(), "side: up to date");
        assert_eq!(
            (later_deployments(&world).concat(), world.calls("net")),
            ("side".into(), calls)
        );

        world.push(ADA, &[("net.toy", "output Out 5")]);
        world.settle();
        world.has("side", "2");
        let request = world.open(ADA, &[("side.toy", "output Out 3\ndata Db 1")]);
        world.settle();
        assert!(world.report(request).contains("from a work tree"), "{}", world.report(request));
        world.merge(ADA, request);
        world.settle();
        world.has("side", "3");
        assert!(!world.apply_status().contains("pinned"));
    }
}

#[test]
fn committing_what_was_applied_deploys_nothing_and_so_does_not_stay_pinned() {
    let mut world = deployed();
    world.applies(side(), "side: applied");
    world.push(ADA, &[("side.toy", SIDE)]);
    world.settle();
    assert_eq!(later_deployments(&world), ["side"]);
    assert!(!world.apply_status().contains("pinned"));
}

#[test]
fn a_clean_work_tree_or_a_rollback_ends_the_pin() {
    let mut world = deployed();
    world.applies(side(), "side: applied");
    world.applies(Local::default(), "side: applied");
    world.has("side", "1");
    assert!(!world.apply_status().contains("pinned"), "{}", world.trace());
    world.applies(side(), "side: applied");
    world.operate(Rollback("side", None));
    world.has("side", "1");
}

#[test]
fn an_empty_plan_makes_no_pin_and_a_clean_work_trees_ends_one() {
    let config = "version: 1\nstacks: { app: { watch: [notes.txt], toy: { template: app.toy } } }";
    let files = [(CONFIG_FILE, config), ("app.toy", "output Out 1"), ("notes.txt", "1")];
    let mut world = Simulation::with(&files);
    let noted = || edited(&[("notes.txt", "2")]);
    world.applies(noted(), "app: up to date");
    assert!(!world.apply_status().contains("pinned"), "{}", world.trace());

    world.applies(edited(&[("app.toy", "output Out 2")]), "app: applied");
    world.applies(noted(), "app: applied");
    world.says("Success: app: pinned to a work tree");
    world.applies(Local::default(), "app: up to date");
    assert!(!world.apply_status().contains("pinned"), "{}", world.trace());
    assert_eq!(world.deployments().len(), 3);
}

#[test]
fn outputs_reach_dependents_whether_they_are_named_or_not() {
    let mut world = deployed();
    let both = edited(&[("net.toy", "output Out 2"), ("app.toy", "output Out my-{In}")]);
    world.applies(both, "net: applied; app: applied");
    world.has("app", "my-2");
    world.applies(only("net", edited(&[("net.toy", "output Out 3")])), "net: applied");
    world.has("app", "my-3");
    assert_eq!(later_deployments(&world), ["net", "app", "net", "app"]);
}

#[test]
fn a_stack_that_no_commit_has_stays_until_one_takes_it_over() {
    let mut world = under("removed: delete, confirm: never");
    let config = ruled("removed: delete, confirm: never")
        .replace("stacks:\n", "stacks:\n  new: { toy: { template: new.toy } }\n");
    world.applies(edited(&[(CONFIG_FILE, &config), ("new.toy", "output Out 1")]), "new: applied");
    world.push(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.has("new", "1");
    world.says("Success: new: pinned to a work tree");
    world.push(ADA, &[(CONFIG_FILE, &config), ("new.toy", "output Out 2")]);
    world.settle();
    world.has("new", "2");
    assert!(!world.apply_status().contains("pinned"));
}

#[test]
fn a_failure_does_not_delete_a_stack_that_no_commit_has() {
    let mut world = under("removed: delete, confirm: never");
    let config = ruled("removed: delete, confirm: never")
        .replace("stacks:\n", "stacks:\n  new: { toy: { template: new.toy } }\n");
    let new = |template: &str| edited(&[(CONFIG_FILE, &config), ("new.toy", template)]);
    world.applies(new("output Out 1\ndata Db 1"), "new: applied");
    world.applies(new("output Out 2\ndata Db 1\nfails"), "new: failed");
    world.has("new", "1");
    world.says("Success: new: pinned to a work tree");
}

#[test]
fn a_work_tree_cannot_loosen_a_rule() {
    for (rule, refusal) in [
        ("apply: manual", "rule `apply`"),
        ("apply: on_merge", "rule `apply`"),
        ("approvals: 1", "rule `approvals`"),
        ("appliers: [bob]", "`appliers`"),
        ("window: '* 3 1 6 * UTC'", "`window`"),
    ] {
        let mut world = under(rule);
        world.applies(edited(&[(CONFIG_FILE, CONFIG), ("side.toy", SIDE)]), refusal);
        assert_eq!(later_deployments(&world), [""; 0], "{rule}");
    }
}

#[test]
fn neither_a_new_name_nor_an_output_gets_past_a_rule() {
    let mut world = under("stacks: [app, side], approvals: 1");
    let renamed = CONFIG.replace("side: { toy: {", "other: { toy: { name: side,");
    world.applies(edited(&[(CONFIG_FILE, &renamed), ("side.toy", SIDE)]), "other needs approval");
    world.applies(only("net", edited(&[("net.toy", "output Out 2")])), "upstream of app");
    assert_eq!(later_deployments(&world), [""; 0]);
}

#[test]
fn a_freeze_refuses_it_even_after_the_question() {
    let mut world = deployed();
    world.operate(Freeze(Some("side")));
    world.applies(side(), "side is frozen: fire");
    world.operate(Thaw);
    let freeze = |world: &mut Simulation| drop(world.executor.operate(Freeze(None)));
    world.applies_while(Local { hesitates: 100, ..side() }, freeze, "side is frozen: fire");
    assert_eq!(later_deployments(&world), [""; 0]);
}

#[test]
fn a_hold_on_the_stack_or_its_upstream_refuses_it() {
    let mut world = deployed();
    let request = world.open(ADA, &[("net.toy", "output Out 1\nresource More 1")]);
    world.approve(BOB, request);
    world.settle();
    world.ask(ADA, request, "stackhook apply");
    world.applies(only("net", edited(&[("net.toy", "output Out 2")])), "request 1 holds net");
    world.applies(only("app", edited(&[("app.toy", "output Out x{In}")])), "request 1 holds");
    assert_eq!(later_deployments(&world), ["net"]);
}

#[test]
fn an_old_clone_does_not_undo_a_newer_commit() {
    let mut world = deployed();
    world.push(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.applies(Local { behind: 1, ..side() }, "the work tree is behind");
    world.applies(only("side", Local { behind: 1, ..side() }), "side: applied");
    world.has("net", "2");
}

#[test]
fn a_commit_has_the_last_word_before_and_during_the_apply() {
    let commit =
        |world: &mut Simulation| world.push(ADA, &[("side.toy", "output Out 3\ndata Db 1")]);
    for (local, told) in [
        (Local { hesitates: 100, ..side() }, "has changed side since the plan"),
        (edited(&[("side.toy", SLOW_SIDE)]), "has the last word"),
    ] {
        let mut world = deployed();
        world.applies_while(local, commit, told);
        world.has("side", "3");
        assert!(
            world.apply_status().starts_with("Success") && !world.apply_status().contains("pinned")
        );
    }
}

#[test]
fn a_second_work_tree_waits_for_the_first() {
    let mut world = deployed();
    let other = Apply(edited(&[("side.toy", "output Out 3\ndata Db 1")]));
    let second = |world: &mut Simulation| drop(world.executor.operate(other));
    world.applies_while(edited(&[("side.toy", SLOW_SIDE)]), second, "side: applied");
    world.has("side", "3");
}

#[test]
fn a_failure_skips_dependents_and_leaves_what_was_there() {
    let mut world = deployed();
    let failing = || edited(&[("net.toy", "output Out 9\nfails")]);
    world.applies(failing(), "app: skipped");
    world.has("net", "1");
    assert!(
        world.apply_status().starts_with("Success") && !world.apply_status().contains("pinned")
    );

    world.push(ADA, &[("net.toy", "output Out 2")]);
    world.settle();
    world.operate(Rollback("net", None));
    world.applies(failing(), "net: failed");
    world.has("net", "1");
    world.says("Success: net: rolled back");
}

#[test]
fn a_work_tree_does_not_turn_a_failed_commit_green() {
    let mut world = deployed();
    world.push(ADA, &[("side.toy", "output Out 9\ndata Db 1\nfails")]);
    world.settle();
    world.applies(side(), "side: applied");
    world.has("side", "2");
    world.says("Failure");
}

#[test]
fn whenever_the_command_is_killed_or_interrupted_nothing_is_left_behind() {
    for (seconds, kills) in [0, 1, 2, 3, 60].into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut world = deployed();
        let (killed, interrupted) = (kills.then_some(seconds), (!kills).then_some(seconds));
        let local = Local { killed, interrupted, ..edited(&[("side.toy", SLOW_SIDE)]) };
        world.applies(local, if kills { "killed" } else { "side: cancelled" });
        let pinned = world.apply_status().contains("pinned");
        assert!(kills || !pinned);
        world.has("side", if pinned { "2" } else { "1" });
        assert!(world.world.state().cloud.scratch.is_empty());
        world.push(ADA, &[("side.toy", "output Out 3\ndata Db 1")]);
        world.settle();
        world.has("side", "3");
    }
}

#[test]
fn a_later_target_gets_a_change_only_after_the_earlier_one() {
    let config = "version: 1
targets: { test: {}, prod: { after: [test] } }
stacks: { app: { targets: all, toy: { template: app.toy, name: '${{ target.name }}' } } }";
    let mut world = Simulation::with(&[(CONFIG_FILE, config), ("app.toy", "output Out 1")]);
    let change = || edited(&[("app.toy", "output Out 2")]);
    world.applies(only("app@prod", change()), "app@test must get this change first");
    world.applies(only("app@test", change()), "app@test: applied");
    world.applies(only("app@prod", change()), "app@prod: applied");
}

#[test]
fn an_earlier_target_whose_plan_is_empty_does_not_stand_in_the_way() {
    let config = "version: 1
targets: { test: { vars: { size: small } }, prod: { after: [test], vars: { size: large } } }
stacks:
  app:
    targets: all
    watch: [notes.txt]
    toy:
      template: app.toy
      name: '${{ target.name }}'
      parameters: { In: '${{ target.vars.size }}' }";
    let files = [(CONFIG_FILE, config), ("app.toy", "output Out {In}"), ("notes.txt", "1")];
    let mut world = Simulation::with(&files);
    let larger = config.replace("large", "huge");
    world.applies(edited(&[(CONFIG_FILE, &larger), ("notes.txt", "2")]), "app@prod: applied");
}

#[test]
fn the_default_branch_does_not_stand_in_for_one_that_has_yet_to_deploy() {
    let config = "version: 1
targets: { test: {}, prod: { branch: stable } }
stacks: { app: { targets: all, toy: { template: app.toy, name: '${{ target.name }}' } } }";
    let mut world = Simulation::with(&[(CONFIG_FILE, config), ("app.toy", "output Out 1")]);
    world.applies(only("app@prod", Local::default()), "app@prod follows another branch");
    assert_eq!(world.deployments().len(), 1);
}
