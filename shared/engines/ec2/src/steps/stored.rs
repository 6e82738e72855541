//! Samples of what this engine has stored. Later versions must read them: add, and never edit.

use serde_json::{Value, json};

use super::state::State;
use crate::model::spec::Spec;

fn releases() -> [Value; 2] {
    let folder = json!({ "folder": { "path": "web", "like": "s3://b/app.zip" } });
    let object = json!({ "url": "s3://b/k", "version": "v", "etag": "e", "bundle_type": "tgz" });
    let conduct = json!({
        "file_exists": "OVERWRITE", "ignore_stop_failures": true, "rollback": ["DEPLOYMENT_FAILURE"],
    });
    [folder, json!({ "object": object })].map(|source| {
        json!({
            "application": "web", "group": "live", "source": source,
            "config": "CodeDeployDefault.AllAtOnce", "description": "words", "conduct": conduct,
        })
    })
}

fn refresh() -> Value {
    let pace = json!({
        "min_healthy": 90, "max_healthy": 110, "warmup": 60, "checkpoints": [20, 100],
        "checkpoint_delay": 30, "bake": 120, "protected": "Wait", "standby": "Ignore", "rollback": true,
    });
    json!({ "group": "web", "template": "web", "version": "7", "alarms": ["errors"], "pace": pace })
}

#[test]
fn each_spec_is_read_unless_it_is_newer() {
    let [folder, object] = releases().map(|release| json!({ "codedeploy": release }));
    for kind in [folder, object, json!({ "instance_refresh": refresh() })] {
        let mut stored = json!({ "version": 1, "suffix": "-r12", "kind": kind });
        assert_eq!(json!(Spec::decode(&stored).unwrap()), stored);
        stored["version"] = json!(2);
        assert!(Spec::decode(&stored).is_err());
    }
}

#[test]
fn each_state_is_read() {
    let revision =
        json!({ "bucket": "b", "key": "k", "bundle_type": "tgz", "version": "v", "etag": "e" });
    let [folder, object] = releases()
        .map(|release| json!({ "release": release, "revision": revision, "since": 1000 }));
    let watch = json!({ "id": "d-1", "is_stopping": true, "misses": 1 });
    for state in [
        json!("looking"),
        json!({ "in_place": { "Revision": "s3://b/k" } }),
        json!("leaving"),
        json!({ "pushing": folder }),
        json!({ "creating": object }),
        json!({ "deploying": [object, watch] }),
        json!({ "ready": refresh() }),
        json!({ "starting": { "wanted": refresh(), "after": "r-1" } }),
        json!({ "refreshing": [refresh(), watch] }),
    ] {
        let stored = json!({ "version": 1, "state": state });
        assert_eq!(State::read(&stored).map(State::stored), Some(stored));
    }
}
