//! The local world: supervisor, AWS stand-in and forge stand-ins.

pub mod aws;

pub mod access;
pub mod gitea;
pub mod ministack;
pub mod process;
pub mod tools;
