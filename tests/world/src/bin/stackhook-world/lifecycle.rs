//! The two lives of a world: in the background of a checkout, or tied to a test.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use stackhook_world::access::ForgeKind;
use stackhook_world::description::Description;
use stackhook_world::gitea::PASSWORD;
use stackhook_world::harness::{build_binaries, first_line};
use stackhook_world::relay::RelayControl;
use stackhook_world::supervisor::{Supervisor, WorldOptions};
use stackhook_world::tools::checkout;
use tokio::signal::unix::{SignalKind, signal};

fn local() -> PathBuf {
    checkout().join(".local")
}

/// The file that the background world keeps locked for as long as it lives.
fn life_lock() -> Result<File> {
    fs::create_dir_all(local())?;
    Ok(File::create(local().join("world.lock"))?)
}

/// Starts a new background world, in place of any that runs, so that it has today's binaries.
pub async fn up(forge: ForgeKind) -> Result<()> {
    down().await?;
    let log = local().join("world.log");
    let mut supervisor = Command::new(std::env::current_exe()?)
        .args(["background", forge.name()])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::create(&log)?)
        .spawn()?;
    let ready = !first_line(&mut supervisor)?.is_empty();
    ensure!(ready, "the world did not start:\n{}", fs::read_to_string(&log)?);

    let world = Description::load(&local())?;
    println!("The local world is ready, and described in .local/env.json. `make down` stops it.");
    println!("  {:<7} {}/{}", forge.name(), world.forge.url, world.forge.org);
    if forge == ForgeKind::Gitea {
        println!("          sign in as admin, author, reviewer or reader; password: {PASSWORD}");
    }
    if let Some(console) = &world.console {
        println!("  console {console}");
    }
    println!("  AWS     {}\n  logs    {}/*.log", world.aws_endpoint, world.logs.display());
    Ok(())
}

/// Stops the background world, if there is one, and waits until it is gone.
pub async fn down() -> Result<()> {
    let lock = life_lock()?;
    if lock.try_lock().is_err() {
        let world = Description::load(&local()).context("a world is still starting: try again")?;
        // It may stop before its answer is out.
        let _ = RelayControl::new(&world.relay)?.stop_world().await;
        lock.lock()?;
    }
    Description::forget(&local());
    Ok(())
}

pub async fn background(forge: ForgeKind) -> Result<()> {
    // Leave the terminal's session, to outlive it.
    rustix::process::setsid()?;
    let lock = life_lock()?;
    lock.try_lock().context("this checkout has a world already: `make down` stops it")?;
    let mut terminated = signal(SignalKind::terminate())?;

    let console = forge == ForgeKind::Gitea;
    let options = WorldOptions { console, ..WorldOptions::scheduled(forge) };
    let world = Supervisor::start(&options, &build_binaries()?).await?;
    world.description().save(&local())?;
    println!("ready");
    tokio::select! {
        () = world.asked_to_stop() => {}
        _ = terminated.recv() => {}
    }
    Description::forget(&local());
    Ok(())
}

pub async fn serve(options: &WorldOptions) -> Result<()> {
    let world = Supervisor::start(options, &build_binaries()?).await?;
    println!("{}", serde_json::to_string(world.description())?);
    tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await?;
    Ok(())
}
