//! Has a fresh plan judged by the policies that its order names.

use serde::{Deserialize, Serialize};
use stackhook_domain::policy::{Book, Case};
use stackhook_domain::rules::Labels;

use super::{Order, Worker};
use crate::names::RunId;
use crate::ports::engine::{Engine, Job, Retry, Step};
use crate::record::Stowed;

/// The policies that bind one operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub book: Stowed<Book>,
    pub policies: Vec<String>,
    /// Those of its target.
    pub labels: Labels,
}

/// Gives the plan in `step`, if there is one, its rulings.
pub(super) async fn rule(
    worker: &Worker,
    engine: &dyn Engine,
    job: &Job<'_>,
    order: &Order,
    mut step: Step,
) -> Result<Step, Retry> {
    let (Step::Planned { state, plan }, Some(charge)) = (&mut step, &order.charge) else {
        return Ok(step);
    };
    let book =
        charge.book.load(&worker.platform).await.map_err(|error| Retry(error.to_string()))?;
    let request = match order.run {
        RunId::Request(_, number) | RunId::Review(_, number) => Some(number),
        _ => order.permit().and_then(|permit| permit.trail.request),
    };
    let source = engine.document(job, state).await?;
    let (instance, identity, labels) = (job.instance, job.identity, &charge.labels);
    let input = Case { plan, instance, identity, labels, request, source }.input();
    let policies = charge.policies.iter().filter_map(|name| book.policies.get_key_value(name));
    let rulings = policies.map(|(name, policy)| match &worker.evaluator {
        Some(evaluator) => policy.rule(name, evaluator.as_ref(), &input, plan.changes()),
        None => policy.ruling(name, Err("nothing here runs Rego".to_owned()), plan.changes()),
    });
    plan.rulings = rulings.collect();
    if let Some(permit) = order.permit() {
        permit.shown.excuse(plan);
    }
    Ok(step)
}
