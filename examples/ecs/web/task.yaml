family: web
requiresCompatibilities: [FARGATE]
networkMode: awsvpc
cpu: 0.25 vCPU
memory: 512
executionRoleArn: ${{ stacks.platform.outputs.ExecutionRole }}
containerDefinitions:
  - name: web
    portMappings: [{ containerPort: 80 }]
    environment:
      - { name: STAGE, value: "${{ target.name }}" }
    logConfiguration:
      logDriver: awslogs
      options:
        awslogs-group: ${{ stacks.platform.outputs.LogGroup }}
        awslogs-region: ${{ target.region }}
        awslogs-stream-prefix: web
