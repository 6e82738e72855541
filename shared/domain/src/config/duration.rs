//! Times as people write them: `90s`, `30m`, `1h30m`, `3d`.

use std::time::Duration;

use crate::problem::{Problem, quoted};
use crate::yaml::{Literal, Node};

const DAY: u64 = 24 * 60 * 60;
const UNITS: [(char, u64); 4] = [('s', 1), ('m', 60), ('h', 60 * 60), ('d', DAY)];

/// The time at `node`, from a second to `days` days.
pub fn duration<T: Literal>(node: &Node<T>, days: u64) -> Result<Duration, Problem> {
    let text = node.text()?;
    let seconds = text.split_inclusive(['s', 'm', 'h', 'd']).try_fold(0, |total: u64, term| {
        let (count, unit) =
            UNITS.iter().find_map(|(c, unit)| Some((term.strip_suffix(*c)?, unit)))?;
        total.checked_add(count.trim().parse::<u64>().ok()?.checked_mul(*unit)?)
    });
    let within = |seconds: &u64| (1..=days.saturating_mul(DAY)).contains(seconds);
    seconds.filter(within).map(Duration::from_secs).ok_or_else(|| {
        let longest = if days == 1 { "a day".to_owned() } else { format!("{days} days") };
        node.error(format!("{} is not a time from a second to {longest}", quoted(text)))
            .with_help("Write it like `90s`, `30m` or `1h30m`.")
    })
}
