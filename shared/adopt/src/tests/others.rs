//! The sources of the engines other than CloudFormation.

use super::samples::*;
use super::{Adopted, environment};

#[test]
fn atlantis_projects_keep_their_names_order_and_arguments() {
    let adopted = Adopted::of(ATLANTIS);

    assert_eq!(adopted.stacks(), "network app #scratch");
    adopted.has("atlantis_comments", "true");
    adopted.has(
        "stacks network terraform",
        "{dir: net, workspace: prod, version: 1.5.7, var_files: [net/env/prod.tfvars]}",
    );
    adopted.has(
        "stacks app",
        "{depends_on: [network], watch: [shared/**], terraform: {dir: app, \
         var_files: [app/prod.tfvars], backend_config: {bucket: state, key: app}, env: {TF_LOG: warn}}}",
    );
    adopted.has("rules", "[{approvals: 1, stacks: [network]}, {automerge: true}]");
    adopted.notes("atlantis.yaml:8", "`mergeable`");
    adopted.notes("atlantis.yaml:14", "`repo_locks`");
    adopted.notes("atlantis.yaml:4", "does not deploy `scratch`");
}

#[test]
fn an_atlantis_project_with_commands_of_its_own_or_many_branches_is_set_aside() {
    let config = "version: 3\nprojects:\n  - {dir: a, workflow: own}\n  - {dir: b, branch: /rel-.*/}\n  \
                  - {dir: 'envs/*', branch: /^develop$/}\nworkflows:\n  own:\n    plan:\n      steps: [{run: make}]\n";
    let adopted = Adopted::of(&[
        ("atlantis.yaml", config),
        ("a/a.tf", ""),
        ("b/b.tf", ""),
        ("envs/dev/c.tf", ""),
    ]);

    assert_eq!(adopted.stacks(), "#a #b ?envs/dev");
    adopted.has("targets develop", "{branch: develop}");
    adopted.notes("atlantis.yaml:9", "in place of `plan`");
    adopted.notes("atlantis.yaml:4", "not one branch");
}

#[test]
fn an_atlantis_switch_counts_however_yaml_spells_it() {
    let config = "version: 3\nautomerge: Yes\nprojects: [{dir: a, autoplan: {enabled: False}}]\n";
    let adopted = Adopted::of(&[("atlantis.yaml", config), ("a/a.tf", "")]);

    adopted.has("rules", "[{apply: manual, stacks: [a]}, {automerge: true}]");
    adopted.notes("atlantis.yaml:3", "plans every stack");
}

#[test]
fn root_modules_are_stacks_and_are_trusted_only_with_a_whole_backend() {
    let adopted = Adopted::of(TERRAFORM);

    assert_eq!(adopted.stacks(), "live/db ?local #open");
    adopted.has("stacks live/db terraform", "{dir: live/db, tool: opentofu, version: 1.11.5}");
    adopted.notes("local/main.tf:1", "stackhook state push");
    adopted.notes("open/main.tf:2", "backend_config");
    adopted.notes("examples/one/main.tf:1", "is no stack");

    let with_values = Adopted::of(&[TERRAFORM, &[("live/db/vars/prod.tfvars", "")]].concat());
    assert_eq!(with_values.stacks(), "?live/db ?local #open");

    let code = "locals {\n  stage = terraform.workspace\n}\n";
    let with_workspaces = Adopted::of(&[TERRAFORM, &[("live/db/stage.tf", code)]].concat());
    assert_eq!(with_workspaces.stacks(), "?live/db ?local #open");
    with_workspaces.notes("live/db/stage.tf:2", "which workspaces");
}

#[test]
fn each_pulumi_stack_file_is_a_stack() {
    let adopted = Adopted::of(PULUMI);

    assert_eq!(adopted.stacks(), "site/dev ?site/prod");
    adopted.has(
        "stacks site/dev",
        "{targets: [us-east-2], pulumi: {dir: site, image: pulumi/pulumi-python, stack: dev}}",
    );
    adopted.notes("site/Pulumi.prod.yaml:1", "passphrase");
}

#[test]
fn gitlabs_variables_come_from_the_pipeline_or_are_asked_for() {
    let alone = Adopted::of(GITLAB);
    assert_eq!(alone.stacks(), "#api-live Machines ?web");
    alone.notes(".gitlab-ci.yml:5", "`CI_AWS_ECS_CLUSTER` is not in the repository");

    let adopted = Adopted::given(GITLAB, &environment(&[("CI_AWS_ECS_CLUSTER", "main")]));
    adopted.has(
        "stacks api-live ecs",
        "{cluster: main, service: api-live, task_definition: aws/task.json}",
    );
    adopted.has("stacks Machines cloudformation", "{name: Machines, template: aws/stack.json}");
    adopted.has(
        "stacks web",
        "{depends_on: [Machines], ec2: {codedeploy: {deployment_file: aws/deployment.json}}}",
    );
    adopted.notes(".gitlab-ci.yml:5", "the image that it built");

    let bare = Adopted::of(&[(
        ".gitlab-ci.yml",
        "include:\n  - template: AWS/Deploy-ECS.gitlab-ci.yml\n",
    )]);
    bare.notes(".gitlab-ci.yml:2", "--env");
}

#[test]
fn a_gitlab_job_that_differs_only_in_its_region_is_listed() {
    let job = |name: &str, region: &str| {
        format!(
            "{name}:\n  variables:\n    AWS_DEFAULT_REGION: {region}\n    \
             CI_AWS_CF_STACK_NAME: web\n    CI_AWS_CF_CREATE_STACK_FILE: a.yaml\n"
        )
    };
    let pipeline = job("eu", "eu-west-1") + &job("us", "us-east-1");
    let adopted = Adopted::of(&[("a.yaml", PLAIN), (".gitlab-ci.yml", pipeline.as_str())]);

    assert_eq!(adopted.stacks(), "web");
    adopted.notes(".gitlab-ci.yml:8", "another region");
}

#[test]
fn ecspressos_templates_become_references_in_a_copy() {
    let adopted = Adopted::given(ECSPRESSO, &environment(&[("TAG", "7")]));

    assert_eq!(adopted.stacks(), "api");
    adopted.has(
        "stacks api ecs",
        "{cluster: main, service: api, task_definition: api/task.stackhook.json, timeout: 10m}",
    );
    let copy = &adopted.adoption.files["api/task.stackhook.json"];
    assert!(copy.contains("\"api:7\"") && copy.contains("\"${{ external.roles.outputs.Task }}\""));

    let unknown = Adopted::of(ECSPRESSO);
    assert_eq!(unknown.stacks(), "#api");
    unknown.notes("api/task.json:2", "`TAG` is not known");
}

#[test]
fn overlays_are_stacks_on_clusters_that_a_person_names() {
    let adopted = Adopted::of(KUSTOMIZE);

    assert_eq!(adopted.stacks(), "?web/dev ?web/prod");
    adopted.has(
        "stacks web/prod",
        "{targets: [prod], kubernetes: {path: web/overlays/prod, namespace: shop}}",
    );
    adopted.notes("web/overlays/dev/kustomization.yaml:1", "which cluster");
}

#[test]
fn what_is_recognised_and_not_read_is_listed() {
    let adopted =
        Adopted::of(&[("task.json", TASK), ("a/terragrunt.hcl", ""), ("ecspresso.jsonnet", "")]);

    assert_eq!(adopted.stacks(), "#task");
    adopted.notes("a/terragrunt.hcl:1", "Terragrunt");
    adopted.notes("ecspresso.jsonnet:1", "is not run");
}
