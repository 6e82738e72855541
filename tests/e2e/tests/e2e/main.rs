//! Every integration test, in one binary so that they link once and share one world.

mod aws_standin;
mod servers;
mod store;
