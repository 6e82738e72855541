//! Deletes a service.

use stackhook_aws::{Fault, Outside};
use stackhook_driver::ports::engine::{Outcome, Step};

use super::state::State;
use super::{STOPPED, Work, poll};
use crate::decide::change::removal;
use crate::decide::wanted::Lookup;
use crate::json::{UNKNOWN, text};

impl Work<'_> {
    pub(super) async fn plan_removal(&self) -> Result<Step, Fault> {
        let cluster = self.deployed_cluster().await?;
        let live = self.api.service(&cluster).await?;
        let plan = removal(&self.spec.service, self.spec.settings.is_some(), live.as_ref());
        Ok(Step::Planned { state: State::Removing(cluster).stored(), plan })
    }

    /// Only the cluster is looked up, so a reference that has lost its value stops no deletion.
    async fn deployed_cluster(&self) -> Result<String, Fault> {
        if let Some(last) = &self.last {
            return Ok(last.cluster.clone());
        }
        let references: Vec<_> = self.spec.cluster.references().into_iter().collect();
        let outside = Outside::look_up(&self.api.target, &references).await?;
        let lookup = Lookup {
            supplied: &self.job.desired.values,
            outside: &|reference| outside.value(reference).map(str::to_owned),
        };
        match lookup.cluster(&self.spec).map_err(Fault::permanent)? {
            cluster if cluster == UNKNOWN => Err(Fault::permanent(format!(
                "The service's cluster is not known. {}",
                outside.missing().join(" ")
            ))),
            cluster => Ok(cluster),
        }
    }

    pub(super) async fn remove(&self, cluster: String, stops: bool) -> Result<Step, Fault> {
        let name = &self.spec.service;
        let deleted = |line| Ok(Step::Ended(Outcome::Deleted { log: vec![line] }));
        if self.spec.settings.is_none() {
            return if stops { Ok(STOPPED) } else { deleted(format!("The service {name} stays.")) };
        }
        let note = match self.api.service(&cluster).await? {
            Some(live) if live.is_draining() => {
                format!("{} tasks are still running", live.running_count)
            }
            Some(_) if stops => return Ok(STOPPED),
            Some(_) => {
                self.api.delete_service(&cluster).await?;
                "deleting the service".to_owned()
            }
            None => {
                // Only a review environment is sure to have its family to itself.
                let task = self.spec.task.document.outline();
                if stops
                    || !self.spec.is_copy
                    || self.api.deregister_some(text(&task, "family")).await?
                {
                    return deleted(format!("The service {name} is deleted."));
                }
                "deregistering its task definitions".to_owned()
            }
        };
        Ok(poll(State::Removing(cluster), note))
    }
}
