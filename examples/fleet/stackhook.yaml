version: 1

targets:
  canary: { account: "111111111111", region: eu-west-1, labels: { env: prod, ring: canary } }
  europe: { account: "222222222222", region: eu-west-1, labels: { env: prod } }
  america: { account: "222222222222", region: us-east-1, labels: { env: prod } }

stacks:
  jobs:
    targets: env in (staging, prod)
    rollout:
      # The canary's alarm must stay quiet for ten minutes.
      - targets: ring=canary
        alarms: ["${{ stacks.jobs.outputs.BacklogAlarm }}"]
        pause: 10m
      # Then half of the fleet. The rest waits for `stackhook apply`.
      - percent: 50
        confirm: true
    cloudformation:
      name: fleet-jobs
      template: jobs.yaml
