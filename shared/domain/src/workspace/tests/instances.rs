//! What valid configs mean.

use std::time::Duration;

use super::*;
use crate::rules::{ApplyWhen, DriftRule, People};

#[test]
fn a_repository_without_a_config_is_not_an_error() {
    assert_eq!(Bench::new().resolve(&[("README.md", "")]), Err(Unresolved::NoConfig));
    assert!(valid("stacks: {}", &[]).instances().is_empty());
}

#[test]
fn stacks_go_to_the_targets_that_they_choose_in_the_order_of_after() {
    let workspace = valid(
        "
targets:
  staging: { labels: { env: staging } }
  prod: { region: us-east-1, branch: main, after: [staging], labels: { env: prod } }
  other: { account: 012345678901, after: prod }
stacks:
  a: { targets: all, kit: {} }
  b: { targets: [staging], region: eu-north-1, depends_on: a, kit: {} }
  c: { targets: { env: prod }, kit: {} }",
        &[],
    );
    assert_eq!(labels(&workspace), ["a@staging", "b@staging", "a@prod", "c@prod", "a@other"]);
    let identity = |label| instance(&workspace, label).identity.as_str();
    assert_eq!(identity("a@staging"), "111111111111/eu-west-1/kit/a");
    assert_eq!(identity("b@staging"), "111111111111/eu-north-1/kit/b");
    assert_eq!(identity("a@other"), "012345678901/eu-west-1/kit/a");
    assert!(upstreams(&workspace, "a@prod").is_empty());
}

#[test]
fn for_each_keys_are_what_the_wildcards_match() {
    let files = [
        "t/acme.yaml",
        "t/a.b.p.yaml",
        "t/.keep",
        "t/eu/x.yaml",
        "t/us/x.yaml",
        "t/cafe\u{301} 1/y",
    ];
    let files = files.map(|path| (path, "{}"));
    let keys = |glob: &str| {
        let workspace =
            valid(&format!("stacks: {{ e: {{ for_each: {glob}, kit: {{}} }} }}"), &files);
        labels(&workspace).join(",").replace("e/", "")
    };
    assert_eq!(keys("t/*.yaml"), "a.b.p,acme");
    assert_eq!(keys("./t/*.p.yaml"), "a.b");
    assert_eq!(keys("t/*/"), "café 1,eu,us");
    assert_eq!(keys("t/*"), "a.b.p,acme,café 1,eu,us");
    assert_eq!(keys("t/*/x.yaml"), "eu,us");
    assert_eq!(keys("t/**/x*.yaml"), "eu/x,us/x");
    assert_eq!(keys("[t/acme.yaml, t/eu]"), "acme,eu");
}

#[test]
fn an_empty_for_each_is_told_and_may_be_depended_on() {
    let config =
        "stacks:\n  t: { for_each: t/*.yaml, kit: {} }\n  z: { depends_on: [t, t/*], kit: {} }";
    let workspace = valid(config, &[("t/acme.yml", "")]);
    assert_eq!(workspace.empty_for_each, BTreeSet::from(["t".to_owned()]));
    let warnings = lines(&workspace.warnings);
    assert!(warnings.contains("matches nothing") && warnings.contains("leaves out `t/acme.yml`"));
}

#[test]
fn paths_are_relative_to_the_file_that_has_them() {
    let team = "stacks: { t: { for_each: ../../v/*, kit: { file: '${{ each.path }}', text: '${{ file.n.txt }}' } } }";
    let files = [
        ("teams/é [a]/stackhook.yaml", team),
        ("teams/é [a]/n.txt", "hi\r\n"),
        ("v/x.yaml", "A: 1"),
    ];
    let workspace = valid("include: ['**/stackhook.yaml']", &files);
    assert_eq!(instance(&workspace, "t/x").spec, json!({"file": {"A": "1"}, "text": "hi\n"}));
}

#[test]
fn references_in_git_are_replaced_once_and_others_are_kept() {
    let workspace = valid(
        "
targets:
  default: { labels: { env: dev }, vars: { list: [a, 1.10], deep: { key: v } } }
stacks:
  z: { kit: { name: 'real-${{ target.labels.env }}' } }
  a:
    region: us-east-2
    kit:
      whole: ${{ target.vars.list }}
      joined: ${{target.vars.list}};${{ target.vars.deep.key }}
      place: ${{ target.name }} ${{ target.account }} ${{ target.region }}
      other: ${{ stacks.z.name }}
      text: ${{ file.x.txt }} $${{ literal }}
      later: v-${{ commit.sha }}
      secret: ${{ secrets.secretsmanager.db.prod#pass word }}",
        &[("x.txt", "${{ commit.sha }}")],
    );
    let expected = json!({
        "whole": ["a", "1.10"],
        "joined": "a,1.10;v",
        "place": "default 111111111111 us-east-2",
        "other": "real-dev",
        "text": "${{ commit.sha }} ${{ literal }}",
        "later": [{"text": "v-"}, {"reference": "commit_sha"}],
        "secret": [{"reference": {"secret": {"name": "db.prod", "field": "pass word"}}}],
    });
    assert_eq!(instance(&workspace, "a").spec, expected);
    assert_eq!(labels(&workspace), ["z", "a"]);
}

#[test]
fn the_graph_comes_from_references_depends_on_and_imports() {
    let workspace = valid(
        "
stacks:
  net: { kit: { exports: [vpc] } }
  far: { region: us-east-1, kit: { imports: [vpc] } }
  db: { for_each: t/*, kit: { imports: [vpc, elsewhere] } }
  app: { for_each: t/*, kit: { url: '${{ stacks.db/${{ each.key }}.outputs.Url }}' } }
  dns: { depends_on: [app], kit: { file: p.yaml } }
  last: { depends_on: ['d*', 'l*'], kit: {} }",
        &[("t/a", ""), ("t/b", ""), ("p.yaml", "A: ${{ stacks.far.outputs.X }}")],
    );
    assert_eq!(labels(&workspace), ["far", "net", "db/a", "db/b", "app/a", "app/b", "dns", "last"]);
    assert!(upstreams(&workspace, "far").is_empty());
    assert_eq!(upstreams(&workspace, "app/b"), ["db/b"]);
    assert_eq!(upstreams(&workspace, "dns"), ["app/a", "app/b", "far"]);
    assert_eq!(upstreams(&workspace, "last"), ["db/a", "db/b", "dns"]);
    let net = &instance(&workspace, "net").id;
    assert_eq!(instance(&workspace, "db/a").imports_from, BTreeSet::from([net.clone()]));
    assert_eq!(Vec::from_iter(workspace.dependents(net).map(|i| i.id.label())), ["db/a", "db/b"]);
}

#[test]
fn a_reference_may_name_another_target_of_the_account() {
    let config = "
targets: { eu: {}, us: { region: us-east-1 } }
stacks:
  cert: { targets: us, kit: {} }
  site: { targets: eu, kit: { arn: '${{ stacks.cert@us.outputs.Arn }}' } }";
    assert_eq!(upstreams(&valid(config, &[]), "site@eu"), ["cert@us"]);
}

#[test]
fn links_inside_the_repository_are_followed() {
    let files = [
        ("code/lib", "-> ../lib"),
        ("code/run", "#!"),
        ("lib/a.py", ""),
        ("p", "-> lib/p"),
        ("lib/p", "A: 1"),
    ];
    let workspace = valid("stacks: { a: { kit: { code: code, file: p } } }", &files);
    let a = instance(&workspace, "a");
    assert_eq!(a.spec["file"], json!({"A": "1"}));
    assert_eq!(Vec::from_iter(a.files.keys()), ["code/run", "lib/a.py", "lib/p"]);
    assert!(a.inputs.contains(&Input::File("code/lib".into())));
}

#[test]
fn later_rules_override_earlier_ones() {
    let workspace = valid(
        "
targets: { dev: {}, prod: { region: us-east-1, labels: { env: prod } } }
stacks:
  t: { targets: all, for_each: t/*, wait_for: { checks: build, timeout: 1h30m }, kit: {} }
rules:
  - { drift: off, approvers: ['@ada', org/admins] }
  - { stacks: t, targets: { env: prod }, approvals: 2, apply: manual }
  - { stacks: [t/b], apply: on_merge, approvers: anyone }",
        &[("t/a", ""), ("t/b", "")],
    );
    let people = People { users: vec!["ada".into()], teams: vec!["org/admins".into()] };
    let everywhere = Rules { drift: DriftRule::Off, approvers: vec![people], ..Rules::default() };
    let in_prod = Rules { approvals: Some(2), apply: ApplyWhen::Manual, ..everywhere.clone() };
    assert_eq!(instance(&workspace, "t/a@dev").rules, everywhere);
    assert_eq!(instance(&workspace, "t/a@prod").rules, in_prod);
    let b = instance(&workspace, "t/b@prod");
    assert_eq!(b.rules, Rules { apply: ApplyWhen::OnMerge, approvers: Vec::new(), ..in_prod });
    assert_eq!(
        b.wait_for,
        Some(WaitFor { checks: vec!["build".into()], timeout: Duration::from_secs(5400) })
    );

    let stored = serde_json::to_string(&workspace.rule_book).unwrap();
    assert_eq!(serde_json::from_str::<RuleBook>(&stored).unwrap(), workspace.rule_book);
}

#[test]
fn a_policy_for_no_stack_is_a_warning() {
    let config = "stacks: { prod: { kit: {} } }\npolicies: { a: { rego: a.rego, mode: enforce, stacks: [prod, prdo] } }";
    let warnings = lines(&valid(config, &[("a.rego", "package main")]).warnings);
    assert!(warnings.ends_with("this policy matches no stack: `prdo`. Did you mean `prod`?"));
    assert_eq!(warnings.lines().count(), 1);
}

#[test]
fn a_rule_for_no_stack_is_a_warning_unless_it_is_about_removals() {
    let config = "stacks: { prod: { kit: {} } }\nrules:\n- { stacks: prdo, approvals: 2 }\n- { stacks: old, removed: delete }";
    assert_eq!(
        lines(&valid(config, &[]).warnings),
        "stackhook.yaml:4:13: this rule matches no stack: `prdo`. Did you mean `prod`?"
    );
}

#[test]
fn files_are_loaded_in_few_rounds_and_one_change_costs_one_inspection() {
    let mut files = repository(
        "stacks: { t: { for_each: t/*, watch: [src], kit: { file: '${{ each.path }}' } } }",
        &[("src/a", "x")],
    );
    files.extend((0..500).map(|n| (format!("t/{n}.yaml"), format!("N: {n}"))));
    let mut bench = Bench::new();
    let workspace = bench.resolve(&files).unwrap();
    assert_eq!((bench.rounds, workspace.read.len()), (3, 501));

    bench.inspections.store(0, Ordering::Relaxed);
    files[7].1 = "N: changed".into();
    bench.resolve(&files).unwrap();
    assert_eq!(bench.inspections.load(Ordering::Relaxed), 2, "once to ask for it, once to read it");
}
