//! The local world: supervisor, AWS stand-in and forge stand-ins.

pub mod aws;
