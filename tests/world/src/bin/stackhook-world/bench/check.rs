//! `stackhook check` on 500 stacks, from start to exit.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stackhook_world::harness::build_binaries;
use stackhook_world::harness::tenants::{self, SHARED, TENANT};
use stackhook_world::process::Scratch;

use super::{median_by, print_against_aim};

const STACKS: usize = 500;
const ROUNDS: usize = 21;
const AIM: Duration = Duration::from_millis(100);

pub async fn run() -> Result<()> {
    println!("\n`stackhook check` on {STACKS} stacks in a Git clone (median of {ROUNDS})");
    measure("one template, a parameter file each", |folder| {
        tenants::write(folder, "bench", STACKS - 1)
    })?;
    measure("an entry and a template each", separate_stacks)
}

fn measure(name: &str, write: fn(&Path) -> Result<()>) -> Result<()> {
    let folder = Scratch::new("check")?;
    write(folder.path())?;
    make_like_a_clone(folder.path())?;

    let mut check = Command::new(build_binaries()?.join("stackhook"));
    check.arg("-C").arg(folder.path()).arg("check");
    let round = |_| {
        let start = Instant::now();
        let printed = output(&mut check)?;
        ensure!(printed.starts_with(&format!("ok: {STACKS} instances")), "{name}: {printed}");
        Ok(start.elapsed())
    };
    let time = median_by((0..ROUNDS).map(round).collect::<Result<_>>()?, |time| *time);
    print_against_aim(name, format!("{} ms", time.as_millis()), "under 100 ms", time < AIM);
    Ok(())
}

/// A clone's objects are packed, and its files are older than its index, so Git reads none again.
pub(super) fn make_like_a_clone(folder: &Path) -> Result<()> {
    std::thread::sleep(Duration::from_millis(1100));
    let commit = "-c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm All";
    for arguments in ["init", "add --all", commit, "repack -adq"] {
        output(Command::new("git").args(arguments.split(' ')).current_dir(folder))?;
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("could not start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn separate_stacks(folder: &Path) -> Result<()> {
    let mut config =
        "version: 1\nstacks:\n  shared:\n    cloudformation: { template: shared.yaml }\n"
            .to_owned();
    fs::write(folder.join("shared.yaml"), SHARED)?;
    for n in 1..STACKS {
        fs::write(folder.join(format!("s{n}.yaml")), format!("Description: Stack {n}\n{TENANT}"))?;
        config += &format!("  s{n}:\n    cloudformation:\n      template: s{n}.yaml\n");
        config += &format!("      parameters:\n        Timeout: {n}\n");
        config += "        Delay: ${{ stacks.shared.outputs.Delay }}\n";
    }
    Ok(fs::write(folder.join("stackhook.yaml"), config)?)
}
