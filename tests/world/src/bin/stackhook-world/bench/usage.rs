//! The peak resident memory of running processes.

use std::fs;

use anyhow::{Context, Result};
use stackhook_world::harness::World;

/// The highest of this world's processes for `function`. The emulator keeps them alive.
pub(super) fn peak_megabytes(world: &World, function: &str) -> Result<u64> {
    let binary = world.description().logs.join(format!("stackhook-{function}"));
    let peaks = fs::read_dir("/proc")?.flatten().filter_map(|process| {
        let is_ours = fs::read_link(process.path().join("exe")).ok()? == binary;
        peak_memory(process.file_name().to_str().filter(|_| is_ours)?.parse().ok()?).ok()
    });
    Ok(peaks.max().with_context(|| format!("no process runs {}", binary.display()))? >> 10)
}

/// In kilobytes.
pub(super) fn peak_memory(process: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))
        .context("measuring memory needs Linux's /proc")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(peak.context("no VmHWM")?.trim_end_matches("kB").trim().parse()?)
}
