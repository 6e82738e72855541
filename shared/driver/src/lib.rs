//! Advances runs and operations through a few traits.
