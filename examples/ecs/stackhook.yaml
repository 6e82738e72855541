version: 1

targets:
  prod: {}
  sandbox: { region: eu-north-1, review_envs: true }

stacks:
  # Deployed once on each target. The copies on `sandbox` share it.
  platform:
    targets: [prod, sandbox]
    cloudformation:
      template: platform.yaml
      capabilities: [CAPABILITY_IAM]

  balancer:
    targets: [prod]
    review_env: { target: sandbox, ttl: 3d }
    cloudformation:
      template: balancer.yaml
      parameters:
        Vpc: ${{ stacks.platform.outputs.Vpc }}
        Subnets: ${{ stacks.platform.outputs.Subnets }}
        SecurityGroup: ${{ stacks.platform.outputs.BalancerGroup }}

  web:
    targets: [prod]
    review_env: { target: sandbox, url: "${{ stacks.balancer.outputs.Url }}", ttl: 3d }
    ecs:
      cluster: ${{ stacks.platform.outputs.Cluster }}
      task_definition: web/task.yaml
      service_definition: web/service.yaml
      images: { web: "nginx:1.27" }
      before_deploy: { command: [nginx, -t] }
      timeout: 15m

rules:
  - stacks: [web]
    drift: heal
    removed: delete
