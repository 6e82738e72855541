//! The CloudFormation engine.
