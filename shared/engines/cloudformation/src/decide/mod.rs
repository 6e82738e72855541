//! What the acting half decides, as pure functions of what it has observed.

mod actions;
pub(crate) mod change_set;
pub(crate) mod drift;
pub(crate) mod ending;
mod forecast;
pub(crate) mod hosts;
mod kinds;
pub(crate) mod memo;
pub(crate) mod names;
pub(crate) mod outputs;
pub(crate) mod overwritten;
pub(crate) mod plan;
pub(crate) mod removal;
pub(crate) mod schemas;
pub(crate) mod secrecy;
mod settings;
mod side;
pub(crate) mod source;
pub(crate) mod stack;
pub(crate) mod trail;
pub(crate) mod unquotable;
pub(crate) mod wanted;

#[cfg(test)]
mod tests;
