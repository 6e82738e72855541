apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  TOPIC: ${{ stacks.naming.outputs.topic }}
