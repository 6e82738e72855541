//! Lists the accounts and clusters that a target with `discover` stands for.
//!
//! It is an engine with no pure half. A listing goes a call at a time, so that throttling or the
//! end of an invocation loses little, and it is given only once it is whole.

mod accounts;
mod clusters;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_aws::step::settle;
use stackhook_aws::{Access, Fault};
use stackhook_domain::fleet::{Listed, Query, Source, Survey};
use stackhook_driver::ports::engine::{Directive, Engine, Job, Opaque, Outcome, Retry, Step};

/// No further call is begun after this much of a step.
const STEP_TIME: Duration = Duration::from_secs(3);
const AFTER_A_FAULT: Duration = Duration::from_secs(1);

/// Answers a [`Query`], through the plan role of the account that it names.
pub struct Discovery {
    access: Arc<Access>,
}

/// A listing under way.
#[derive(Serialize, Deserialize)]
#[serde(tag = "version", rename = "1")]
struct Progress {
    /// The last is made next.
    calls: Vec<Call>,
    found: Listed,
}

/// A call that has yet to be made, with the token of its page.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Accounts { unit: String, page: Option<String> },
    Units { unit: String, page: Option<String> },
    Tags { account: String, page: Option<String> },
    Clusters { page: Option<String> },
    Cluster { name: String },
}

impl Call {
    /// What it takes to list `unit` and all below it.
    fn unit(unit: &str) -> [Self; 2] {
        let unit = unit.to_owned();
        [Self::Units { unit: unit.clone(), page: None }, Self::Accounts { unit, page: None }]
    }
}

impl Discovery {
    /// An engine that reaches accounts through `access`.
    pub fn new(access: Arc<Access>) -> Self {
        Self { access }
    }

    async fn list(&self, job: &Job<'_>, state: Option<&Opaque>) -> Result<Step, Fault> {
        let unreadable = |error| Fault::permanent(format!("The order cannot be read: {error}"));
        let query = Query::deserialize(&job.desired.spec).map_err(unreadable)?;
        // It only reads, so what another version has begun can be begun again.
        let saved = state.and_then(|state| Progress::deserialize(state).ok());
        let Progress { mut calls, mut found } = saved.unwrap_or_else(|| Progress {
            calls: match &query.source {
                Source::Unit(unit) => Call::unit(unit).into(),
                Source::Eks(_) => vec![Call::Clusters { page: None }],
            },
            found: Listed::new(),
        });
        let target = self.access.target(job).await?;
        let organizations = aws_sdk_organizations::Client::new(target.config());
        let eks = aws_sdk_eks::Client::new(target.config());
        let (began, mut is_first) = (Instant::now(), true);
        while let Some(call) = calls.pop() {
            let next = match call.clone() {
                Call::Accounts { unit, page } => {
                    accounts::accounts(&organizations, unit, page, &query, &mut found).await
                }
                Call::Units { unit, page } => accounts::units(&organizations, unit, page).await,
                Call::Tags { account, page } => {
                    accounts::tags(&organizations, account, page, &query, &mut found).await
                }
                Call::Clusters { page } => clusters::names(&eks, page).await,
                Call::Cluster { name } => clusters::cluster(&eks, name, &query, &mut found).await,
            };
            match next {
                Ok(next) => calls.extend(next),
                // The driver's retry would start from the last step, and meet the same limit.
                Err(Fault::Passing(_)) if !is_first => {
                    calls.push(call);
                    let state = serde_json::json!(Progress { calls, found });
                    return Ok(Step::Wait { state, after: AFTER_A_FAULT, note: None });
                }
                Err(fault) => return Err(fault),
            }
            is_first = false;
            if began.elapsed() > STEP_TIME && !calls.is_empty() {
                return Ok(Step::Act(serde_json::json!(Progress { calls, found })));
            }
        }
        Ok(Step::Ended(Outcome::Surveyed(Survey::Listed(found))))
    }
}

#[async_trait]
impl Engine for Discovery {
    fn key(&self) -> &'static str {
        Query::ENGINE
    }

    async fn step(
        &self,
        job: &Job<'_>,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        if directive == Directive::Stop {
            return Ok(Step::Ended(Outcome::Stopped));
        }
        settle(self.list(job, state).await, false)
    }
}
