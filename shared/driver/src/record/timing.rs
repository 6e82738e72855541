//! When and how a record is woken.

use std::time::Duration;

use stackhook_domain::time::Timestamp;

use crate::ports::store::Item;

/// The longest delay that a queue offers. Later due times are left to the scheduler.
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);

/// After this, the scheduler takes the message that should have woken a record for lost.
pub(super) const DELIVERY_TIME: Duration = Duration::from_secs(30);

/// When the record in `item` wants its next step.
pub(crate) fn next_step(item: &Item) -> Timestamp {
    item.due.map_or(Timestamp(0), |due| due - DELIVERY_TIME)
}

/// When a record wants its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// Not before it is told something.
    Idle,
    /// Likewise, and after this long it may be forgotten.
    Over(Duration),
    /// A message is expected. If none has come by then, the scheduler sends one.
    By(Timestamp),
    /// At this time.
    At(Timestamp),
}

/// How a record is woken next.
#[derive(Default)]
pub(super) struct Timing {
    pub(super) due: Option<Timestamp>,
    pub(super) expires: Option<Timestamp>,
    pub(super) wake_in: Option<Duration>,
}

impl Timing {
    pub(super) fn of(next: Next, now: Timestamp, alarm: &mut Option<Timestamp>) -> Self {
        match next {
            Next::Idle => Self::default(),
            Next::Over(kept) => Self { expires: Some(now + kept), ..Self::default() },
            Next::By(time) => Self { due: Some(time), ..Self::default() },
            Next::At(time) if time.since(now) > LONGEST_DELAY => {
                Self { due: Some(time), ..Self::default() }
            }
            Next::At(time) => {
                // One delayed message at a time, or each wake-up would start a chain of its own.
                let covered = alarm.is_some_and(|alarm| now < alarm && alarm <= time);
                if !covered {
                    *alarm = Some(time);
                }
                let wake_in = (!covered).then(|| time.since(now));
                Self { due: Some(time + DELIVERY_TIME), expires: None, wake_in }
            }
        }
    }
}
