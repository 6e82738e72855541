//! `discover` and `placement`, with and without a fleet.

use super::*;
use crate::fleet::{Choice, Fleet, Listed, Rated, Roster};
use crate::time::Timestamp;

const EDGE: &str =
    "edge: { discover: { eks: {}, tag_labels: ring, except: x }, labels: { ring: main } }";
const PLACES: &str =
    "targets: { a: {region: eu-west-1}, b: {region: eu-west-2}, hub: {region: eu-west-3} }";

/// `config`, with each of its entries listing `members`, and with `choices` of one-letter targets.
fn found(
    config: &str,
    members: &[(&str, &str)],
    choices: &[(&str, &str)],
) -> Result<Workspace, Unresolved> {
    let mut bench = Bench::new();
    let tree = bench.tree(&repository(config, &[]));
    let bare = bench.run(|resolver| resolver.resolve(&tree))?;
    let member = |&(key, ring): &(&str, &str)| {
        let tags = (!ring.is_empty()).then(|| ("ring".to_owned(), ring.to_owned()));
        (key.to_owned(), tags.into_iter().collect())
    };
    let listed: Listed = members.iter().map(member).collect();
    let rosters = bare.discoveries.iter().map(|(entry, it)| {
        (entry.clone(), Roster::after(None, &it.query, Some((&listed, Timestamp(1)))))
    });
    let choices = choices.iter().map(|&(stack, targets)| {
        let chosen = targets.chars().map(|it| Rated { target: it.into(), room: None }).collect();
        (stack.to_owned(), Choice { chosen, ..Choice::default() })
    });
    let fleet = Fleet { rosters: rosters.collect(), choices: choices.collect() };
    bench.run(|resolver| resolver.resolve_in(&tree, &fleet))
}

#[test]
fn an_entry_stands_for_its_members_in_stacks_rules_and_after() {
    let config = format!(
        "targets: {{ {EDGE}, early: {{}}, late: {{ after: edge }} }}
stacks:
  s: {{ targets: [edge, late], kit: {{ name: '${{{{ target.name }}}}' }} }}
  t: {{ targets: ring=canary, kit: {{}} }}
rules: [{{ targets: edge, approvals: 2 }}]"
    )
    .replace("labels: {", "after: early, labels: {");
    let workspace = found(&config, &[("a", ""), ("b", "canary"), ("x", "")], &[]).unwrap();
    assert_eq!(labels(&workspace), ["s@edge-a", "s@edge-b", "t@edge-b", "s@late"]);
    let member = instance(&workspace, "s@edge-a");
    assert_eq!(member.rules.approvals, Some(2));
    assert!(member.inputs.contains(&Input::Target("edge".into())));
    assert_eq!(workspace.targets["late"].after, ["edge-a", "edge-b"]);
    assert_eq!(found(&config, &[], &[]).unwrap().targets["late"].after, ["early"]);
}

#[test]
fn a_cluster_has_one_digest_whether_it_is_discovered_or_written() {
    let source = |target: &str| {
        let config = format!(
            "targets: {{ t: {{ network: n, {target} }} }}\nstacks: {{ s: {{ kit: {{}} }} }}"
        );
        found(&config, &[("one", "")], &[]).unwrap().instances()[0].source
    };
    assert_eq!(source("discover: { eks: {} }"), source("cluster: { eks: one }"));
}

#[test]
fn what_needs_a_placed_stack_goes_with_it_and_a_glob_does_not() {
    let config = format!(
        "{PLACES}
stacks:
  app: {{ targets: [a, b], placement: {{ count: 1 }}, kit: {{}} }}
  door: {{ targets: all, depends_on: app, kit: {{}} }}
  next: {{ targets: [a, b], depends_on: door, placement: {{ count: 1 }}, kit: {{}} }}
  only: {{ targets: a, depends_on: app, kit: {{}} }}
  dns: {{ targets: hub, kit: {{ to: '${{{{ stacks.app@*.outputs.Host }}}}' }} }}
  sweep: {{ targets: [a, b], depends_on: 'ap*', kit: {{}} }}"
    );
    let open = found(&config, &[], &[]).unwrap();
    assert!(!open.placements["app"].waits && open.placements["next"].waits);

    let workspace = found(&config, &[], &[("app", "b")]).unwrap();
    assert_eq!(labels(&workspace), ["app@b", "dns@hub", "door@b", "sweep@a", "sweep@b", "next@b"]);
    assert_eq!(upstreams(&workspace, "dns@hub"), ["app@b"]);
    assert!(upstreams(&workspace, "sweep@a").is_empty());
    let (app, next) = (&workspace.placements["app"], &workspace.placements["next"]);
    assert!(app.is_settled && !next.waits && next.candidates.len() == 1);
    assert!(lines(&workspace.warnings).contains("`only` goes nowhere"));
    assert!(workspace.empty_for_each.contains("only"));
}

#[test]
fn what_cannot_be_found_or_placed_is_refused() {
    let target = |keys: &str| format!("targets: {{ t: {{ {keys} }} }}\nstacks: {{}}");
    let placed = |terms: &str, more: &str| {
        format!(
            "{PLACES}\nstacks:\n  s: {{ targets: [a, b], placement: {terms}, kit: {{}} }}\n  {more}"
        )
    };
    let user = |of: &str| format!("u: {{ targets: hub, depends_on: {of}, kit: {{}} }}");
    for (config, cause) in [
        (target("discover: {}"), "either a `unit`"),
        (target("discover: { eks: ~ }"), "either a `unit`"),
        (target("discover: { unit: r-ab12, eks: {} }"), "either a `unit`"),
        (target("discover: { unit: Workloads }"), "not the id of a unit"),
        (target("discover: { units: r-ab12 }"), "Did you mean `unit`?"),
        (target("discover: { unit: r-ab12, except: 1234 }"), "no account to leave out"),
        (target("discover: { unit: r-ab12 }, account: '111111111111'"), "cannot have `account`"),
        (target("discover: { eks: {} }, cluster: { eks: a }"), "cannot have `cluster`"),
        (target("discover: { eks: {} }, review_envs: true"), "cannot have `review_envs`"),
        (target("discover: { eks: {}, via: '111111111111' }"), "only for a `unit`"),
        (
            format!("targets: {{ {EDGE}, edge-a: {{}} }}\nstacks: {{}}"),
            "two targets would be named",
        ),
        (
            format!("targets: {{ {EDGE}, hub: {{}} }}\nstacks:\n  {}", user("s@edge-a")),
            "may vanish",
        ),
        (placed("{}", ""), "no `count`"),
        (placed("{ count: 0 }", ""), "from 1 to"),
        (placed("{ count: 1, prefer: { cpu: 11 } }", ""), "from -10 to 10"),
        (placed("{ count: 1, prefer: { cpus: 1 } }", ""), "Did you mean `cpu`?"),
        (placed("{ count: 1, prefer: {} }", ""), "no weight"),
        (placed("{ count: 1 }", "").replace("eu-west-2", "eu-west-2, branch: r"), "one branch"),
        (placed("{ count: 2 }", &user("s@a")), "`placement` may move"),
        (placed("{ count: 1 }", &user("s@a")), "`placement` may move"),
        (placed("{ count: 2 }", &user("s@*")), "is not one instance"),
    ] {
        let told = problems(found(&config, &[("a", "")], &[]));
        assert!(told.contains(cause), "{config}: {told}");
    }
}
