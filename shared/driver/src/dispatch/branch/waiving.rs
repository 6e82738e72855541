//! `stackhook waive` after the merge, for an apply that a policy has denied.

use stackhook_domain::policy::Ruling;
use stackhook_domain::report::answer::{Answer, Refusal};
use stackhook_domain::risk::Shown;

use super::commands::Judged;
use super::entry::{Entry, State};
use super::{Branch, Run};
use crate::dispatch::conversation::Instruction;
use crate::dispatch::policies;
use crate::error::Result;

impl Entry {
    /// What the policies said of the plan of an apply that failed.
    pub(crate) fn rulings_of_failure(&self) -> Option<&[Ruling]> {
        Some(&self.plan.as_ref().filter(|_| self.has_failed())?.rulings)
    }
}

impl Run<'_> {
    /// Lets the denials that the writer could read pass, and tries again.
    pub(super) async fn waive(
        &self,
        state: &mut Branch,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        let Some(waiver) = &instruction.command.waiver else { return Ok(Ok(Answer::Help)) };
        let denials = |entry: &Entry| {
            let plan = entry.plan.as_ref().filter(|_| entry.has_failed());
            plan.map(|plan| Shown::waiving(plan, &waiver.policy)).unwrap_or_default()
        };
        let chosen =
            state.select(instruction, |entry| !denials(entry).is_empty()).unwrap_or_default();
        let entries = chosen.iter().filter_map(|identity| state.entries.get(identity));
        let cue = instruction.cue;
        let was_read = |entry: &Entry| {
            entry
                .displayed
                .iter()
                .any(|&(thread, time)| Some(thread) == cue.thread && cue.follows(time))
        };
        if !entries.clone().all(was_read) {
            return Ok(Err(Refusal::ChangedSince));
        }
        let names: Vec<_> = entries.map(|entry| entry.instance.clone()).collect();
        if let Some(refusal) = policies::grant(&self.cx, instruction, waiver, &names).await? {
            return Ok(Err(refusal));
        }
        for identity in chosen {
            state.entries.entry(identity).and_modify(|entry| {
                entry.shown.extend(denials(entry));
                (entry.last, entry.state) = (None, State::Undecided);
            });
        }
        Ok(Ok(Answer::Waived(waiver.policy.clone(), names)))
    }
}
