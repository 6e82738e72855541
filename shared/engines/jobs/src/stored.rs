//! Samples of what the job engines have stored. Later versions must read them: add, and never edit.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stackhook_domain::workspace::Build;
use stackhook_kubernetes::inventory::Inventory;
use stackhook_order::{BuildStep, Document, Grant, Key, Order, Report, Spec, Verdict};

use crate::building::{Claim, Stage};
use crate::holder::Holder;
use crate::state::{Memo, State};

/// Whether all of `sample` is in `written`, which may have gained fields.
fn keeps(written: &Value, sample: &Value) -> bool {
    match (written, sample) {
        (Value::Object(written), Value::Object(sample)) => {
            sample.iter().all(|(key, old)| written.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(written), Value::Array(sample)) => {
            written.len() == sample.len()
                && written.iter().zip(sample).all(|(new, old)| keeps(new, old))
        }
        _ => written == sample,
    }
}

/// For what is stored inside a document, and shares its version.
#[track_caller]
fn part_opens<T: Serialize + DeserializeOwned>(sample: Value) {
    let written = json!(T::deserialize(&sample).unwrap());
    assert!(keeps(&written, &sample), "{sample}\nbecame\n{written}");
}

#[track_caller]
fn opens<D: Document>(content: Value) {
    let written = D::decode(&json!({ "version": 1, "content": content })).unwrap().encode();
    assert!(keeps(&written["content"], &content), "{content}\nbecame\n{written}");
    assert!(D::decode(&json!({ "version": D::FORMAT + 1, "content": content })).is_err());
}

fn secret() -> Value {
    json!({ "secret": { "name": "db", "field": "password" } })
}

fn text() -> Value {
    json!([{ "text": "a-" }, { "reference": secret() }])
}

fn spec(cluster: Value) -> Value {
    json!({
        "common": {
            "image": "tools:1", "version": "1.2.3", "version_sha256": "ab", "env": { "A": "b" },
            "apply_env": { "C": text() }, "setup": ["make"],
            "site": { "network": "private", "cluster": cluster },
        },
        "folder": "app", "own": { "any": true }, "references": ["commit_sha", secret()],
    })
}

#[test]
fn specs_open() {
    let server = json!({ "server": "https://k", "ca": "pem", "token": text(), "plan_token": "t" });
    opens::<Spec>(spec(json!({ "server": server })));
    opens::<Spec>(spec(json!({ "eks": "main" })));
    part_opens::<BuildStep>(json!({ "run": ["make"], "outputs": ["app/dist"] }));
}

#[test]
fn the_settings_of_terraform_and_pulumi_open() {
    let inputs = json!({
        "a": { "typed": 1 }, "b": { "list": [{ "text": text() }] }, "c": { "map": { "d": { "text": "e" } } },
    });
    let sources = json!({ "app/link.tf": "shared/file.tf" });
    for tool in ["terraform", "opentofu"] {
        part_opens::<stackhook_terraform::Settings>(json!({
            "tool": tool, "workspace": "prod", "vars": inputs, "structured": ["b"],
            "var_files": ["prod.tfvars"], "backend_config": { "key": text() }, "sources": sources,
            "declared": { "aws_s3_bucket.logs": "aws_s3_bucket" }, "outputs": ["url"],
        }));
    }
    part_opens::<stackhook_pulumi::Settings>(json!({
        "project": "app", "organization": "acme", "stack": "prod", "config_file": "Pulumi.prod.yaml",
        "config": inputs, "backend": "s3://state", "install": true, "update_plan": true,
        "sources": sources,
    }));
}

#[test]
fn the_settings_and_the_inventory_of_kubernetes_open() {
    let values = json!({ "map": { "a": { "list": [{ "fixed": 1 }, { "text": text() }] } } });
    let helm =
        |chart| json!({ "helm": { "chart": chart, "value_files": ["v.yaml"], "values": values } });
    for source in [
        json!({ "manifests": ["app/all.yaml"] }),
        json!({ "kustomization": "app" }),
        helm(json!({ "folder": { "path": "chart", "fetch_from": ["https://charts"] } })),
        helm(json!({ "remote": { "repo": "oci://charts", "name": "app", "version": "1.0.0" } })),
        json!({ "policy": { "files": ["p.yaml"], "mode": "inform" } }),
        json!({ "policy": { "files": ["p.yaml"], "mode": "enforce" } }),
    ] {
        part_opens::<stackhook_kubernetes::spec::Spec>(json!({
            "name": "app-r1", "namespace": "shop-r1", "copy_of": "shop", "source": source,
            "health_seconds": 600, "links": { "app/link.yaml": "shared/file.yaml" },
            "outputs": { "Ip": { "kind": "Service", "name": "app", "namespace": "shop", "field": "spec.clusterIP" } },
            "substitutions": { "app/all.yaml": { "a-${{ secrets.db.password }}": { "text": text() } } },
        }));
    }

    let inventory = json!({
        "objects": [{ "group": "apps", "kind": "Deployment", "namespace": "shop", "name": "app" }],
        "installed": true, "hooks": "ab", "delete_hooks": true,
    });
    let live =
        |version| json!({ "data": { "version": version, "inventory": inventory.to_string() } });
    assert!(keeps(&json!(Inventory::read(&live("1")).unwrap()), &inventory));
    assert!(Inventory::read(&live("2")).is_err());
}

#[test]
fn a_build_opens() {
    let list =
        json!([3, 5, null, { "list": [[3, 6, null, "null"], [3, 9, "!Ref", { "plain": "a" }]] }]);
    let root =
        json!([2, 3, null, { "map": [["a", list], ["b", [4, 5, null, { "quoted": text() }]]] }]);
    let document = json!({ "file": "stackhook.yaml", "root": root });
    let mut build = json!({
        "recipe": {
            "image": "node:22", "run": ["make"], "env": { "A": text() }, "folder": "app",
            "inputs": ["app/main.js"], "outputs": ["app/dist"], "network": "private",
        },
        "script": {
            "block": document, "suffix": "-r1", "site": { "network": "private" },
            "expanded": { "0123456789abcdef0123456789abcdef": document },
        },
    });
    part_opens::<Build>(build.clone());
    for (version, is_read) in [(1, true), (2, false)] {
        build["version"] = json!(version);
        assert_eq!(Build::of(&json!({ "unbuilt": build })).unwrap().is_ok(), is_read);
    }
}

#[test]
fn states_memos_and_notes_open() {
    let versions = json!([[secret(), "v1"]]);
    let following = json!({
        "run": "project:1", "running": true, "granted": 1000, "told": "proceed",
        "versions": versions, "warnings": ["a line"],
    });
    for state in [json!({ "starting": 1000 }), json!({ "following": following }), json!("planned")]
    {
        opens::<State>(state);
    }
    let inner = json!({ "version": 1, "content": "planned" });
    for stage in [
        json!("claiming"),
        json!("waiting"),
        json!({ "building": inner }),
        json!({ "built": ["builds/plan/a~b/ab.tar", inner] }),
    ] {
        opens::<Stage>(stage);
    }
    opens::<Memo>(json!({ "versions": versions, "tool": ["url"] }));
    opens::<Claim>(json!({ "token": "ab", "until": 2000 }));
    opens::<Holder>(json!({
        "token": "ab", "run": "project:1", "since": 1000, "deadline": 2000,
        "inherited": { "from": 1, "until": 2 },
    }));
}

#[test]
fn what_a_job_is_told_opens() {
    let values = json!([
        ["commit_sha", { "known": "ab" }],
        ["request_number", { "may_change": "1" }],
        [secret(), "unknown"],
    ]);
    for (purpose, mode, login) in [
        ("plan", "change", json!({ "token": "t" })),
        ("plan_delete", "change", json!({ "eks": "main" })),
        ("apply", "heal", json!({ "eks": "main" })),
        ("delete", "redeploy", json!({ "eks": "main" })),
        ("check_drift", "change", json!({ "eks": "main" })),
    ] {
        opens::<Order>(json!({
            "token": "ab", "purpose": purpose, "mode": mode, "repo": "a/b", "instance": "app@prod",
            "identity": "111111111111/eu-west-1/terraform/app", "spec": spec(Value::Null),
            "values": values, "upstream_pending": true, "memo": true,
            "cluster": { "server": "https://k", "ca": "pem", "login": login },
            "vanished": { "from": 1, "until": 2 }, "interrupt_at": 3, "kill_at": 4,
            "places": { "bucket": "b", "region": "r", "state": "s/", "cache": "c/", "log": "l" },
        }));
    }
    let keys = json!({ "id": "a", "secret": "b", "token": "c", "expires": 1000 });
    opens::<Grant>(json!({ "target": keys, "store": keys }));
    opens::<Verdict>(json!("proceed"));
    opens::<Verdict>(json!("stop"));
}

#[test]
fn a_sealed_document_opens() {
    let sealed = hex::decode(SEALED).unwrap();
    assert_eq!(Key::parse(&"01".repeat(32)).unwrap().open(sealed), Ok(Verdict::Stop));
}

const SEALED: &str = "7cf4aa262423a493a7ee86ea2fd3adc28099f3998ec3fe18b2e9c2c14986d164\
                      54f4f86c4cf99897ed631f976d32020202020202020202020202";

#[test]
fn reports_open() {
    opens::<Report>(json!({ "note": "a line" }));
    let difference = json!({ "path": "a", "before": "absent", "after": { "text": "b" } });
    let action =
        json!({ "action": "update", "type": "t", "name": "n", "differences": [difference] });
    opens::<Report>(json!({ "planned": { "effect": "update", "actions": [action] } }));
    let drifted = json!({ "name": "n", "type": "t", "change": "deleted" });
    for ending in [
        json!({ "applied": { "outputs": { "url": "u" }, "memo": true, "warnings": ["a line"] } }),
        json!({ "checked": { "resources": [drifted], "unchecked": ["m"] } }),
        json!("stopped"),
        json!({ "failed": "why" }),
    ] {
        opens::<Report>(json!({ "ended": { "ending": ending, "may_hold_lock": true } }));
    }
}
