//! Every integration test, in one binary so that they link once and share one world.

mod aws_standin;
mod bad_input;
mod check_cloudformation;
mod cloudformation;
mod ec2;
mod ecs;
mod forge_clients;
mod forges;
mod fuzz;
mod harness;
mod history;
mod imports;
mod limits;
mod many_people;
mod offline;
mod operating;
mod push_to_stack;
mod review_envs;
mod rig;
mod roles;
mod servers;
mod slow_tools;
mod standins;
mod store;
mod verify;
mod webhook;
