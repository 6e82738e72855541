launchType: FARGATE
desiredCount: 2
deploymentConfiguration:
  deploymentCircuitBreaker: { enable: true, rollback: true }
networkConfiguration:
  awsvpcConfiguration:
    subnets: ${{ stacks.platform.outputs.Subnets }}
    securityGroups: ${{ stacks.platform.outputs.TaskGroup }}
    assignPublicIp: ENABLED # to pull the image without a NAT gateway
loadBalancers:
  - targetGroupArn: ${{ stacks.balancer.outputs.TargetGroup }}
    containerName: web
    containerPort: 80
