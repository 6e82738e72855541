//! Steps plans and drift checks.

fn main() {}
