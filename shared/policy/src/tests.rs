use serde_json::json;

use super::*;

fn modules(texts: &[&str]) -> Modules {
    texts
        .iter()
        .enumerate()
        .map(|(at, text)| (format!("policy/{at}.rego"), (*text).to_owned()))
        .collect()
}

fn evaluate(texts: &[&str], input: &Value) -> Result<Findings, String> {
    Rego::default().evaluate(&modules(texts), input)
}

#[test]
fn conftests_names_results_and_both_syntaxes_are_understood() {
    let new = r#"package main
import data.lib
deny contains msg if { lib.big(input.size); msg := "big" }
violation_owner contains {"msg": "no owner"} if not input.owner
warn contains "old" if input.age > 1
deny_nothing contains "never" if startswith(input.size, "x")
denying contains "not a rule of ours" if true
"#;
    let old = "package legacy\ndeny[msg] { input.size > 1; msg := \"v0\" }";
    let library = "package lib\nbig(size) if size > 1\ndeny_all(x) if x";
    let found = evaluate(&[new, old, library], &json!({ "size": 2, "age": 2 })).unwrap();
    assert_eq!(found.denials, ["v0", "big", "no owner"]);
    assert_eq!(found.warnings, ["old"]);
    let clean = evaluate(&[new, old, library], &json!({ "size": 1, "owner": "ada" }));
    assert_eq!(clean, Ok(Findings::default()));
}

#[test]
fn an_exception_waives_only_the_rules_that_it_names() {
    let policy = r#"package main
deny contains "bare" if true
deny_root contains "root" if true
exception contains ["root"] if input.trusted
"#;
    assert_eq!(evaluate(&[policy], &json!({ "trusted": true })).unwrap().denials, ["bare"]);
    assert_eq!(evaluate(&[policy], &json!({})).unwrap().denials, ["bare", "root"]);
}

#[test]
fn brackets_that_would_never_be_parsed_are_refused_with_their_line() {
    let nested = |depth: usize, open: &str, close: &str| {
        let value = format!("{}1{}", open.repeat(depth), close.repeat(depth));
        evaluate(&[&format!("package main\ndeny if input.a == {value}")], &json!({}))
    };
    for (open, close) in [("[", "]"), ("{", "}"), (r#"{"a": "#, "}"), ("[count(", ")]")] {
        let cause = nested(30, open, close).unwrap_err();
        assert!(cause.starts_with("policy/0.rego:2: brackets nest too deeply"), "{cause}");
        assert_eq!(nested(6, open, close), Ok(Findings::default()));
    }
    assert_eq!(nested(20, r#"["[[", "#, "]"), Ok(Findings::default()));
}

#[test]
fn a_policy_never_passes_by_failing() {
    let cause = |text| evaluate(&[text], &json!({})).unwrap_err();
    assert!(cause("package main\ndeny contains msg if {").contains("policy/0.rego"));
    assert_eq!(cause("package main\ndeny := é"), "policy/0.rego:2:9: invalid character");
    assert!(cause("package main\nallow := true").contains("no `deny`"));
    assert!(
        cause("package main\ndeny contains 1 if no_such_function(1)").contains("no_such_function")
    );
    assert_eq!(evaluate(&["package main\ndeny if true"], &json!({})).unwrap().denials.len(), 1);

    let endless = "package main\nn := numbers.range(1, 1000)\n\
        deny contains 1 if { some a in n; some b in n; some c in n; a + b + c < 0 }";
    let hasty = Rego { time_limit: Duration::from_millis(50) };
    assert!(
        hasty.evaluate(&modules(&[endless]), &json!({})).unwrap_err().contains("past its limit")
    );
}

#[test]
fn a_policys_own_tests_are_run() {
    let policy = "package main\ndeny contains \"x\" if input.bad";
    let tests = "package main\ntest_bad if count(deny) == 1 with input as {\"bad\": true}\n\
        test_wrong if count(deny) == 1 with input as {}";
    let outcomes = Rego::default().test(&modules(&[policy, tests])).unwrap();
    let passed: Vec<_> =
        outcomes.iter().map(|(name, cause)| (name.as_str(), cause.is_none())).collect();
    assert_eq!(passed, [("test_bad", true), ("test_wrong", false)]);
}

#[test]
fn a_function_that_leads_back_to_itself_does_not_compile() {
    let policy = "package main\nimport data.lib\ndeny contains 1 if f(1)\nf(x) if lib.g(x)";
    let check = |library: &str| Rego::default().check(&modules(&[policy, library]));
    assert_eq!(check("package lib\ng(x) if f(x)\nf(x) if x > 0\nf(x) if x < 0"), Ok(()));
    for library in ["package lib\ng(x) if g(x) == \"a\"", "package lib\ng(x) if data.main.f(x)"] {
        assert!(check(library).unwrap_err().contains("data.lib.g leads to recursion"));
    }
}

#[test]
fn no_format_of_its_message_loses_a_denial() {
    for (arguments, expected) in [
        (r#""%q is 100%%", ["a"]"#, r#""a" is 100%"#),
        (r#""%s and %s", ["a"]"#, "a and %!s(MISSING)"),
        (r#""%s", ["a", 1]"#, "a%!(EXTRA 1)"),
        (r#""%+v %v", [{"a": [1, "b"]}, {true}]"#, r#"{"a": [1, "b"]} {true}"#),
        (r#""%03d %.2f %-2s|%x %", [7, 1.5, "a", 255]"#, "007 1.50 a |ff %!(NOVERB)"),
    ] {
        let policy = format!("package main\ndeny contains msg if msg := sprintf({arguments})");
        assert_eq!(evaluate(&[policy.as_str()], &json!({})).unwrap().denials, [expected]);
    }
}

#[test]
fn a_boolean_rule_denies_when_it_is_true_and_only_then() {
    for rules in [
        "deny if input.bad",
        "deny := input.bad",
        "default deny := false\ndeny if input.bad",
        "default deny := true\ndeny := false if not input.bad",
        "deny[name] := bad if { some name, bad in input }",
        "deny[\"public\"] if input.bad",
        "deny.public if input.bad",
    ] {
        let policy = format!("package main\n{rules}");
        for bad in [false, true] {
            let found = evaluate(&[policy.as_str()], &json!({ "bad": bad }));
            assert_eq!(found.map(|it| it.denials.len()), Ok(usize::from(bad)), "{rules}");
        }
    }
}

#[test]
fn a_rule_that_has_only_its_default_counts() {
    let denials = |text| evaluate(&[text], &json!({})).unwrap().denials;
    assert_eq!(
        denials("package main\ndefault deny := true\nwarn if true"),
        ["the rule deny holds"]
    );
    assert!(denials("package main\ndefault deny := false").is_empty());
}
