//! ECS services, from pushes and comments. Only [`steps`] drives the engine by itself.

mod contracts;
mod example;
mod steps;
mod stories;

const YAML: &str = "stackhook.yaml";
const TASK_FILE: &str = "task.yaml";
const SERVICE_FILE: &str = "service.yaml";

/// It leaves out all that ECS fills in.
const TASK: &str = "\
requiresCompatibilities: [FARGATE]
networkMode: awsvpc
cpu: 0.25 vCPU
memory: 1 GB
executionRoleArn: execution
containerDefinitions:
  - name: app
    portMappings: [{ containerPort: 80 }]
    healthCheck: { command: [CMD, ok] }
    logConfiguration:
      logDriver: awslogs
      options: { awslogs-group: /ecs/app, awslogs-stream-prefix: app }
    environment:
      - { name: A, value: 1.10 }
      - { name: B, value: no }
";

const SERVICE: &str = "\
launchType: FARGATE
desiredCount: 2
networkConfiguration: { awsvpcConfiguration: { subnets: [subnet-a, subnet-b] } }
";

const BREAKER: &str =
    "deploymentConfiguration: { deploymentCircuitBreaker: { enable: true, rollback: true } }\n";

/// One stack `app`: the service `name` with `image`, and more `keys` under `ecs`.
fn config(cluster: &str, name: &str, image: &str, keys: &[&str]) -> String {
    let more: String = keys.iter().map(|line| format!("      {line}\n")).collect();
    format!(
        "version: 1\nstacks:\n  app:\n    ecs:\n      cluster: {cluster}\n      service: {name}\n      \
         task_definition: {TASK_FILE}\n      service_definition: {SERVICE_FILE}\n      \
         images: {{ app: '{image}' }}\n{more}"
    )
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}
