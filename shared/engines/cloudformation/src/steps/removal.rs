//! Plans a stack's deletion.

use stackhook_aws::Fault;
use stackhook_domain::plan::{Action, Plan};
use stackhook_driver::ports::engine::{Purpose, Step};

use super::state::{Aim, Draft, State, Task};
use super::{Work, wait_for_others};
use crate::api::Stage;
use crate::decide::outputs::Threat;
use crate::decide::removal;
use crate::decide::stack::{Standing, Status};

impl Work<'_> {
    pub(super) async fn plan_removal(&self) -> Result<Step, Fault> {
        let Some(stack) = self.api.stack(self.name()).await? else {
            return Ok(Step::Planned { state: State::Absent.stored(), plan: Plan::default() });
        };
        if stack.status.standing() == Standing::Busy {
            return Ok(wait_for_others(State::Drafting(Draft::default()), &stack.status));
        }
        if let Some(refusal) = removal::protection(&stack, self.name()) {
            return Err(Fault::permanent(refusal));
        }

        // A plan only warns: the importers may be removed too, and would go first.
        let deletes = self.job.purpose == Purpose::Delete;
        let mut in_use = Vec::new();
        for export in stack.outputs.values().filter_map(|output| output.export.clone()) {
            let importers = self.api.importers(&export).await?;
            if !importers.is_empty() {
                in_use.push(Threat { export, certain: deletes }.explain(&importers));
            }
        }
        if !in_use.is_empty() {
            let masker = self.maskers(None).await?.outputs.unwrap_or_default();
            in_use = in_use.iter().map(|text| masker.mask(text)).collect();
            if deletes {
                return Err(Fault::permanent(in_use.join(" ")));
            }
        }

        let is_empty = stack.status.is(Status::EMPTY);
        let actions = if is_empty { Vec::new() } else { self.inventory(&stack.id).await? };
        let task = Task { round: 0, before: stack.mark(), aim: Aim::Remove };
        let state = if deletes { State::Ready(task) } else { State::Shown };
        Ok(Step::Planned { state: state.stored(), plan: removal::plan(&stack, actions, in_use) })
    }

    /// What deleting the stack `id` deletes, nested stacks opened up.
    pub(super) async fn inventory(&self, id: &str) -> Result<Vec<Action>, Fault> {
        let (mut pending, mut actions) = (vec![(String::new(), id.to_owned())], Vec::new());
        while let Some((prefix, id)) = pending.pop() {
            let mut members = self.api.members(&id).await?;
            members.retain(|member| member.exists());
            if members.is_empty() {
                continue;
            }
            let template = self.api.template(&id, Stage::Processed).await?;
            for member in &members {
                let (action, nested) = removal::deletion(&prefix, member, template.as_ref());
                pending.extend(nested.map(|id| (format!("{}/", action.name), id.to_owned())));
                actions.push(action);
            }
        }
        actions.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(actions)
    }
}
