//! Plans one instance refresh, starts it, and follows it to its end.

use aws_sdk_autoscaling::types::{InstanceRefresh, InstanceRefreshStatus as Status};
use stackhook_aws::Fault;
use stackhook_domain::expr::Expr;
use stackhook_domain::problem::quoted;
use stackhook_driver::ports::engine::{Outcome, Step};

use super::state::{State, Watch};
use super::{
    Work, act, checked, failed, live, not_started, output, poll, read, refusal, wait_for_others,
};
use crate::api::AutoScaling;
use crate::decide::deleted;
use crate::decide::refresh::{GROUP_TYPE, Wanted, cause, has_ended, live_version, progress};
use crate::decide::values::{Certainty, Lookup};
use crate::model::spec::{Refresh, TEMPLATE_VERSION, is_numbered, suffixed};

const UNDER_WAY: &str = "another instance refresh is under way";

impl Work<'_> {
    pub(super) async fn survey(
        &self,
        spec: &Refresh<Expr>,
        suffix: &str,
        lookup: &Lookup<'_>,
    ) -> Result<Step, Fault> {
        let mut wanted = spec.map(|value| lookup.text(value));
        wanted.group = suffixed(&wanted.group, suffix);
        let [of_group, of_template, of_version] =
            [&spec.group, &spec.template, &spec.version].map(|value| lookup.certainty(value));
        if of_version != Certainty::Unknown && !is_numbered(&wanted.version) {
            return Err(Fault::permanent(format!(
                "`version` is {}, and must be the number of a launch template version.",
                quoted(&wanted.version)
            )));
        }
        let api = AutoScaling::new(&self.target, &wanted.group);
        let group = if of_group == Certainty::Unknown { None } else { api.group().await? };
        if group.is_some() && api.latest().await?.is_some_and(|latest| !has_ended(&latest)) {
            return Ok(self.busy(&wanted.group, UNDER_WAY.to_owned()));
        }
        if self.reads_outputs() {
            return Ok(read(TEMPLATE_VERSION, group.as_ref().map(live_version)));
        } else if self.checks_drift() {
            let drift = group.map(|group| wanted.drift(&group));
            return Ok(checked(drift.unwrap_or_else(|| deleted(&wanted.group, GROUP_TYPE))));
        }
        if group.is_none() && !self.may_appear(of_group) {
            return Err(self.no_scaling_group(&wanted));
        }
        let is_uncertain = of_group.max(of_template).max(of_version) != Certainty::Known;
        let plan = wanted.plan(group.as_ref(), is_uncertain, self.redeploys());
        let outputs = output(TEMPLATE_VERSION, wanted.version.clone());
        Ok(self.offer(plan, State::Ready(Box::new(wanted)), outputs))
    }

    fn no_scaling_group(&self, wanted: &Wanted) -> Fault {
        self.no_group(&format!("Auto Scaling group {}", quoted(&wanted.group)))
    }

    /// A refresh takes no token, so ours is told by being newer than the one noted here.
    pub(super) async fn await_turn(&self, wanted: Box<Wanted>) -> Result<Step, Fault> {
        let latest = AutoScaling::new(&self.target, &wanted.group).latest().await?;
        if latest.as_ref().is_some_and(|latest| !has_ended(latest)) {
            return Ok(wait_for_others(State::Ready(wanted), UNDER_WAY.to_owned()));
        }
        let after = latest.and_then(|latest| latest.instance_refresh_id);
        Ok(act(State::Starting { wanted, after }))
    }

    pub(super) async fn start(
        &self,
        wanted: Box<Wanted>,
        after: Option<String>,
        is_stopped: bool,
    ) -> Result<Step, Fault> {
        let api = AutoScaling::new(&self.target, &wanted.group);
        let Some(group) = api.group().await? else {
            return Ok(failed(self.no_scaling_group(&wanted).to_string()));
        };
        let is_old = |refresh: &InstanceRefresh| refresh.instance_refresh_id == after;
        let mut newer = api.refreshes(is_old).await?;
        newer.retain(|refresh| !is_old(refresh));
        let ours = newer.iter().rev().find(|refresh| wanted.is_aim_of(refresh));
        if let Some(id) = ours.and_then(|ours| ours.instance_refresh_id.clone()) {
            return Ok(act(State::Refreshing(wanted, Watch::of(id))));
        }
        if is_stopped {
            return Ok(Step::Ended(Outcome::Stopped));
        }
        if newer.iter().all(has_ended) {
            let preferences = wanted.preferences(&group, self.redeploys());
            match api.start(wanted.configuration(&group), preferences).await {
                Ok(Some(id)) => return Ok(act(State::Refreshing(wanted, Watch::of(id)))),
                Ok(None) => {}
                Err(fault) if fault.is("InstanceRefreshInProgress") => {}
                Err(fault @ Fault::Permanent { .. }) => return Ok(not_started(&fault)),
                Err(fault) => return Err(fault),
            }
        }
        Ok(wait_for_others(State::Starting { wanted, after }, UNDER_WAY.to_owned()))
    }

    pub(super) async fn watch(
        &self,
        wanted: Box<Wanted>,
        mut watch: Watch,
        is_stopped: bool,
    ) -> Result<Step, Fault> {
        let api = AutoScaling::new(&self.target, &wanted.group);
        let found = match api.refresh(&watch.id).await {
            Err(Fault::Permanent { .. }) if api.group().await?.is_none() => None,
            found => found?,
        };
        let Some(refresh) = found else {
            if watch.looks_again() {
                return Ok(poll(State::Refreshing(wanted, watch), None));
            }
            return Ok(failed(format!(
                "Instance refresh {} is gone. Check whether its group was deleted.",
                watch.id
            )));
        };
        if !has_ended(&refresh) {
            let advances = matches!(
                refresh.status(),
                Some(Status::Pending | Status::InProgress | Status::Baking)
            );
            let refused =
                if is_stopped && advances { refusal(stop(&api, &refresh).await)? } else { None };
            let note = refused.unwrap_or_else(|| progress(&refresh));
            return Ok(poll(State::Refreshing(wanted, watch), Some(note)));
        }
        let log =
            vec![format!("refresh {} of {} to version {}", watch.id, wanted.group, wanted.version)];
        Ok(match refresh.status() {
            Some(Status::Successful) => {
                let warning = api.group().await?.and_then(|group| wanted.warning(&group));
                live(output(TEMPLATE_VERSION, wanted.version.clone()), Vec::from_iter(warning), log)
            }
            Some(Status::Cancelled | Status::RollbackSuccessful) if is_stopped => {
                Step::Ended(Outcome::Stopped)
            }
            _ => Step::Ended(Outcome::Failed { cause: cause(&refresh), log }),
        })
    }
}

/// Takes a refresh back if it would go back on a failure. A cancel undoes nothing.
async fn stop(api: &AutoScaling<'_>, refresh: &InstanceRefresh) -> Result<(), Fault> {
    if refresh.preferences().and_then(|it| it.auto_rollback()) == Some(true) {
        match api.roll_back().await {
            Err(Fault::Permanent { .. }) => {}
            answer => return answer,
        }
    }
    api.cancel().await
}
