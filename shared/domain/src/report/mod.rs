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
pub mod review;
mod row;
mod summary;
pub mod text;

pub use comment::{MARKER, Report, Subject, broken, fork_note};
pub use detail::diff;
pub use log::{log_link, with_log};
pub use row::{Gate, Row, Stage, Wait};
pub use summary::{Standing, Summary, totals};

#[cfg(test)]
mod tests;
