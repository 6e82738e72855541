//! Review environments.

use super::*;

const REVIEWED: &str = r#"version: 1
targets:
  prod: {}
  sandbox: { region: eu-north-1, review_envs: true, max_review_envs: 1 }
stacks:
  net: { review_env: { target: sandbox }, toy: { template: net.toy } }
  app:
    review_env: { target: sandbox, ttl: 1h, url: "https://${{ stacks.app.outputs.Out }}.example.com" }
    toy: { template: app.toy, parameters: { In: "${{ stacks.net.outputs.Out }}" } }
  side: { review_env: { target: sandbox, ttl: 1h }, toy: { template: side.toy } }
"#;

fn reviewed() -> Simulation {
    Simulation::with(&[
        ("stackhook.yaml", REVIEWED),
        ("net.toy", "output Out 1"),
        ("app.toy", "output Out {In}"),
        ("side.toy", "output Out 1\ndata Db 1"),
    ])
}

#[test]
fn copies_follow_each_push_and_go_in_reverse_when_the_request_is_merged() {
    let mut world = reviewed();
    world.deliver_everything_twice();
    let request = world.open(ADA, &[("app.toy", "output Out a{In}")]);
    world.settle();
    assert_eq!(later_deployments(&world), ["net-r1", "app-r1"]);
    assert!(
        world.report(request).contains("(https://a1.example.com)"),
        "{}",
        world.report(request)
    );

    world.update(request, &[("net.toy", "output Out 2")]);
    world.settle();
    assert!(world.report(request).contains("(https://a2.example.com)"));
    assert_eq!(out(&world, "app"), "1");

    world.merge(ADA, request);
    world.settle();
    let mut copies = later_deployments(&world);
    copies.retain(|name| name.ends_with("-r1"));
    assert_eq!(copies, ["net-r1", "app-r1", "net-r1", "app-r1", "app-r1", "net-r1"]);
    assert_eq!((world.outputs("app-r1"), world.outputs("net-r1")), (None, None));
}

#[test]
fn a_request_past_the_limit_gets_its_copy_when_another_runs_out_of_time() {
    let mut world = reviewed();
    let first = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
    world.wait(1800);
    let second = world.open(BOB, &[("side.toy", "output Out 3\ndata Db 1")]);
    world.wait(600);
    assert!(world.report(second).contains("the limit of 1"), "{}", world.report(second));
    assert_eq!(later_deployments(&world), ["side-r1"]);

    world.wait(1500);
    assert!(world.report(first).contains("Its time has run out"), "{}", world.report(first));
    assert_eq!((world.outputs("side-r1"), out(&world, "side-r2").as_str()), (None, "3"));

    world.close(BOB, second);
    world.update(first, &[("side.toy", "output Out 4\ndata Db 1")]);
    world.wait(600);
    assert_eq!((world.outputs("side-r2"), out(&world, "side-r1").as_str()), (None, "4"));
}

#[test]
fn a_head_with_errors_keeps_the_copy_and_one_that_takes_the_change_back_ends_it() {
    let mut world = reviewed();
    let request = world.open(ADA, &[("side.toy", "output Out 2")]);
    world.wait(300);
    world.update(request, &[("side.toy", "nonsense")]);
    world.wait(300);
    assert_eq!(out(&world, "side-r1"), "2");
    world.update(request, &[("side.toy", "output Out 1\ndata Db 1")]);
    world.wait(300);
    assert_eq!(world.outputs("side-r1"), None);
}

#[test]
fn a_fork_gets_no_copy_and_a_request_cannot_choose_where_its_own_goes() {
    let mut world = reviewed();
    let fork = world.open(READER, &[("side.toy", "output Out 2")]);
    world.settle();
    world.ask(ADA, fork, "stackhook plan");
    assert!(world.plan_status(fork).starts_with("Success"));

    let moved = REVIEWED.replace("eu-north-1", "eu-west-3");
    let moved = world.open(ADA, &[("stackhook.yaml", &moved)]);
    let marked = REVIEWED.replace("  prod: {}", "  prod: {}\n  mine: { review_envs: true }");
    let marked =
        world.open(ADA, &[("stackhook.yaml", &marked.replace("target: sandbox", "target: mine"))]);
    world.settle();
    assert!(world.report(moved).contains("cannot change account"), "{}", world.report(moved));
    assert!(world.report(marked).contains("Merge that first"), "{}", world.report(marked));
    assert!(later_deployments(&world).is_empty());
}

#[test]
fn a_copy_gets_a_new_secret_only_while_its_head_is_approved() {
    let with = |secret: &str| {
        let toy = format!(
            "template: side.toy, parameters: {{ Key: '${{{{ secrets.ssm./{secret} }}}}' }}"
        );
        REVIEWED.replace("template: side.toy", &toy)
    };
    let mut world = reviewed();
    world.push(ADA, &[(CONFIG_FILE, &with("old"))]);
    let request = world.open(ADA, &[("side.toy", "output Out 2\ndata Db 1")]);
    world.wait(900);
    assert_eq!(out(&world, "side-r1"), "2");

    world.update(request, &[(CONFIG_FILE, &with("new")), ("side.toy", "output Out 3\ndata Db 1")]);
    world.wait(900);
    let report = world.report(request);
    assert!(
        report.contains("waits for an approval, since it needs `secrets.ssm./new`"),
        "{report}"
    );
    assert_eq!(out(&world, "side-r1"), "2");

    world.approve(BOB, request);
    world.wait(900);
    assert_eq!(out(&world, "side-r1"), "3");

    world.update(request, &[("side.toy", "output Out 4\ndata Db 1")]);
    world.wait(900);
    assert_eq!(out(&world, "side-r1"), "3");
}
