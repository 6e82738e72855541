use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::{any_json, json, seeded};
use crate::policy::{Fault, Mode, Rule, rules};

const ROLE: &str = "{apiVersion: v1, kind: Role, metadata: {name: a, labels: {x: one}}, \
                    rules: [{name: r, verbs: [get, list]}, {verbs: [watch]}]}";

fn configuration(template: &Json) -> Json {
    json!({
        "apiVersion": "policy.open-cluster-management.io/v1", "kind": "ConfigurationPolicy",
        "metadata": {"name": "p"},
        "spec": {"remediationAction": "enforce", "object-templates": [template]},
    })
}

fn rule(demand: &str, definition: &Json) -> Rule {
    let template = json!({"complianceType": demand, "objectDefinition": definition});
    rules(&configuration(&template), None).unwrap().remove(0)
}

/// The verdict on `ROLE`.
fn verdict(demand: &str, fields: &str) -> String {
    let rule = rule(demand, &json(&format!("{{apiVersion: v1, kind: Role, {fields}}}")));
    let words = |it: &crate::policy::Violation| {
        let text = it.to_string().replace("The policy `p` is violated: Role ", "");
        format!("{text}{}", if it.repairs { " Repaired." } else { "" })
    };
    rule.judge("", &[json(ROLE)]).iter().map(words).collect()
}

#[test]
fn each_compliance_type_has_its_meaning() {
    let all = "rules: [{verbs: [watch]}, {name: r, verbs: [list, get]}]";
    for (demand, fields, wanted) in [
        ("musthave", "metadata: {name: a}, rules: [{verbs: [list]}]", ""),
        (
            "MustHave",
            "metadata: {name: a}, rules: [{name: r, verbs: [put]}]",
            "`a` differs in `rules.0.verbs`. Repaired.",
        ),
        (
            "musthave",
            "metadata: {name: a, labels: {flag: ''}}",
            "`a` differs in `metadata.labels.flag`. Repaired.",
        ),
        ("musthave", "metadata: {name: a}, status: {phase: Up}", "`a` differs in `status`."),
        ("musthave", "rules: [{name: r}]", ""),
        ("musthave", "rules: [{name: s}]", "`*` is missing."),
        ("mustonlyhave", &format!("metadata: {{name: a}}, {all}"), ""),
        (
            "mustonlyhave",
            &format!("metadata: {{name: a, labels: {{}}}}, {all}"),
            "`a` differs in `metadata.labels.x`. Repaired.",
        ),
        (
            "mustonlyhave",
            "metadata: {name: a}, rules: [{verbs: [watch]}]",
            "`a` differs in `rules`. Repaired.",
        ),
        ("mustnothave", "metadata: {name: a}, rules: [{name: s}]", "`a` must not exist. Repaired."),
        ("mustnothave", "rules: [{name: r}]", "`a` must not exist."),
        ("mustnothave", "rules: [{name: s}]", ""),
    ] {
        assert_eq!(verdict(demand, fields), wanted, "{demand} {fields}");
    }
}

#[test]
fn the_entry_overrides_the_policy_which_overrides_its_templates() {
    let inner =
        configuration(&json!({"complianceType": "musthave", "objectDefinition": json(ROLE)}));
    let mut policy = json!({
        "apiVersion": "policy.open-cluster-management.io/v1", "kind": "Policy",
        "spec": {"policy-templates": [{"objectDefinition": inner}]},
    });
    let mode = |policy: &Json, mode| rules(policy, mode).unwrap().first().map(|rule| rule.mode);
    assert_eq!(mode(&policy, None), Some(Mode::Enforce));
    policy["spec"]["remediationAction"] = "Inform".into();
    assert_eq!(mode(&policy, None), Some(Mode::Inform));
    assert_eq!(mode(&policy, Some(Mode::Enforce)), Some(Mode::Enforce));
    policy["spec"]["disabled"] = true.into();
    assert_eq!(mode(&policy, Some(Mode::Enforce)), None);
}

#[test]
fn namespaces_are_chosen_by_name_and_label() {
    let chosen = |selector: &str| {
        let mut policy =
            configuration(&json!({"complianceType": "musthave", "objectDefinition": json(ROLE)}));
        policy["spec"]["namespaceSelector"] = json(selector);
        let rule = rules(&policy, None).unwrap().remove(0);
        let all = [
            ("kube-a", json!({})),
            ("app", json!({"env": "prod"})),
            ("dev", json!({"env": "dev"})),
        ];
        let holds = |(name, labels): &&(&str, Json)| {
            rule.holds_in(&json!({"metadata": {"name": name, "labels": labels}}))
        };
        all.iter().filter(holds).map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(chosen("{exclude: [dev]}"), "");
    assert_eq!(chosen("{include: ['*'], exclude: ['kube-*']}"), "app dev");
    assert_eq!(chosen("{matchLabels: {env: prod}}"), "app");
    assert_eq!(
        chosen("{matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}"),
        "kube-a dev"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn one_repair_is_enough(wanted in any_json(), live in any_json(), only: bool) {
        let with = |spec| json!({"apiVersion": "v1", "kind": "K", "metadata": {"name": "a"}, "spec": spec});
        let rule = rule(if only { "mustonlyhave" } else { "musthave" }, &with(wanted));
        for violation in rule.judge("", &[with(live)]) {
            let Fault::Differs { mended, .. } = violation.fault else { panic!("{violation}") };
            prop_assert_eq!(rule.judge("", &[mended]), []);
        }
    }
}
