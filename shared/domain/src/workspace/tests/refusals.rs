//! What broken configs are told.

use super::*;

#[track_caller]
fn refusal(config: &str, others: &[(&str, &str)]) -> String {
    problems(Bench::new().resolve(&repository(config, others)))
}

/// Each config is refused with one problem, which has the text beside it.
#[track_caller]
fn each_is_refused(
    files: &[(&str, &str)],
    cases: &[(&str, &str)],
    config: impl Fn(&str) -> String,
) {
    let wrong = |(case, cause): &(&str, &str)| {
        let told = match Bench::new().resolve(&repository(&config(case), files)) {
            Ok(_) => "nothing".to_owned(),
            refused => problems(refused),
        };
        (!told.contains(cause) || told.contains('\n')).then(|| format!("{case}\n  is told {told}"))
    };
    assert_eq!(cases.iter().filter_map(wrong).collect::<Vec<_>>().join("\n"), "");
}

#[test]
fn an_accident_never_reads_as_no_stacks() {
    let files = [
        ("empty.yaml", "# nothing\n"),
        ("bare.yaml", "version: 1"),
        ("t/a/stackhook.yaml", "stacks: {}"),
        ("t/b/stackhook.yml", ""),
    ];
    let cases = [
        ("", "has no `stacks`"),
        ("include: []", "has no `stacks`"),
        ("stacks:", "stackhook.yaml:2:1: `stacks` has no value"),
        ("stacks: []", "expected a map"),
        ("stack: {}", "Did you mean `stacks`?"),
        ("include: team/*.yaml", "`include` matches no file"),
        ("include: emty.yaml", "Did you mean `empty.yaml`?"),
        ("include: empty.yaml", "empty.yaml:1:1: this config file is empty"),
        ("include: bare.yaml", "bare.yaml:1:1: this config file has no `stacks`"),
        ("include: stackhook.yaml", "`include` matches no file"),
        ("include: t/*/stackhook.yaml", "leaves out `t/b/stackhook.yml`"),
        ("stacks: { a: { targets: [], kit: {} } }", "chooses nothing"),
        ("stacks: { a: { for_each: null, kit: {} } }", "`for_each` is empty"),
        ("stacks: { a: { for_each: tt, kit: {} } }", "`tt` is not in the repository"),
        ("stacks: { a: null }", "needs exactly one engine"),
    ];
    each_is_refused(&files, &cases, str::to_owned);
}

#[test]
fn the_file_and_its_version_are_checked() {
    let told = |name, text| problems(Bench::new().resolve(&[(name, text)]));
    assert!(told("stackhook.yml", "").contains("`stackhook.yml` is not read"));
    assert!(told("Stackhook.yaml", "").contains("Rename it."));
    assert!(told(CONFIG_FILE, "stacks: {}").contains("has no `version`"));
    assert!(
        told(CONFIG_FILE, "version: 2\nnew: 1").ends_with("This stackhook reads `version: 1`.")
    );
}

#[test]
fn bad_targets_and_rules_are_named() {
    let cases = [
        ("targets: {}", "`targets` is empty"),
        ("targets: { a@b: {} }", "cannot be named"),
        ("targets: { a: { account: 12345678901 } }", "all 12 digits"),
        ("targets: { a: { region: eu-west-1a } }", "not an AWS region"),
        ("targets: { a: { branch: release/* } }", "exactly one branch"),
        ("targets: { a: { cluster: x } }", "expected a map"),
        ("targets: { a: { after: prdo }, prod: {} }", "Did you mean `prod`?"),
        ("targets: { a: { after: b }, b: { after: a } }", "cycle: a -> b -> a"),
        ("targets: { a: { branch: x, after: b }, b: { branch: y } }", "different branches"),
        ("policies: { a: { rego: p } }", "has no `mode`"),
        ("policies: { a: { mode: enforce } }", "Give it `rego` or `objects`"),
        ("policies: { a: { rego: ., mode: inform } }", "names no `.rego` file"),
        ("policies: { a: { rego: p, mode: inform, owners: anyone } }", "must be named"),
        ("policies: { a: { objects: p, mode: inform } }", "no target has a `cluster`"),
        ("rules: { approvals: 1 }", "expected a list"),
        ("rules: [{ drift: hael }]", "Did you mean `heal`?"),
        ("rules: [{ ignore_drift: ['Queue.['] }]", "not a valid glob"),
        ("rules: [{ window: x }]", "five cron fields and a time zone"),
        ("rules: [{ approvals: -1 }]", "expected a whole number"),
        ("rules: [{ automerge: yes }]", "expected `true` or `false`"),
        ("rules: [{ approvers: [] }]", "names nobody"),
        ("rules: [{ appliers: 'ada, bob' }]", "neither a user nor a team"),
        ("rules: [{ stacks: [a] }, { removed: delete }]", "this rule sets nothing"),
        ("rules: [{ stacks: [], removed: delete }]", "`stacks` is empty"),
        ("rules: [{ stacks: ['a['], apply: manual }]", "not a valid glob"),
        ("rules: [{ targets: prod, apply: manual }]", "unknown target `prod`"),
    ];
    each_is_refused(&[], &cases, |case| format!("stacks: {{}}\n{case}"));
}

#[test]
fn bad_entries_are_named() {
    let lfs = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
    let files = [
        ("t/a.yaml", ""),
        ("t/a.json", ""),
        ("out", "-> ../x"),
        ("loop", "-> loop"),
        ("sub", "submodule"),
        ("lfs", lfs),
        ("self/again", "-> ."),
    ];
    let cases = [
        ("ecs: {}", "unknown key `ecs` in a stack"),
        ("kit: {}, depend_on: [net]", "Did you mean `depends_on`?"),
        ("kit: {}, depends_on: [nett]", "unknown stack `nett`. Did you mean `net`?"),
        ("kit: {}, depends_on: [x*]", "unknown stack `x*`"),
        ("kit: {}, depends_on: [net@prod]", "unknown target `prod`"),
        ("kit: {}, depends_on: [a]", "cycle: a -> a"),
        ("kit: {}, for_each: t/*", "both give the key `a`"),
        ("kit: {}, for_each: ../*", "leaves the repository"),
        ("kit: {}, watch: [gone.txt]", "`gone.txt` is not in the repository"),
        ("kit: {}, watch: [self]", "loop"),
        ("kit: {}, wait_for: { checks: [] }", "names no check"),
        ("kit: {}, wait_for: { checks: stackhook/apply }", "would never end"),
        ("kit: {}, wait_for: { checks: b, timeout: 30 }", "like `90s`"),
        ("kit: { name: net }", "`a` and `net` have one physical name, `net`"),
        ("kit: { name: '${{ commit.sha }}' }", "must be known before"),
        ("kit: { name: '${{ stacks.a.name }}' }", "cycle: a -> a"),
        ("kit: { v: !Ref X }", "the tag `!Ref`"),
        (
            "kit: { v: '${{ stacks.net.outputs.VpcID }}' }",
            "has no output `VpcID`. Did you mean `VpcId`? It declares `Cidr`, `VpcId`.",
        ),
        ("kit: { v: '${{ stacks.net.VpcId }}' }", "Write `stacks.NAME.outputs.KEY`"),
        ("kit: { v: '${{ stack.net.name }}' }", "Did you mean `stacks`?"),
        ("kit: { v: '${{ each.key }}' }", "Only a stack with `for_each`"),
        ("kit: { v: '${{ target.vars.size }}' }", "has no var `size`"),
        ("kit: { v: '${{ secrets.TOKEN }}' }", "Write `secrets.ssm.PATH`"),
        ("kit: { v: '${{ commit.sha }' }", "not closed"),
        ("kit: { '${{ commit.sha }}': v }", "a key cannot have references"),
        ("kit: { file: ../x }", "leaves the repository"),
        ("kit: { file: /etc/x }", "leaves the repository"),
        ("kit: { file: 't\\a.yaml' }", "with `/` between folders"),
        ("kit: { file: T/a.yaml }", "Did you mean `t/a.yaml`?"),
        ("kit: { file: t }", "is a folder"),
        ("kit: { file: out }", "`out` is a symbolic link out of the repository"),
        ("kit: { file: loop }", "form a loop"),
        ("kit: { file: sub/x }", "`sub` is a submodule"),
        ("kit: { file: lfs }", "`lfs` is a Git LFS pointer"),
    ];
    each_is_refused(&files, &cases, |case| {
        format!("stacks:\n  net: {{ kit: {{ outputs: [VpcId, Cidr] }} }}\n  a: {{ {case} }}")
    });
}

#[test]
fn dependencies_between_targets_must_be_able_to_end() {
    let cases = [
        ("a: { kit: {} }", "does not say which targets"),
        ("a: { targets: dev, depends_on: b, kit: {} }", "does not go to the target `dev`"),
        ("a: { targets: side, depends_on: b@prod, kit: {} }", "follows another branch"),
        (
            "a: { targets: dev, depends_on: b@prod, kit: {} }",
            "cycle: a@dev -> b@prod -> (after) -> a@dev",
        ),
        ("a: { targets: [dev, prod], kit: {} }", "Put `${{ target.name }}` in its `name`."),
    ];
    let targets = "dev: {}, prod: { branch: main, after: dev }, side: { branch: x }";
    each_is_refused(&[], &cases, |case| {
        format!("targets: {{ {targets} }}\nstacks:\n  b: {{ targets: prod, kit: {{}} }}\n  {case}")
    });
}

#[test]
fn all_faults_are_told_at_once_and_each_once() {
    let config = "include: [more.yaml]
stacks:
  a: { depends_on: b, kit: { file: gone } }
  b: { kit: { v: '${{ stacks.c.outputs.X }}' } }
  c: { watchh: [], depends_on: a, kit: {} }
  t: { for_each: t/*, kit: { v: '${{ each.ky }}' } }";
    let mut files = repository(config, &[("more.yaml", "stacks: { c: { kit: {} } }\nrules: []")]);
    files.extend((0..500).map(|n| (format!("t/{n}"), String::new())));
    insta::assert_snapshot!(problems(Bench::new().resolve(&files)), @r"
    more.yaml:1:11: the stack `c` is defined twice. It is also at stackhook.yaml:6.
    more.yaml:2:1: an included file cannot have `rules`. Move it to the root `stackhook.yaml`.
    stackhook.yaml:4:20: stacks depend on each other in a cycle: a -> b -> c -> a. Take out one of these references, imports or `depends_on`.
    stackhook.yaml:4:36: `gone` is not in the repository. Paths are relative to the file that has them, and files that Git ignores do not count.
    stackhook.yaml:6:8: unknown key `watchh` in a stack. Did you mean `watch`?
    stackhook.yaml:7:33: unknown reference `each.ky` (in `t/0` and others). Write `each.key` or `each.path`.
    ");
}

#[test]
fn many_faults_of_one_kind_are_cut_short() {
    let mut files =
        repository("stacks: { t: { for_each: t/*, kit: { file: 'p/${{ each.key }}' } } }", &[]);
    files.extend((0..500).map(|n| (format!("t/{n}"), String::new())));
    let told = problems(Bench::new().resolve(&files));
    assert_eq!(told.lines().count(), 5);
    assert!(told.ends_with("At least 20 more are not shown."), "{told}");
}

#[test]
fn limits_are_refused_by_name() {
    let with = |count: usize, config| {
        let mut files = repository(config, &[]);
        files.extend((0..count).map(|n| (format!("t/{n}"), String::new())));
        Bench::new().resolve(&files)
    };
    let one = "stacks: { a: { for_each: t/*, kit: {} } }";
    assert_eq!(with(MAX_INSTANCES, one).unwrap().instances().len(), MAX_INSTANCES);
    assert!(problems(with(MAX_INSTANCES + 1, one)).contains("limit of 20,000"));

    let each_on_all =
        "stacks: { a: { for_each: t/*, kit: {} }, b: { for_each: t/*, depends_on: a, kit: {} } }";
    assert!(problems(with(1001, each_on_all)).contains("limit of 1,000,000"));

    let repeated =
        format!("stacks: {{ a: {{ kit: {{ v: '{}' }} }} }}", "${{ file.big }}".repeat(1000));
    assert!(refusal(&repeated, &[("big", &"x".repeat(1 << 20))]).contains("limit of 10 MB"));
    assert!(refusal(&"#".repeat(1 << 20), &[]).contains("limit of 1 MB"));
}
