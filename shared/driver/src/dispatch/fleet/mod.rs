//! Finds out what a commit leaves open: the targets of `discover`, and the choices of `placement`.
//!
//! Dispatch reaches no target, so a run has planners survey them, and reads the commit again with
//! their answers.

mod chart;
mod surveys;

pub(super) use self::chart::{Charted, Course, Trust};
pub(crate) use self::surveys::Surveys;
