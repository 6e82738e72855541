apiVersion: s3.aws.upbound.io/v1beta1
kind: Bucket
metadata:
  name: reports
  annotations:
    crossplane.io/external-name: reports-${{ target.account }}
spec:
  forProvider:
    region: ${{ target.region }}
    tags:
      team: finance
