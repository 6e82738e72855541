version: 1

stacks:
  shared:
    terraform:
      dir: shared
      tool: opentofu
      version: 1.11.5
      vars: { zone: one.example.com }

  # One instance, with a state of its own, for each file: tenant/acme, ...
  tenant:
    for_each: tenants/*.tfvars
    terraform:
      dir: tenant
      tool: opentofu
      version: 1.11.5
      var_files: ["${{ each.path }}"]
      vars:
        tenant: ${{ each.key }}
        zone: ${{ stacks.shared.outputs.zone }}

rules:
  # Deleting a tenant's file destroys its resources.
  - stacks: [tenant/*]
    removed: delete
