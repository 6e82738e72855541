//! `stackhook plan` and `stackhook apply`, from a work tree.
