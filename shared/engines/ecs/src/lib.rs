//! The ECS engine.
