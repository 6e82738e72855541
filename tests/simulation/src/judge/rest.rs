//! Promise 3, judged once the faults have stopped and nothing moves.

use stackhook_domain::ids::{Identity, Thread};
use stackhook_driver::ports::forge::{RequestState, State as Light};

use super::{Verdict, deployments, is_answer, require};
use crate::forge::{APPLY, PLAN, Post};
use crate::project::{self, Layout};
use crate::world::State;

/// Everything is as the branch says, or people can see why not.
pub(crate) fn at_rest(state: &State, layout: Layout) -> Verdict {
    statuses_have_ended(state)
        .and_then(|()| commands_are_answered(state))
        .and_then(|()| {
            layout.identities().iter().try_for_each(|it| is_explained(state, layout, it))
        })
        .and_then(|()| match state.cloud.scratch.first_key_value() {
            Some((token, identity)) => Err(format!("{token} left something behind on {identity}")),
            None => Ok(()),
        })
        .map_err(|why| format!("promise 3: {why}"))
}

/// With every request closed, every fault repaired and every question answered, nothing is left.
pub(crate) fn finished(state: &State, layout: Layout) -> Verdict {
    at_rest(state, layout)?;
    let repository = &state.repository;
    let status = repository.status(repository.head(), APPLY);
    require(status.is_some_and(|(light, _)| *light == Light::Success), || {
        format!("promise 3: nothing stands in the way, and the branch's status is {status:?}")
    })?;
    // A repository's own record is stepped at each catch-up, so it may be caught at work.
    let items = state.table.items().into_iter();
    for (key, item) in items.filter(|(key, _)| !key.partition.starts_with("repo#")) {
        require(item.due.is_none(), || format!("promise 3: {key:?} is not done: {}", item.body))?;
    }
    Ok(())
}

fn statuses_have_ended(state: &State) -> Verdict {
    let repository = &state.repository;
    let waiting = |commit| {
        repository.status(commit, APPLY).is_some_and(|(light, description)| {
            *light == Light::Pending
                && ["waits for stackhook apply", "waits for the hold"]
                    .iter()
                    .any(|it| description.contains(it))
        })
    };
    for ((commit, name), (light, description)) in &repository.statuses {
        // A commit that a waiting run superseded ends with that run.
        let on_branch = repository.heads.iter().any(|head| head.commit == *commit);
        let excused = name == APPLY && on_branch && waiting(repository.head());
        require(*light != Light::Pending || excused, || {
            format!("{name} stays pending on {}: {description}", commit.short())
        })?;
    }
    require(repository.status(repository.head(), APPLY).is_some(), || {
        "the branch's head has no status".into()
    })?;
    for number in repository.open_requests() {
        let request = &repository.requests[&number];
        require(
            !request.author.writes || repository.status(request.head(), PLAN).is_some(),
            || format!("the head of #{number} has no status"),
        )?;
    }
    for post in repository.own_posts() {
        let heading = post.text().lines().find(|line| line.starts_with("### ")).unwrap_or_default();
        require(!heading.contains("in progress"), || format!("{:?} says {heading}", post.thread))?;
    }
    Ok(())
}

fn commands_are_answered(state: &State) -> Verdict {
    state.repository.requests.keys().try_for_each(|&number| {
        let posts = || state.repository.thread(Thread::Request(number));
        let count = |test: fn(&Post) -> bool| posts().filter(|post| test(post)).count();
        require(count(is_answer) == count(Post::is_command), || {
            format!("a command on #{number} has no answer")
        })
    })
}

/// Whether an open request has applied this instance, or one that it takes an output from.
fn may_be_held(state: &State, identity: &Identity) -> bool {
    let names = std::iter::successors(Some(identity.name()), |name| project::upstream(name));
    let names: Vec<_> = names.collect();
    let mut related =
        state.cloud.deployments.iter().filter(|one| names.contains(&one.identity.name()));
    related.any(|one| match deployments::request_of(state, one) {
        Some((_, request)) => request.state == RequestState::Open,
        None => one.content.is_none() && !state.repository.open_requests().is_empty(),
    })
}

fn is_explained(state: &State, layout: Layout, identity: &Identity) -> Verdict {
    let repository = &state.repository;
    let wanted = project::wanted(repository.git.files(repository.head()), identity.name());
    let live = state.cloud.live(identity);
    let converged = live == wanted.as_ref() || (wanted.is_none() && !layout.deletes);
    let green =
        repository.status(repository.head(), APPLY).is_some_and(|it| it.0 == Light::Success);
    require(converged || !green || may_be_held(state, identity), || {
        format!("the branch is green, and {identity} is {live:?} instead of {wanted:?}")
    })
}
