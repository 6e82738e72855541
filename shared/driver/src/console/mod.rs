//! What the console's pages read, and how its buttons reach dispatch.
//!
//! The console decides nothing. It stores a [`Wish`] under a person's name, and dispatch judges
//! that as it judges a comment.

mod buttons;
mod overview;
mod runs;
mod site;

pub use self::buttons::{MOST_MARKS, Pressed, Said, Wish, press, pressed};
pub use self::overview::{
    BranchBrief, Brief, Detail, Live, Overview, ScanBrief, detail, overview, repositories,
};
pub(crate) use self::runs::Offers;
pub use self::runs::{Life, Line, RunName, RunView, run, runs};
pub use self::site::{Site, escape};
