templates: [infra/*.yaml]
ignore_checks:
  # Local paths, which `sam deploy` uploads.
  - W3002
