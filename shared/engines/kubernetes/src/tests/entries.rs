use serde_json::json;
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Cache, Model};
use stackhook_domain::workspace::{Home, Instance, Resolver, Unresolved};
use stackhook_order::Document;

use crate::spec::{Chart, Source, Spec};
use crate::{KubernetesModel, document};

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
const CHART: &str = "apiVersion: v2\nname: c\nversion: 1.0.0\n";

fn resolve_on(cluster: &str, keys: &str, files: &[(&str, &str)]) -> Result<Instance, String> {
    let config = format!(
        "version: 1\ntargets:\n  prod: {{ {cluster} vars: {{ size: 3, tag: 1.10 }} }}\n\
         stacks:\n  Team/Web:\n    targets: all\n    kubernetes: {{ {keys} }}\n"
    );
    let files = [&[("stackhook.yaml", config.as_str())], files].concat();
    let models: [Box<dyn Model>; 1] = [Box::new(KubernetesModel)];
    let home = Home { account: "111111111111".into(), region: "eu-west-1".into() };
    match (Resolver { models: &models, home: &home, cache: &Cache::default() })
        .resolve_files(&files)
    {
        Ok(workspace) => Ok(workspace.instances()[0].clone()),
        Err(Unresolved::Invalid(problems)) => {
            Err(problems.iter().map(|it| format!("{it}\n")).collect())
        }
        Err(other) => panic!("{other:?}"),
    }
}

fn resolve(keys: &str, files: &[(&str, &str)]) -> Result<Instance, String> {
    resolve_on("cluster: { eks: main },", keys, files)
}

fn spec_of(instance: &Instance) -> Spec {
    serde_json::from_value(stackhook_order::Spec::decode(&instance.spec).unwrap().own).unwrap()
}

fn kept(instance: &Instance) -> Vec<&str> {
    instance.files.keys().map(String::as_str).collect()
}

#[test]
fn the_identity_has_cluster_namespace_and_name() {
    let name = |cluster, keys| {
        resolve_on(cluster, keys, &[("a.yaml", MAP)]).unwrap().identity.name().to_owned()
    };
    assert_eq!(name("cluster: { eks: main },", "path: a.yaml"), "eks:main/default/team-web");
    let server =
        "cluster: { server: 'https://K8s.example.com:443/', token: '${{ secrets.ssm./t }}' },";
    assert_eq!(name(server, "path: a.yaml, namespace: n, name: x"), "k8s.example.com/n/x");
    let refusal = resolve_on("", "path: a.yaml", &[("a.yaml", MAP)]).unwrap_err();
    assert!(refusal.contains("the target `prod` has no `cluster`"), "{refusal}");
}

#[test]
fn a_folder_gives_its_manifests() {
    let other = MAP.replace("name: a", "name: b");
    let files =
        [("k/a.yaml", MAP), ("k/é x/b.yml", &*other), ("k/README.md", "#"), ("k/.x/c.yaml", "x")];
    assert_eq!(kept(&resolve("path: k", &files).unwrap()), ["k/a.yaml", "k/é x/b.yml"]);
}

#[test]
fn references_fill_values_and_never_add_keys() {
    let text = format!(
        "\u{feff}{MAP}spec:\r\n  size: ${{{{ target.vars.size }}}}\n  tag: ${{{{ target.vars.tag }}}}\n  \
         text: at ${{{{ ssm./a }}}}\n  port: !json ${{{{ ssm./b }}}}\n  kept: $${{{{ x }}}}\n  mode: 0644\n"
    );
    let instance = resolve("path: a.yaml", &[("a.yaml", &text)]).unwrap();
    let render = |expr: &Expr| {
        let value = |it: &stackhook_domain::reference::Reference| {
            Ok::<_, ()>(if it.to_string() == "ssm./a" { "x\nkind: Pod" } else { "80" })
        };
        expr.render(value).unwrap()
    };
    let spec = spec_of(&instance);
    assert_eq!(spec.references().len(), 2);
    let read = document::read("a.yaml", text.as_bytes(), spec.substitutions.get("a.yaml"), &render);
    assert_eq!(
        read.unwrap()[0]["spec"],
        json!({"size": 3, "tag": "1.10", "text": "at x\nkind: Pod", "port": 80, "kept": "${{ x }}", "mode": 420})
    );
}

#[test]
fn a_kustomization_brings_all_that_it_reads_and_no_more() {
    let overlay = "resources: [../../base, 'https://example.com/x?ref=v1']\n\
        patches: [{path: patch.yaml}, {patch: inline}]\ntransformers: [plugin.yaml]\n\
        configMapGenerator: [{name: a, files: [key=ci.yaml], envs: [a.env]}]\n";
    let files = [
        ("base/a.yaml", MAP),
        ("base/kustomization.yml", "resources: [a.yaml, ../o/prod]"),
        ("o/prod/a.env", "A=1"),
        ("o/prod/ci.yaml", "a: ${{ not.ours }}"),
        ("o/prod/kustomization.yaml", overlay),
        ("o/prod/more.yaml", MAP),
        ("o/prod/patch.yaml", MAP),
        ("o/prod/plugin.yaml", "{apiVersion: builtin, kind: PatchTransformer, path: more.yaml}"),
        ("base/unused.yaml", MAP),
    ];
    let instance = resolve("path: o/prod", &files).unwrap();
    assert_eq!(kept(&instance), files[..8].iter().map(|(path, _)| *path).collect::<Vec<_>>());
    assert_eq!(spec_of(&instance).source, Source::Kustomization("o/prod".into()));
}

#[test]
fn a_chart_brings_its_dependencies_unless_they_are_vendored() {
    let chart = format!("{CHART}dependencies: [{{name: lib, repository: 'file://../lib'}}]\n");
    let mut files =
        vec![("c/Chart.yaml", &*chart), ("c/templates/a.yaml", "{{ x"), ("lib/Chart.yaml", CHART)];
    let fetched = |files: &[(&str, &str)]| {
        let instance = resolve("path: c", files).unwrap();
        let Source::Helm { chart: Chart::Folder { fetch_from, .. }, .. } =
            spec_of(&instance).source
        else {
            panic!("not a chart");
        };
        (fetch_from.len(), instance.files.contains_key("lib/Chart.yaml"))
    };
    assert_eq!(fetched(&files), (1, true));
    files.push(("c/charts/lib-1.0.0.tgz", ""));
    assert_eq!(fetched(&files), (0, false));
}

#[test]
fn mistakes_are_named_where_they_are() {
    let twice = format!("{MAP}---\n{MAP}");
    let wave = MAP.replace("name: a", "name: a, annotations: {argocd.argoproj.io/sync-wave: 1}");
    let chart = "chart: { repo: 'https://example.com', name: c, version: ^1.2.0 }";
    let policy = "apiVersion: policy.open-cluster-management.io/v1\nkind: ConfigurationPolicy\n\
                  spec:\n  object-templates-raw: x\n";
    for (keys, file, wanted) in [
        ("path: k", &*twice, "k/a.yaml:5:1: ConfigMap `a` is here again"),
        ("path: k", "a: 1", "k/a.yaml:1:1: this is not a Kubernetes object"),
        ("path: k", "a:\n\tb: 1", "k/a.yaml:2:"),
        ("path: k", "# none", "`k` has no manifest"),
        ("path: k", &wave, "must be a whole number in quotes"),
        ("path: k", &MAP.replace("name: a", "name: ../b"), "not a valid `metadata.name`"),
        ("path: k", &MAP.replace("v1", "v1/../x"), "not a valid `apiVersion`"),
        ("path: k", &MAP.replace("name: a", "name: '${{ stacks.b.outputs.c }}'"), "k/a.yaml:3:"),
        ("path: k, values: { a: 1 }", MAP, "`values` has no effect here"),
        ("path: k, namespace: Shop", MAP, "`Shop` cannot be a `namespace`"),
        ("path: k, policy: k", MAP, "exactly one of"),
        ("path: k, outputs: { a: { kind: Secret, name: a, field: data } }", MAP, "from a Secret"),
        (chart, MAP, "Name one version"),
        ("policy: k", policy, "k/a.yaml:4:25: `object-templates-raw` is not supported"),
    ] {
        let refusal = resolve(keys, &[("k/a.yaml", file)]).unwrap_err();
        assert!(refusal.contains(wanted), "{wanted}: {refusal}");
    }
}
