//! Leaves no change set and no empty stack behind.

use stackhook_aws::Fault;
use stackhook_driver::ports::engine::{Outcome, Purpose, Step};

use super::state::{Draft, State};
use super::{Work, poll};
use crate::api::Deletion;
use crate::decide::names::Place;
use crate::decide::stack::{Stack, Status};

impl Work<'_> {
    /// Deletes what `draft` may have made. False if that has to wait.
    pub(super) async fn tidy(&self, draft: Draft) -> Result<bool, Fault> {
        self.tidy_beside(draft, None).await
    }

    /// The same, sparing a call when the real `stack` is known not to be empty.
    pub(super) async fn tidy_beside(
        &self,
        draft: Draft,
        stack: Option<&Stack>,
    ) -> Result<bool, Fault> {
        let names = self.names(draft.round);
        let at = names.change_set(draft.place);
        if self.api.delete_change_set(&at).await? == Deletion::NotYet {
            return Ok(false);
        }
        let is_real = draft.place == Place::Real;
        if is_real && (stack.is_some() || self.job.purpose != Purpose::Apply) {
            return Ok(true);
        }
        let found = self.api.stack(&at.stack).await?;
        if let Some(empty) = found.filter(|stack| stack.status.is(Status::EMPTY)) {
            // Someone else may be about to create the real stack from a change set of theirs.
            if !(is_real && self.api.has_other_change_sets(&empty.id, &at.name).await?) {
                self.api.delete(&empty.id, &names.request("tidy", &empty.id)).await?;
            }
        }
        Ok(true)
    }

    /// Obeys a stop that comes before any plan was carried out.
    pub(super) async fn abandon(&self, draft: Draft) -> Result<Step, Fault> {
        let is_tidy = self.tidy(draft).await?;
        Ok(if is_tidy { Step::Ended(Outcome::Stopped) } else { poll(State::Drafting(draft)) })
    }

    /// Fails for `cause`, once `draft` is cleared away.
    pub(super) async fn give_up(&self, draft: Draft, cause: Fault) -> Result<Step, Fault> {
        match self.tidy(draft).await {
            Ok(true) => Ok(super::failed(self.masked(cause).to_string())),
            Ok(false) => Err(cause.into_passing()),
            Err(Fault::Permanent { text, .. }) => {
                let cause = format!("{cause} Cleaning up failed as well. {text}");
                Ok(super::failed(self.masked(Fault::permanent(cause)).to_string()))
            }
            Err(passing) => Err(passing),
        }
    }
}
