//! The Pulumi engine.
