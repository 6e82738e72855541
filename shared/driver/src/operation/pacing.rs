//! How long an operation waits before it looks at its target again.
//!
//! Alone, it looks often at first, since someone is waiting for it. In a crowd, looks are most of
//! the calls, and the target's rate limit is what everyone waits for. So it looks seldom, and first
//! when others of its kind were done.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::ids::Repo;
use stackhook_domain::time::Timestamp;

use super::{Order, Phase};

const LONGEST_POLL: Duration = Duration::from_secs(15);
/// The longest that an operation is left alone for what others took.
const LONGEST_EXPECTATION: Duration = Duration::from_secs(40);
/// The next run may change something else, so a lesson does not last.
const LESSON_LASTS: Duration = Duration::from_secs(5 * 60);
/// With more looks than this, the expectation was wrong.
const NEAR_MISS: u32 = 3;

/// The wait of an operation that is alone, after `waits` in a row.
pub(super) fn alone(after: Duration, waits: u32) -> Duration {
    after.saturating_mul(1 << (waits / 2).min(16)).min(LONGEST_POLL).max(after)
}

/// The waits in a row of an operation in a crowd, as they were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Waited {
    looks: u32,
    total: Duration,
    last: Duration,
    /// The first of them, if a lesson chose it.
    expected: Option<Duration>,
}

impl Waited {
    /// Adds the next wait, which is at least `after`, and returns it.
    fn next(&mut self, after: Duration, lesson: Option<Lesson>) -> Duration {
        if self.looks == 0 {
            self.expected = lesson.map(|it| it.expected.min(LONGEST_EXPECTATION).max(after));
        }
        let wait = match self.expected {
            Some(expected) if self.looks == 0 => expected,
            Some(expected) => {
                self.total.saturating_sub(expected).saturating_add(expected / 8).min(LONGEST_POLL)
            }
            None => self.total.saturating_mul(3).min(LONGEST_POLL),
        };
        self.last = wait.max(after);
        (self.looks, self.total) =
            (self.looks.saturating_add(1), self.total.saturating_add(self.last));
        self.last
    }

    /// What follows from these waits having been enough.
    fn teach(self, earlier: Option<Lesson>) -> Lesson {
        let enough = earlier.map_or(self.total, |earlier| earlier.enough);
        match self.expected {
            // Less may do as well.
            Some(expected) if self.looks == 1 => Lesson { expected: expected * 19 / 20, enough },
            // A second look may be needed whenever the first comes, so this must not creep up.
            Some(_) if self.looks <= NEAR_MISS => {
                Lesson { expected: self.total.min(enough), enough }
            }
            _ => Lesson { expected: self.total.saturating_sub(self.last / 2), enough: self.total },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Lesson {
    expected: Duration,
    /// What was measured to be enough.
    enough: Duration,
}

/// Waits that should take equally long: those of one stack entry's instances, in one phase.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    repo: Repo,
    entry: String,
    applies: bool,
    executing: bool,
}

impl Kind {
    pub(super) fn of(order: &Order, phase: &Phase) -> Self {
        let stack = order.version.instance.stack();
        Self {
            repo: order.run.repo().clone(),
            entry: stack.rsplit_once('/').map_or(stack, |(entry, _)| entry).to_owned(),
            applies: order.permit().is_some(),
            executing: phase.begun().is_some(),
        }
    }
}

/// What one worker has learned. It is only a guide to timing, so nothing is lost with it.
#[derive(Default)]
pub(super) struct Pacing(Mutex<BTreeMap<Kind, (Lesson, Timestamp)>>);

impl Pacing {
    /// The next wait of an operation in a crowd.
    pub(super) fn wait(
        &self,
        kind: &Kind,
        waited: &mut Waited,
        after: Duration,
        now: Timestamp,
    ) -> Duration {
        waited.next(after, self.lessons(now).get(kind).map(|(lesson, _)| *lesson))
    }

    /// Notes that the look after `waited` found what was awaited.
    pub(super) fn learn(&self, kind: Kind, waited: Waited, now: Timestamp) {
        let mut lessons = self.lessons(now);
        let lesson = waited.teach(lessons.get(&kind).map(|(lesson, _)| *lesson));
        lessons.insert(kind, (lesson, now + LESSON_LASTS));
    }

    fn lessons(&self, now: Timestamp) -> MutexGuard<'_, BTreeMap<Kind, (Lesson, Timestamp)>> {
        let mut lessons = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        lessons.retain(|_, (_, until)| *until > now);
        lessons
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AFTER: Duration = Duration::from_millis(250);

    /// The waits of operations that follow each other, each until `is_over`.
    fn one_after_another(count: usize, is_over: impl Fn(usize, Waited) -> bool) -> Vec<Waited> {
        let mut lesson = None;
        let operation = |number| {
            let mut waited = Waited::default();
            while !is_over(number, waited) {
                waited.next(AFTER, lesson);
            }
            lesson = Some(waited.teach(lesson));
            waited
        };
        (0..count).map(operation).collect()
    }

    #[test]
    fn a_crowd_learns_to_look_about_once_and_little_late() {
        for takes in [2, 5, 17, 30].map(Duration::from_secs) {
            let all = one_after_another(120, |_, waited| waited.total >= takes);
            let settled = &all[20..];
            assert!(settled.iter().map(|it| it.looks).sum::<u32>() <= 150, "{takes:?}");
            assert!(settled.iter().all(|it| it.total <= takes * 9 / 8), "{takes:?}");
        }
    }

    #[test]
    fn a_first_look_that_is_always_stale_does_not_lengthen_the_waits() {
        let all = one_after_another(500, |_, waited| waited.looks == 2);
        assert!(all.iter().all(|waited| waited.total <= all[0].total + AFTER));
    }

    #[test]
    fn one_slow_operation_delays_no_other_by_more_than_the_limit() {
        let takes = |number| Duration::from_secs(if number == 0 { 3600 } else { 1 });
        let all = one_after_another(3, |number, waited| waited.total >= takes(number));
        assert_eq!(all[1].total, LONGEST_EXPECTATION);
        assert!(all[2].total < all[1].total);
    }
}
