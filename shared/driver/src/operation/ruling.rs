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
    /// Those that the branch's head has changed or taken out, as they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Box<Self>>,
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
    let request = match order.run {
        RunId::Request(_, number) | RunId::Review(_, number) => Some(number),
        _ => order.permit().and_then(|permit| permit.trail.request),
    };
    let source = engine.document(job, state).await?;
    let (instance, identity, labels) = (job.instance, job.identity, &charge.labels);
    let input = Case { plan, instance, identity, labels, request, source }.input();
    for charge in [charge].into_iter().chain(charge.former.as_deref()) {
        let book =
            charge.book.load(&worker.platform).await.map_err(|why| Retry(why.to_string()))?;
        for (name, policy) in
            charge.policies.iter().filter_map(|it| book.policies.get_key_value(it))
        {
            let ruling = match &worker.evaluator {
                Some(evaluator) => policy.rule(name, evaluator.as_ref(), &input, plan.changes()),
                None => policy.ruling(name, Err("nothing here runs Rego".into()), plan.changes()),
            };
            match plan.rulings.iter_mut().find(|other| other.policy == *name) {
                Some(other) if other.standing < ruling.standing => *other = ruling,
                // A waiver goes by the words, so it must not pass the other version's unseen.
                Some(other) if other.standing == ruling.standing => {
                    let mut denials = ruling.denials;
                    denials.retain(|denial| !other.denials.contains(denial));
                    other.denials.extend(denials);
                }
                Some(_) => {}
                None => plan.rulings.push(ruling),
            }
        }
    }
    if let Some(permit) = order.permit() {
        permit.shown.excuse(plan);
    }
    Ok(step)
}
