//! Steps applies and deletes.

fn main() {}
