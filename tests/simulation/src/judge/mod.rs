//! The design's promises, judged from outside: by the forge's and the cloud's records alone.
//!
//! stackhook learns of everything late, so a check asks whether an act was right at *some* moment
//! that stackhook can have seen. Only what kind of apply a deployment is comes from the driver.

mod deployments;
mod incidents;
mod rest;

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::Identity;
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{Directive, Job, Purpose};
use stackhook_driver::ports::forge::{self, Status};

pub(crate) use deployments::deployment;
use deployments::request_of;
pub(crate) use rest::{at_rest, drift_is_dealt_with, finished};

use crate::forge::{APPLY, BOT, NEIGHBOUR, Post, Repository};
use crate::process::Role;
use crate::project::{self, BYSTANDER, NEIGHBOURS};
use crate::toy::{Content, Kind, PRIVATE, UNKNOWN};
use crate::world::State;

/// What is wrong, if anything.
pub(crate) type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

/// Judges a call to a target, before it takes effect.
pub(crate) fn step(
    state: &State,
    role: Role,
    job: &Job<'_>,
    content: &Content,
    directive: Directive,
) -> Verdict {
    let Job { identity, purpose, token, .. } = *job;
    let changes = matches!(purpose, Purpose::Apply | Purpose::Delete);
    require(changes == (role == Role::Applier), || {
        format!("promise 1: the {role:?} steps a {purpose:?} of {identity}")
    })?;
    require(changes || directive != Directive::Proceed, || {
        format!("promise 1: a {purpose:?} of {identity} is told to proceed")
    })?;
    require(!changes || !content.parameters.values().any(|value| value.contains(UNKNOWN)), || {
        format!("promise 1: a value that is not known reaches {identity}")
    })?;
    require((job.repo.as_str() == NEIGHBOUR) == (identity.name() == NEIGHBOURS), || {
        format!("promise 1: {} reaches {identity}, which is not its own", job.repo)
    })?;
    let rival = state
        .cloud
        .history(identity)
        .any(|other| !other.over && other.token != token && state.now <= other.deadline);
    require(!(changes && rival && directive != Directive::Stop), || {
        format!("promise 2: a second apply works on {identity} while one is under way")
    })?;
    // People start once the first commit is deployed.
    let settled = state.layout.is_some() && identity.name() == BYSTANDER;
    require(!settled || purpose == Purpose::CheckDrift, || {
        format!("promise 6: {identity} has not changed, and is asked for a {purpose:?}")
    })
}

/// Promise 4: a green branch commit is live, or a later one that took its place is.
pub(crate) fn status(state: &State, status: &Status<'_>) -> Verdict {
    let (Some(layout), APPLY, forge::State::Success) = (state.layout, status.name, status.state)
    else {
        return Ok(());
    };
    let (repository, commit) = (&state.repository, status.commit);
    let on_branch = repository.heads_of(status.branch);
    let Some(position) = on_branch.iter().position(|head| head.commit == *commit) else {
        return layout.identities().iter().try_for_each(|identity| {
            let mut tries = state.cloud.history(identity).filter(|one| one.commit == *commit);
            let deployed =
                tries.next().is_none_or(|one| one.is_done() || tries.any(|one| one.is_done()));
            require(deployed, || format!("promise 4: {commit} is green, and {identity} failed"))
        });
    };
    let heads = &on_branch[position..];
    let stands_for = |identity: &Identity| {
        let (live, borrowed) = live_since(state, identity, heads[0].since);
        let mut commits = heads.iter().map(|head| repository.git.files(&head.commit));
        let mut history = state.cloud.history(identity);
        let pinned = status.description.contains("pinned")
            && history.any(|one| one.claim.kind == Kind::Pinned);
        project::branch_of(identity) != status.branch
            || borrowed
            || pinned
            || commits.any(|files| match project::source(files, identity.name()) {
                _ if project::is_broken(files) => false,
                Some(source) => live.contains(&source),
                None => true,
            })
    };
    layout.identities().iter().try_for_each(|identity| {
        require(stands_for(identity), || {
            format!("promise 4: {} is green, and {identity} never was as it says", commit.short())
        })
    })
}

/// The sources that have been live at any time since `since`, and whether a request put one there.
fn live_since(state: &State, identity: &Identity, since: Timestamp) -> (Vec<Content>, bool) {
    let done: Vec<_> = state.cloud.history(identity).filter(|one| one.is_done()).collect();
    let done = &done[done.iter().rposition(|one| one.ends <= since).unwrap_or(0)..];
    let sources = done.iter().filter_map(|one| one.content.as_ref()).map(project::source_of);
    let held = done.iter().any(|one| {
        request_of(state, one).is_some_and(|(_, request)| {
            !matches!(request.state, forge::RequestState::Merged { .. })
                || request.ended >= Some(since)
        })
    });
    (sources.collect(), held)
}

fn is_answer(post: &Post) -> bool {
    post.author == BOT && post.text().contains("<!-- answer to")
}

/// Promise 5, as far as the driver has a part in it: what an engine keeps stays off the forge.
pub(crate) fn discretion(text: &str) -> Verdict {
    require(!text.contains(PRIVATE), || format!("promise 5: a memo or a log is posted in {text}"))
}

/// One comment per request, no more answers than commands, and one open issue of a kind.
pub(crate) fn conversation(repository: &Repository) -> Verdict {
    let replies = repository.comments.iter().filter(|post| post.author == BOT && !post.is_report());
    let mut markers = BTreeSet::new();
    for marker in replies.map(|post| post.text().lines().last()) {
        require(markers.insert(marker), || format!("the reply {marker:?} is posted twice"))?;
    }
    for thread in repository.comments.iter().map(|comment| comment.thread).collect::<BTreeSet<_>>()
    {
        let count = |test: fn(&Post) -> bool| repository.thread(thread).filter(|p| test(p)).count();
        let mut markers = BTreeSet::new();
        let mut reports = repository.thread(thread).filter(|post| post.is_report());
        require(reports.all(|post| markers.insert(post.text().lines().next())), || {
            format!("{thread:?} has a second comment")
        })?;
        // The marker of another installation's answer ends in its name.
        let by_default: fn(&Post) -> bool =
            |post| is_answer(post) && !post.text().contains(" by stackhook-");
        require(count(by_default) <= count(Post::is_command), || {
            format!("a command on {thread:?} is answered twice")
        })?;
    }
    let mut by_marker = BTreeMap::new();
    for (number, issue) in repository.issues.iter().filter(|(_, issue)| issue.open) {
        if let Some(twin) = by_marker.insert(issue.post.text().lines().next(), number) {
            return Err(format!("the issues {twin} and {number} are open for one purpose"));
        }
    }
    Ok(())
}
