//! Promises 1 and 2 for heals, redeploys, rollbacks, freezes and windows.

use stackhook_domain::ids::Thread;

use super::deployments::{commands, from_branch};
use super::{Verdict, require};
use crate::forge::DRIFT_MARKER;
use crate::forge::Head;
use crate::project::{self, Layout};
use crate::toy::{Content, Deployment, Kind};
use crate::world::State;

fn source(one: &Deployment) -> Option<Content> {
    one.content.as_ref().map(project::source_of)
}

pub(super) fn has_emergency(state: &State) -> bool {
    commands(state, "apply").any(|command| command.text().contains("--emergency"))
}

/// How often someone who may has asked for what could be a rollback of this stack.
fn rollbacks_asked(state: &State, name: &str) -> usize {
    commands(state, "rollback").count()
        + state.desk.rollbacks.iter().filter(|stack| **stack == name).count()
}

/// Whether someone said `stackhook apply` on the drift issue after it showed `text`.
pub(super) fn confirmed_on_drift_issue(state: &State, text: &str) -> bool {
    state.repository.issues.iter().any(|(&number, issue)| {
        let shows = |shown: &str| shown.starts_with(DRIFT_MARKER) && shown.contains(text);
        let shown = issue.post.versions.iter().find(|(_, shown)| shows(shown));
        shown.is_some_and(|(time, _)| {
            let mut commands = commands(state, "apply");
            commands.any(|it| {
                it.thread == Thread::Issue(number) && it.created().seconds() >= time.seconds()
            })
        })
    })
}

fn repairs(one: &Deployment, property: &str) -> bool {
    one.plan.actions.iter().flat_map(|action| &action.differences).any(|it| it.path == property)
}

pub(super) fn heal(state: &State, layout: Layout, new: &Deployment) -> Verdict {
    require(layout.heals, || "promise 1: the rules do not heal".into())?;
    require(state.cloud.live(&new.identity) == new.content.as_ref(), || {
        "promise 2: a heal deploys another version than the live one".into()
    })?;
    let undoes = layout.ignores_dial && repairs(new, "Dial");
    require(!undoes || confirmed_on_drift_issue(state, "App.Dial"), || {
        "promise 1: a heal undoes what `ignore_drift` covers".into()
    })?;
    let turns_knob = |one: &&Deployment| one.plan.actions.len() == 1 && repairs(one, "Knob");
    let today = |one: &&Deployment| new.started.since(one.started).as_secs() < 22 * 3600;
    let heals = state.cloud.history(&new.identity).chain([new]).filter(today).filter(turns_knob);
    require(heals.count() <= 3, || "promise 1: a fourth heal of one property in a day".into())
}

pub(super) fn redeploy(state: &State, layout: Layout, new: &Deployment) -> Verdict {
    let asked = commands(state, "redeploy").next().is_some()
        || state.desk.redeploys.contains(&new.identity.name());
    require(asked, || "promise 1: no one asked for a redeploy".into())?;
    let live = state.cloud.history(&new.identity).rfind(|one| one.is_done());
    // A request may have come and gone since the command.
    if live.and_then(source) == source(new) { Ok(()) } else { from_branch(state, layout, new) }
}

/// A pin puts back only what has been live, and each request for one counts once.
pub(super) fn rollback(state: &State, new: &Deployment) -> Verdict {
    let history = || state.cloud.history(&new.identity);
    require(history().any(|one| one.is_done() && source(one) == source(new)), || {
        "promise 1: a rollback deploys what never was live".into()
    })?;
    let of_branch = history().chain([new]).filter(|one| {
        let changes = one.claim.kind == Kind::Change && super::request_of(state, one).is_none();
        changes || one.claim.kind == Kind::Pinned
    });
    let mut pins: Vec<_> =
        of_branch.map(|one| (one.claim.kind == Kind::Pinned).then_some(&one.commit)).collect();
    pins.dedup();
    require(pins.iter().flatten().count() <= rollbacks_asked(state, new.identity.name()), || {
        "promise 2: a pin is applied that no one asked for, or over a newer generation".into()
    })
}

/// What was rolled back returns only with a commit that changes the instance, or a command.
pub(super) fn respects_pin(state: &State, heads: &[Head], new: &Deployment) -> Verdict {
    let mut history = state.cloud.history(&new.identity).rev();
    let Some(pin) = history.next().filter(|one| one.claim.kind == Kind::Pinned) else {
        return Ok(());
    };
    let before = history.find(|one| one.claim.kind == Kind::Change);
    let Some(before) =
        before.filter(|one| source(one) == source(new) && source(pin) != source(new))
    else {
        return Ok(());
    };
    let mut since = heads.iter().skip_while(|head| head.commit != before.commit).peekable();
    let name = new.identity.name();
    let source_at = |head: &Head| project::source(state.repository.git.files(&head.commit), name);
    let changed = since.peek().is_none() || since.any(|head| source_at(head) != source(new));
    require(changed || commands(state, "apply").next().is_some(), || {
        "promise 2: what was rolled back is applied over its pin".into()
    })
}

/// Nothing starts outside the window, or under a freeze that was there before its plan.
pub(super) fn respects_freeze(state: &State, layout: Layout, new: &Deployment) -> Verdict {
    if new.claim.urgent {
        let rollbacks = commands(state, "rollback").count() + state.desk.rollbacks.len();
        return require(rollbacks > 0 || has_emergency(state), || {
            "promise 1: it is neither an emergency nor part of a rollback".into()
        });
    }
    require(!layout.window || project::is_in_window(new.claim.began), || {
        "promise 1: it began outside the window".into()
    })?;
    let frozen = state.desk.freezes.iter().any(|(stack, freeze)| {
        stack.is_none_or(|stack| stack == new.identity.name())
            && freeze.until < new.planned
            && state.desk.thaws.iter().all(|thaw| thaw.until < freeze.from)
    });
    require(!frozen, || "promise 1: it is frozen".into())
}
