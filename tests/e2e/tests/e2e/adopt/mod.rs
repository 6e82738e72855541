//! `stackhook init` and `stackhook schema`.

mod init;
mod schema;
mod slow_tools;
