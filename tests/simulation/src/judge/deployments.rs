//! Promises 1 and 2, judged as each deployment starts.

use stackhook_domain::ids::{Identity, Thread};
use stackhook_domain::plan::{Data, Effect};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::RequestState;

use super::{Verdict, incidents, require};
use crate::forge::{Head, Post, Request};
use crate::installation::REGION;
use crate::project::{self, Layout, MANUAL, NEIGHBOURS, ON_MERGE, PROD};
use crate::toy::{Deployment, Kind};
use crate::world::State;

pub(crate) fn deployment(state: &State, new: &Deployment) -> Verdict {
    let Some(layout) = state.layout else { return Ok(()) };
    if new.identity.name() == NEIGHBOURS {
        let older = goes_back(state, &state.neighbour.heads, new);
        return require(!older, || "promise 2: the neighbour's older generation is applied".into());
    }
    match (&new.content, request_of(state, new)) {
        _ if new.claim.kind == Kind::Heal => incidents::heal(state, layout, new),
        _ if new.claim.kind == Kind::Redeploy => incidents::redeploy(state, layout, new),
        _ if new.claim.kind == Kind::Pinned => incidents::rollback(state, new),
        (None, _) => deletion(state, layout, new),
        (Some(_), Some((number, request))) => before_merge(state, layout, new, number, request),
        (Some(_), None) => from_branch(state, layout, new),
    }
    .and_then(|()| respects_hold(state, new))
    .and_then(|()| incidents::respects_freeze(state, layout, new))
    .and_then(|()| follows_its_wave(state, layout, new))
    .and_then(|()| losses_were_shown(state, new))
    .map_err(|why| format!("{why} ({} at {})", new.identity, new.commit.short()))
}

/// A change comes to the later wave only once it has been live in the first.
fn follows_its_wave(state: &State, layout: Layout, new: &Deployment) -> Verdict {
    let source = |one: &Deployment| one.content.as_ref().map(project::source_of);
    let is_later = layout.waved && new.identity.region() == PROD && new.claim.kind == Kind::Change;
    let is_canary = |one: &Deployment| {
        (one.identity.name(), one.identity.region()) == (new.identity.name(), REGION)
            && one.is_done()
            && source(one) == source(new)
    };
    let in_order = new.content.is_none() || state.cloud.deployments.iter().any(is_canary);
    require(!is_later || in_order, || "promise 1: it never was live in the first wave".into())
}

/// The request that applied this before its merge.
pub(super) fn request_of<'a>(state: &'a State, one: &Deployment) -> Option<(u64, &'a Request)> {
    let changes = one.content.is_some() && one.claim.kind == Kind::Change;
    let mut requests = state.repository.requests.iter().filter(|_| changes);
    let found = requests.find(|(_, it)| it.heads.iter().any(|head| head.commit == one.commit));
    found.map(|(&number, request)| (number, request))
}

/// The comments in which someone with write access gave `verb`.
pub(super) fn commands<'a>(state: &'a State, verb: &'a str) -> impl Iterator<Item = &'a Post> {
    state.repository.comments.iter().filter(move |post| {
        post.is_command() && post.author.writes && post.text().split(' ').nth(1) == Some(verb)
    })
}

/// Whether `new` is for a head before one that was deployed already. A force push can bring a
/// head back, and it is then the newer one.
fn goes_back(state: &State, heads: &[Head], new: &Deployment) -> bool {
    let applies = state.cloud.history(&new.identity);
    let applies = applies.filter(|one| one.content.is_some() && one.claim.kind == Kind::Change);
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

pub(super) fn from_branch(state: &State, layout: Layout, new: &Deployment) -> Verdict {
    let (repository, name) = (&state.repository, new.identity.name());
    let heads = repository.heads_of(project::branch_of(&new.identity));
    let source_at = |head: &Head| project::source(repository.git.files(&head.commit), name);
    let source = new.content.as_ref().map(project::source_of);
    let head = heads.iter().find(|head| head.commit == new.commit);
    require(head.is_some_and(|head| source_at(head) == source), || {
        "promise 1: this is not what the branch says".into()
    })?;
    require(!project::is_broken(repository.git.files(&new.commit)), || {
        "promise 1: the config is broken".into()
    })?;
    require(!goes_back(state, heads, new), || {
        "promise 2: an older generation is applied over a newer one".into()
    })?;
    require(!undoes_merge(state, new), || {
        "promise 2: a generation from before a merge is applied over what its request applied"
            .into()
    })?;
    incidents::respects_pin(state, heads, new)?;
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
    let pairs = heads.windows(2);
    let arrivals =
        pairs.filter(|pair| source_at(&pair[0]) != source && source_at(&pair[1]) == source);
    let arrivals: Vec<&Head> = arrivals.map(|pair| &pair[1]).collect();
    let confirmed = commands(state, "apply")
        .any(|command| command.created().seconds() >= arrivals[0].since.seconds());
    let approved = arrivals.iter().any(|head| {
        let merged = RequestState::Merged { commit: head.commit.clone() };
        // A request that made the same change on its own vouches for it too.
        let made_it = |it: &Request| {
            let base = repository.git.merge_base(it.head(), &head.commit);
            let source_in = |commit| project::source(repository.git.files(commit), name);
            matches!(it.state, RequestState::Merged { .. })
                && source_in(it.head()) == source
                && source_in(&base) != source
        };
        let mut requests = repository.requests.values();
        requests.any(|it| (it.state == merged || made_it(it)) && it.approved(it.head()))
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
    let heads = repository.heads_of(project::branch_of(&new.identity));
    let applied = heads.iter().position(|head| head.commit == new.commit);
    let mut heads = heads.iter().skip(applied.unwrap_or(1));
    let mut approved_heads = repository
        .requests
        .values()
        .flat_map(|request| request.heads.iter().filter(|head| request.approved(&head.commit)));
    require(layout.deletes, || "promise 1: the rules keep what is removed".into())?;
    require(heads.any(lacks) || approved_heads.any(lacks), || {
        "promise 1: nothing removed the stack".into()
    })
}

/// Whether nothing but its end has happened since `since` that could end this request's hold.
fn keeps_hold(state: &State, number: u64, request: &Request, since: Timestamp) -> bool {
    let released = commands(state, "unlock")
        .chain(commands(state, "cancel"))
        .any(|command| command.thread == Thread::Request(number) && command.created() >= since);
    let moved = |heads: &[Head]| heads.last().is_some_and(|head| head.since > since);
    // A force push can move the merge base to where the request changes nothing.
    let git = &state.repository.git;
    let rewound = state.repository.heads.windows(2).any(|pair| {
        pair[1].since > since && !git.ancestry(&pair[1].commit).contains(&pair[0].commit)
    });
    !released && !rewound && !moved(&request.heads) && !incidents::has_emergency(state)
}

/// The request that applied `identity` last, if it may have kept its hold since that head.
fn holder<'a>(state: &'a State, identity: &'a Identity) -> Option<(u64, &'a Request, Timestamp)> {
    let last = state.cloud.history(identity).next_back().filter(|last| last.is_done())?;
    let (number, request) = request_of(state, last)?;
    let head = request.heads.iter().find(|head| head.commit == last.commit);
    let since = head.map_or(last.started, |head| head.since);
    keeps_hold(state, number, request, since).then_some((number, request, since))
}

/// A hold ends only once stackhook knows of the merge, so nothing from before it may follow.
fn undoes_merge(state: &State, new: &Deployment) -> bool {
    let Some((_, request, _)) = holder(state, &new.identity) else { return false };
    let RequestState::Merged { commit } = &request.state else { return false };
    let repository = &state.repository;
    let mut later = repository.heads.iter().skip_while(|head| head.commit != *commit);
    let source = new.content.as_ref().map(project::source_of);
    let files = |head: &Head| repository.git.files(&head.commit);
    let hesitated = request.reopened || later.clone().any(|head| project::is_broken(files(head)));
    !hesitated && !later.any(|head| project::source(files(head), new.identity.name()) == source)
}

fn respects_hold(state: &State, new: &Deployment) -> Verdict {
    let Some((number, request, since)) = holder(state, &new.identity) else { return Ok(()) };
    let own =
        new.content.is_none() || request_of(state, new).is_some_and(|(ours, _)| ours == number);
    require(own || request.ended.is_some_and(|ended| ended >= since), || {
        format!("promise 1: #{number} holds the instance")
    })
}

/// Each loss of data was in a plan that was then merged, or in a text that a command followed.
fn losses_were_shown(state: &State, new: &Deployment) -> Verdict {
    let losses = new.plan.actions.iter().filter(|action| action.data == Some(Data::Lost));
    let losses = losses.filter(|action| match new.claim.kind {
        Kind::Heal => {
            !incidents::confirmed_on_drift_issue(state, &format!("replace {}", action.name))
        }
        Kind::Pinned => !state.desk.read.contains(&action.name),
        Kind::Change | Kind::Redeploy => true,
    });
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
