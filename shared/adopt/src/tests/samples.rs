//! A small repository for each source.

use super::Files;

pub(super) const QUEUE: &str = "\
Parameters:
  Size: {Type: String}
  Colour: {Type: String, Default: red}
Resources:
  Queue: {Type: AWS::SQS::Queue}
Outputs:
  Url: {Value: !Ref Queue}
";

pub(super) const ROLE: &str = "\
Parameters:
  Password: {Type: String, NoEcho: true}
Resources:
  Role: {Type: AWS::IAM::Role, Properties: {RoleName: app}}
";

pub(super) const PLAIN: &str = "Resources:\n  Queue: {Type: AWS::SQS::Queue}\n";

pub(super) const TASK: &str = r#"{"family": "api", "containerDefinitions": [{"name": "api", "image": "api:1", "memory": 128}]}"#;

const BACKEND: &str =
    "terraform {\n  backend \"s3\" {\n    bucket = \"b\"\n    key = \"k\"\n  }\n}\n";

pub(super) const LOOSE: Files<'static> = &[
    ("templates/queue.yaml", QUEUE),
    ("templates/role.yaml", ROLE),
    ("params/queue-common.yaml", "Colour: blue\n"),
    ("params/queue-dev.json", r#"[{"ParameterKey": "Size", "ParameterValue": "1"}]"#),
    ("params/queue-prod.json", r#"{"Parameters": {"Size": "9"}}"#),
    ("params/stray.json", r#"[{"ParameterKey": "Other", "ParameterValue": "1"}]"#),
];

pub(super) const SCRIPT: Files<'static> = &[
    ("infra/queue.yaml", QUEUE),
    (
        "infra/deploy.sh",
        "#!/bin/sh\nNAME=orders\naws --region eu-north-1 cloudformation deploy --stack-name \"$NAME-live\" \\\n  \
         --template-file queue.yaml --parameter-overrides Size=$SIZE Colour=\"dark red\" \\\n  --tags team=shop\n\
         aws cloudformation deploy --stack-name $1 --template-file queue.yaml\n",
    ),
];

pub(super) const GIT_SYNC: Files<'static> = &[
    ("net/queue.yaml", QUEUE),
    (
        "sync/prod.yaml",
        "template-file-path: ./net/queue.yaml\nparameters: {Size: 2}\ntags: {team: net}\n",
    ),
];

pub(super) const SAM: Files<'static> = &[
    ("app/template.yaml", QUEUE),
    (
        "app/samconfig.toml",
        r#"version = 0.1
[default.global.parameters]
stack_name = "shop"
[default.deploy.parameters]
region = "eu-west-1"
resolve_s3 = true
capabilities = "CAPABILITY_IAM CAPABILITY_AUTO_EXPAND"
parameter_overrides = "Size=1"
[prod.deploy.parameters]
stack_name = "shop"
role_arn = "arn:aws:iam::222222222222:role/deploy"
parameter_overrides = "Size=9 Colour=blue Unused=1"
tags = "team=\"the shop\""
kms_key_id = "key"
[lint.validate.parameters]
lint = true
"#,
    ),
];

pub(super) const SCEPTRE: Files<'static> = &[
    ("templates/queue.yaml", QUEUE),
    (
        "templates/many.j2",
        "Parameters:\n  Url: {Type: String}\nResources:\n{% for name in sceptre_user_data.names %}\n  \
         {{ name }}: {Type: AWS::SQS::Queue}\n{% endfor %}\n",
    ),
    (
        "config/config.yaml",
        "project_code: shop\nregion: eu-west-1\nstack_tags: {team: shop, live: no}\n",
    ),
    (
        "config/dev/config.yaml",
        "stage: dev\nstack_tags_inheritance: merge\nstack_tags: {stage: dev}\n",
    ),
    ("config/queue.yaml", "template: {path: queue.yaml}\nparameters: {Size: 1.10}\n"),
    (
        "config/dev/queue.yaml",
        "parameters:\n  Size: {{ stage }}-{{ stack_group_config.project_code }}\n",
    ),
    (
        "config/dev/many.yaml",
        "template: {path: many.j2}\nregion: us-east-1\nstack_name: many\nsceptre_user_data: {names: [A, B]}\n\
         parameters:\n  Url: !stack_output dev/queue.yaml::Url\ndependencies: [queue.yaml]\n",
    ),
];

pub(super) const ATLANTIS: Files<'static> = &[
    ("net/main.tf", BACKEND),
    ("net/env/prod.tfvars", "size = 1\n"),
    (
        "app/main.tf",
        "terraform {\n  backend \"s3\" {}\n}\nmodule \"m\" {\n  source = \"../modules/m\"\n}\n",
    ),
    ("app/prod.tfvars", ""),
    ("app/prod.tfbackend", "bucket = \"state\" # ours\nkey = \"app\"\n"),
    ("modules/m/main.tf", ""),
    ("shared/values.json", "{}"),
    ("scratch/main.tf", ""),
    (
        "atlantis.yaml",
        "version: 3
automerge: true
projects:
  - name: network
    dir: ./net
    workspace: prod
    terraform_version: v1.5.7
    apply_requirements: [approved, mergeable]
  - name: app
    dir: app
    workflow: prod
    execution_order_group: 2
    autoplan: {when_modified: ['*.tf', '../shared/**']}
    repo_locks: {mode: disabled}
workflows:
  prod:
    plan:
      steps:
        - init: {extra_args: [-backend-config=prod.tfbackend]}
        - env: {name: TF_LOG, value: warn}
        - plan: {extra_args: [-var-file, prod.tfvars, -lock=false]}
",
    ),
];

pub(super) const TERRAFORM: Files<'static> = &[
    ("live/db/main.tf", BACKEND),
    ("live/db/call.tf", "module \"m\" {\n  source = \"../../lib\"\n}\n"),
    ("live/.opentofu-version", "1.11.5\n"),
    ("lib/main.tf", ""),
    ("local/main.tf", ""),
    ("open/main.tf", "terraform {\n  backend \"s3\" {}\n}\n"),
    ("examples/one/main.tf", ""),
];

pub(super) const PULUMI: Files<'static> = &[
    ("site/Pulumi.yaml", "name: site\nruntime: {name: python}\nbackend: {url: 's3://state'}\n"),
    ("site/Pulumi.dev.yaml", "config: {'aws:region': us-east-2}\n"),
    ("site/Pulumi.prod.yaml", "encryptionsalt: v1\n"),
];

pub(super) const GITLAB: Files<'static> = &[
    ("aws/task.json", TASK),
    ("aws/stack.json", r#"{"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}"#),
    (
        "aws/push.json",
        r#"{"applicationName": "web", "source": "dist", "s3Location": "s3://builds/web.zip"}"#,
    ),
    (
        "aws/deployment.json",
        r#"{"applicationName": "web", "deploymentGroupName": "live", "revision": {"revisionType": "S3",
 "s3Location": {"bucket": "builds", "key": "web.zip", "bundleType": "zip"}}}"#,
    ),
    (
        ".gitlab-ci.yml",
        "include:\n  - template: AWS/Deploy-ECS.gitlab-ci.yml\nvariables:\n  STAGE: live\n  \
         CI_AWS_ECS_SERVICE: api-$STAGE\n  CI_AWS_ECS_TASK_DEFINITION_FILE: ${CI_PROJECT_DIR}/aws/task.json\n  \
         CI_AWS_CF_STACK_NAME: Machines\n  CI_AWS_CF_CREATE_STACK_FILE: aws/stack.json\n  \
         CI_AWS_S3_PUSH_FILE: aws/push.json\n  CI_AWS_EC2_DEPLOYMENT_FILE: aws/deployment.json\n",
    ),
];

pub(super) const ECSPRESSO: Files<'static> = &[
    (
        "api/ecspresso.yml",
        "region: eu-west-1\ncluster: main\nservice: api\ntask_definition: task.json\n",
    ),
    (
        "api/task.json",
        "{\"containerDefinitions\": [{\"name\": \"api\", \"memory\": 128,\n  \"image\": \"api:{{ must_env `TAG` }}\"}],\n \
         \"taskRoleArn\": \"{{ cfn_output `roles` `Task` }}\"}\n",
    ),
];

pub(super) const KUSTOMIZE: Files<'static> = &[
    ("web/base/kustomization.yaml", "resources: [map.yaml]\n"),
    ("web/base/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n"),
    ("web/overlays/dev/kustomization.yaml", "resources: [../../base]\n"),
    ("web/overlays/prod/kustomization.yaml", "namespace: shop\nresources: [../../base]\n"),
];

pub(super) const ALL: [Files<'static>; 11] = [
    LOOSE, SCRIPT, GIT_SYNC, SAM, SCEPTRE, ATLANTIS, TERRAFORM, PULUMI, GITLAB, ECSPRESSO,
    KUSTOMIZE,
];
