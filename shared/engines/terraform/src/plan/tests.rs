//! The documents have the shapes that OpenTofu 1.11 prints.

use serde_json::json;
use stackhook_domain::drift::Change;
use stackhook_domain::plan::{self, Data, Difference};

use super::*;

fn document(mut content: Value) -> Document {
    content["format_version"] = "1.2".into();
    Document::read(content.to_string().as_bytes()).unwrap()
}

fn resource(address: &str, change: Value) -> Value {
    let kind = address.split('.').next();
    json!({"address": address, "type": kind, "mode": "managed", "change": change})
}

fn lines(differences: &[Difference]) -> Vec<String> {
    let line =
        |it: &Difference| format!("{} {:?} {:?} {}", it.path, it.before, it.after, it.replaces);
    differences.iter().map(line).collect()
}

#[test]
fn each_kind_of_change_has_its_verb() {
    let change =
        |steps: &[&str]| json!({"actions": steps, "before": {"id": "1"}, "after": {"id": "1"}});
    let mut moved = resource("aws_sqs_queue.moved", change(&["no-op"]));
    moved["previous_address"] = "aws_sqs_queue.old".into();
    let mut imported = resource("aws_sqs_queue.found", change(&["no-op"]));
    imported["change"]["importing"] = json!({"id": "1"});
    let mut read = resource("aws_ami.latest", change(&["read"]));
    read["mode"] = "data".into();
    let changes = [
        resource("aws_sqs_queue.same", change(&["no-op"])),
        resource("aws_s3_bucket.gone", change(&["delete"])),
        resource("aws_s3_bucket.left", change(&["forget"])),
        resource("aws_iam_role.new", change(&["create", "delete"])),
        moved,
        imported,
        read,
    ];
    let plan = document(json!({"resource_changes": changes})).plan(false);
    let found: Vec<_> = plan.actions.iter().map(|it| (it.verb, it.data, it.security)).collect();
    let expected = [
        (Verb::Delete, Some(Data::Lost), false),
        (Verb::Delete, Some(Data::Retained), false),
        (Verb::Replace, None, true),
        (Verb::Update, None, false),
        (Verb::Import, None, false),
    ];
    assert_eq!((plan.effect, found.as_slice()), (Effect::Update, &expected[..]));
}

#[test]
fn a_replacement_names_its_cause_and_hides_its_secrets() {
    let change = json!({
        "actions": ["delete", "create"],
        "before": {"id": "1", "net": [{"zone": "a"}], "password": "old", "skip_final_snapshot": false},
        "after": {"net": [{}], "password": "new", "skip_final_snapshot": false},
        "after_unknown": {"id": true, "net": [{"zone": true}]},
        "before_sensitive": {"password": true},
        "after_sensitive": {"password": true},
        "replace_paths": [["net", 0, "zone"]],
    });
    let changes = [resource("aws_db_instance.main", change)];
    let plan = document(json!({"resource_changes": changes})).plan(false);
    assert_eq!(plan.actions[0].data, Some(Data::Snapshot));
    let expected = [r#"net.0.zone Text("a") Unknown true"#, "password Hidden Hidden false"];
    assert_eq!(lines(&plan.actions[0].differences), expected);
}

#[test]
fn outputs_alone_are_a_change_and_an_empty_state_needs_no_deletion() {
    let outputs = json!({
        "a": {"actions": ["create"], "before": null, "after": ["x"]},
        "b": {"actions": ["update"], "before": "p", "after": "q", "after_sensitive": true},
        "c": {"actions": ["no-op"], "before": 1, "after": 1},
    });
    let plan = document(json!({"output_changes": outputs})).plan(false);
    assert!(plan.changes());
    assert_eq!(
        lines(&plan.outputs),
        [r#"a Absent Text("[\"x\"]") false"#, "b Hidden Hidden false"]
    );
    let first = json!({
        "output_changes": {"a": {"actions": ["create"], "before": null, "after": 1}},
        "prior_state": {"values": {"outputs": {"a": {"value": 1}}}},
    });
    assert_eq!(document(first).plan(false).effect, Effect::Create);
    assert_eq!(document(json!({})).plan(true).effect, Effect::Nothing);
    assert!(Document::read(br#"{"format_version": "2.0"}"#).is_err());
}

#[test]
fn marked_values_are_found_wherever_they_stand_but_a_resource_s_address_is_no_secret() {
    let state = |values: Value, marks: Value| json!({"values": values, "sensitive_values": marks});
    let resources = [
        state(
            json!({"result": "generated", "short": "abc"}),
            json!({"result": true, "short": true}),
        ),
        state(json!({"value": "https://queue"}), json!({"value": true})),
        state(json!({"url": "https://queue", "name": "variable-1"}), json!({})),
    ];
    let document = document(json!({
        "variables": {"password": {"value": "variable-1"}, "size": {"value": "public"}},
        "configuration": {"root_module": {"variables": {"password": {"sensitive": true}, "size": {}}}},
        "prior_state": {"values": {
            "outputs": {"key": {"sensitive": true, "value": {"a": ["in-output"]}}},
            "root_module": {"child_modules": [{"resources": resources}]},
        }},
    }));
    assert_eq!(Vec::from_iter(document.secrets()), ["generated", "in-output", "variable-1"]);
    let masked = document.into_masked();
    assert_eq!(
        masked["variables"],
        json!({"password": {"value": "****"}, "size": {"value": "public"}})
    );
    assert!(!["generated", "abc", "in-output"].iter().any(|it| masked.to_string().contains(it)));
}

#[test]
fn drift_is_what_changed_outside_and_would_be_put_back() {
    let update = json!({"actions": ["update"], "before": {"size": 7}, "after": {"size": 5}});
    let create = json!({"actions": ["create"], "before": null, "after": {"size": 5}});
    let outside = ["a.edited", "a.deleted", "a.noise"].map(|name| json!({"address": name}));
    let changes = [
        resource("a.edited", update.clone()),
        resource("a.deleted", create),
        resource("a.clock", update),
    ];
    let drift = document(json!({"resource_drift": outside, "resource_changes": changes})).drift();
    let [edited, deleted] = &drift.resources[..] else { panic!("{drift:?}") };
    let Change::Modified(properties) = &edited.change else { panic!("{edited:?}") };
    let [five, seven] = ["5", "7"].map(|size| plan::Value::Text(size.into()));
    assert_eq!((&properties[0].expected, &properties[0].actual), (&five, &seven));
    assert_eq!(deleted.change, Change::Deleted);
}

#[test]
fn what_uses_an_unsettled_variable_may_change_and_so_may_every_output() {
    let expressions = json!({"vpc": {"references": ["var.vpc"]}, "size": {"constant_value": 1}});
    let resource =
        json!({"address": "a.b", "type": "a", "mode": "managed", "expressions": expressions});
    let document = document(json!({"configuration": {"root_module": {"resources": [resource]}}}));
    let settings = Settings { outputs: ["id".to_owned()].into(), ..Settings::default() };
    let mut plan = document.plan(false);
    document.mark_uncertain(&mut plan, &["vpc".to_owned()], &settings);
    assert_eq!(lines(&plan.actions[0].differences), ["vpc Unknown Unknown false"]);
    assert!(plan.effect == Effect::Update && plan.may_change_output("id"));
}
