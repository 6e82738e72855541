//! Every integration test, in one binary so that they link once and share one world.

mod aws_standin;
mod harness;
mod roles;
mod servers;
mod store;
