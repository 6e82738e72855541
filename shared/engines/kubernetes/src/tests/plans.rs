use serde_json::{Value as Json, json};
use stackhook_domain::plan::{Effect, Plan, Value};
use stackhook_order::Mode;

use super::{object, spec};
use crate::inventory::Inventory;
use crate::object::{Key, Object};
use crate::spec::Spec;
use crate::survey::{Leftover, Neighbours, Seen, Survey, place};
use crate::sync::{Request, Stage, Sync, decide};
use crate::{Kind, removal};

const SECRET: &str = "hunter2-hunter2";

/// A manifest, with Argo CD's `annotations` given without their prefix.
fn manifest(kind: &str, name: &str, annotations: &[(&str, &str)], rest: &str) -> Object {
    let version = match kind {
        "Job" => "batch/v1",
        "Deployment" => "apps/v1",
        "Bucket" => "s3.aws.upbound.io/v1",
        _ => "v1",
    };
    let mut made = object(&format!(
        "{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}}}, {rest}}}"
    ));
    for (key, value) in annotations {
        made.body["metadata"]["annotations"][format!("argocd.argoproj.io/{key}")] = json!(value);
    }
    made
}

fn map(name: &str) -> Object {
    manifest("ConfigMap", name, &[], "data: {a: b}")
}

fn kind_of(object: &Object) -> Option<Kind> {
    let (api_version, namespaced) = (object.api_version().to_owned(), !object.key.is_namespace());
    Some(Kind { api_version, namespaced, ..Kind::default() })
}

/// `wanted` beside a cluster to which `applied` was applied.
fn survey(spec: &Spec, applied: &[Object], wanted: &[Object]) -> Survey {
    let applied = place(applied.to_vec(), spec, kind_of).unwrap();
    let seen = |object: &Object| {
        let mut live = object.marked(&spec.owner(), &|text| text.contains("old-secret"));
        live["metadata"]["uid"] = object.key.to_string().into();
        Seen::Present(live)
    };
    let mut survey =
        Survey { wanted: place(wanted.to_vec(), spec, kind_of).unwrap(), ..Survey::default() };
    for old in &applied {
        let (key, seen) = (old.object.key.clone(), seen(&old.object));
        match survey.wanted.iter_mut().find(|it| it.object.key == key) {
            Some(wanted) => wanted.seen = seen,
            None => survey.leftovers.push(Leftover { key, kind: old.kind.clone().unwrap(), seen }),
        }
    }
    if !applied.is_empty() {
        let first = Survey { wanted: applied, ..Survey::default() };
        survey.inventory = asking(spec, Mode::Change, |it| decide(&first, it)).unwrap().1.closing;
    }
    survey
}

fn asking<T>(spec: &Spec, mode: Mode, work: impl FnOnce(Request<'_>) -> T) -> T {
    let (outputs, is_secret) = (&Default::default(), &|text: &str| text.contains(SECRET));
    work(Request { spec, mode, upstream_pending: false, outputs, is_secret })
}

fn plan(survey: &Survey, mode: Mode) -> (Plan, Sync) {
    asking(&spec(), mode, |request| decide(survey, request)).unwrap()
}

fn actions(plan: &Plan) -> String {
    let line = |it: &stackhook_domain::plan::Action| {
        let data = it.data.map(|data| format!(" {data:?}")).unwrap_or_default();
        format!("{:?} {}{data}", it.verb, it.name)
    };
    plan.actions.iter().map(line).collect::<Vec<_>>().join(", ")
}

fn stages(stages: &[Stage]) -> String {
    let names = |stage: &Stage| match stage {
        Stage::Apply(tasks) => {
            tasks.iter().map(|it| it.object.key.name.clone()).collect::<Vec<_>>().join(" ")
        }
        Stage::Delete(all) => {
            all.iter().map(|it| format!("-{}", it.key.name)).collect::<Vec<_>>().join(" ")
        }
    };
    stages.iter().map(names).collect::<Vec<_>>().join(" | ")
}

fn live_of(seen: &mut Seen) -> &mut Json {
    let Seen::Present(live) = seen else { panic!("not live") };
    live
}

#[test]
fn stages_go_by_phase_wave_and_kind() {
    let wanted = [
        manifest("Job", "smoke", &[("hook", "PostSync")], ""),
        manifest("Job", "alert", &[("hook", "SyncFail")], ""),
        manifest("Job", "never", &[("hook", "Skip")], ""),
        manifest("Deployment", "app", &[], ""),
        manifest("ConfigMap", "late", &[("sync-wave", "10")], ""),
        manifest("ConfigMap", "early", &[("sync-wave", "-1")], ""),
        manifest("Job", "migrate", &[("hook", "PreSync"), ("sync-wave", "5")], ""),
        map("settings"),
        manifest("Namespace", "shop", &[("sync-wave", "3")], ""),
    ];
    let old = [map("a"), manifest("ConfigMap", "b", &[("sync-wave", "1")], "")];
    let (_, sync) = plan(&survey(&spec(), &old, &wanted), Mode::Change);
    assert_eq!(
        stages(&sync.stages),
        "shop | migrate | early | settings app | late | -b | -a | smoke"
    );
    assert_eq!(stages(&sync.on_failure), "alert");
    let listed = |it: Option<Inventory>| it.unwrap().objects.len();
    assert_eq!((listed(sync.opening), listed(sync.closing)), (10, 8));
}

#[test]
fn hooks_run_with_a_change_and_are_owed_after_a_failure() {
    let all = [map("a"), manifest("Job", "migrate", &[("hook", "PreSync")], "")];
    let mut same = survey(&spec(), &all, &all);
    assert_eq!(plan(&same, Mode::Change).0, Plan::default());
    let (redeploy, sync) = plan(&same, Mode::Redeploy);
    assert_eq!(actions(&redeploy), "Create shop/migrate");

    same.inventory = sync.opening;
    assert_eq!(actions(&plan(&same, Mode::Change).0), "Create shop/migrate");
    assert_eq!(actions(&plan(&same, Mode::Heal).0), "");
}

#[test]
fn pruning_spares_what_is_not_ours_and_marks_lost_data() {
    let old = [
        map("a"),
        map("taken"),
        manifest("ConfigMap", "kept", &[("sync-options", "Prune=false")], ""),
        manifest("PersistentVolumeClaim", "disk", &[], ""),
        manifest("Bucket", "logs", &[], "spec: {forProvider: {}}"),
        manifest("Bucket", "orphan", &[], "spec: {forProvider: {}, deletionPolicy: Orphan}"),
        manifest("Namespace", "shop", &[], ""),
        manifest("Namespace", "spare", &[], ""),
    ];
    let mut survey = survey(&spec(), &old, &old[..1]);
    live_of(&mut survey.leftovers[0].seen)["metadata"]["annotations"]["stackhook/owner"] =
        "a/b".into();
    let (plan, sync) = plan(&survey, Mode::Change);
    assert_eq!(
        actions(&plan),
        "Delete shop/logs Lost, Delete shop/orphan Retained, Delete shop/disk Lost, \
         Delete shop/kept Retained, Delete shop Retained, Delete spare Lost"
    );
    assert_eq!(stages(&sync.stages), "a | -logs -orphan -disk | -spare");
}

#[test]
fn a_deletion_keeps_the_namespace_of_what_stays() {
    let delete = |options| {
        let disk = manifest("PersistentVolumeClaim", "disk", &[("sync-options", options)], "");
        let survey =
            survey(&spec(), &[map("a"), disk, manifest("Namespace", "shop", &[], "")], &[]);
        stages(&asking(&spec(), Mode::Change, |it| removal::decide(&survey, it)).1.stages)
    };
    assert_eq!(delete(""), "-disk -a | -shop");
    assert_eq!(delete("Delete=false"), "-a");
}

#[test]
fn a_namespace_or_a_definition_stays_while_another_stack_may_need_it() {
    let definition = object(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
         metadata: {name: widgets}, spec: {group: example.com, names: {kind: Widget}}}",
    );
    let old = [map("a"), manifest("Namespace", "spare", &[], ""), definition];
    let pruned = |neighbours| {
        let survey = Survey { neighbours, ..survey(&spec(), &old, &old[..1]) };
        stages(&plan(&survey, Mode::Change).1.stages)
    };
    let beside = |owner: &str, namespace: &str, version: &str, kind: &str| {
        let metadata = json!({"name": "x", "namespace": namespace});
        let key = Key::of(&json!({"apiVersion": version, "kind": kind, "metadata": metadata}));
        let inventory = Inventory { objects: [key].into(), ..Inventory::default() };
        pruned(Neighbours::of(&[inventory.manifest(owner)], "shop/web"))
    };
    let both = pruned(Neighbours::default());
    assert!(both.contains("-spare") && both.contains("-widgets"), "{both}");
    assert_eq!(beside("shop/web", "spare", "example.com/v1", "Widget"), both);
    assert_eq!(beside("default/api", "spare", "v1", "Service"), "a | -widgets");
    assert_eq!(beside("spare/api", "default", "v1", "Service"), "a | -widgets");
    assert_eq!(beside("default/api", "default", "example.com/v1", "Widget"), "a | -spare");
    assert_eq!(pruned(Neighbours { hidden: true, ..Neighbours::default() }), "a");
}

#[test]
fn a_lost_inventory_is_recovered_from_the_marks() {
    let survey = survey(&spec(), &[map("a")], &[map("a"), map("b")]);
    let recovered = removal::recover(&survey.wanted, &spec()).unwrap();
    assert_eq!(recovered.objects.iter().map(Key::full_name).collect::<Vec<_>>(), ["shop/a"]);
    assert_eq!(removal::recover(&survey.wanted[1..], &spec()), None);
}

#[test]
fn what_is_live_already_is_adopted_silently_only_if_it_is_equal() {
    let effect = |live: Object, wanted: &[Object]| {
        let mut survey = survey(&spec(), &[live], wanted);
        survey.inventory = None;
        live_of(&mut survey.wanted[0].seen)["metadata"]["annotations"] = Json::Null;
        plan(&survey, Mode::Change).0.effect
    };
    assert_eq!(effect(map("a"), &[map("a")]), Effect::Nothing);
    assert_eq!(effect(map("a"), &[map("a"), map("b")]), Effect::Create);
    assert_eq!(
        effect(manifest("ConfigMap", "a", &[], "data: {a: c}"), &[map("a")]),
        Effect::Update
    );
}

#[test]
fn an_object_of_another_stack_or_of_no_kind_is_refused() {
    let refusal =
        |survey: &Survey| asking(&spec(), Mode::Change, |it| decide(survey, it)).unwrap_err();
    let mut survey = survey(&spec(), &[], &[map("a")]);
    survey.wanted[0].kind = None;
    assert!(refusal(&survey).contains("has no kind `ConfigMap` in `v1`"));
    survey.rivals.insert(survey.wanted[0].object.key.clone(), "shop/api".to_owned());
    assert!(refusal(&survey).contains("belongs to the stack `shop/api`"));
}

#[test]
fn a_review_environment_moves_to_its_own_namespace_and_adopts_nothing() {
    let copy = Spec { namespace: "shop-r1".into(), copy_of: Some("shop".into()), ..spec() };
    let named = object("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}");
    let mut survey = survey(&copy, &[], &[named, map("b"), manifest("Namespace", "shop", &[], "")]);
    let names: Vec<_> =
        survey.wanted.iter().map(|it| Key::of(&it.object.body).full_name()).collect();
    assert_eq!(names, ["shop-r1/a", "shop-r1/b", "shop-r1"]);
    survey.wanted[1].seen = Seen::Present(map("b").body);
    let refusal = asking(&copy, Mode::Change, |it| decide(&survey, it)).unwrap_err();
    assert!(refusal.contains("takes over nothing"), "{refusal}");
}

#[test]
fn secrets_are_hidden_before_and_after() {
    let both = |clear: &str, text: &str| {
        let secret = manifest("Secret", "s", &[], &format!("stringData: {{a: {clear}}}"));
        [secret, manifest("ConfigMap", "c", &[], &format!("data: {{url: {text}}}"))]
    };
    let shown = |before: [Object; 2], after: [Object; 2]| {
        let (plan, _) = plan(&survey(&spec(), &before, &after), Mode::Change);
        let differences = plan.actions.into_iter().flat_map(|it| it.differences);
        differences.map(|it| (it.before, it.after)).collect::<Vec<_>>()
    };
    let hidden = (Value::Hidden, Value::Hidden);
    assert_eq!(shown(both("a", "open"), both("b", SECRET)), [hidden.clone(), hidden]);
    let opened = (Value::Hidden, Value::Text("open".into()));
    assert_eq!(shown(both("a", "old-secret"), both("a", "open")), [opened]);
}
