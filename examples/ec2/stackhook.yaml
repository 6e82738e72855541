version: 1

stacks:
  machines:
    cloudformation:
      name: web-machines
      template: machines.yaml
      capabilities: [CAPABILITY_IAM]

  # Replaces the instances when the launch template gets a new version.
  fleet:
    ec2:
      instance_refresh:
        group: ${{ stacks.machines.outputs.Group }}
        launch_template: ${{ stacks.machines.outputs.Template }}
        version: ${{ stacks.machines.outputs.TemplateVersion }}
        min_healthy: 50
        rollback: false # the stack has already set the group to the new version

  # Puts web/ on the instances that run.
  web:
    depends_on: [fleet]
    ec2:
      codedeploy:
        application: ${{ stacks.machines.outputs.Application }}
        deployment_group: ${{ stacks.machines.outputs.DeploymentGroup }}
        bucket: ${{ stacks.machines.outputs.Bundles }}
        source: web/
        rollback: true
