//! Sceptre projects.

use super::samples::*;
use super::{Adopted, environment};
use crate::Given;

const GROUP: (&str, &str) = ("config/config.yaml", "project_code: shop\nregion: eu-west-1\n");

/// The stack `dev/a` with these further lines, which start on line 2.
fn one(lines: &str, given: &Given) -> Adopted {
    let config = format!("template: {{path: queue.yaml}}\n{lines}");
    let files = [
        GROUP,
        ("templates/queue.yaml", QUEUE),
        ("note.txt", "hi"),
        ("config/dev/a.yaml", &config),
    ];
    Adopted::given(&files, given)
}

#[test]
fn groups_cascade_and_outputs_become_references() {
    let adopted = Adopted::of(SCEPTRE);

    assert_eq!(adopted.stacks(), "dev/many dev/queue queue");
    assert_eq!(adopted.adoption.notes, []);
    adopted.has(
        "stacks dev/queue cloudformation",
        "{name: shop-dev-queue, template: templates/queue.yaml, parameters: {Size: dev-shop}, \
         tags: {team: shop, live: False, stage: dev}, \
         capabilities: [CAPABILITY_NAMED_IAM, CAPABILITY_AUTO_EXPAND]}",
    );
    adopted.has("stacks dev/many targets", "[us-east-1]");
    adopted.has("stacks dev/many depends_on", "[queue@eu-west-1]");
    adopted.has("stacks dev/many cloudformation name", "many");
    adopted.has("stacks dev/many cloudformation template_vars", "{names: [A, B]}");
    adopted.has(
        "stacks dev/many cloudformation parameters Url",
        "${{ stacks.dev/queue@eu-west-1.outputs.Url }}",
    );
}

#[test]
fn a_value_is_what_sceptre_sends() {
    for (written, sent) in [
        ("1.10", "1.1"),
        ("010", "8"),
        ("012345678901", "012345678901"),
        ("0x1F", "31"),
        ("1_000", "1000"),
        ("22:00", "1320"),
        ("1e3", "1e3"),
        ("1.0e+16", "1e+16"),
        ("1.2.3", "1.2.3"),
        ("Yes", "true"),
        ("'010'", "010"),
        ("[a, 1, !no_value ]", "[a, 1]"),
        ("\"{{ '${{' }} x }}\"", "$${{ x }}"),
        ("!stack_output_external base::Id", "${{ external.base.outputs.Id }}"),
        ("!file_contents note.txt", "${{ file.note.txt }}"),
        ("!environment_variable STAGE", "live"),
        ("!stack_attr project_code", "shop"),
        ("!join ['-', [a, !stack_output_external 'b::C']]", "a-${{ external.b.outputs.C }}"),
        ("!select [-1, !split ['/', a/b]]", "b"),
        ("!sub ['{a}/{b}', {a: 1, b: true}]", "1/True"),
    ] {
        let adopted =
            one(&format!("parameters:\n  Size: {written}\n"), &environment(&[("STAGE", "live")]));
        adopted.has("stacks dev/a cloudformation parameters Size", sent);
    }
}

#[test]
fn a_parameter_that_needs_code_keeps_its_live_value() {
    for resolver in [
        "!rcmd date",
        "!ssm /a",
        "!environment_variable HOME",
        "!stack_attr parameters.Size",
        "!plugin x",
    ] {
        let lines = format!("{{% if false %}}\n\n{{% endif %}}\nparameters:\n  Size: {resolver}\n");
        let adopted = one(&lines, &Given::default());
        adopted.has("stacks dev/a cloudformation keep_parameters", "[Size]");
        adopted.notes("config/dev/a.yaml:6", "`Size` keeps its live value");
    }
}

#[test]
fn a_variable_is_given_or_asked_for_and_a_default_is_not_trusted() {
    let given = Given { vars: vec![("app.size".into(), "9".into())], ..Given::default() };
    let needed = "parameters:\n  Size: {{ var.app.size }}\n";
    one(needed, &given).has("stacks dev/a cloudformation parameters", "{Size: 9}");

    let missing = one(needed, &Given::default());
    assert_eq!(missing.stacks(), "#dev/a");
    missing.notes("config/dev/a.yaml:3", "Give `app` with `--var`");

    let defaulted = one("parameters:\n  Size: {{ var.size | default(3) }}\n", &Given::default());
    assert_eq!(defaulted.stacks(), "?dev/a");
    defaulted.notes("config/dev/a.yaml:3", "`size` is not given");
}

#[test]
fn what_sceptre_would_run_is_listed_and_its_dependents_wait() {
    let adopted = Adopted::of(&[
        GROUP,
        ("templates/made.py", "def sceptre_handler(data): ..."),
        ("templates/plain.yaml", PLAIN),
        ("config/a/made.yaml", "template: {path: made.py}\n"),
        ("config/a/next.yaml", "template: {path: plain.yaml}\ndependencies: [a/made.yaml]\n"),
        (
            "config/a/hooked.yaml",
            "template_path: plain.yaml\nhooks:\n  after_create: [!cmd date]\n",
        ),
        ("config/a/old.yaml", "template: {path: plain.yaml}\nobsolete: true\n"),
    ]);

    assert_eq!(adopted.stacks(), "?a/hooked #a/made #a/next #a/old");
    adopted.notes("config/a/made.yaml:1", "is not run");
    adopted.notes("config/a/next.yaml:1", "needs the stack `a/made`");
    adopted.notes("config/a/hooked.yaml:3", "hooks are not run");
}

#[test]
fn a_hidden_value_is_not_copied() {
    let config = "template: {path: role.yaml}\nparameters: {Password: hunter2}\n";
    let adopted = Adopted::of(&[GROUP, ("templates/role.yaml", ROLE), ("config/a/b.yaml", config)]);

    adopted.has("stacks a/b cloudformation keep_parameters", "[Password]");
    assert!(!adopted.adoption.config.contains("hunter2"));
}

#[test]
fn a_template_that_would_render_otherwise_is_named() {
    let template = "Resources:\n  Queue:\n    Type: AWS::SQS::Queue\n    Properties:\n      Tags:\n\
                    {% for key, value in sceptre_user_data.tags.items() %}\n        \
                    - {Key: {{ key }}, Value: {{ value }}}\n{% endfor %}\n";
    let adopt = |tags: &str| {
        let config = format!("template: {{path: t.j2}}\nsceptre_user_data:\n  tags: {tags}\n");
        Adopted::of(&[GROUP, ("templates/t.j2", template), ("config/a/b.yaml", &config)])
    };
    assert_eq!(adopt("{a: 1, b: 2}").stacks(), "a/b");
    adopt("{b: 2, a: 1}").notes("templates/t.j2:1", "in the order of its keys");
}
