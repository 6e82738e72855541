//! The static binary that runs inside a job.

fn main() {}
