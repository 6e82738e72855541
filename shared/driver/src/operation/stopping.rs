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

#[cfg(test)]
mod tests {
    use stackhook_domain::plan::Plan;

    use super::*;

    const DEADLINE: Timestamp = Timestamp(3_600_000);
    const LATE: Timestamp = Timestamp(3_600_001);

    /// The phase that it is left in, and its ending.
    fn heed(phase: Phase, signal: Option<Signal>, now: Timestamp) -> (Phase, Option<Ending>) {
        let mut progress = Progress {
            began: None,
            phase,
            engine: None,
            memo: None,
            managed: false,
            deadline: DEADLINE,
            note: None,
            waits: 0,
            waited: None,
            faults: 0,
            watch: None,
        };
        let ending = progress.heed(signal, now, Duration::from_secs(3600));
        (progress.phase, ending)
    }

    #[test]
    fn either_signal_stops_a_plan_but_only_a_cancel_stops_a_deployment() {
        for signal in [Signal::Supersede, Signal::Cancel] {
            let stopped = heed(Phase::Preparing, Some(signal), DEADLINE);
            assert!(matches!(stopped, (Phase::Withdrawing(Ending::Stopped), None)));
        }
        let deploying = |signal| heed(Phase::Executing(Plan::default()), Some(signal), DEADLINE);
        assert!(matches!(deploying(Signal::Supersede), (Phase::Executing(_), None)));
        assert!(matches!(deploying(Signal::Cancel), (Phase::Cancelling(_), None)));
    }

    #[test]
    fn a_late_plan_has_a_while_to_clean_up_and_a_late_deployment_fails_at_once() {
        let (withdrawing, ending) = heed(Phase::Preparing, None, LATE);
        assert_eq!(ending, None);
        assert_eq!(heed(withdrawing.clone(), None, DEADLINE + GRACE).1, None);
        let failure = Ending::failed("It did not end within 60 minutes. Nothing was changed.");
        assert_eq!(heed(withdrawing, None, LATE + GRACE).1, Some(failure));

        let (_, ending) = heed(Phase::Executing(Plan::default()), None, LATE);
        assert!(matches!(ending, Some(Ending::Failed { plan: Some(_), .. })));
    }
}
