version: 1

stacks:
  shared:
    cloudformation:
      template: templates/shared.yaml

  # One stack for each file: tenant/acme, tenant/globex, ...
  tenant:
    for_each: tenants/*.yaml
    cloudformation:
      name: tenant-${{ each.key }}
      template: templates/tenant.yaml
      parameter_files: ["${{ each.path }}"]
      parameters:
        Tenant: ${{ each.key }}
        DeadLetterQueueArn: ${{ stacks.shared.outputs.DeadLetterQueueArn }}
      tags:
        tenant: ${{ each.key }}

rules:
  # Deleting a tenant's file deletes its stack.
  - stacks: [tenant/*]
    removed: delete
