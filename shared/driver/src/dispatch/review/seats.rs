//! How many requests have a review environment on a target: the first few in a line do.

use std::time::Duration;

use super::{Environment, Run};
use crate::dispatch::context::Timers;
use crate::error::Result;
use crate::names::{self, RunId};
use crate::ports::store::Key;
use crate::record::update;

/// One who waits is woken by one who leaves. This is for when that message is lost.
const LOOK_AGAIN: Duration = Duration::from_secs(10 * 60);

/// The requests' numbers, in the order of their coming.
type Line = Vec<u64>;

impl Run<'_> {
    fn line(&self, target: &str) -> Key {
        names::budget(&format!("reviews/{}/{target}", self.cx.repo()))
    }

    pub(super) async fn take_seats(
        &self,
        state: &mut Environment,
        timers: &mut Timers,
    ) -> Result<()> {
        for (target, seat) in state.seats.iter_mut().filter(|(_, seat)| !seat.taken) {
            let join = |line: &mut Line| {
                line.iter().position(|number| *number == self.number).unwrap_or_else(|| {
                    line.push(self.number);
                    line.len() - 1
                })
            };
            seat.taken =
                update(self.cx.platform, &self.line(target), join).await? < seat.limit as usize;
            timers.at((!seat.taken).then(|| self.cx.now() + LOOK_AGAIN));
        }
        Ok(())
    }

    /// Leaves the targets where it has no copy any more.
    pub(super) async fn leave_seats(&self, state: &mut Environment) -> Result<()> {
        let used = state.targets();
        let unused = state.seats.iter().filter(|(target, _)| !used.contains(target.as_str()));
        for (target, seat) in
            unused.map(|(target, seat)| (target.clone(), *seat)).collect::<Vec<_>>()
        {
            let leave = |line: &mut Line| {
                line.retain(|number| *number != self.number);
                line.get((seat.limit as usize).saturating_sub(1)).copied()
            };
            let next = update(self.cx.platform, &self.line(&target), leave).await?;
            let key = |number| RunId::Review(self.cx.repo().clone(), number).key();
            self.cx.platform.wake(next.map(key)).await?;
            state.seats.remove(&target);
        }
        Ok(())
    }
}
