//! The cap on operations that run at once in an account and region.
//!
//! Each run declares how many it has running and how many more it wants. Declaring again is
//! harmless, so a step that is repeated takes nothing twice.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::time::Timestamp;

use crate::names::RunId;

/// A budget is no lock: what a stalled run has declared lapses, so that others can go on.
pub(super) const LAPSE: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(RunId, Share)>", into = "Vec<(RunId, Share)>")]
pub(super) struct Pool(BTreeMap<RunId, Share>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Share {
    pub running: usize,
    pub wanted: usize,
    pub until: Timestamp,
}

/// The answer to a declaration.
pub(super) struct Grant {
    /// How many more operations the run may start.
    pub more: usize,
    /// What it has declared now.
    pub share: Share,
    /// Other runs that could start something now.
    pub wake: Vec<RunId>,
}

impl Pool {
    /// Runs that want more than there is get equal parts, so none waits behind another's hundreds.
    pub(super) fn declare(
        &mut self,
        run: &RunId,
        (running, wanted): (usize, usize),
        cap: usize,
        now: Timestamp,
    ) -> Grant {
        let before = self.0.remove(run).unwrap_or_default();
        self.0.retain(|_, share| share.until > now);
        let until = if before.until > now + LAPSE / 2 { before.until } else { now + LAPSE };
        self.0.insert(run.clone(), Share { running, wanted, until });
        let more = wanted.min(self.free(cap)).min(self.fair_part(cap).saturating_sub(running));
        let share = Share { running: running + more, wanted: wanted - more, until };
        if share.running + share.wanted == 0 {
            self.0.remove(run);
        } else {
            self.0.insert(run.clone(), share);
        }
        let gave_way = share.running < before.running || (share.wanted == 0 && before.wanted > 0);
        let part = self.fair_part(cap);
        let hungry =
            self.0.iter().filter(|(other, s)| *other != run && s.wanted > 0 && s.running < part);
        let wake = hungry.map(|(other, _)| other.clone()).filter(|_| gave_way);
        Grant { more, share, wake: wake.take(self.free(cap)).collect() }
    }

    fn free(&self, cap: usize) -> usize {
        cap.saturating_sub(self.0.values().map(|share| share.running).sum())
    }

    fn fair_part(&self, cap: usize) -> usize {
        let (hungry, content): (Vec<&Share>, Vec<_>) = self.0.values().partition(|s| s.wanted > 0);
        let left = cap.saturating_sub(content.iter().map(|share| share.running).sum());
        left.div_ceil(hungry.len().max(1))
    }
}

impl From<Vec<(RunId, Share)>> for Pool {
    fn from(shares: Vec<(RunId, Share)>) -> Self {
        Self(shares.into_iter().collect())
    }
}

impl From<Pool> for Vec<(RunId, Share)> {
    fn from(pool: Pool) -> Self {
        pool.0.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use stackhook_domain::ids::Repo;

    use super::*;

    fn run(number: u64) -> RunId {
        RunId::Request(Repo::new("acme/infra"), number)
    }

    #[test]
    fn a_small_run_gets_the_next_slot_that_a_large_one_frees() {
        let (mut pool, now) = (Pool::default(), Timestamp(0));
        assert_eq!(pool.declare(&run(1), (0, 500), 4, now).more, 4);
        assert_eq!(pool.declare(&run(2), (0, 1), 4, now).more, 0);

        let large = pool.declare(&run(1), (3, 496), 4, now);
        assert_eq!((large.more, large.wake), (0, vec![run(2)]));
        assert_eq!(pool.declare(&run(2), (0, 1), 4, now).more, 1);

        assert_eq!(pool.declare(&run(2), (0, 0), 4, now).wake, [run(1)]);
        assert_eq!(pool.declare(&run(1), (3, 496), 4, now).more, 1);
    }

    #[test]
    fn declaring_twice_takes_once_and_a_stalled_run_lapses() {
        let (mut pool, now) = (Pool::default(), Timestamp(0));
        assert_eq!(pool.declare(&run(1), (0, 3), 4, now).more, 3);
        assert_eq!(pool.declare(&run(1), (0, 3), 4, now).more, 3);
        assert_eq!(pool.declare(&run(2), (0, 4), 4, now).more, 1);
        assert_eq!(pool.declare(&run(2), (0, 4), 4, now + LAPSE).more, 4);
        pool.declare(&run(2), (0, 0), 4, now + LAPSE);
        assert_eq!(pool, Pool::default());
    }
}
