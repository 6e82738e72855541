//! Starts, stops, shows and measures the local world.

mod bench;
mod chaos;
mod demo;
mod lifecycle;

use anyhow::Result;
use clap::Parser;
use stackhook_world::access::ForgeKind;

/// The local world: stackhook on an AWS emulator, with a forge. The Makefile runs this.
#[derive(Parser)]
enum Command {
    /// Start a world in the background, and describe it in .local/env.json
    Up {
        #[arg(long, value_enum, default_value = "gitea")]
        forge: ForgeKind,
    },
    /// Stop that world
    Down,
    /// Play examples/tenants in a world of its own
    Demo {
        #[arg(long, value_enum, default_value = "gitea")]
        forge: ForgeKind,
    },
    /// Measure these parts, or all
    Bench { parts: Vec<bench::Part> },
    /// Deploy stacks while functions are killed and calls fail, and check the outcome
    Chaos {
        #[arg(long, default_value_t = 50)]
        stacks: usize,
        #[arg(long, value_enum, default_value = "gitea")]
        forge: ForgeKind,
    },
    /// Be the world that `up` starts
    #[command(hide = true)]
    Background { forge: ForgeKind },
    /// Run a world with these options (JSON) until standard input closes
    #[command(hide = true)]
    Serve { options: String },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Up { forge } => lifecycle::up(forge).await,
        Command::Bench { parts } => bench::run(&parts).await,
        Command::Chaos { stacks, forge } => chaos::run(stacks, forge).await,
        Command::Demo { forge } => demo::play(forge).await,
        Command::Down => lifecycle::down().await,
        Command::Background { forge } => lifecycle::background(forge).await,
        Command::Serve { options } => lifecycle::serve(&serde_json::from_str(&options)?).await,
    }
}
