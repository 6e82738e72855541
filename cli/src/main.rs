//! The stackhook command.

fn main() {}
