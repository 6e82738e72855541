//! Two installations on one repository, and commands in Atlantis's words.

use insta::assert_snapshot;
use stackhook_domain::ids::Thread;

use super::*;

const EU: &str = "stackhook-eu";

/// The default installation and one named [`EU`], each in an account of its own.
fn pair(config: &str) -> (Simulation, Simulation) {
    let (mut world, mut eu) = (deployed(), Simulation::named(EU));
    world.push(ADA, &[(CONFIG_FILE, config)]);
    world.settle_with(&mut eu);
    assert_eq!(eu.deployments().len(), 3);
    (world, eu)
}

#[test]
fn each_installation_keeps_its_own_comment_and_statuses_and_obeys_its_own_commands() {
    let (mut world, mut eu) = pair(&ruled("drift: report"));
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
    world.approve(BOB, request);
    world.settle_with(&mut eu);
    assert_eq!(world.statuses(request), ["stackhook-eu/plan", "stackhook/plan"]);

    world.comment(ADA, request, "stackhook-eu apply");
    world.settle_with(&mut eu);
    assert_eq!(world.answers(request), ["Applying `side`."]);
    assert_eq!([out(&world, "side"), out(&eu, "side")], ["1", "2"]);
    assert_eq!(world.early_apply_status(request), "none");
    let [plain, named] = &world.reports(request)[..] else { panic!("{}", world.trace()) };
    assert!(plain.starts_with("<!-- stackhook -->\n### Plan: "), "{plain}");
    assert!(named.starts_with("<!-- stackhook-eu -->\n### Plan, applied before"), "{named}");
    assert!(named.contains("`main` (stackhook-eu)\n"), "{named}");

    world.comment(ADA, request, "stackhook unlock");
    world.settle_with(&mut eu);
    assert_eq!(world.answers(request)[1..], ["There is nothing to unlock."]);
    assert_eq!(out(&eu, "side"), "2");
}

#[test]
fn what_a_named_installation_tells_people_to_type_has_its_name() {
    let (mut world, mut eu) = pair(&ruled("drift: report"));
    world.push(ADA, &[(CONFIG_FILE, &ruled("apply: manual")), ("side.toy", "output Out 2")]);
    let fork = world.open(READER, &[("net.toy", "output Out 2")]);
    eu.tamper("net", crate::Tampering::Knob);
    world.settle_with(&mut eu);
    eu.schedule(stackhook_driver::scheduler::Task::Drift);
    for words in ["help", "aply", "waive", "apply"] {
        world.comment(ADA, fork, &format!("{EU} {words}"));
    }
    world.settle_with(&mut eu);

    let issues = world.issues().into_iter().map(|issue| world.report(issue));
    let ours = issues.chain(world.reports(fork)).filter(|it| it.starts_with("<!-- stackhook-eu "));
    let texts: Vec<_> = ours.chain(world.answers(fork)).collect();
    assert_eq!(texts.len(), 7, "{texts:#?}");
    for text in texts {
        let text = text.replace("`stackhook drift --installation stackhook-eu`", "`stackhook-eu ");
        assert!(text.contains("`stackhook-eu ") && !text.contains("`stackhook "), "{text}");
    }
}

#[test]
fn a_named_installation_does_not_wait_for_its_own_status() {
    let (mut world, mut eu) = pair(CONFIG);
    let waits = format!("side: {{ wait_for: {{ checks: [{EU}/apply] }},");
    let config = CONFIG.replace("side: {", &waits);
    let request =
        world.open(ADA, &[(CONFIG_FILE, &config), ("side.toy", "output Out 2\ndata Db 1")]);
    world.merge(ADA, request);
    world.settle_with(&mut eu);
    assert!(world.reports(request).concat().contains("would never end"), "{}", world.trace());
    assert_eq!(out(&eu, "side"), "1");
}

const ATLANTIS: &str = r#"version: 1
atlantis_comments: true
stacks:
  net: { toy: { template: net.toy, workspace: blue } }
  app: { toy: { template: app.toy, parameters: { In: "${{ stacks.net.outputs.Out }}" } } }
  side: { toy: { template: side.toy } }
  db: { toy: { template: db/main.toy } }
rules: [{ stacks: [db], appliers: [bob] }]
"#;

/// A request that changes every stack of [`ATLANTIS`], which four deployments have made.
fn atlantis() -> (Simulation, Thread) {
    let mut world = deployed();
    world.push(ADA, &[(CONFIG_FILE, ATLANTIS), ("db/main.toy", "output Out 1")]);
    world.settle();
    let side = "output Out 2\ndata Db 1";
    let files = [("net.toy", "output Out 2"), ("side.toy", side), ("db/main.toy", "output Out 2")];
    let request = world.open(ADA, &files);
    world.settle();
    (world, request)
}

#[test]
fn atlantis_comments_pick_stacks_and_obey_the_rules() {
    let (mut world, request) = atlantis();
    let before = world.deployments().len();
    assert_snapshot!(world.ask(ADA, request, "atlantis plan -w blue"), @"Planning `net`.");
    assert!(world.ask(READER, request, "atlantis plan").contains("need write access"));
    assert!(world.ask(BOB, request, "atlantis apply -d db").contains("needs 1 approval"));
    world.approve(BOB, request);
    assert!(world.ask(ADA, request, "atlantis apply -d db").contains("not among the `appliers`"));
    assert_snapshot!(world.ask(BOB, request, "atlantis apply -p sid"), @"Refused: no stack in this run matches `sid`. Did you mean `side`?");
    assert_snapshot!(world.ask(BOB, request, "atlantis apply -d dbs"), @"Refused: no Terraform stack matches `-d dbs`. A folder counts from the repository's root.");
    assert_snapshot!(world.ask(BOB, request, "atlantis apply -- -target=a"), @"Refused: `--` cannot be honoured. Use `-p STACK`, or `-d DIR` and `-w WORKSPACE`, on the first line.");
    assert_eq!(world.deployments().len(), before);

    assert_snapshot!(world.ask(BOB, request, "atlantis apply --dir db/"), @"Applying `db`.");
    assert_snapshot!(world.ask(BOB, request, "Atlantis apply --project=side"), @"Applying `side`.");
    assert_snapshot!(world.ask(BOB, request, "atlantis apply"), @"Applying `net`, `app`.");
    assert_eq!(world.deployments()[before..], ["db", "side", "net", "app"]);
}

#[test]
fn an_atlantis_comment_confirms_after_the_merge_only_what_it_names() {
    let (mut world, request) = atlantis();
    world.push(
        ADA,
        &[(CONFIG_FILE, &ATLANTIS.replace("stacks: [db], appliers: [bob]", "apply: manual"))],
    );
    world.merge(ADA, request);
    world.settle();
    assert_snapshot!(world.ask(BOB, request, "atlantis apply -d db"), @"Applying `db`.");
    assert_eq!([out(&world, "db"), out(&world, "side")], ["2", "1"]);
}

#[test]
fn without_the_key_they_are_left_to_atlantis_and_a_fork_cannot_add_it() {
    let mut world = deployed();
    let on = format!("{CONFIG}atlantis_comments: true");
    let plain = world.open(ADA, &[("net.toy", "output Out 2")]);
    let fork = world.open(READER, &[(CONFIG_FILE, &on), ("net.toy", "output Out 3")]);
    let adopting = world.open(ADA, &[(CONFIG_FILE, &on), ("side.toy", "output Out 4\ndata Db 1")]);
    world.approve(BOB, plain);
    world.settle();
    assert_eq!(world.ask(ADA, plain, "atlantis apply"), "");
    assert_eq!(world.ask(ADA, plain, "atlantis apply --wrong"), "");
    assert_eq!(world.ask(ADA, fork, "atlantis plan"), "");
    assert_eq!(world.ask(ADA, adopting, "atlantis plan"), "Planning `side`.");
    assert!(later_deployments(&world).is_empty());
}

#[test]
fn two_installations_both_answer_an_atlantis_comment() {
    let (mut world, mut eu) = pair(&format!("{CONFIG}atlantis_comments: true"));
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
    world.settle_with(&mut eu);
    world.comment(ADA, request, "atlantis plan");
    world.settle_with(&mut eu);
    assert_eq!(world.answers(request), ["Planning `side`."; 2]);
}
