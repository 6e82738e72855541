//! Loose templates, scripts, Git sync and SAM.

use super::Adopted;
use super::samples::*;

#[test]
fn an_empty_repository_gets_a_valid_config_with_an_example() {
    let adopted = Adopted::of(&[("README.md", "")]);
    adopted.has("stacks", "{}");
    assert!(adopted.adoption.config.contains("#       template: network.yaml"));
}

#[test]
fn each_parameter_file_gives_a_stack_whose_name_waits_for_a_person() {
    let adopted = Adopted::of(LOOSE);

    assert_eq!(adopted.stacks(), "?queue-dev ?queue-prod ?role");
    adopted.has(
        "stacks queue-prod cloudformation",
        "{template: templates/queue.yaml, \
         parameter_files: [params/queue-common.yaml, params/queue-prod.json]}",
    );
    adopted.has(
        "stacks role cloudformation",
        "{template: templates/role.yaml, keep_parameters: [Password], \
         capabilities: [CAPABILITY_NAMED_IAM]}",
    );
    adopted.has("rules", "[{apply: manual, stacks: [queue-dev, queue-prod, role]}]");
    adopted.notes("templates/role.yaml:1", "set `name`");
    adopted.notes("params/stray.json:1", "no template takes these");
}

#[test]
fn parameters_that_fit_two_templates_go_to_neither() {
    let adopted = Adopted::of(&[("a.yaml", QUEUE), ("b.yaml", QUEUE), ("params.yaml", "Size: 1")]);
    adopted.has("stacks a cloudformation parameter_files", "");
    adopted.notes("params.yaml:1", "`a.yaml`, `b.yaml`");
}

#[test]
fn nested_templates_and_copies_are_no_stacks() {
    let parent = "Resources:\n  A: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: a.yaml}}\n  \
                  B: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: 'https://x.example/b.yaml'}}\n";
    let copy = r#"{"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}"#;
    let adopted = Adopted::of(&[
        ("net/main.yaml", parent),
        ("net/a.yaml", PLAIN),
        ("net/a.json", copy),
        ("net/b.yaml", PLAIN),
        ("node_modules/x/template.yaml", PLAIN),
    ]);

    assert_eq!(adopted.stacks(), "?net");
    adopted.notes("net/a.json:1", "a copy of `net/a.yaml`");
    adopted.notes("net/b.yaml:1", "nests an upload");
}

#[test]
fn a_stack_is_called_after_its_file_and_the_folders_that_tell_it_apart() {
    let paths = ["a/ec2/vpc.yaml", "a/fargate/vpc.yaml", "db.cfn.yaml", "web/src/template.yaml"];
    let adopted = Adopted::of(&paths.map(|path| (path, PLAIN)));
    assert_eq!(adopted.stacks(), "?ec2-vpc ?fargate-vpc ?db ?web");
}

#[test]
fn a_template_that_check_refuses_is_set_aside_and_the_others_stay() {
    let wrong = "Resources:\n  Queue:\n    Type: AWS::SQS::Queue\n    DependsOn: Nothing\n";
    let adopted = Adopted::of(&[
        ("bad.yaml", wrong),
        ("good.yaml", PLAIN),
        ("torn.yaml", &format!("{PLAIN}  ]")),
    ]);

    assert_eq!(adopted.stacks(), "#bad ?good");
    adopted.notes("bad.yaml:4", "Nothing");
    adopted.notes("torn.yaml:3", "not valid YAML");
    assert!(adopted.adoption.config.contains("  # bad:\n  #   cloudformation:\n"));
}

#[test]
fn a_script_tells_the_name_and_what_it_leaves_to_the_shell_is_kept() {
    let adopted = Adopted::of(SCRIPT);

    assert_eq!(adopted.stacks(), "orders-live");
    adopted.has("targets", "{eu-north-1: {region: eu-north-1}}");
    adopted.has(
        "stacks orders-live cloudformation",
        "{name: orders-live, template: infra/queue.yaml, parameters: {Colour: dark red}, \
         keep_parameters: [Size], tags: {team: shop}}",
    );
    adopted.notes("infra/deploy.sh:3", "`Size` is not known");
    adopted.notes("infra/deploy.sh:6", "`$1` is not known");
}

#[test]
fn a_script_whose_environment_says_where_it_deploys_waits_for_a_person() {
    let script = "export AWS_DEFAULT_REGION=us-east-1\n\
                  AWS_PROFILE=prod aws cloudformation deploy --stack-name app --template-file a.yaml\n";
    let adopted = Adopted::of(&[("a.yaml", PLAIN), ("deploy.sh", script)]);

    assert_eq!(adopted.stacks(), "?app");
    adopted.notes("deploy.sh:1", "`AWS_DEFAULT_REGION`");
    adopted.notes("deploy.sh:2", "`AWS_PROFILE`");
}

#[test]
fn a_second_command_for_one_name_is_listed_if_it_differs() {
    let command =
        "sam deploy --stack-name shop --template-file a.yaml --parameter-overrides Size=1\n";
    let same = Adopted::of(&[("a.yaml", QUEUE), ("dev.sh", command), ("prod.sh", command)]);
    assert_eq!(same.stacks(), "shop");

    let larger = command.replace("Size=1", "Size=9");
    let other =
        Adopted::of(&[("a.yaml", QUEUE), ("dev.sh", command), ("prod.sh", larger.as_str())]);
    assert_eq!(other.stacks(), "?shop");
    other.notes("prod.sh:1", "deploys `shop` too");

    let config = "[default.deploy.parameters]\nstack_name = 'shop'\n";
    let sam =
        Adopted::of(&[("template.yaml", QUEUE), ("samconfig.toml", config), ("ci.sh", command)]);
    assert_eq!(sam.stacks(), "?shop");
    sam.notes("ci.sh:1", "deploys `shop` too");
}

#[test]
fn a_command_that_yaml_folds_is_read_to_its_end() {
    let pipeline = "steps:\n  - run: >\n      aws cloudformation deploy\n      --stack-name app\n      \
                    --template-file a.yaml --parameter-overrides\n      Size=1\n      \
                    --region us-east-1\n  - run: make --tags a=b\n";
    let adopted = Adopted::of(&[("a.yaml", QUEUE), ("ci.yml", pipeline)]);

    assert_eq!(adopted.stacks(), "app");
    adopted.has("targets", "{us-east-1: {region: us-east-1}}");
    adopted.has(
        "stacks app cloudformation",
        "{name: app, template: a.yaml, parameters: {Size: 1}, keep_parameters: [Colour]}",
    );
}

#[test]
fn a_script_that_changes_folder_is_not_trusted_to_mean_one_of_two_templates() {
    let script = "cd net && aws cloudformation deploy --stack-name app --template-file a.yaml\n";
    let adopted = Adopted::of(&[("a.yaml", PLAIN), ("net/a.yaml", PLAIN), ("go.sh", script)]);
    adopted.notes("go.sh:1", "changes folder");
}

#[test]
fn no_note_quotes_a_hidden_value() {
    let script = "sam deploy --stack-name app -t a.yaml --parameter-overrides Password=hunter2\n";
    let config = "[default.deploy.parameters]\nstack_name = 'shop'\n\
                  parameter_overrides = 'Password=hunter2 Unused=1'\n";
    let adopted = Adopted::of(&[
        ("a.yaml", ROLE),
        ("go.sh", script),
        ("template.yaml", ROLE),
        ("samconfig.toml", config),
    ]);

    adopted.notes("go.sh:1", "`Password`");
    assert!(!format!("{:?}", adopted.adoption).contains("hunter2"));
}

#[test]
fn a_git_sync_file_becomes_the_parameter_file() {
    let adopted = Adopted::of(GIT_SYNC);

    assert_eq!(adopted.stacks(), "?queue-prod");
    adopted.has(
        "stacks queue-prod cloudformation",
        "{template: net/queue.yaml, parameter_files: [sync/prod.yaml]}",
    );
    adopted.notes("sync/prod.yaml:1", "Git sync keeps the stack's name");
}

#[test]
fn each_sam_environment_keeps_its_name_and_the_values_that_it_omits() {
    let adopted = Adopted::of(SAM);

    assert_eq!(adopted.stacks(), "shop shop-prod");
    adopted.has(
        "stacks shop cloudformation",
        "{name: shop, template: app/template.yaml, parameter_files: [app/samconfig.toml], \
         keep_parameters: [Colour], capabilities: [CAPABILITY_IAM, CAPABILITY_AUTO_EXPAND]}",
    );
    adopted.has("targets 222222222222", "{account: 222222222222}");
    adopted.has("stacks shop-prod cloudformation parameters", "{Colour: blue, Size: 9}");
    adopted.has("stacks shop-prod cloudformation tags", "{team: the shop}");
    adopted.notes("app/samconfig.toml:12", "`Unused`");
    adopted.notes("app/samconfig.toml:14", "`kms_key_id`");
}

#[test]
fn one_name_in_two_unknown_accounts_is_not_deployed_twice() {
    let environment =
        |name| format!("[{name}.deploy.parameters]\nstack_name = 'app'\nprofile = '{name}'\n");
    let config = environment("dev") + &environment("prod");
    let adopted = Adopted::of(&[("template.yaml", PLAIN), ("samconfig.toml", &config)]);

    assert_eq!(adopted.stacks(), "?app-dev #app-prod");
    adopted.notes("samconfig.toml:5", "`app-dev` is `app` too");
    adopted.notes("samconfig.toml:6", "which account the profile `prod` is");
}
