//! The console's buttons, which obey the same rules as comments.

use futures::FutureExt as _;
use stackhook_domain::ids::{InstanceId, Repo, Thread};
use stackhook_driver::console::{self, Overview, RunName, RunView, Wish};
use stackhook_driver::history;

use super::*;
use crate::forge::REPO;
use crate::{Order, Person, Tampering};

const SIDE: (&str, &str) = ("side.toy", "output Out 2\ndata Db 1");

fn read<T>(call: impl Future<Output = Result<T, stackhook_driver::Error>>) -> T {
    call.now_or_never().unwrap().unwrap()
}

fn main() -> RunName {
    RunName::Branch("main".into())
}

fn request(thread: Thread) -> RunName {
    let (Thread::Request(number) | Thread::Issue(number)) = thread;
    RunName::Request(number)
}

fn freeze(stacks: Option<&str>) -> Wish {
    Wish::Freeze { stacks: stacks.map(Into::into), reason: "fire".into() }
}

impl Simulation {
    fn page(&self, run: &RunName) -> RunView {
        read(console::run(&self.console(), &Repo::at(REPO), run)).unwrap()
    }

    fn overview(&self) -> Overview {
        read(console::overview(&self.console(), &Repo::at(REPO)))
    }

    /// The button that confirms all that the run's page shows now.
    fn confirm(&self, run: RunName) -> Wish {
        let marks = self.page(&run).lines.iter().filter_map(|line| line.confirm).collect();
        Wish::Confirm { run, marks, seen: self.world.state().now }
    }

    fn cancel(&self, run: RunName) -> Wish {
        let marks = self.page(&run).lines.iter().filter_map(|line| line.cancel).collect();
        Wish::Cancel { run, marks }
    }

    fn hears(&mut self, who: Person, wish: Wish) -> String {
        let answers = self.press(who, wish).answers.into_iter();
        answers.map(|said| said.text).collect::<Vec<_>>().join(" ")
    }

    /// The latest entries, oldest first.
    fn on_record(&self, count: usize) -> Vec<String> {
        let page = read(history::page(&self.console(), &Repo::at(REPO), None, None, count));
        let trails = page.entries.into_iter().rev().map(|entry| entry.trail);
        trails
            .map(|it| format!("{} by {}", it.kind.word(), it.asked_by.unwrap_or_default()))
            .collect()
    }

    /// Presses every button, on a repository with `CONFIG` deployed.
    pub(super) fn press_everything(&mut self) {
        let early = self.open(ADA, &[("net.toy", "output Out 7")]);
        self.approve(BOB, early);
        self.settle();
        self.hears(READER, self.confirm(request(early)));
        self.hears(ADA, self.confirm(request(early)));
        self.merge(ADA, early);
        self.settle();
        self.hears(BOB, freeze(Some("side")));
        self.push(ADA, &[("side.toy", "output Out 8\ndata Db 1")]);
        self.settle();
        self.hears(BOB, self.cancel(main()));
        self.hears(BOB, Wish::Thaw { stacks: Some("side".into()) });
        self.hears(BOB, self.confirm(main()));
        let instance = self.overview().instances.pop().unwrap().instance;
        let preview = self.press(BOB, Wish::PlanRollback { instance, to: None }).preview.unwrap();
        self.hears(BOB, Wish::RollBack { preview });
        self.hears(BOB, Wish::Scan);
    }
}

#[test]
fn a_confirmation_needs_write_access_and_an_applier_and_goes_on_record() {
    let mut world = under("apply: manual, appliers: [bob]");
    world.deliver_everything_twice();
    world.push(ADA, &[SIDE]);
    world.settle();
    let button = world.confirm(main());
    assert!(world.hears(READER, button.clone()).contains("commands need write access"));
    assert!(world.hears(CLEO, button.clone()).contains("not among the `appliers` of `side`"));
    assert!(later_deployments(&world).is_empty());

    assert_eq!(world.hears(BOB, button.clone()), "Applying `side`.");
    assert_eq!(world.on_record(2), ["confirm by bob", "apply by bob"]);
    assert!(world.hears(BOB, button).starts_with("Refused"));
    assert_eq!(later_deployments(&world), ["side"]);
}

#[test]
fn where_approvals_are_short_the_author_cannot_confirm() {
    let mut world = under("approvals: 1");
    world.push(ADA, &[SIDE]);
    world.settle();
    assert!(world.hears(ADA, world.confirm(main())).contains("someone other than its author"));
    assert_eq!(world.hears(CLEO, world.confirm(main())), "Applying `side`.");
    assert_eq!(out(&world, "side"), "2");
}

#[test]
fn only_the_plan_that_was_on_the_page_is_confirmed() {
    let mut world = deployed();
    world.push(ADA, &[("side.toy", "output Out 1\ndata Db 2")]);
    world.settle();
    let Wish::Confirm { run, marks, .. } = world.confirm(main()) else { unreachable!() };
    world.push(ADA, &[("side.toy", "output Out 1")]);
    world.settle();
    // Even with a time that says the page is new.
    let seen = world.world.state().now;
    assert!(world.hears(BOB, Wish::Confirm { run, marks, seen }).contains("has changed since"));
    assert!(later_deployments(&world).is_empty());

    assert_eq!(world.hears(BOB, world.confirm(main())), "Applying `side`.");
    assert_eq!(later_deployments(&world), ["side"]);
}

#[test]
fn a_button_on_one_line_leaves_the_others_waiting() {
    let mut world = under("apply: manual");
    world.push(ADA, &[SIDE, ("net.toy", "output Out 1\nresource R 1")]);
    world.settle();
    let side = world.page(&main()).lines.into_iter().find(|it| it.row.instance.label() == "side");
    let (marks, seen) = (side.unwrap().confirm.into_iter().collect(), world.world.state().now);
    world.hears(BOB, Wish::Confirm { run: main(), marks, seen });
    assert_eq!(later_deployments(&world), ["side"]);
}

#[test]
fn an_early_apply_needs_its_approval_and_shows_as_a_hold() {
    let mut world = deployed();
    let early = world.open(ADA, &[SIDE]);
    world.settle();
    let old = world.confirm(request(early));
    assert!(world.hears(ADA, old.clone()).contains("needs 1 approval"));
    world.update(early, &[("side.toy", "output Out 3\ndata Db 1")]);
    world.approve(BOB, early);
    world.settle();
    assert!(world.hears(ADA, old).contains("has changed since"));

    assert_eq!(world.hears(ADA, world.confirm(request(early))), "Applying `side`.");
    assert_eq!(out(&world, "side"), "3");
    let holds: Vec<_> = world.overview().instances.iter().map(|it| it.held_by).collect();
    assert_eq!(holds, [None, None, Some(1)]);
    assert_eq!(world.answers(early), Vec::<String>::new());
}

#[test]
fn a_cancel_stops_a_deployment_and_goes_on_record() {
    let mut world = deployed();
    world.push(ADA, &[("side.toy", "output Out 2\ndata Db 1\ntakes 900")]);
    world.wait(60);
    assert_eq!(world.hears(BOB, world.cancel(main())), "Cancelling `side`.");
    assert_eq!(out(&world, "side"), "1");
    assert_eq!(world.on_record(2)[0], "cancel by bob");
    let unknown = Wish::Cancel { run: RunName::Request(99), marks: Default::default() };
    assert_eq!(world.hears(BOB, unknown), "There is nothing to cancel.");
}

#[test]
fn a_rollback_is_planned_first_and_needs_an_applier() {
    let mut world = under("appliers: [bob]");
    world.push(ADA, &[SIDE]);
    world.settle();
    let wish = Wish::PlanRollback { instance: InstanceId::of("side", "default"), to: None };
    let preview = world.press(CLEO, wish).preview.unwrap();
    assert!(world.hears(CLEO, Wish::RollBack { preview }).contains("`appliers`"));
    assert_eq!(out(&world, "side"), "2");

    let heard = world.hears(BOB, Wish::RollBack { preview });
    assert!(heard.starts_with("Rolling back `side`.") && heard.contains("pinned to"), "{heard}");
    assert_eq!(out(&world, "side"), "1");
    assert_eq!(world.on_record(1), ["rollback by bob"]);
    assert!(world.overview().instances[2].pin.is_some());
}

#[test]
fn a_freeze_needs_the_appliers_of_all_that_it_covers() {
    let mut world = under("stacks: [net], appliers: [bob]");
    assert!(world.hears(CLEO, freeze(None)).contains("`appliers` of `net`"));
    assert_eq!(world.hears(CLEO, freeze(Some("s*"))), "Froze `s*`.");
    let frozen: Vec<_> = world.overview().instances.iter().map(|it| it.frozen).collect();
    assert_eq!(frozen, [false, false, true]);
    world.push(ADA, &[SIDE]);
    world.settle();
    assert!(later_deployments(&world).is_empty());

    assert_eq!(world.hears(CLEO, Wish::Thaw { stacks: Some("s*".into()) }), "Thawed `s*`.");
    assert_eq!(world.on_record(3), ["freeze by cleo", "thaw by cleo", "apply by ada"]);
}

#[test]
fn an_operators_freeze_cannot_be_lifted_or_taken_over() {
    let mut world = deployed();
    world.operate(Order::Freeze(None));
    assert!(world.hears(BOB, freeze(None)).contains("an operator has frozen that already"));
    assert!(world.hears(BOB, Wish::Thaw { stacks: None }).contains("only `stackhook thaw`"));
    assert_eq!(world.overview().freezes.len(), 1);
}

#[test]
fn a_scan_finds_drift() {
    let mut world = deployed();
    world.tamper("net", Tampering::Knob);
    assert!(world.hears(READER, Wish::Scan).starts_with("Refused"));
    assert_eq!(world.checks(), 0);
    world.hears(ADA, Wish::Scan);
    let drifted: Vec<_> = world.overview().instances.iter().map(|it| it.drift.is_some()).collect();
    assert_eq!(drifted, [false, true, false]);
    assert_eq!(world.on_record(1), ["scan by ada"]);
}
