//! The EC2 engine: CodeDeploy and instance refresh.
