//! The local world: stackhook on an AWS emulator with a forge, and the means to drive it.

pub mod access;
pub mod aws;
pub mod browser;
pub mod description;
pub mod gitea;
pub mod harness;
pub mod installation;
pub mod kubernetes;
pub mod limits;
pub mod ministack;
pub mod process;
pub mod relay;
pub mod sam;
pub mod standin;
pub mod supervisor;
pub mod terminal;
pub mod tools;
