//! What an apply may do to an instance's record. Pure.

use stackhook_domain::plan::Plan;
use stackhook_domain::report::{Gate, Wait};
use stackhook_domain::rules::closed;
use stackhook_domain::time::Timestamp;

use super::{Ending, Order, Permit};
use crate::history::Kind;
use crate::instance::{Claim, Deployment, InstanceRecord, Origin};
use crate::ports::engine::{Live, Mode};

/// Enough that a request which is applied and closed leaves one to roll back to.
const VERSIONS_KEPT: usize = 2;

/// Joins the lock's queue, and says who is ahead. With nobody ahead, the lock is taken.
pub(super) fn enqueue(record: &mut InstanceRecord, order: &Order, permit: &Permit) -> Option<Wait> {
    if !record.queue.iter().any(|claim| claim.operation == order.id) {
        let seen_as = match permit.origin {
            Origin::Branch { .. } => Wait::BranchAhead(permit.owner.branch.clone()),
            Origin::Request { number } => Wait::RequestAhead(number),
            Origin::Heal { .. } => Wait::HealAhead,
        };
        record.queue.push(Claim { operation: order.id, seen_as });
    }
    let holder = record.lock_holder().filter(|holder| holder.operation != order.id);
    holder.map(|holder| holder.seen_as.clone())
}

/// Why the holder of the lock must not, or need not, go on.
pub(super) fn obstacle(record: &InstanceRecord, order: &Order, permit: &Permit) -> Option<Ending> {
    let Permit { owner, origin, input, terms, .. } = permit;
    let ours = record.is_owned_by(&owner.repo, &owner.branch);
    if input.is_none() && !ours {
        return Some(Ending::UpToDate);
    }
    if let Some(refusal) = record.refusal(&order.identity, owner) {
        return Some(Ending::failed(refusal));
    }
    let holder = record.held_by(&owner.repo);
    let is_applied = ours && input.is_some() && record.applied == *input;
    match *origin {
        Origin::Heal { of } => {
            let same =
                is_applied && record.deployment.as_ref().is_some_and(|it| it.operation == of);
            // It also gives way to an apply that waits behind it.
            (!same || holder.is_some() || record.queue.len() > 1).then_some(Ending::Outdated)
        }
        Origin::Branch { generation } if ours && generation < record.generation => {
            Some(Ending::Outdated)
        }
        Origin::Branch { .. } if holder.is_some() && !terms.breaks_hold => holder.map(Ending::Held),
        Origin::Request { number } if holder != Some(number) => Some(Ending::Stopped),
        _ if is_applied && terms.mode == Mode::Change => Some(Ending::UpToDate),
        Origin::Request { .. }
            if record.applied != permit.baseline && record.changed_by.as_ref() != Some(origin) =>
        {
            Some(Ending::Outdated)
        }
        _ => None,
    }
}

/// The ending of an apply whose window has closed while it waited for a slot or the lock.
pub(super) fn outside_window(permit: &Permit, now: Timestamp) -> Option<Ending> {
    closed(&permit.terms.windows, now).filter(|_| !permit.terms.urgent).map(Ending::Deferred)
}

/// The gate at which a fresh plan must wait, if any.
pub(super) fn gate(plan: &Plan, order: &Order, permit: &Permit, managed: bool) -> Option<Gate> {
    let undone = permit.terms.spared.undone_by(plan, order.identity.name());
    if !plan.changes() {
        None
    } else if permit.gate.is_some() {
        permit.gate.clone()
    } else if !undone.is_empty() {
        Some(Gate::Ignored(undone))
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
    // However a heal ends, the version that is applied stays the same.
    if let Origin::Heal { .. } = permit.origin {
        return;
    }
    let last = record.attempt.as_ref().or(record.last_version());
    if last.is_none_or(|last| last.source != order.version.source) {
        record.brought_by = permit.trail.request.filter(|_| !permit.terms.pinned);
    }
    record.restored = permit.terms.pinned;
    record.unpushed = permit.trail.kind == Kind::WorkTree;
    record.own(&permit.owner);
    record.applied = None;
    record.attempt = Some(order.version.clone());
    record.changed_by = Some(permit.origin.clone());
    if let Origin::Branch { generation } = permit.origin {
        record.generation = generation;
        record.hold.take_if(|_| permit.terms.breaks_hold);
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
    remember_earlier(record, order, permit);
    record.applied = permit.input;
    record.attempt = None;
    let (outputs, memo) = (live.outputs.clone(), live.memo.clone());
    let version = order.version.clone();
    let before = record.deployment.replace(Deployment {
        rulings: Vec::new(),
        record: None,
        version,
        outputs,
        memo,
        operation: order.id,
        at,
    });
    before.is_none_or(|before| before.outputs != live.outputs)
}

/// Keeps what a rollback may go to: nothing unmerged, and nothing that a rollback has taken back.
fn remember_earlier(record: &mut InstanceRecord, order: &Order, permit: &Permit) {
    let last = record.deployment.as_ref().filter(|_| !record.unmerged && !permit.terms.pinned);
    record.earlier.splice(..0, last.map(|deployment| deployment.version.clone()));
    record.unmerged = match permit.origin {
        Origin::Branch { .. } => false,
        Origin::Request { .. } => true,
        Origin::Heal { .. } => record.unmerged,
    };
    if !record.unmerged {
        record.earlier.retain(|version| version.source != order.version.source);
    }
    record.earlier.truncate(VERSIONS_KEPT);
}
