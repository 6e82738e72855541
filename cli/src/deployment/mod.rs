//! What `plan` and `apply` share.
