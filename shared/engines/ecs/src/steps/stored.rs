//! Samples of what this engine has stored. Later versions must read them: add, and never edit.

use serde_json::{Value, json};

use super::state::State;
use crate::decide::memo::Memo;
use crate::model::Spec;

const DIGEST: &str = "0123456789abcdef0123456789abcdef";

fn memo() -> Value {
    json!({
        "version": 1, "cluster": "main", "outputs": { "TaskDefinitionArn": "api:2" },
        "task": DIGEST, "release": DIGEST, "count": 2, "task_tags": ["a"], "service_tags": ["b"],
        "monitoring": { "metricConfigurations": [] }, "namespace": "local",
        "outside": [[{ "parameter": "/tag" }, "1"]], "secrets": { "api.KEY": "3@1700000000" },
    })
}

#[test]
fn the_spec_is_read_unless_it_is_newer() {
    let text = json!([{ "text": "api:" }, { "reference": "commit_sha" }]);
    let image = json!({ "late": { "text": text, "kind": "text", "at": "task.json:4" } });
    let task =
        json!({ "map": { "containerDefinitions": { "list": [{ "map": { "image": image } }] } } });
    let timeout = json!({ "secs": 1800, "nanos": 0 });
    let mut stored = json!({
        "version": 1, "declared_at": "stackhook.yaml:5", "cluster": { "fixed": "main" },
        "service": "api", "task": { "path": "task.json", "document": task },
        "settings": { "path": "service.json", "document": { "map": {} } },
        "before_deploy": { "container": { "map": {} }, "timeout": timeout },
        "timeout": timeout, "log_lines": 20, "is_copy": false,
    });
    assert_eq!(Spec::decode(&stored).unwrap().encode(), stored);
    stored["version"] = json!(2);
    assert!(Spec::decode(&stored).is_err());
}

#[test]
fn the_memo_is_read_unless_it_is_newer() {
    let mut stored = memo();
    assert_eq!(json!(Memo::read(&stored).unwrap()), stored);
    stored["version"] = json!(2);
    assert!(Memo::read(&stored).is_err());
}

#[test]
fn each_state_is_read_unless_it_is_newer() {
    let order = json!({
        "creates": false, "force": true, "count": 2, "run": { "launchType": "FARGATE" },
        "settings": { "desiredCount": 2 }, "memo": memo(), "log": ["a line"],
    });
    let update = json!({
        "fields": { "taskDefinition": "api:2" }, "undo": { "taskDefinition": "api:1" },
        "tag": [{ "key": "b", "value": "c" }], "untag": ["d"],
    });
    let attempt = json!({
        "order": order, "update": update, "previous": "api:1", "earlier": ["ecs-svc/1"], "since": 1000,
    });
    let watch = json!({ "attempt": attempt, "id": "ecs-svc/2" });
    let retreat = json!({
        "watch": watch, "cause": "why", "evidence": ["a line"], "must_turn": true, "since": 2000,
    });
    for state in [
        json!("surveying"),
        json!({ "planned": DIGEST }),
        json!({ "preparing": { "order": order, "task": "arn", "since": 1000 } }),
        json!({ "cleared": order }),
        json!({ "starting": attempt }),
        json!({ "following": watch }),
        json!({ "retreating": retreat }),
        json!({ "removing": "main" }),
    ] {
        let stored = json!({ "version": 1, "state": state });
        assert_eq!(State::read(&stored).map(|it| it.stored()), Some(stored));
        assert!(State::read(&json!({ "version": 2, "state": state })).is_none());
    }
}
