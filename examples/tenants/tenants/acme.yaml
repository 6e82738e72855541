Plan: enterprise
VisibilityTimeout: 120
