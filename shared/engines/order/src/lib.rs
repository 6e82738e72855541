//! What a worker and its job tell each other.
