//! Asks for drift scans and catch-ups, and wakes overdue records.

fn main() {}
