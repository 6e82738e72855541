//! Decides on one object: whether it can be applied, and what that would do.

use stackhook_domain::plan::{Action, Difference, Value, Verb};
use stackhook_domain::problem::quoted;
use stackhook_order::Mode;

use super::{Request, Work, action, creation};
use crate::annotations::OPTIONS;
use crate::diff::compare;
use crate::inventory::Inventory;
use crate::json::Lookup;
use crate::kinds;
use crate::object::{DIGEST, Object};
use crate::show::Veil;
use crate::survey::{Seen, Survey, Wanted};

/// Why `wanted` cannot be applied, or else a warning about it.
pub(super) fn obstacle(
    wanted: &Wanted,
    survey: &Survey,
    request: Request<'_>,
) -> Result<Option<String>, String> {
    let Wanted { object, kind, seen, .. } = wanted;
    let (key, version) = (&object.key, object.api_version());
    if let Some(rival) = survey.rivals.get(key) {
        let cause = format!("{key} belongs to the stack {}.", quoted(rival));
        return match request.upstream_pending {
            true => Ok(Some(format!("{cause} The apply fails unless that has let it go."))),
            false => Err(format!(
                "{cause} To move it, annotate it there with `{OPTIONS}: Prune=false`, and then \
                 remove it there. If that stack is gone, delete its {}.",
                Inventory::key(rival)
            )),
        };
    }
    let is_foreign = !seen.live().is_null() && seen.owner() != Some(&request.spec.owner());
    if is_foreign && request.spec.copy_of.is_some() {
        return Err(format!(
            "{key} exists already, and a review environment takes over nothing. Keep the object \
             in the stack's `namespace`, or move it to a stack without `review_env`."
        ));
    }
    let others = || survey.wanted.iter().map(|it| &it.object);
    let is_served = kind.as_ref().is_some_and(|kind| kind.api_version == version);
    if is_served || others().any(|other| kinds::defines(&other.body, key)) {
        return Ok(None);
    }
    let cause = format!("The cluster has no kind {} in {}", quoted(&key.kind), quoted(version));
    let installs =
        |other: &Object| other.key.group != key.group && kinds::may_install_kinds(&other.key);
    if !kinds::is_built_in(&key.group) && (request.upstream_pending || others().any(installs)) {
        return Ok(Some(format!("{cause} yet, so {key} is unchecked. The apply waits for it.")));
    }
    Err(match kind {
        Some(kind) => format!("{cause}, for {key}. It has it in {}.", quoted(&kind.api_version)),
        None => format!(
            "{cause}, for {key}. Check the spelling, or install its CustomResourceDefinition in \
             this stack or in one that it `depends_on`."
        ),
    })
}

/// What happens to an object that is not a hook.
pub(super) fn manifest(
    wanted: &Wanted,
    survey: &Survey,
    request: Request<'_>,
    warnings: &mut Vec<String>,
) -> (Option<Action>, Work) {
    let Wanted { object, rules, kind, seen } = wanted;
    let (key, live) = (&object.key, seen.live());
    let veil = Veil::new(key, live, request.is_secret);
    let is_ours = seen.owner() == Some(&request.spec.owner());
    let reclaim = request.mode == Mode::Heal;
    let restart = request.mode == Mode::Redeploy && kinds::restarts(key) && !seen.is_gone();
    let work = Work::Apply { force: rules.force && !seen.is_gone(), reclaim, restart };
    let is_listed = survey.inventory.as_ref().is_some_and(|it| it.objects.contains(key));
    if seen.is_gone() || (*seen == Seen::Forbidden && !is_listed) {
        return (Some(creation(object, request)), work);
    }
    if *seen == Seen::Forbidden {
        warnings
            .push(format!("Plans may not read {key}. The apply changes it only if it differs."));
        return (Some(action(Verb::Update, key)), work);
    }

    let mut differences = veil.differences(&compare(object, live, reclaim));
    if restart {
        let (before, after) = (Value::Text("running".into()), Value::Text("restarted".into()));
        differences.push(Difference { path: "pods".into(), before, after, replaces: false });
    }
    let is_applied = live.annotation(DIGEST) == Some(&object.digest());
    if differences.is_empty() && is_ours && is_applied {
        return (None, Work::Watch);
    }
    for difference in &mut differences {
        let is_fixed = kinds::is_immutable(key, live, &difference.path);
        difference.replaces = is_fixed && rules.force;
        if is_fixed && !rules.force {
            warnings.push(format!(
                "{} of {key} cannot change. {}",
                quoted(&difference.path),
                force_advice()
            ));
        }
    }
    let (verb, data) = match rules.force && (is_ours || !differences.is_empty()) {
        true => (Verb::MayReplace, kinds::data(key, kind.as_ref(), live)),
        false => (if is_ours { Verb::Update } else { Verb::Import }, None),
    };
    let work = Work::Apply { force: verb == Verb::MayReplace, reclaim, restart };
    (Some(Action { data, differences, ..action(verb, key) }), work)
}

/// What to do about a field that cannot change.
pub fn force_advice() -> String {
    format!("To have the object deleted and made anew, annotate it with `{OPTIONS}: Force=true`.")
}
