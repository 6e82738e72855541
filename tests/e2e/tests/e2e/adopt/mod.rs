//! `stackhook init` and `stackhook schema`.
