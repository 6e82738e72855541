//! How long input that is past a limit takes to refuse, and in how much memory.

use anyhow::{Context, Result, ensure};
use stackhook_world::harness::build_binaries;
use stackhook_world::limits::EXCESSES;
use stackhook_world::process::Scratch;
use stackhook_world::tools::checkout;
use tokio::process::Command;

use super::{print_against_aim, webhook};

pub async fn run() -> Result<()> {
    println!("\nRefusals: `stackhook check` from start to exit, and a cold webhook");
    for excess in EXCESSES {
        let folder = Scratch::new("limit")?;
        (excess.write)(folder.path())?;
        let mut check = Command::new("python3");
        check.arg(checkout().join("tests/world/tools/measure.py"));
        check.arg(build_binaries()?.join("stackhook")).arg("-C").arg(folder.path()).arg("check");
        let output = check.output().await.context("could not start python3")?;
        let refusal = String::from_utf8_lossy(&output.stderr);
        ensure!(refusal.contains(excess.refusal), "{}: {refusal}", excess.name);
        let printed = String::from_utf8_lossy(&output.stdout);
        let figures = printed.lines().last().unwrap_or_default().split(' ').map(str::parse);
        let [seconds, cpu, kilobytes] = figures.collect::<Result<Vec<f64>, _>>()?[..] else {
            anyhow::bail!("measure.py printed {printed}");
        };
        print(excess.name, seconds, Some(cpu), kilobytes);
    }
    let (time, kilobytes) = webhook::oversize_hook().await?;
    print("a hook of 4 MB and a byte", time.as_secs_f64(), None, kilobytes as f64);
    Ok(())
}

fn print(name: &str, seconds: f64, cpu: Option<f64>, kilobytes: f64) {
    let megabytes = kilobytes / 1024.0;
    let cpu = cpu.map(|cpu| format!(" ({cpu:.2} s of CPU)")).unwrap_or_default();
    let figure = format!("{megabytes:3.0} MB, {seconds:.2} s{cpu}");
    print_against_aim(name, figure, "256 MB, 1 s", seconds < 1.0 && megabytes < 256.0);
}
