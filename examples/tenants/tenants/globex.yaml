Plan: team
VisibilityTimeout: 60
