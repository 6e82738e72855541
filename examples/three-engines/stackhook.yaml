version: 1

targets:
  platform:
    cluster: { eks: platform }

stacks:
  queue:
    cloudformation:
      name: orders-queue
      template: queue.yaml

  naming:
    terraform:
      dir: naming
      tool: opentofu
      vars:
        queue_arn: ${{ stacks.queue.outputs.Arn }}

  app:
    kubernetes:
      path: app
      namespace: orders
