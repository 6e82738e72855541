//! The documents have the shapes that Pulumi 3.125 prints.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stackhook_domain::model::{Cache, Model};
use stackhook_domain::plan::{Data, Difference, Effect, Verb};
use stackhook_domain::reference::Supplied;
use stackhook_domain::time::Timestamp;
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
use stackhook_domain::workspace::{Home, Resolver, Unresolved};
use stackhook_order::{Document, Spec};

use super::*;

const STACK: &str = "urn:pulumi:dev::site::pulumi:pulumi:Stack::site-dev";
const BUCKET: &str = "urn:pulumi:dev::site::my:index:Web$aws:s3/bucket:Bucket::pages";

/// The physical name and the settings of an entry with `keys`.
fn inspect(keys: &str, project: &str) -> Result<(String, Settings), String> {
    let config = format!("version: 1\nstacks:\n  web:\n    pulumi: {{dir: web, {keys}}}\n");
    let (mut tree, mut blobs) = (Tree::default(), BTreeMap::new());
    for (path, content) in [("stackhook.yaml", &*config), ("web/Pulumi.yaml", project)] {
        tree.insert(path, File { mode: Mode::Plain, hash: blob_hash(content.as_bytes()) });
        blobs.insert(blob_hash(content.as_bytes()), content.as_bytes());
    }
    let models: [Box<dyn Model>; 1] = [Box::new(PulumiModel)];
    let (home, cache) =
        (Home { account: "1".repeat(12), region: "eu-west-1".into() }, Cache::default());
    blobs.into_iter().for_each(|(hash, content)| cache.insert(hash, content.into()));
    match (Resolver { models: &models, home: &home, cache: &cache }).resolve(&tree) {
        Ok(workspace) => {
            let instance = &workspace.instances()[0];
            let settings = serde_json::from_value(Spec::decode(&instance.spec).unwrap().own);
            Ok((instance.identity.name().to_owned(), settings.unwrap()))
        }
        Err(Unresolved::Invalid(problems)) => Err(problems[0].to_string()),
        Err(_) => panic!("every file is loaded"),
    }
}

fn lines(differences: &[Difference]) -> Vec<String> {
    let line =
        |it: &Difference| format!("{} {:?} {:?} {}", it.path, it.before, it.after, it.replaces);
    differences.iter().map(line).collect()
}

fn preview(steps: Value, goals: Value) -> Preview {
    let (steps, goals) = (json!({"steps": steps}), json!({"resourcePlans": goals}));
    Preview::read(steps.to_string().as_bytes(), goals.to_string().as_bytes()).unwrap()
}

#[test]
fn an_instance_is_its_project_and_its_stack() {
    assert_eq!(inspect("", "name: site").unwrap().0, "site/default");
    let keys = "stack: acme/dev, config: {n: 1.10, l: [1], p: 'a=${{ secrets.ssm./p }}'}";
    let (name, settings) = inspect(keys, "name: site\nbackend: {url: 's3://b'}").unwrap();
    assert_eq!((&*name, &*settings.config_file), ("site/dev", "Pulumi.dev.yaml"));
    assert_eq!(settings.backend.as_ref().unwrap().to_string(), "s3://b");
    let config =
        settings.config(&|text| Supplied::Known(text.render(|_| Ok::<_, ()>("x")).unwrap()));
    assert_eq!(config.arguments, ["--plaintext=l=[1]", "--plaintext=n=1.10", "--secret=p=a=x"]);
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("", "runtime: python", "web/Pulumi.yaml:1:1: the project has no `name`"),
        ("", "name: ../x", "cannot name a project"),
        ("stack: a/b/c", "name: site", "cannot name a stack"),
        ("backend: 'file://~'", "name: site", "stackhook state push"),
        ("env: {PULUMI_ACCESS_TOKEN: t}", "name: site", "backend: https://api.pulumi.com"),
        ("env: {PULUMI_BACKEND_URL: u}", "name: site", "Use the key `backend`"),
    ];
    for (keys, project, wanted) in cases {
        let refusal = inspect(keys, project).unwrap_err();
        assert!(refusal.contains(wanted), "{refusal}\nwanted: {wanted}");
    }
}

#[test]
fn a_replacement_in_three_steps_is_one_action_and_a_changed_secret_is_shown_as_one() {
    let state = |name| json!({"custom": true, "inputs": {"name": name, "key": "[secret]", "__defaults": [name]}});
    let steps = ["create-replacement", "replace", "delete-replaced"].map(|op| {
        json!({"op": op, "urn": BUCKET, "oldState": state("a"), "newState": state("b"), "replaceReasons": ["name"]})
    });
    let goals = json!({BUCKET: {"goal": {"inputDiff": {"updates": {"name": "b", "key": {}}}}}});
    let plan = preview(json!(steps), goals).plan(&[]);
    let [action] = &plan.actions[..] else { panic!("{plan:?}") };
    assert_eq!(
        (action.verb, &*action.name, action.data),
        (Verb::Replace, "pages", Some(Data::Lost))
    );
    assert_eq!(
        lines(&action.differences),
        [r#"name Text("a") Text("b") true"#, "key Hidden Hidden false"]
    );
}

#[test]
fn outputs_alone_are_a_change() {
    let steps =
        json!([{"op": "same", "urn": STACK, "oldState": {"outputs": {"a": 1, "b": 2, "c": 3}}}]);
    assert_eq!(preview(steps.clone(), json!({})).plan(&[]).effect, Effect::Nothing);
    let changes =
        json!({"updates": {"a": "04da6b54-80e4-46f7-96ec-b56ff0331ba9"}, "deletes": ["b"]});
    let plan = preview(steps, json!({STACK: {"goal": {"outputDiff": changes}}})).plan(&[]);
    assert_eq!(
        lines(&plan.outputs),
        [r#"a Text("1") Unknown false"#, r#"b Text("2") Absent false"#]
    );
    assert!(plan.changes() && !plan.may_change_output("c"));

    let public = outputs(br#"{"a": 1, "b": "[secret]", "c": {"d": ["[secret]"]}}"#).unwrap();
    assert_eq!(public, [("a".to_owned(), "1".to_owned())].into());
}

#[test]
fn a_lost_state_is_no_drift_to_be_healed() {
    let bucket = json!({"op": "create", "urn": BUCKET, "newState": {"custom": true}});
    let drift = |op| preview(json!([{"op": op, "urn": STACK}, bucket]), json!({})).drift();
    assert_eq!(drift("same").resources.len(), 1);
    assert_eq!(
        (drift("create").resources, drift("create").unchecked),
        (vec![], vec!["pages".into()])
    );
}

#[test]
fn a_deletion_is_read_off_the_state() {
    assert_eq!(deletion(br#"{"version": 3, "deployment": null}"#).unwrap().effect, Effect::Nothing);
    let resources = json!([{"urn": STACK}, {"urn": BUCKET, "custom": true, "protect": true}]);
    let plan =
        deletion(json!({"deployment": {"resources": resources}}).to_string().as_bytes()).unwrap();
    assert_eq!((plan.effect, plan.actions.len()), (Effect::Delete, 1));
    assert_eq!(plan.warnings, ["pages is protected, so the deletion will fail."]);
}

#[test]
fn a_state_survives_the_local_backend() {
    let export =
        json!({"version": 4, "features": ["x"], "deployment": {"resources": [{"urn": STACK}]}});
    let file = checkpoint::from_export("site", "dev", Some(export.to_string().as_bytes())).unwrap();
    let back: Value = serde_json::from_slice(&checkpoint::to_export(&file).unwrap()).unwrap();
    assert_eq!(back, export);
    assert_eq!(checkpoint::to_export(&checkpoint::from_export("site", "dev", None).unwrap()), None);
}

#[test]
fn a_failure_gives_its_diagnostics_and_its_locks() {
    let stdout =
        "Updating (dev):\nDiagnostics:\n  a (b):\n    error: no\n\nResources:\n    1 unchanged\n";
    assert_eq!(errors(stdout, "error: failed\n"), "  a (b):\n    error: no\nerror: failed");
    let locked = "error: the stack is currently locked by 1 lock(s). Either wait\n  \
                  s3://b/1.json: created by root@box (pid 7) at 1970-01-01T00:00:02Z";
    assert_eq!(Lock::all(locked), [Lock { host: "box".into(), created: Timestamp(2000) }]);
    assert_eq!(Lock::all(&format!("{locked}\n  s3://b/2.json: created by someone")), []);
}
