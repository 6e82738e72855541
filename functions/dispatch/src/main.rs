//! Reads the forge, starts operations and reports.

fn main() {}
