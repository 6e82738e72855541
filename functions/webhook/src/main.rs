//! Verifies a forge's webhook and queues a hint.

fn main() {}
