//! The schema that `stackhook schema` prints, judged by a validator that is not ours.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::{Value, json};
use stackhook_domain::policy::document;
use stackhook_domain::yaml;
use stackhook_world::tools::checkout;

use crate::offline::Folder;

static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(&Folder::with(&[]).succeeds(&["schema"])).unwrap());
static VALIDATOR: LazyLock<Validator> =
    LazyLock::new(|| jsonschema::validator_for(&SCHEMA).unwrap());

fn read(text: &str) -> Value {
    document(&yaml::parse("stackhook.yaml", text.as_bytes()).unwrap())
}

fn faults(config: &Value) -> Vec<String> {
    VALIDATOR
        .iter_errors(config)
        .map(|error| format!("{}: {error}", error.instance_path()))
        .collect()
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// The config that a page's excerpt is part of; `None` if it is some other file.
fn completed(excerpt: Value) -> Option<Value> {
    let root = &SCHEMA["properties"];
    let stack = &root["stacks"]["additionalProperties"]["properties"];
    let is_in = |keys: &Value, map: &Value| {
        map.as_object().is_some_and(|map| map.keys().any(|key| keys.get(key).is_some()))
    };
    let with = |mut block: Value, key: &str| {
        block[key] = "a".into();
        block
    };
    let mut config = if is_in(root, &excerpt) {
        excerpt
    } else if is_in(stack, &excerpt) {
        json!({ "stacks": { "a": excerpt } })
    } else if excerpt.as_object()?.values().all(|entry| is_in(stack, entry)) {
        json!({ "stacks": excerpt })
    } else if is_in(&stack["cloudformation"]["properties"], &excerpt) {
        json!({ "stacks": { "a": { "cloudformation": with(excerpt, "template") } } })
    } else if is_in(&stack["kubernetes"]["properties"], &excerpt) {
        json!({ "stacks": { "a": { "kubernetes": with(excerpt, "path") } } })
    } else {
        return None;
    };
    config["version"] = 1.into();
    Some(config)
}

#[test]
fn every_example_is_valid() {
    assert!(jsonschema::meta::is_valid(&SCHEMA));
    let mut configs = files_below(&checkout().join("examples"));
    configs.retain(|path| path.ends_with("stackhook.yaml"));
    assert!(configs.len() > 5, "{configs:?}");
    for path in configs {
        assert_eq!(
            faults(&read(&fs::read_to_string(&path).unwrap())),
            [""; 0],
            "{}",
            path.display()
        );
    }
}

#[test]
fn every_config_in_the_docs_is_valid() {
    let mut pages = files_below(&checkout().join("docs"));
    pages.push(checkout().join("README.md"));
    let mut count = 0;
    for page in pages.iter().filter(|page| page.extension().is_some_and(|it| it == "md")) {
        let text = fs::read_to_string(page).unwrap();
        for block in text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()) {
            let Some(config) = completed(read(block)) else { continue };
            assert_eq!(faults(&config), [""; 0], "{}:\n{block}", page.display());
            count += 1;
        }
    }
    assert!(count >= 30, "only {count} were found");
}

#[test]
fn a_reference_stands_for_any_value_of_an_engine_and_check_agrees() {
    let config = "\
version: 1
targets:
  a:
    account: 012345678901
    vars: { on: true, tags: { a: b }, can: CAPABILITY_IAM, wait: 5m, n: 1 }
stacks:
  a:
    region: eu-west-${{ target.vars.n }}
    wait_for: { checks: build, timeout: '${{ target.vars.wait }}' }
    cloudformation:
      template: a.yaml
      termination_protection: ${{ target.vars.on }}
      tags: ${{ target.vars.tags }}
      capabilities: ['${{ target.vars.can }}']
      parameters:
";
    let template = "Resources: { Queue: { Type: AWS::SQS::Queue } }";
    Folder::with(&[("stackhook.yaml", config), ("a.yaml", template)]).succeeds(&["check"]);
    assert_eq!(faults(&read(config)), [""; 0]);
}

#[test]
fn what_the_schema_refuses_check_refuses_too() {
    let stack = |keys: &str| format!("version: 1\nstacks:\n  a: {{ {keys} }}\n");
    let block = |keys: &str| stack(&format!("cloudformation: {{ template: a.yaml, {keys} }}"));
    let beside = |keys: &str| stack(&format!("cloudformation: {{ template: a.yaml }}, {keys}"));
    let root = |keys: &str| format!("version: 1\nstacks: {{}}\n{keys}\n");
    let folder = Folder::with(&[("a.yaml", "Resources: { Queue: { Type: AWS::SQS::Queue } }")]);
    for config in [block(""), beside(""), root("")] {
        assert_eq!(faults(&read(&config)), [""; 0]);
    }
    for config in [
        "stacks: {}".to_owned(),
        "version: 2\nstacks: {}".to_owned(),
        root("rule: []"),
        root("atlantis_comments: sometimes"),
        root("targets: { a: { account: '123' } }"),
        root("targets: { a: { region: '${{ target.name }}' } }"),
        root("targets: { a: { cluster: { eks: a, token: b } } }"),
        root("targets: { a: { discover: { via: '111111111111' } } }"),
        root("rules: [{ drift: repair }]"),
        root("rules: [{ approvals: -1 }]"),
        root("rules: [{ drift: heal, targets: { matchExpressions: [{ key: a, operator: Is }] } }]"),
        root("policies: { a: { rego: policy } }"),
        stack("watch: [a.yaml]"),
        stack("cloudformation: { name: a }"),
        stack("terraform: { dir: a, tool: terragrunt }"),
        stack("kubernetes: { path: a, policy: b }"),
        stack("ec2: { instance_refresh: { group: a } }"),
        stack("ecs: { cluster: a, task_definition: a.yaml, log_lines: 101 }"),
        beside("pulumi: { dir: a }"),
        beside("wait_for: { checks: [a], timeout: soon }"),
        beside("rollout: [{ count: 1, percent: 5 }]"),
        beside("placement: { count: 1, prefer: { cpu: 11 } }"),
        block("tmplate: a"),
        block("capabilities: [IAM]"),
        block("parameters: [a]"),
        block("parameter_files: [{ environment: prod }]"),
    ] {
        assert!(!VALIDATOR.is_valid(&read(&config)), "the schema takes:\n{config}");
        folder.write("stackhook.yaml", &config);
        folder.fails(&["check"]);
    }
}
