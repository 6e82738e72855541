//! One module for each page.

pub(crate) mod command;
pub(crate) mod graph;
pub(crate) mod history;
pub(crate) mod instance;
mod layout;
pub(crate) mod operation;
pub(crate) mod repositories;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod stacks;
