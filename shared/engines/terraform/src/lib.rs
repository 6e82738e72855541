//! The Terraform and OpenTofu engine.
