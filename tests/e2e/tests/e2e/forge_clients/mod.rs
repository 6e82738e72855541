//! The forge clients alone, with no installation behind them.

mod conformance;
mod faults;
mod gitea;
mod gitlab;
mod rig;
mod wire;
