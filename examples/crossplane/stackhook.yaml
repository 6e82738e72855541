version: 1

targets:
  platform:
    cluster: { eks: platform }

stacks:
  bucket:
    kubernetes:
      path: bucket
      namespace: storage
      outputs:
        Arn: { kind: Bucket, name: reports, field: status.atProvider.arn }

rules:
  - drift: heal
    removed: delete
