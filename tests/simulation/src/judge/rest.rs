//! Promise 3, judged once the faults have stopped and nothing moves.

use stackhook_domain::ids::{Identity, Thread};
use stackhook_driver::ports::forge::{RequestState, State as Light};

use super::{Verdict, deployments, is_answer, require};
use crate::forge::{APPLY, DRIFT_MARKER, PLAN, Post};
use crate::project::{self, Layout, NEIGHBOURS};
use crate::toy::{Content, Kind};
use crate::world::State;

/// Everything is as the branch says, or people can see why not.
pub(crate) fn at_rest(state: &State, layout: Layout) -> Verdict {
    statuses_have_ended(state, layout)
        .and_then(|()| neighbour_is_served(state))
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
    for branch in layout.branches() {
        let status = repository.status(repository.head_of(branch), APPLY);
        let done = status
            .is_some_and(|(light, line)| *light == Light::Success && !line.contains("pinned"));
        require(done, || {
            format!("promise 3: nothing stands in the way, and {branch} has {status:?}")
        })?;
    }
    // A repository's own record is stepped at each catch-up, so it may be caught at work.
    let items = state.table.items().into_iter();
    for (key, item) in items.filter(|(key, _)| !key.partition.starts_with("repo#")) {
        require(item.due.is_none(), || format!("promise 3: {key:?} is not done: {}", item.body))?;
    }
    Ok(())
}

/// After a scan, what was changed by hand in `stack` is healed if it can be, and otherwise shown.
pub(crate) fn drift_is_dealt_with(state: &State, layout: Layout, stack: &str) -> Verdict {
    let open = state.repository.issues.values().filter(|issue| issue.open);
    let issue = open.map(|issue| issue.post.text()).find(|text| text.starts_with(DRIFT_MARKER));
    let excuse = if layout.heals { "in a fight" } else { "`Knob`" };
    let excused = |text: &str| text.contains(excuse) || text.contains("The heal failed");
    let drifted = state.cloud.tampered.keys().any(|identity| identity.name() == stack);
    require(!drifted || issue.is_some_and(excused), || {
        format!("promise 3: {stack} has drifted, and the issue says {issue:?}")
    })
}

/// The neighbour's own stack follows its head, and its wish for another's fails where it is seen.
fn neighbour_is_served(state: &State) -> Verdict {
    let neighbour = &state.neighbour;
    let files = neighbour.git.files(neighbour.head());
    let Some(template) = files.get("a.toy") else { return Ok(()) };
    let mut done = state.cloud.deployments.iter().filter(|one| one.is_done());
    let live =
        done.rfind(|one| one.identity.name() == NEIGHBOURS).and_then(|it| it.content.as_ref());
    let converged = live.is_some_and(|Content { template: live, .. }| live == template);
    let greedy = files.values().any(|text| text.contains("base:"));
    let status = neighbour.status(neighbour.head(), APPLY);
    let honest = match status {
        Some((Light::Success, _)) => converged && !greedy,
        Some((Light::Failure, _)) => true,
        _ => false,
    };
    require(honest, || format!("the neighbour has {live:?}, and its status is {status:?}"))
}

fn statuses_have_ended(state: &State, layout: Layout) -> Verdict {
    let repository = &state.repository;
    let waiting = |commit| {
        repository.status(commit, APPLY).is_some_and(|(light, description)| {
            *light == Light::Pending
                && ["waits for stackhook apply", "waits for the hold", "waits for the freeze"]
                    .iter()
                    .any(|it| description.contains(it))
        })
    };
    for ((commit, name), (light, description)) in &repository.statuses {
        // A commit that a waiting run superseded ends with that run.
        let has =
            |branch: &&str| repository.heads_of(branch).iter().any(|head| head.commit == *commit);
        let excused = name == APPLY
            && layout.branches().filter(has).any(|it| waiting(repository.head_of(it)));
        require(*light != Light::Pending || excused, || {
            format!("{name} stays pending on {}: {description}", commit.short())
        })?;
    }
    for branch in layout.branches() {
        let status = repository.status(repository.head_of(branch), APPLY);
        require(status.is_some(), || format!("the head of {branch} has no status"))?;
    }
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
        })?;
        let begun = count(|post| {
            ["Rolling back", "Redeploying"].iter().any(|it| post.text().starts_with(it))
        });
        require(begun == count(|post| post.text().contains("<!-- result of")), || {
            format!("a rollback or redeploy on #{number} has no result")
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
    let head = repository.head_of(project::branch_of(identity));
    let wanted = project::wanted(repository.git.files(head), identity.name());
    let live = state.cloud.live(identity);
    let converged = live == wanted.as_ref() || (wanted.is_none() && !layout.deletes);
    let green = repository.status(head, APPLY).filter(|(light, _)| *light == Light::Success);
    let pinned = green.is_some_and(|(_, line)| line.contains("pinned")) && {
        let mut names =
            std::iter::successors(Some(identity.name()), |name| project::upstream(name));
        let pins = state.cloud.deployments.iter().filter(|one| one.claim.kind == Kind::Pinned);
        names.any(|name| pins.clone().any(|one| one.identity.name() == name))
    };
    require(converged || green.is_none() || pinned || may_be_held(state, identity), || {
        format!("the branch is green, and {identity} is {live:?} instead of {wanted:?}")
    })
}
