//! What an apply may do to an instance's record. Pure.

use stackhook_domain::plan::Plan;
use stackhook_domain::report::{Gate, Wait};
use stackhook_domain::time::Timestamp;

use super::{Ending, Order, Permit};
use crate::instance::{Claim, Deployment, InstanceRecord, Origin};
use crate::ports::engine::Live;

/// Joins the lock's queue, and says who is ahead. With nobody ahead, the lock is taken.
pub(super) fn enqueue(record: &mut InstanceRecord, order: &Order, permit: &Permit) -> Option<Wait> {
    if !record.queue.iter().any(|claim| claim.operation == order.id) {
        let seen_as = match permit.origin {
            Origin::Branch { .. } => Wait::BranchAhead(permit.owner.branch.clone()),
            Origin::Request { number } => Wait::RequestAhead(number),
        };
        record.queue.push(Claim { operation: order.id, seen_as });
    }
    let holder = record.lock_holder().filter(|holder| holder.operation != order.id);
    holder.map(|holder| holder.seen_as.clone())
}

/// Why the holder of the lock must not, or need not, go on.
pub(super) fn obstacle(record: &InstanceRecord, order: &Order, permit: &Permit) -> Option<Ending> {
    let Permit { owner, origin, input, .. } = permit;
    let ours = record.is_owned_by(&owner.repo, &owner.branch);
    if input.is_none() && !ours {
        return Some(Ending::UpToDate);
    }
    if let Some(refusal) = record.refusal(&order.identity, owner) {
        return Some(Ending::failed(refusal));
    }
    let holder = record.held_by(&owner.repo);
    match *origin {
        Origin::Branch { generation } if ours && generation < record.generation => {
            Some(Ending::Outdated)
        }
        Origin::Branch { .. } if holder.is_some() => holder.map(Ending::Held),
        Origin::Request { number } if holder != Some(number) => Some(Ending::Stopped),
        _ if ours && input.is_some() && record.applied == *input => Some(Ending::UpToDate),
        Origin::Request { .. }
            if record.applied != permit.baseline && record.changed_by.as_ref() != Some(origin) =>
        {
            Some(Ending::Outdated)
        }
        _ => None,
    }
}

/// The gate at which a fresh plan must wait, if any.
pub(super) fn gate(plan: &Plan, permit: &Permit, managed: bool) -> Option<Gate> {
    if !plan.changes() {
        None
    } else if permit.gate.is_some() {
        permit.gate.clone()
    } else if plan.effect.alters_existing() && !managed && !permit.adopt {
        Some(Gate::Adoption)
    } else if permit.shown.permits(plan, permit.confirm) {
        None
    } else {
        let surprises = permit.shown.surprises(plan, permit.confirm);
        Some(Gate::Unshown(surprises.map(|action| action.name.clone()).collect()))
    }
}

/// Records that the instance may change from here on.
pub(super) fn begin(record: &mut InstanceRecord, order: &Order, permit: &Permit) {
    record.own(&permit.owner);
    record.applied = None;
    record.attempt = Some(order.version.clone());
    record.changed_by = Some(permit.origin.clone());
    if let Origin::Branch { generation } = permit.origin {
        record.generation = generation;
    }
}

/// Records an observed success, and says whether the outputs differ from the last ones.
pub(super) fn succeed(
    record: &mut InstanceRecord,
    order: &Order,
    permit: &Permit,
    live: &Live,
    at: Timestamp,
) -> bool {
    begin(record, order, permit);
    record.applied = permit.input;
    record.attempt = None;
    let (outputs, memo) = (live.outputs.clone(), live.memo.clone());
    let version = order.version.clone();
    let before = record.deployment.replace(Deployment {
        record: None,
        version,
        outputs,
        memo,
        operation: order.id,
        at,
    });
    before.is_none_or(|before| before.outputs != live.outputs)
}
