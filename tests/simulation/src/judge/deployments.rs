//! Promises 1 and 2, judged as each deployment starts.

use stackhook_domain::ids::Thread;
use stackhook_domain::plan::{Data, Effect};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::RequestState;

use super::{Verdict, require};
use crate::forge::{Head, Post, Request};
use crate::project::{self, Layout, MANUAL, ON_MERGE};
use crate::toy::Deployment;
use crate::world::State;

pub(crate) fn deployment(state: &State, new: &Deployment) -> Verdict {
    let Some(layout) = state.layout else { return Ok(()) };
    match (&new.content, request_of(state, new)) {
        (None, _) => deletion(state, layout, new),
        (Some(_), Some((number, request))) => before_merge(state, layout, new, number, request),
        (Some(_), None) => from_branch(state, layout, new),
    }
    .and_then(|()| respects_hold(state, new))
    .and_then(|()| losses_were_shown(state, new))
    .map_err(|why| format!("{why} ({} at {})", new.identity, new.commit.short()))
}

/// The request that applied this before its merge.
pub(super) fn request_of<'a>(state: &'a State, one: &Deployment) -> Option<(u64, &'a Request)> {
    let mut requests = state.repository.requests.iter().filter(|_| one.content.is_some());
    let found = requests.find(|(_, it)| it.heads.iter().any(|head| head.commit == one.commit));
    found.map(|(&number, request)| (number, request))
}

/// The comments in which someone with write access gave `verb`.
fn commands<'a>(state: &'a State, verb: &'a str) -> impl Iterator<Item = &'a Post> {
    state.repository.comments.iter().filter(move |post| {
        post.is_command() && post.author.writes && post.text().split(' ').nth(1) == Some(verb)
    })
}

/// Whether `new` is for a head before one that was deployed already. A force push can bring a
/// head back, and it is then the newer one.
fn goes_back(state: &State, heads: &[Head], new: &Deployment) -> bool {
    let applies = state.cloud.history(&new.identity).filter(|one| one.content.is_some());
    let mut ours = applies.chain([new]).filter(|one| heads.iter().any(|h| h.commit == one.commit));
    let reached = ours.try_fold(0, |reached, one| {
        let is_it = |head: &Head| head.commit == one.commit && head.since <= one.started;
        Some(reached + heads[reached..].iter().position(is_it)?)
    });
    reached.is_none()
}

fn before_merge(
    state: &State,
    layout: Layout,
    new: &Deployment,
    number: u64,
    request: &Request,
) -> Verdict {
    let name = new.identity.name();
    let after_merge_only =
        (layout.manual && name == MANUAL) || (layout.on_merge && name == ON_MERGE);
    require(!after_merge_only, || "promise 1: the rules forbid an apply before the merge".into())?;
    require(request.approved(&new.commit), || "promise 1: the head has no approval".into())?;
    let head_at = |time| request.heads.iter().rfind(|head| head.since <= time);
    let asked = commands(state, "apply").any(|command| {
        command.thread == Thread::Request(number)
            && head_at(command.created()).is_some_and(|head| head.commit == new.commit)
    });
    require(asked, || "promise 1: no one who may asked to apply this head".into())?;
    require(!goes_back(state, &request.heads, new), || {
        "promise 2: a request's older head is applied over its newer one".into()
    })
}

fn from_branch(state: &State, layout: Layout, new: &Deployment) -> Verdict {
    let (repository, name) = (&state.repository, new.identity.name());
    let source_at = |head: &Head| project::source(repository.git.files(&head.commit), name);
    let source = new.content.as_ref().map(project::source_of);
    let head = repository.heads.iter().find(|head| head.commit == new.commit);
    require(head.is_some_and(|head| source_at(head) == source), || {
        "promise 1: this is not what the branch says".into()
    })?;
    require(!project::is_broken(repository.git.files(&new.commit)), || {
        "promise 1: the config is broken".into()
    })?;
    require(!goes_back(state, &repository.heads, new), || {
        "promise 2: an older generation is applied over a newer one".into()
    })?;
    if let (Some(upstream), Some(content)) = (project::upstream(name), &new.content) {
        let deployments = state.cloud.deployments.iter().filter(|one| {
            one.is_done()
                && (one.identity.name(), one.identity.region()) == (upstream, new.identity.region())
        });
        let mut outputs =
            deployments.filter_map(|one| one.content.as_ref()?.outputs().remove("Out"));
        require(outputs.any(|output| content.parameters.get("In") == Some(&output)), || {
            "promise 1: its input never was an output of its upstream".into()
        })?;
    }

    // The heads that brought this source to the branch. The first commit is beyond question.
    let pairs = repository.heads.windows(2);
    let arrivals =
        pairs.filter(|pair| source_at(&pair[0]) != source && source_at(&pair[1]) == source);
    let arrivals: Vec<&Head> = arrivals.map(|pair| &pair[1]).collect();
    let confirmed = commands(state, "apply")
        .any(|command| command.created().seconds() >= arrivals[0].since.seconds());
    let approved = arrivals.iter().any(|head| {
        let merged = RequestState::Merged { commit: head.commit.clone() };
        repository.requests.values().any(|it| it.state == merged && it.approved(it.head()))
    });
    let applied_early = state.cloud.history(&new.identity).any(|one| {
        one.content.as_ref().map(project::source_of) == source && request_of(state, one).is_some()
    });
    require(confirmed || !(layout.manual && name == MANUAL), || {
        "promise 1: it is manual, and no one asked".into()
    })?;
    require(confirmed || approved || applied_early || !layout.approvals, || {
        "promise 1: the change was neither approved nor confirmed".into()
    })
}

fn deletion(state: &State, layout: Layout, new: &Deployment) -> Verdict {
    let (repository, name) = (&state.repository, new.identity.name());
    let lacks = |head: &Head| {
        let files = repository.git.files(&head.commit);
        !project::is_broken(files) && project::source(files, name).is_none()
    };
    let applied = repository.heads.iter().position(|head| head.commit == new.commit);
    let mut heads = repository.heads.iter().skip(applied.unwrap_or(1));
    let mut approved_heads = repository
        .requests
        .values()
        .flat_map(|request| request.heads.iter().filter(|head| request.approved(&head.commit)));
    require(layout.deletes, || "promise 1: the rules keep what is removed".into())?;
    require(heads.any(lacks) || approved_heads.any(lacks), || {
        "promise 1: nothing removed the stack".into()
    })
}

/// Whether nothing has happened since `since` that could end a hold of this request.
fn still_holds(state: &State, number: u64, request: &Request, since: Timestamp) -> bool {
    let released = commands(state, "unlock")
        .chain(commands(state, "cancel"))
        .any(|command| command.thread == Thread::Request(number) && command.created() >= since);
    let moved = |heads: &[Head]| heads.last().is_some_and(|head| head.since > since);
    !released && !moved(&request.heads) && request.ended.is_none_or(|ended| ended < since)
}

fn respects_hold(state: &State, new: &Deployment) -> Verdict {
    let Some(last) = state.cloud.history(&new.identity).next_back() else { return Ok(()) };
    let Some((number, request)) = request_of(state, last) else { return Ok(()) };
    let head = request.heads.iter().find(|head| head.commit == last.commit);
    let since = head.map_or(last.started, |head| head.since);
    let own =
        new.content.is_none() || request_of(state, new).is_some_and(|(ours, _)| ours == number);
    require(own || !last.is_done() || !still_holds(state, number, request, since), || {
        format!("promise 1: #{number} holds the instance")
    })
}

/// Each loss of data was in a plan that was then merged, or in a text that a command followed.
fn losses_were_shown(state: &State, new: &Deployment) -> Verdict {
    let losses = new.plan.actions.iter().filter(|action| action.data == Some(Data::Lost));
    let mut warnings: Vec<_> = losses.map(|action| format!("** `{}`", action.name)).collect();
    if new.plan.effect == Effect::Delete {
        warnings = vec!["**delete the stack**".to_owned()];
    }
    let accepted = |thread, time, text: &str| {
        let merged = matches!(thread, Thread::Request(number)
            if matches!(state.repository.requests[&number].state, RequestState::Merged { .. }));
        (merged && text.contains("### Plan"))
            || commands(state, "apply").any(|it| it.thread == thread && it.created() >= time)
    };
    warnings.iter().try_for_each(|warning| {
        let shown = state.repository.own_posts().any(|post| {
            let mut texts = post.versions.iter().filter(|(_, text)| text.contains(warning));
            texts.any(|(time, text)| accepted(post.thread, *time, text))
        });
        require(shown, || format!("promise 1: no one was shown and accepted {warning}"))
    })
}
