//! What a signal or a deadline does to an operation under way. Pure.

use std::time::Duration;

use stackhook_domain::time::Timestamp;

use super::{Ending, Phase, Progress, Signal};

/// How long past its deadline an operation may take to clean up.
const GRACE: Duration = Duration::from_secs(5 * 60);

impl Progress {
    /// Turns the operation around if it was stopped or is late. Gives an ending if it is too late
    /// even for that. `limit` is the time that it was given.
    pub(super) fn heed(
        &mut self,
        signal: Option<Signal>,
        now: Timestamp,
        limit: Duration,
    ) -> Option<Ending> {
        let late = |consequence: &str| {
            let last = self.note.as_ref().map(|note| format!(" Last seen: {note}."));
            let minutes = limit.as_secs() / 60;
            format!(
                "It did not end within {minutes} minutes. {consequence}{}",
                last.unwrap_or_default()
            )
        };
        match &self.phase {
            Phase::Preparing if now > self.deadline => {
                self.phase = Phase::Withdrawing(Ending::failed(late("Nothing was changed.")));
            }
            Phase::Preparing if signal.is_some() => {
                self.phase = Phase::Withdrawing(Ending::Stopped);
            }
            Phase::Withdrawing(ending) if now > self.deadline + GRACE => {
                return Some(ending.clone());
            }
            Phase::Executing(plan) | Phase::Cancelling(plan) if now > self.deadline => {
                let cause =
                    late("It may still be deploying; the next apply waits for it to settle.");
                return Some(Ending::Failed { cause, plan: Some(plan.clone()) });
            }
            // A rollback or a fix does not wait for the release that it replaces to prove itself.
            Phase::Executing(_) if signal == Some(Signal::Supersede) && self.watch.is_some() => {
                return Some(Ending::Stopped);
            }
            Phase::Executing(plan) if signal == Some(Signal::Cancel) => {
                self.phase = Phase::Cancelling(plan.clone());
                (self.waits, self.waited) = (0, None);
            }
            _ => {}
        }
        None
    }
}
