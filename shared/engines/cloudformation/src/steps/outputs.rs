//! Reads a stack's outputs, for a caller that has no record of its last apply.

use stackhook_aws::Fault;
use stackhook_domain::plan::Outputs;
use stackhook_driver::ports::engine::{Outcome, Step};

use super::state::{Draft, State};
use super::{Work, wait_for_others};
use crate::api::Stage;
use crate::decide::outputs::SecretOutputs;
use crate::decide::stack::Standing;

impl Work<'_> {
    /// Leaves out what an apply would: those that can hold a secret.
    pub(super) async fn read_outputs(&self) -> Result<Step, Fault> {
        let stack = match self.api.stack(self.name()).await? {
            Some(stack) if stack.status.standing() == Standing::Busy => {
                return Ok(wait_for_others(State::Drafting(Draft::default()), &stack.status));
            }
            Some(stack) if !stack.outputs.is_empty() => stack,
            _ => return Ok(Step::Ended(Outcome::Read(Outputs::new()))),
        };
        let template = self.api.template(&stack.id, Stage::Original).await?;
        let secret = match &template {
            Some(template) => SecretOutputs::of_live(template, &stack, &self.spec.keep_parameters),
            None if stack.no_echo().next().is_none() => SecretOutputs::default(),
            None => {
                return Err(Fault::permanent(
                    "Its live template cannot be read, so nothing tells which outputs are secret.",
                ));
            }
        };
        let (outputs, _) = secret.sift(&stack, self.maskers(None).await?.outputs.as_ref());
        Ok(Step::Ended(Outcome::Read(outputs)))
    }
}
