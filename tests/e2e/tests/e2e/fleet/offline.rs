//! The offline commands, on a config that leaves its targets to be found.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use stackhook_world::harness::{build_binaries, samples};
use tempfile::TempDir;

use super::{YAML, assert_has};

const CONFIG: &str = "\
version: 1
targets:
  accounts: { discover: { unit: ou-ab12-34cd56ef, tag_labels: [ring] } }
  edge: { discover: { eks: { fleet: edge } }, after: [accounts], vars: { channel: stable } }
  lab: { cluster: { eks: lab }, vars: { channel: beta } }
stacks:
  queue: { targets: ring=canary, cloudformation: { template: queue.yaml } }
  app: { targets: [edge, lab], placement: { count: 1 }, kubernetes: { path: app.yaml } }
policies:
  operators: { objects: policy.yaml, mode: enforce }
  advice: { objects: policy.yaml, mode: inform, targets: lab }
";
const APP: &str = "{ apiVersion: v1, kind: ConfigMap, metadata: { name: app } }\n";
const POLICY: &str = "
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata: { name: logging }
spec:
  namespaceSelector: { include: ['team-*'] }
  object-templates:
    - complianceType: musthave
      objectDefinition: { apiVersion: v1, kind: Namespace, metadata: { name: operators } }
    - complianceType: musthave
      objectDefinition:
        apiVersion: operators.coreos.com/v1alpha1
        kind: Subscription
        metadata: { name: logging, namespace: operators }
        spec: { channel: '${{ target.vars.channel }}' }
    - complianceType: mustnothave
      objectDefinition: { apiVersion: v1, kind: ConfigMap, metadata: { name: debug } }
";
const OBJECTS: &str = "\
apiVersion: v1
kind: List
items:
  - { apiVersion: v1, kind: Namespace, metadata: { name: operators } }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: debug, namespace: elsewhere } }
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: { name: logging, namespace: operators }
spec: { channel: stable, source: more }
";

struct Folder(TempDir);

impl Folder {
    fn new() -> Result<Self> {
        let folder = Self(TempDir::new()?);
        for (path, text) in [
            (YAML, CONFIG),
            ("queue.yaml", &samples::queue(30)),
            ("app.yaml", APP),
            ("policy.yaml", POLICY),
        ] {
            folder.write(path, text)?;
        }
        Ok(folder)
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.0.path().join(path), text)?)
    }

    /// Its exit status, standard output and standard error.
    fn run(&self, program: &str, arguments: &[&str]) -> Result<(i32, String, String)> {
        let path = if program == "git" { program.into() } else { build_binaries()?.join(program) };
        let mut command = Command::new(path);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        let output = command.current_dir(self.0.path()).args(arguments).output()?;
        let (out, err) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok((output.status.code().unwrap_or(-1), out, err))
    }

    fn instances(&self, arguments: &[&str]) -> Result<String> {
        let rows: Vec<Value> = serde_json::from_str(&self.run("stackhook", arguments)?.1)?;
        let names = rows.iter().map(|row| format!("{}@{}", row["name"], row["target"]));
        Ok(Vec::from_iter(names).join(" ").replace('"', ""))
    }
}

#[test]
fn an_entry_that_discovers_is_one_stand_in_and_a_placed_stack_is_on_all_that_qualify() -> Result<()>
{
    let folder = Folder::new()?;
    let checked = folder.run("stackhook", &["check"])?;
    assert_eq!(checked, (0, "ok: 6 instances, 0 warnings\n".to_owned(), String::new()));
    assert_eq!(
        folder.instances(&["stacks", "--json"])?,
        "app@lab policy/advice@lab policy/operators@lab queue@accounts app@edge policy/operators@edge"
    );
    let notes = folder.run("stackhook", &["stacks"])?.2;
    assert_has(&notes, &["accounts of ou-ab12-34cd56ef", "tagged fleet=edge", "listed for `app`"]);

    let who = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    for arguments in [&["init", "-b", "main"][..], &["add", "."], &["commit", "-m", "First"]] {
        assert_eq!(folder.run("git", &[&who, arguments].concat())?.0, 0);
    }
    folder.write("queue.yaml", &samples::queue(40))?;
    assert_eq!(folder.instances(&["affected", "--base", "main", "--json"])?, "queue@accounts");

    folder.write(YAML, &CONFIG.replace("ring=canary,", "ring=canary, placement: { count: 1 },"))?;
    assert_has(&folder.run("stackhook", &["check"])?.2, &["cannot have `placement`"]);
    Ok(())
}

#[test]
fn policy_test_judges_files_as_a_cluster() -> Result<()> {
    let folder = Folder::new()?;
    let (code, printed, _) = folder.run("stackhook", &["policy", "test"])?;
    assert_eq!(code, 0);
    assert_has(&printed, &["ok   operators: compiles", "2 results, 0 failed"]);

    // As the two versions of PowerShell save it.
    let saved = format!("\u{feff}{}", OBJECTS.replace('\n', "\r\n"));
    let wide: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.0.path().join("dump.yaml"), wide)?;
    let (code, _, refusal) = folder.run("stackhook", &["policy", "test", "dump.yaml"])?;
    assert_eq!(code, 1);
    assert_has(&refusal, &["`dump.yaml` is saved as UTF-16"]);
    folder.write("dump.yaml", &saved)?;
    let (code, printed, _) =
        folder.run("stackhook", &["policy", "test", "dump.yaml", "queue.yaml", "--json"])?;
    let results: Vec<Value> = serde_json::from_str(&printed)?;
    let judged = results.iter().filter(|it| it["subject"] != "compiles");
    let judged =
        judged.map(|it| json!([it["subject"], it["passed"], it["messages"][0].is_string()]));
    let expected = json!([
        ["the objects", true, true],
        ["the objects, as on lab", false, true],
        ["the objects, as on edge", true, false],
    ]);
    assert_eq!((code, json!(Vec::from_iter(judged))), (1, expected), "{printed}");
    assert_has(&printed, &["differs in `spec.channel`"]);

    folder.write("dump.yaml", &OBJECTS.replace("elsewhere", "team-a"))?;
    let (code, printed, _) =
        folder.run("stackhook", &["policy", "test", "dump.yaml", "--policy", "advice"])?;
    assert_eq!(code, 0);
    assert_has(&printed, &["warn advice", "team-a/debug", "must not exist"]);
    Ok(())
}
