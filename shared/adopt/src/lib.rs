//! Writes a config from what a repository already has.
