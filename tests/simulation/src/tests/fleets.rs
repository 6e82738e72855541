//! Discovered targets, and placed stacks.

use stackhook_domain::ids::Thread;
use stackhook_driver::scheduler::Task;

use super::*;
use crate::toy::Outside;

const CARELESS: &str = "rules: [{ removed: delete, confirm: never }]\n";
const APP: (&str, &str) = ("app.toy", "output Out 1");

/// `app` on the clusters of `edge`, physically named after its target.
fn discovering(keys: &str, rest: &str) -> String {
    format!(
        "version: 1
targets:
  edge: {{ discover: {{ eks: {{}}, tag_labels: [ring] }} }}
stacks:
  app: {{ {keys} toy: {{ template: app.toy, name: '${{{{ target.name }}}}' }} }}
{rest}"
    )
}

/// `app` among `a`, `b` and `c`; `door` beside it; and `dns` on `hub`, told of where it is.
fn placing(among: &str, keys: &str) -> String {
    let name = |stack| format!("name: '{stack}-${{{{ target.name }}}}'");
    let input = "parameters: { In: '${{ stacks.app.outputs.Out }}' }";
    format!(
        "version: 1
targets: {{ a: {{}}, b: {{}}, c: {{}}, hub: {{}} }}
stacks:
  app:
    targets: [{among}]
    placement: {{ count: 1 }}
    toy: {{ template: placed.toy, {}, parameters: {{ At: '${{{{ target.name }}}}' }} }}
  door: {{ targets: [a, b, c], toy: {{ template: user.toy, {}, {input} }} }}
  dns: {{ targets: hub, toy: {{ template: user.toy, {} }} }}
{keys}",
        name("app"),
        name("door"),
        input.replace("app.", "app@*.")
    )
}

impl Simulation {
    fn outside<T>(&self, change: impl FnOnce(&mut Outside) -> T) -> T {
        change(&mut self.world.state().cloud.outside)
    }

    /// Has the scheduler find these clusters. `b=x` has the tag `ring`.
    fn list(&mut self, clusters: &str) {
        let cluster = |text: &str| {
            let (name, ring) = text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
            (
                name.to_owned(),
                ring.map(|it| ("ring".to_owned(), it.to_owned())).into_iter().collect(),
            )
        };
        self.outside(|it| it.listed = clusters.split_whitespace().map(cluster).collect());
        self.schedule(Task::CatchUp);
        self.settle();
    }

    fn leave_room(&mut self, rooms: &[(&str, u64)]) {
        self.outside(|it| it.rooms = rooms.iter().map(|&(at, cpus)| (at.into(), cpus)).collect());
    }

    fn commit(&mut self, files: &[(&str, &str)]) {
        self.push(ADA, files);
        self.settle();
    }

    fn propose(&mut self, files: &[(&str, &str)]) -> Thread {
        let request = self.open(ADA, files);
        self.settle();
        request
    }

    /// Checks the deployments after the first `skip`. A deletion has a `-`.
    #[track_caller]
    fn has_deployed(&self, skip: usize, expected: &str) {
        let line = |one: &crate::toy::Deployment| {
            format!("{}{}", if one.content.is_none() { "-" } else { "" }, one.identity.name())
        };
        let all: Vec<_> =
            self.world.state().cloud.deployments.iter().skip(skip).map(line).collect();
        assert_eq!(all.join(" "), expected, "{}", self.trace());
    }

    #[track_caller]
    fn confirm_issue(&mut self, text: &str) {
        let issue = *self.issues().first().unwrap_or_else(|| panic!("{}", self.trace()));
        assert!(self.report(issue).contains(text), "{}", self.report(issue));
        self.ask(BOB, issue, "stackhook apply");
    }

    #[track_caller]
    fn is_green(&self) {
        assert!(self.apply_status().starts_with("Success"), "{}", self.trace());
    }
}

fn discovered(clusters: &str, keys: &str, rest: &str) -> Simulation {
    let mut world = Simulation::default();
    world.list(clusters);
    world.commit(&[(CONFIG_FILE, &discovering(keys, rest)), APP]);
    world
}

/// With `app` on `b`, after three deployments.
fn placed(rest: &str) -> Simulation {
    let mut world = Simulation::default();
    world.leave_room(&[("a", 2), ("b", 8), ("c", 4)]);
    let templates = [("placed.toy", "output Out {At}"), ("user.toy", "output Out {In}\ntakes 9")];
    world.commit(&[(CONFIG_FILE, &placing("a, b, c", rest)), templates[0], templates[1]]);
    let mut names = world.deployments();
    names.sort();
    assert_eq!(names, ["app-b", "dns", "door-b"], "{}", world.trace());
    world
}

#[test]
fn a_new_target_gets_its_stacks_with_no_commit_and_a_vanished_one_loses_none() {
    let mut world = discovered("a", "", CARELESS);
    world.deliver_everything_twice();
    world.list("a b");
    world.has_deployed(0, "edge-a edge-b");

    world.outside(|it| it.listing_fails = true);
    world.list("");
    world.is_green();
    world.commit(&[("app.toy", "output Out 2")]);
    assert_eq!(world.deployments().len(), 4, "both are still targets");

    world.outside(|it| it.listing_fails = false);
    world.list("");
    assert!(world.apply_status().contains("no longer listed"), "{}", world.apply_status());
    world.list("a");
    world.confirm_issue("no longer listed");
    world.is_green();
    world.has_deployed(4, "");
    assert_eq!(world.issues(), []);
}

#[test]
fn a_tag_that_deselects_a_target_deletes_only_once_that_is_confirmed() {
    let mut world = discovered("a=x b=x", "targets: ring=x,", CARELESS);
    world.list("a=x b=y");
    world.has_deployed(2, "");
    world.confirm_issue("no longer matches");
    world.has_deployed(2, "-edge-b");
}

#[test]
fn a_first_listing_that_fails_is_seen_and_is_tried_again() {
    let mut world = Simulation::with(&[(CONFIG_FILE, "version: 1\nstacks: {}")]);
    world.outside(|it| it.listing_fails = true);
    let request = world.propose(&[(CONFIG_FILE, &discovering("", "")), APP]);
    assert!(world.report(request).contains("cannot be listed. access is denied"));
    assert!(world.plan_status(request).starts_with("Failure"));
    let answer = world.ask(ADA, request, "stackhook plan");
    assert!(answer.contains("Looking at the targets"), "{}", world.trace());

    world.merge(ADA, request);
    world.settle();
    let status = world.apply_status();
    assert!(status.contains("Failure: The targets of edge cannot be listed"), "{}", world.trace());
    assert!(!world.trace().contains("Superseded"), "{}", world.trace());
    world.outside(|it| it.listing_fails = false);
    world.list("a");
    world.has_deployed(0, "edge-a");
    world.is_green();
}

#[test]
fn a_renamed_entry_that_cannot_be_listed_deletes_only_once_that_is_confirmed() {
    let config =
        discovering("targets: all,", CARELESS).replace("targets:\n", "targets:\n  hub: {}\n");
    let mut world = Simulation::default();
    world.list("a");
    world.commit(&[(CONFIG_FILE, &config), APP]);
    world.outside(|it| it.listing_fails = true);
    // With another question, the last listing is no answer.
    let renamed = config.replace("  edge:", "  rim:").replace("eks: {}", "eks: { fleet: rim }");
    world.commit(&[(CONFIG_FILE, &renamed)]);
    world.has_deployed(2, "");
    world.confirm_issue("a listing failed");
    world.has_deployed(2, "-edge-a");
}

#[test]
fn a_request_that_narrows_a_discover_is_told_why_nothing_is_deleted() {
    let mut world = discovered("a b", "", CARELESS);
    let narrowed = discovering("", CARELESS).replace("eks: {}", "eks: {}, except: [b]");
    let request = world.propose(&[(CONFIG_FILE, &narrowed)]);
    let report = world.report(request);
    assert!(report.contains("no longer stands for `edge-b`"), "{report}");
    world.merge(ADA, request);
    world.settle();
    assert!(world.report(request).contains("discover leaves it out"), "{}", world.report(request));
    world.has_deployed(2, "");
}

#[test]
fn an_account_that_the_repository_may_not_reach_is_left_out() {
    let mut world = deployed();
    world.list("111111111111 222222222222");
    let config = discovering("", "").replace("eks: {}", "unit: r-ab12");
    let request = world.propose(&[(CONFIG_FILE, &config), APP]);
    assert!(world.report(request).contains("may not reach `222222222222`"));
    world.merge(ADA, request);
    world.settle();
    world.has_deployed(3, "edge-111111111111");

    let elsewhere = config.replace("r-ab12", "r-ab12, via: '333333333333'");
    let request = world.propose(&[(CONFIG_FILE, &elsewhere)]);
    assert!(world.report(request).contains("may not reach account 333333333333"));
}

#[test]
fn a_listing_that_would_break_the_config_is_not_taken_on() {
    let mut world = discovered("a=x", "", "");
    let config = discovering("", "")
        .replace("app.toy,", "app.toy, parameters: { R: '${{ target.labels.ring }}' },");
    world.commit(&[(CONFIG_FILE, &config)]);
    world.list("a=x b");
    world.commit(&[("app.toy", "output Out 2")]);
    world.is_green();
    world.has_deployed(2, "edge-a");
    world.list("a=x b=y");
    world.has_deployed(3, "edge-b");
}

#[test]
fn neither_a_new_target_nor_a_vanished_one_lets_a_change_past_its_failed_canary() {
    let mut world = discovered("m n", "rollout: [{ count: 1 }],", "");
    world.commit(&[("app.toy", "output Out 2\nfails")]);
    world.list("a m n");
    world.list("a n");
    world.has_deployed(2, "edge-m");
}

#[test]
fn a_tag_that_moves_a_failed_canary_lets_the_change_go_nowhere_until_it_is_fixed() {
    let mut world = discovered("a=x b=y", "rollout: [{ targets: ring=x }],", "");
    world.commit(&[("app.toy", "output Out 2\nfails")]);
    world.list("a=y b=y");
    world.list("a=y b=y c=y");
    world.has_deployed(2, "edge-a");
    world.commit(&[("app.toy", "output Out 3")]);
    assert_eq!(world.deployments().len(), 6, "{}", world.trace());
    world.is_green();
}

#[test]
fn a_new_target_waits_for_the_confirmation_that_its_wave_waits_for() {
    let mut world = discovered("a b", "rollout: [{ count: 1, confirm: true }],", "");
    world.list("a b c");
    world.has_deployed(0, "edge-a");
    world.confirm_issue("edge-c");
    assert_eq!(world.deployments().len(), 3, "{}", world.trace());
    world.list("a b c d");
    world.has_deployed(3, "edge-d");
}

#[test]
fn a_new_target_gets_what_was_approved_and_waits_with_what_was_not() {
    let mut world = discovered("a", "", "");
    world.commit(&[(CONFIG_FILE, &discovering("", "rules: [{ approvals: 1 }]"))]);
    world.list("a b");
    world.has_deployed(0, "edge-a edge-b");

    world.commit(&[("app.toy", "output Out 2")]);
    world.list("a b c");
    let issue = world.issues()[0];
    world.ask(ADA, issue, "stackhook apply app@edge-c");
    world.has_deployed(2, "");
    world.ask(BOB, issue, "stackhook apply app@edge-c");
    world.has_deployed(2, "edge-c");
}

#[test]
fn an_open_request_is_planned_for_a_target_that_appears() {
    let mut world = discovered("a", "", "");
    let request = world.propose(&[("app.toy", "output Out 2")]);
    world.list("a b");
    assert!(world.report(request).contains("**2 instances"), "{}", world.report(request));
}

#[test]
fn a_stack_stays_where_it_is_placed_and_is_not_measured_again() {
    let mut world = placed("");
    world.leave_room(&[("a", 99), ("b", 0), ("c", 4)]);
    let request = world.propose(&[("placed.toy", "output Out {At}\nresource R 1")]);
    let shown = "`app` goes to `b` (8.0 CPUs and 1.0 GiB free), and not to `c` (4.0";
    assert!(world.report(request).contains(shown), "{}", world.report(request));
    world.merge(ADA, request);
    world.settle();
    world.has_deployed(3, "app-b");
    assert_eq!((world.outside(|it| it.measurements), out(&world, "dns")), (3, "b".to_owned()));
}

#[test]
fn a_move_goes_where_its_plan_said_and_the_old_copy_goes_last() {
    let mut world = placed("");
    let request = world.propose(&[(CONFIG_FILE, &placing("a, c", ""))]);
    assert!(world.report(request).contains("`app` goes to `c`"), "{}", world.report(request));
    world.leave_room(&[("a", 99), ("c", 1)]);
    world.merge(ADA, request);
    world.settle();
    let order = later_deployments(&world);
    assert_eq!((&*order[0], &*order[3], &*order[4]), ("app-c", "door-b", "app-b"), "{order:?}");
    assert_eq!((out(&world, "dns"), world.outputs("app-b")), ("c".to_owned(), None));
    world.is_green();
}

#[test]
fn the_old_copy_stays_while_the_new_one_fails_and_where_a_rule_keeps_it() {
    let mut world = placed(CARELESS);
    world.commit(&[
        (CONFIG_FILE, &placing("a, c", CARELESS)),
        ("placed.toy", "output Out x\nfails"),
    ]);
    world.commit(&[(CONFIG_FILE, &placing("a", CARELESS))]);
    world.has_deployed(3, "app-c app-a");

    let keeping = "rules: [{ removed: keep }]";
    let mut world = placed(keeping);
    world.commit(&[(CONFIG_FILE, &placing("a, c", keeping))]);
    world.is_green();
    assert_eq!((out(&world, "app-b"), out(&world, "dns")), ("b".to_owned(), "c".to_owned()));
}

#[test]
fn the_old_copy_waits_for_whichever_takes_its_place_in_the_end() {
    let keys = "targets: ring=x, placement: { count: 1 },";
    let mut world = discovered("a=x", keys, CARELESS);
    world.commit(&[("app.toy", "output Out 2\nfails")]);
    world.list("a=y b=x");
    world.list("a=y c=x");
    world.confirm_issue("no longer listed");
    world.confirm_issue("failed");
    let state = world.world.state();
    assert!(state.cloud.deployments.iter().all(|one| one.content.is_some()), "{:#?}", state.trace);
}

#[test]
fn a_placed_stack_keeps_to_its_waves_and_takes_a_cluster_that_does_not_answer_last() {
    let mut world = Simulation::default();
    world.leave_room(&[("edge-b", 1), ("edge-c", 2)]);
    world.list("a b c");
    let keys = "placement: { count: 2 }, rollout: [{ count: 1, confirm: true }],";
    world.commit(&[(CONFIG_FILE, &discovering(keys, "")), APP]);
    world.has_deployed(0, "edge-b");
    world.confirm_issue("`edge-a` (not measured: `access is denied`)");
    world.has_deployed(0, "edge-b edge-c");
}

#[test]
fn a_fork_has_nothing_surveyed_until_a_member_asks() {
    let mut world = placed("");
    let request = world.open(READER, &[(CONFIG_FILE, &placing("a, c", ""))]);
    world.settle();
    assert_eq!(world.outside(|it| it.measurements), 3);
    world.ask(BOB, request, "stackhook plan");
    assert!(world.report(request).contains("`app` goes to `c`"), "{}", world.report(request));
}
