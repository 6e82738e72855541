//! `stackhook waive` on an open request.

use stackhook_domain::report::answer::{Answer, Refusal};
use stackhook_domain::risk::Shown;

use super::commands::Judged;
use super::{RequestRecord, Run};
use crate::dispatch::conversation::Instruction;
use crate::dispatch::policies;
use crate::error::Result;

impl Run<'_> {
    /// Lets the denials that the writer could read pass, for as long as the head stays.
    pub(super) async fn waive(
        &self,
        state: &mut RequestRecord,
        instruction: &Instruction,
    ) -> Result<Judged<Answer>> {
        let Some(waiver) = &instruction.command.waiver else { return Ok(Ok(Answer::Help)) };
        let (mut names, mut waived) = (Vec::new(), Shown::default());
        for entry in state.entries.values() {
            let denials = entry.plan().map(|plan| Shown::waiving(plan, &waiver.policy));
            let Some(denials) = denials.filter(|denials| !denials.is_empty()) else { continue };
            let shown = entry.answer.as_ref().and_then(|answer| answer.shown);
            if !shown.is_some_and(|time| instruction.cue.follows(time)) {
                return Ok(Err(Refusal::ChangedSince));
            }
            names.push(entry.instance.clone());
            waived.extend(denials);
        }
        if let Some(refusal) = policies::grant(&self.cx, instruction, waiver, &names).await? {
            return Ok(Err(refusal));
        }
        state.waived.extend(waived);
        state.heed_waivers();
        Ok(Ok(Answer::Waived(waiver.policy.clone(), names)))
    }
}

impl RequestRecord {
    /// Makes the plans say what is waived for this head, and nothing else.
    pub(super) fn heed_waivers(&mut self) {
        let answers = self.entries.values_mut().filter_map(|entry| entry.answer.as_mut());
        for plan in answers.filter_map(|answer| answer.plan.as_mut().ok()) {
            self.waived.excuse(plan);
        }
    }
}
