//! What people read: the comment on a request, issues, statuses and answers to commands.
//!
//! Text from a repository, a forge or AWS reaches Markdown only through [`text`].

pub mod answer;
mod comment;
mod detail;
pub mod drift;
mod graph;
mod group;
mod log;
mod matrix;
mod placement;
pub mod review;
mod row;
mod summary;
pub mod text;

pub use comment::{Report, Subject, broken, fork_note};
pub use detail::{consequence, diff, verb};
pub use log::{log_link, split as split_log, with_log};
pub use row::{Gate, Row, Stage, Wait};
pub use summary::{Standing, Summary, totals};

use crate::name::Name;

/// What differs between installations in the text that they write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voice {
    /// What its commands start with.
    pub name: Name,
    /// What precedes a request's number on its forge.
    pub sigil: char,
}

impl From<Name> for Voice {
    fn from(name: Name) -> Self {
        Self { name, sigil: '#' }
    }
}

impl Default for Voice {
    fn default() -> Self {
        Name::default().into()
    }
}

#[cfg(test)]
mod tests;
