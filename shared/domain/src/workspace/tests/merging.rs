//! Requests, as they would merge.

use super::*;

const A: &str = "  a: { kit: { file: a.yaml } }\n";
const B: &str = "  b: { kit: { v: 1 } }\n";
const NEW_B: &str = "  b: { kit: { v: 2 } }\n";
const OTHER_B: &str = "  b: { kit: { v: 3 } }\n";
const C: &str = "  c: { kit: {} }\n";

fn side(entries: &[&str], a: &str) -> Listing {
    repository(&format!("stacks:\n{}", entries.concat()), &[("a.yaml", a)])
}

pub(super) fn merged(
    base: &Listing,
    head: &Listing,
    tip: &Listing,
) -> Result<Workspace, Unresolved> {
    let mut bench = Bench::new();
    let [base, head, tip] = [base, head, tip].map(|files| bench.tree(files));
    bench.run(|resolver| resolver.as_merged(&base, &head, &tip))
}

pub(super) fn behind(workspace: &Workspace) -> Vec<String> {
    let of = |i: &Instance| {
        Vec::from_iter(i.behind.iter().map(|input| format!("{}: {input}", i.id.label())))
    };
    workspace.instances().iter().flat_map(of).collect()
}

#[test]
fn each_input_comes_from_the_side_that_changed_it() {
    let workspace =
        merged(&side(&[A, B], "1"), &side(&[A, NEW_B], "1"), &side(&[C, A, B], "2")).unwrap();
    assert_eq!(labels(&workspace), ["a", "b", "c"]);
    assert_eq!(instance(&workspace, "a").spec["file"], "2");
    assert_eq!(instance(&workspace, "b").spec["v"], "2");
    assert!(behind(&workspace).is_empty());
}

#[test]
fn what_both_changed_is_the_heads_and_behind() {
    let workspace =
        merged(&side(&[A, B, C], "1"), &side(&[A, NEW_B, C], "2"), &side(&[A, OTHER_B, C], "3"))
            .unwrap();
    assert_eq!(behind(&workspace), ["a: a.yaml", "b: stacks.b"]);
    assert_eq!(instance(&workspace, "b").spec["v"], "2");
}

#[test]
fn merged_work_is_never_shown_as_removed() {
    let workspace =
        merged(&side(&[A, B, C], "1"), &side(&[A], "1"), &side(&[A, NEW_B, C], "1")).unwrap();
    assert_eq!(labels(&workspace), ["a", "b"]);
    assert_eq!(behind(&workspace), ["b: stacks.b"]);
}

#[test]
fn the_base_and_the_tip_need_no_valid_config() {
    let (none, broken) = (Listing::new(), repository("stacks: [", &[]));
    let head = side(&[B], "1");
    for old in [&none, &broken] {
        let workspace = merged(old, &head, old).unwrap();
        assert_eq!((labels(&workspace), behind(&workspace).len()), (vec!["b"], 0));
    }
    assert_eq!(labels(&merged(&none, &head, &side(&[C], "1")).unwrap()), ["b", "c"]);
    assert_eq!(behind(&merged(&broken, &head, &side(&[C], "1")).unwrap()), ["b: stackhook.yaml"]);
    assert_eq!(behind(&merged(&side(&[C], "1"), &head, &broken).unwrap()), ["b: stackhook.yaml"]);
}

#[test]
fn a_fault_that_is_not_the_requests_own_says_so() {
    let base = side(&[B, C], "1");
    let uses_b = side(&[B, "  c: { depends_on: b, kit: {} }\n"], "1");
    let told = problems(merged(&base, &uses_b, &side(&[C], "1")));
    assert!(told.contains("this branch is behind") && told.contains("unknown stack `b`"), "{told}");

    let told =
        problems(merged(&base, &side(&[B, C], "2"), &repository("stacks:", &[("a.yaml", "1")])));
    assert!(told.contains("the base branch is not"), "{told}");

    let own_fault = side(&[B, "  c: { depends_on: x, kit: {} }\n"], "1");
    assert!(!problems(merged(&base, &own_fault, &side(&[NEW_B, C], "1"))).contains("branch"));
}

#[test]
fn targets_includes_and_rules_merge_too() {
    let files = [
        ("x.yaml", "stacks: { x: { kit: {} } }"),
        ("y.yaml", "stacks: { y: { kit: {} } }"),
        ("z.yaml", "stacks: { z: { kit: {} } }"),
    ];
    let with = |include, size, rules| {
        repository(
            &format!(
                "include: {include}\ntargets: {{ default: {{ vars: {{ size: {size} }} }} }}\nrules: {rules}"
            ),
            &files,
        )
    };
    let base = with("[x.yaml]", 1, "[]");
    let head = with("[x.yaml, y.yaml]", 1, "[{ stacks: y, approvals: 1 }]");
    let workspace = merged(&base, &head, &with("[z.yaml]", 2, "[]")).unwrap();
    assert_eq!(labels(&workspace), ["y", "z"]);
    assert_eq!((instance(&workspace, "y").rules.approvals, behind(&workspace).len()), (Some(1), 0));

    let workspace =
        merged(&base, &head, &with("[x.yaml]", 1, "[{ stacks: y, approvals: 2 }]")).unwrap();
    assert_eq!(behind(&workspace), ["y: stackhook.yaml"]);
    let workspace = merged(&base, &with("[x.yaml]", 2, "[]"), &with("[x.yaml]", 3, "[]")).unwrap();
    assert_eq!(behind(&workspace), ["x: targets.default"]);
}

#[test]
fn a_file_against_a_folder_is_behind() {
    let with = |path| {
        repository("stacks: { a: { watch: src, kit: {} } }", &[("src/keep", ""), (path, "")])
    };
    assert_eq!(
        behind(&merged(&with("x"), &with("src/x"), &with("src/x/y")).unwrap()),
        ["a: src/x"]
    );
    assert_eq!(
        behind(&merged(&with("x"), &with("src/x/y"), &with("src/x")).unwrap()),
        ["a: src/x/y"]
    );
}
