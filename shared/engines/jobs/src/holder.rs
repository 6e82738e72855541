//! Remembers the job that may be changing an instance until it has ended in order.
//!
//! An operation can end while its build still runs, or after that died. The next one waits until
//! the build is over, and then tells its own job that a lock may have been left.

use serde::{Deserialize, Serialize};
use stackhook_aws::Fault;
use stackhook_domain::digest::Digest;
use stackhook_domain::time::Timestamp;
use stackhook_order::{Document, Vanished};

use crate::launcher::Status;
use crate::steps::Operation;

#[derive(Serialize, Deserialize)]
pub(crate) struct Holder {
    token: String,
    run: String,
    since: Timestamp,
    deadline: Timestamp,
    /// What the job was told of earlier ones.
    inherited: Option<Vanished>,
}

impl Document for Holder {
    const NAME: &str = "The note of the instance's last job";
}

/// What earlier jobs have left of an instance.
pub(crate) enum Before {
    /// This run is still at work.
    Running(String),
    Over(Option<Vanished>),
}

impl Operation<'_> {
    fn holder_key(&self) -> String {
        format!("jobs/apply/holders/{}.json", Digest::of(self.job.identity.as_str()))
    }

    pub(crate) async fn before(&self) -> Result<Before, Fault> {
        if !self.purpose.writes() {
            return Ok(Before::Over(None));
        }
        let Some(holder) = self.jobs.bucket.read::<Holder>(&self.holder_key()).await? else {
            return Ok(Before::Over(None));
        };
        if holder.token == self.job.token {
            return Ok(Before::Over(holder.inherited));
        }
        let until = match self.jobs.launcher.look(&holder.run).await?.map(|run| run.status) {
            Some(Status::Over { at, .. }) => at,
            Some(_) => return Ok(Before::Running(holder.run)),
            None => holder.deadline,
        };
        let from = holder.inherited.map_or(holder.since, |earlier| earlier.from);
        Ok(Before::Over(Some(Vanished { from, until })))
    }

    /// It comes before the order, without which a job does nothing.
    pub(crate) async fn hold(
        &self,
        run: &str,
        since: Timestamp,
        inherited: Option<Vanished>,
    ) -> Result<(), Fault> {
        if !self.purpose.writes() {
            return Ok(());
        }
        let (token, run, deadline) = (self.job.token.to_owned(), run.to_owned(), self.job.deadline);
        let holder = Holder { token, run, since, deadline, inherited };
        self.jobs.bucket.put(&self.holder_key(), holder.to_bytes()).await
    }

    pub(crate) async fn release(&self) -> Result<(), Fault> {
        if !self.purpose.writes() {
            return Ok(());
        }
        self.jobs.bucket.delete(&self.holder_key()).await
    }
}
