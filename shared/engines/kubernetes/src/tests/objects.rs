use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::{any_json, json, object, seeded};
use crate::diff::{compare, keep_random};
use crate::health::{Health, judge};
use crate::object::Object;
use crate::{Kind, reclaimed};

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {hostNetwork: false, \
    containers: [{name: app, image: a, args: [x], resources: {limits: {cpu: 0.5}}, env: [{name: A, value: b}]}]}}";

/// `WEB` as a server has it, with defaults, a respelled quantity and a sidecar of somebody else's.
fn live() -> Json {
    let mut live = object(WEB).marked("shop/web", &|_| false);
    live["spec"] = json(
        "{replicas: 1, containers: [{name: proxy, image: p}, {name: app, image: a, args: [x], \
         pull: Always, resources: {limits: {cpu: 500m}}, env: [{name: A, value: b}]}]}",
    );
    live["metadata"]["managedFields"] = json!([{
        "manager": "stackhook", "operation": "Apply",
        "fieldsV1": {"f:spec": {"f:hostNetwork": {}, "f:containers": {"k:{\"name\":\"app\"}": {
            ".": {}, "f:name": {}, "f:image": {}, "f:args": {}, "f:resources": {"f:limits": {"f:cpu": {}}},
            "f:env": {"k:{\"name\":\"A\"}": {".": {}, "f:name": {}, "f:value": {}}},
        }}}},
    }]);
    live
}

fn changes(manifest: &str, live: &Json, by_hand: bool) -> Vec<String> {
    let deltas = compare(&object(manifest), live, by_hand);
    deltas.iter().map(|it| format!("{}: {} > {}", it.path, it.live, it.wanted)).collect()
}

#[test]
fn only_what_an_apply_changes_is_a_difference() {
    assert_eq!(changes(WEB, &live(), true), [""; 0]);
    let edited = WEB.replace("image: a", "image: b").replace(", env: [{name: A, value: b}]", "");
    assert_eq!(
        changes(&edited.replace("[x]", "[x, z]"), &live(), false),
        [
            r#"spec.containers.app.args.1: null > "z""#,
            r#"spec.containers.app.image: "a" > "b""#,
            r#"spec.containers.app.env.A: {"name":"A","value":"b"} > null"#,
        ]
    );
}

#[test]
fn a_value_that_a_webhook_rewrote_is_no_drift_but_an_edit_is() {
    let mut live = live();
    live["spec"]["containers"][1]["image"] = "mirror/a".into();
    assert_eq!(changes(WEB, &live, true), [""; 0]);

    let app = "k:{\"name\":\"app\"}";
    live["spec"]["paused"] = true.into();
    let managers = live["metadata"]["managedFields"].as_array_mut().unwrap();
    managers[0]["fieldsV1"]["f:spec"]["f:containers"][app]
        .as_object_mut()
        .unwrap()
        .remove("f:image");
    managers.push(json!({
        "manager": "kubectl-edit", "operation": "Update",
        "fieldsV1": {"f:spec": {"f:paused": {}, "f:containers": {app: {"f:image": {}}}}},
    }));
    let image = r#"spec.containers.app.image: "mirror/a" > "a""#;
    assert_eq!(changes(WEB, &live, false), [image]);
    assert_eq!(changes(WEB, &live, true), [image, "spec.paused: true > null"]);
    let managers = &reclaimed(&live).unwrap()["metadata"]["managedFields"];
    assert_eq!(managers.as_array().unwrap().len(), 1);
    assert_eq!(managers[0]["fieldsV1"]["f:spec"]["f:paused"], json!({}));
}

#[test]
fn the_last_member_of_a_map_drifts_too() {
    let bucket = "{apiVersion: s3/v1, kind: Bucket, metadata: {name: b}, tags: {team: a}}";
    let mut live = object(bucket).marked("shop/web", &|_| false);
    let ours = json!({"manager": "stackhook", "operation": "Apply", "fieldsV1": {"f:tags": {}}});
    let theirs = json!({"manager": "k9s", "fieldsV1": {"f:tags": {"f:team": {}}}});
    (live["tags"], live["metadata"]["managedFields"]) = (json!({}), json!([ours]));
    assert_eq!(changes(bucket, &live, true), [r#"tags.team: null > "a""#]);
    (live["tags"], live["metadata"]["managedFields"]) = (json("team: b"), json!([ours, theirs]));
    assert_eq!(changes(bucket, &live, true), [r#"tags.team: "b" > "a""#]);
}

#[test]
fn a_field_that_leaves_a_list_with_no_keys_is_shown() {
    let role =
        |rule| format!("{{apiVersion: r/v1, kind: Role, metadata: {{name: r}}, rules: [{rule}]}}");
    let mut live =
        object(&role("{verbs: [get], resourceNames: [one]}")).marked("shop/web", &|_| false);
    live["metadata"]["managedFields"] =
        json!([{"manager": "stackhook", "operation": "Apply", "fieldsV1": {"f:rules": {}}}]);
    assert_eq!(
        changes(&role("{verbs: [get]}"), &live, false),
        [r#"rules.0.resourceNames: ["one"] > null"#]
    );
}

#[test]
fn random_values_stay_as_they_are_live() {
    let mut wanted = json("{a: r1, b: new, c: r1}");
    let kept =
        keep_random(&mut wanted, &json("{a: r2, b: new, c: r2}"), &json("{a: r0, b: old}"), "");
    assert_eq!((wanted, kept), (json("{a: r0, b: new, c: r1}"), vec!["a".to_owned()]));
}

#[test]
fn health_follows_each_kind() {
    const DEPLOYMENT: &str = "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2}";
    const SET: &str = "apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 1}";
    const BUCKET: &str = "apiVersion: s3.aws.upbound.io/v1, kind: Bucket, spec: {forProvider: {}}";
    const JOB: &str = "apiVersion: batch/v1, kind: Job";
    let rolled = "observedGeneration: 2, updatedReplicas: 2, availableReplicas: 2";
    let ready = "observedGeneration: 2, updatedReplicas: 1, readyReplicas: 1, updateRevision: b";
    let both = |synced| {
        format!("conditions: [{{type: Ready, status: 'True'}}, {{type: Synced, {synced}}}]")
    };
    for (head, status, wanted) in [
        (DEPLOYMENT, &*format!("{rolled}, replicas: 2"), "healthy"),
        (DEPLOYMENT, &format!("{rolled}, replicas: 3"), "1 old pods"),
        (
            DEPLOYMENT,
            "observedGeneration: 1, updatedReplicas: 2, availableReplicas: 2",
            "has not seen",
        ),
        (DEPLOYMENT, "observedGeneration: 2, updatedReplicas: 2", "`availableReplicas` is 0 of 2"),
        (
            DEPLOYMENT,
            "observedGeneration: 2, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]",
            "failed",
        ),
        (SET, &format!("{ready}, currentRevision: b"), "healthy"),
        (SET, &format!("{ready}, currentRevision: a"), "being replaced"),
        (
            "apiVersion: apps/v1, kind: DaemonSet",
            "observedGeneration: 2, desiredNumberScheduled: 1",
            "0 of 1",
        ),
        (JOB, "conditions: [{type: Complete, status: 'True'}]", "healthy"),
        (JOB, "conditions: [{type: Failed, status: 'True'}]", "failed"),
        ("apiVersion: v1, kind: Service, spec: {type: LoadBalancer}", "", "no load balancer"),
        ("apiVersion: v1, kind: PersistentVolumeClaim", "phase: Pending", "unbound"),
        (BUCKET, "", "no condition `Synced`"),
        (BUCKET, &both("status: 'True'"), "healthy"),
        (BUCKET, &both("status: 'False', message: denied"), "`Synced` is False: denied"),
        (BUCKET, &both("status: 'True', observedGeneration: 1"), "from before the change"),
        (
            "apiVersion: pkg.crossplane.io/v1, kind: Provider",
            "conditions: [{type: Installed, status: 'True'}]",
            "`Healthy`",
        ),
        (
            "apiVersion: example.com/v1, kind: Other",
            "conditions: [{type: Ready, status: 'False'}]",
            "`Ready` is False",
        ),
        ("apiVersion: example.com/v1, kind: Other", "", "healthy"),
    ] {
        let live = json(&format!("{{{head}, metadata: {{generation: 2}}, status: {{{status}}}}}"));
        let found = match judge(&Kind::default(), &live) {
            Health::Healthy => "healthy".to_owned(),
            Health::Failed(_) => "failed".to_owned(),
            Health::Unbound(_) => "unbound".to_owned(),
            Health::Waiting(reason) => reason,
        };
        assert!(found.contains(wanted), "{head}, {status}: {found}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_object_differs_from_another_and_not_from_itself(a in any_json(), b in any_json()) {
        let with = |value: &Json| {
            let body = json!({"apiVersion": "v1", "kind": "K", "metadata": {"name": "n"}, "spec": [value]});
            Object::all_in(body).unwrap().remove(0)
        };
        prop_assert!(compare(&with(&a), &with(&a).body, true).is_empty());
        // In a list that is replaced as one, only a zero reads as absent.
        if !format!("{a}{b}").contains('0') {
            prop_assert_eq!(compare(&with(&a), &with(&b).body, true).is_empty(), a == b);
        }
    }
}
