//! Samples of what this engine has stored. Later versions must read them: add, and never edit.
//! The spec's sample is with the model's tests.

use serde_json::{Value, json};

use super::state::State;
use crate::decide::memo::Memo;

const DIGEST: &str = "0123456789abcdef0123456789abcdef";

fn memo() -> Value {
    json!({
        "version": 1, "outside": [[{ "secret": { "name": "db", "field": "password" } }, "v1"]],
        "no_echo": { "Password": DIGEST }, "policy": DIGEST, "updated": 1000, "role": "arn",
    })
}

#[test]
fn the_memo_is_read_unless_it_is_newer() {
    let mut stored = memo();
    assert_eq!(json!(Memo::read(&stored)), stored);
    stored["version"] = json!(2);
    assert_eq!(Memo::read(&stored), None);
}

#[test]
fn what_a_stack_has_inherited_is_read() {
    let mut stored = memo();
    let upload = json!({ "name": "code.zip", "bucket": "sam", "key": DIGEST });
    stored["inherited"] =
        json!({ "marked": ["Api"], "uploads": { "Resources.Api.Properties.CodeUri": upload } });
    assert_eq!(json!(Memo::read(&stored)), stored);
}

#[test]
fn what_was_stored_before_a_field_was_added_is_read() {
    let memo =
        json!({ "version": 1, "outside": [], "no_echo": {}, "policy": null, "updated": 1000 });
    assert_eq!(Memo::read(&memo).map(|memo| memo.role), Some(None));
    let finish =
        json!({ "memo": memo, "secret_outputs": { "fed": [], "near": [] }, "sets_policy": false });
    let stack = json!({ "id": "arn", "status": "CREATE_COMPLETE", "updated": null });
    let state = json!({ "in_place": { "round": 0, "stack": stack, "finish": finish } });
    assert!(State::read(&json!({ "version": 1, "state": state })).is_some());
}

#[test]
fn each_state_is_read_unless_it_is_newer() {
    let draft =
        json!({ "round": 1, "place": "scratch", "proposed": true, "agreed": true, "sealed": true });
    let mut creating = draft.clone();
    creating["creates"] = json!(true);
    let stack = json!({ "id": "arn", "status": "UPDATE_COMPLETE", "updated": 1000 });
    let finish = json!({
        "memo": memo(), "secret_outputs": { "fed": ["A"], "near": ["B"] }, "sets_policy": true,
        "unquotable": { "only": ["Database"] },
    });
    let task = |aim: Value| json!({ "round": 1, "before": stack, "aim": aim });
    let deploy = task(json!({ "deploy": finish }));
    let pending = json!({ "id": "arn", "prefix": "Net/", "secret": ["Key"], "detection": "id" });
    let found = json!({ "resources": [], "unchecked": ["Queue"] });
    for state in [
        json!({ "drafting": draft }),
        json!({ "drafting": creating }),
        json!("shown"),
        json!({ "in_place": { "round": 1, "stack": stack, "finish": finish } }),
        json!("absent"),
        json!({ "ready": task(json!("remove")) }),
        json!({ "ready": task(json!("clear")) }),
        json!({ "ready": task(json!("unstick")) }),
        json!({ "following": { "task": deploy, "began": 1000, "looks": 1, "interrupted": "timeout" } }),
        json!({ "scanning": { "found": found, "pending": [pending] } }),
    ] {
        let stored = json!({ "version": 1, "state": state });
        assert_eq!(State::read(&stored).map(|it| it.stored()), Some(stored));
        assert_eq!(State::read(&json!({ "version": 2, "state": state })), None);
    }
}
