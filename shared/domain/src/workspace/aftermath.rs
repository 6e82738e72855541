//! Keys that are read after an instance is applied, and so may refer to the instance itself.

use std::cell::RefCell;

use super::expand::{Scope, Trail};
use super::links::undeclared;
use crate::expr::Expr;
use crate::ids::InstanceId;
use crate::model::{Checked, Expander, Files, Inspection};
use crate::problem::Problems;
use crate::yaml::Node;

/// What `read` makes of `key`; `None` if it is absent. Other instances that it uses become upstreams.
pub(super) fn read<T>(
    scope: &Scope<'_>,
    own: &Inspection,
    key: &str,
    files: &mut Files<'_>,
    read: impl FnOnce(&Node<Expr>) -> Checked<T>,
) -> Checked<Option<T>> {
    let (slot, trail) = (scope.slot, RefCell::default());
    let Some(node) = slot.stack.node.get(key) else { return Ok(None) };
    let name_of = |id: &InstanceId| match *id == slot.id {
        true => Some(own.name.clone()),
        false => (scope.name_of)(id),
    };
    let expanded = Scope { name_of: &name_of, trail: &trail, ..*scope }.expand(node, files);

    let Trail { uses, mut names, anywhere, .. } = trail.take();
    let (own_uses, others): (Vec<_>, Vec<_>) =
        uses.into_iter().partition(|used| used.instance == slot.id);
    names.remove(&slot.id);
    let mut outer = scope.trail.borrow_mut();
    outer.uses.extend(others);
    outer.names.extend(names);
    outer.anywhere.extend(anywhere);

    let mut problems = Problems::default();
    for used in own_uses {
        if let (Some(key), Some(declared)) = (&used.output, &own.outputs)
            && !declared.contains(key)
        {
            problems.add(undeclared(slot, key, declared, &used.at));
        }
    }
    let value = read(&expanded?)?;
    problems.or(Some(value))
}
