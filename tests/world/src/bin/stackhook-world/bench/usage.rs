//! The memory and the processor time that running processes have used.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use stackhook_world::harness::World;

/// The unit of the times in `/proc/*/stat`.
const TICK: Duration = Duration::from_millis(10);

/// This world's processes for `function`. The emulator keeps them alive.
fn processes(world: &World, function: &str) -> Result<Vec<u32>> {
    let binary = world.description().logs.join(format!("stackhook-{function}"));
    let ours = fs::read_dir("/proc")?.flatten().filter_map(|process| {
        let is_ours = fs::read_link(process.path().join("exe")).ok()? == binary;
        process.file_name().to_str().filter(|_| is_ours)?.parse().ok()
    });
    Ok(ours.collect())
}

/// The highest of `function`'s processes.
pub(super) fn peak_megabytes(world: &World, function: &str) -> Result<u64> {
    let peaks = processes(world, function)?.into_iter().filter_map(|id| peak_memory(id).ok());
    Ok(peaks.max().with_context(|| format!("no process runs {function}"))? >> 10)
}

/// Of all of `function`'s processes together.
pub(super) fn processor_time(world: &World, function: &str) -> Result<Duration> {
    let ticks = processes(world, function)?.into_iter().filter_map(|id| {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()
    });
    Ok(TICK * ticks.sum::<u32>())
}

/// In kilobytes.
pub(super) fn peak_memory(process: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))
        .context("measuring memory needs Linux's /proc")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(peak.context("no VmHWM")?.trim_end_matches("kB").trim().parse()?)
}
