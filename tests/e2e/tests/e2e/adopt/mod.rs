//! `stackhook init` and `stackhook schema`.

mod init;
mod slow_tools;
