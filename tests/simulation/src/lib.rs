//! The driver in a seeded simulation.
