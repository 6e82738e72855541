//! What `stackhook check` finds in CloudFormation stacks, run as a user runs it.

use std::fs;
use std::process::Command;

use stackhook_world::harness::build_binaries;

const CONFIG: &str = "version: 1
stacks:
  app:
    cloudformation:
      template: app.yaml
      parameter_files: [prod.json]
      capabilities: [CAPABILITY_IAM]
";

const TEMPLATE: &str = "Transform: AWS::Serverless-2016-10-31
Parameters:
  Size: {Type: String, AllowedValues: [small, large]}
Resources:
  Function:
    Type: AWS::Serverless::Function
    Properties: {CodeUri: src, Runtime: python3.13, Handler: app.handler}
";

/// The exit code and output for a valid repository with `changes` written over it.
fn check(changes: &[(&str, &str)]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("src")).unwrap();
    let valid = [
        ("stackhook.yaml", CONFIG),
        ("app.yaml", TEMPLATE),
        ("prod.json", r#"[{"ParameterKey": "Size", "ParameterValue": "small"}]"#),
        ("src/app.py", "def handler(event, context): pass"),
    ];
    for (path, content) in valid.iter().chain(changes) {
        fs::write(folder.path().join(path), content).unwrap();
    }
    let mut command = Command::new(build_binaries().unwrap().join("stackhook"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("GIT_CEILING_DIRECTORIES", std::env::temp_dir());
    let output = command.arg("-C").arg(folder.path()).arg("check").output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_sam_application_with_a_parameter_file_passes() {
    assert_eq!(check(&[]), (Some(0), "ok: 1 instance, 0 warnings\n".to_owned()));
}

#[test]
fn what_would_fail_later_is_shown_with_its_source_line() {
    let template_line = "template: app.yaml";
    let named = format!("{CONFIG}      name: my_app\n");
    for (path, content, cause, line) in [
        ("prod.json", r#"{"Size": "huge"}"#, "one of its AllowedValues", r#""huge"}"#),
        ("prod.json", "[]", "`Size` (app.yaml:3) has no value", template_line),
        ("prod.json", r#"["Size=small", "Sise=x"]"#, "Did you mean `Size`?", r#""Sise=x"]"#),
        ("prod.json", r#"{"Parameters": {}, "Size": "small"}"#, "is ambiguous", r#""small"}"#),
        ("prod.json", r#"[{"Key": "Size"}]"#, "in no known format", r#"[{"Key""#),
        ("prod.json", r#"{"Size": "${{ secrets.secretsmanager.a }}"}"#, "not NoEcho", "secrets."),
        ("stackhook.yaml", &CONFIG.replace("CAPABILITY_IAM", ""), "CAPABILITY_IAM", template_line),
        ("stackhook.yaml", &named, "the stack name `my_app` has `_`", "name: my_app"),
        ("app.yaml", &TEMPLATE.replace("src", "../src"), "leaves the repository", "CodeUri: ../"),
        ("src/requirements.txt", "requests\n", "needs a build first", "CodeUri: src"),
    ] {
        let (code, output) = check(&[(path, content)]);
        assert_eq!(code, Some(1), "{output}");
        assert!(output.contains(cause) && output.contains(line), "{cause}\n{output}");
    }
}
