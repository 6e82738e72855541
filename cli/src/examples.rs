//! The examples at the end of each command's help.

use clap::Command;

pub(crate) fn added(command: Command) -> Command {
    command
}
