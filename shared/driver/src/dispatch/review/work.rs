//! Applies the copies that are wanted, upstreams first, and deletes the others, upstreams last.

use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Identity;
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::risk::Shown;
use stackhook_domain::rules::Confirm;
use stackhook_domain::workspace::Workspace;

use super::secrets::Warden;
use super::{Environment, Member, RETRY_DELETION, Run, State, Wish};
use crate::dispatch::checks::{Checks, Clearance};
use crate::dispatch::context::{Timers, look_again};
use crate::dispatch::crew::{self, Assignment, Subject};
use crate::dispatch::inputs;
use crate::dispatch::sequence::{Progress, blocked_by};
use crate::error::Result;
use crate::history::Trail;
use crate::instance::{Instances, Origin, Owner};
use crate::operation::{Permit, Task, Terms, watch};

enum Move {
    Become(State),
    /// It is as the head wants it, at this URL.
    Arrive(Option<String>),
    Forget,
    Start(Box<Assignment>),
}

/// What the forge has said in one pass.
#[derive(Default)]
struct Guards {
    checks: Checks,
    warden: Warden,
}

impl Run<'_> {
    pub(super) async fn work(&self, state: &mut Environment, timers: &mut Timers) -> Result<()> {
        let cx = &self.cx;
        for copy in state.copies.values_mut().filter(|copy| copy.leaving) {
            match copy.state {
                State::Failed(_, at) if at + RETRY_DELETION <= cx.now() => {
                    copy.state = State::QUEUED
                }
                State::Failed(_, at) => timers.at(at + RETRY_DELETION),
                _ => {}
            }
        }
        let due = state.due();
        let wish = state.wish.clone().filter(|_| due.iter().any(|(_, copy)| !copy.leaving));
        let workspace = match &wish {
            Some(wish) => cx.library.review(cx.repo(), &wish.head, self.number).await?.workspace(),
            None => None,
        };
        let read = due.iter().flat_map(|(identity, copy)| copy.upstreams.iter().chain([identity]));
        let records = Instances::read(cx.platform, read.cloned().collect()).await?;

        let (mut ready, mut guards) = (Vec::new(), Guards::default());
        for (identity, copy) in due {
            let next =
                match (state.obstacle(&identity, &copy), wish.as_ref().zip(workspace.as_deref())) {
                    (Some(stage), _) => Move::Become(State::Due(stage)),
                    (None, _) if copy.leaving => self.deletion(state, &identity, &records),
                    (None, Some(head)) => {
                        self.apply(state, &identity, head, &records, &mut guards, timers).await?
                    }
                    (None, None) => self.failure("The head can no longer be read. Push again."),
                };
            match (next, state.copies.get_mut(&identity)) {
                (Move::Start(assignment), _) => ready.push((identity, *assignment)),
                (Move::Become(next), Some(copy)) => copy.state = next,
                (Move::Arrive(url), Some(copy)) => (copy.state, copy.url) = (State::Live, url),
                _ => _ = state.copies.remove(&identity),
            }
        }

        let commits: Vec<_> = wish.into_iter().map(|wish| wish.head).collect();
        let origin =
            workspace.as_deref().map(|workspace| crew::Origin { workspace, commits: &commits });
        let ready = ready.iter().map(|(identity, assignment)| (identity, assignment)).collect();
        for (identity, started) in state.crew.assign(cx, origin, ready).await? {
            timers.at(started.is_err().then(|| cx.now()));
            let next =
                started.map_or_else(|cause| State::Failed(cause, cx.now()), |()| State::Working);
            state.copies.entry(identity).and_modify(|copy| copy.state = next);
        }
        Ok(())
    }

    async fn apply(
        &self,
        state: &Environment,
        identity: &Identity,
        (wish, workspace): (&Wish, &Workspace),
        records: &Instances,
        Guards { checks, warden }: &mut Guards,
        timers: &mut Timers,
    ) -> Result<Move> {
        let (cx, record) = (&self.cx, records.get(identity));
        let Some(instance) = workspace.by_identity(identity) else {
            return Ok(self.failure("It is no longer in the config."));
        };
        let output = |upstream: &_, key: &_| inputs::deployed(records, cx.repo(), upstream, key);
        let values = inputs::values(workspace, instance, &wish.head, Some(self.number), output);
        let input = inputs::digest(workspace, instance, &values);
        if let Some(cause) =
            record.refusal(identity, &self.owner()).or_else(|| inputs::missing(&values))
        {
            return Ok(self.failure(cause));
        }
        if let Some(deployment) =
            record.deployment.as_ref().filter(|_| record.applied == Some(input))
        {
            let url = instance.review_env.as_ref().and_then(|review| review.url.as_ref());
            let url = url.map(|url| watch::render(url, &instance.id, &deployment.outputs, &values));
            return Ok(url.transpose().map_or_else(|cause| self.failure(cause), Move::Arrive));
        }
        let withheld = warden.withheld(self, wish, instance).await?;
        if !withheld.is_empty() {
            return Ok(Move::Become(State::Due(Stage::Waiting(Wait::Approval(withheld)))));
        }
        let waited = cx.now().since(wish.since);
        Ok(match checks.clearance(cx, instance.wait_for.as_ref(), &wish.head, waited).await? {
            Clearance::Denied(cause) => self.failure(cause),
            Clearance::Awaiting(names) => {
                timers.at(look_again(cx.now(), wish.since));
                Move::Become(State::Due(Stage::Waiting(Wait::Checks(names))))
            }
            Clearance::Clear => self.start(
                state,
                Some(input),
                Subject::Wanted { commit: wish.head.clone(), values },
            ),
        })
    }

    fn deletion(&self, state: &Environment, identity: &Identity, records: &Instances) -> Move {
        let (record, owner) = (records.get(identity), self.owner());
        match record.last_version().filter(|_| record.is_owned_by(&owner.repo, &owner.branch)) {
            Some(version) => self.start(state, None, Subject::Deployed(version.clone())),
            None => Move::Forget,
        }
    }

    fn failure(&self, cause: impl Into<String>) -> Move {
        Move::Become(State::Failed(cause.into(), self.cx.now()))
    }

    /// A copy is made to be thrown away, so no action needs confirming. It never adopts anything.
    fn start(&self, state: &Environment, input: Option<Digest>, subject: Subject) -> Move {
        let permit = Permit {
            trail: Trail { request: Some(self.number), ..Trail::default() },
            owner: self.owner(),
            origin: Origin::Branch { generation: state.generation },
            input,
            baseline: None,
            confirm: Confirm::Never,
            shown: Shown::default(),
            adopt: false,
            gate: None,
            // Freezes guard what serves people, which a copy does not.
            terms: Terms { urgent: true, ..Terms::default() },
        };
        Move::Start(Box::new(Assignment { task: Task::Change(Box::new(permit)), subject }))
    }

    /// No branch and no target can have this name, so neither takes over a copy, nor the reverse.
    fn owner(&self) -> Owner {
        let name = format!("review of request {}", self.number);
        Owner { repo: self.cx.repo().clone(), branch: name.clone(), target: name }
    }
}

impl Environment {
    /// The copies to decide on, each after those that it waits for.
    fn due(&self) -> Vec<(Identity, Member)> {
        let due = self.copies.iter().filter(|(_, copy)| matches!(copy.state, State::Due(_)));
        let mut due: Vec<_> =
            due.map(|(identity, copy)| (identity.clone(), copy.clone())).collect();
        due.sort_by_key(
            |(_, copy)| if copy.leaving { usize::MAX - copy.position } else { copy.position },
        );
        due
    }

    /// What `copy` has to wait for.
    fn obstacle(&self, identity: &Identity, copy: &Member) -> Option<Stage> {
        if self.crew.has(identity) {
            return Some(Stage::Waiting(Wait::Turn));
        }
        if copy.leaving {
            // What a copy that is still wanted had deployed may use it too, until that is updated.
            let unsettled = |other: &&Member| matches!(other.state, State::Due(_) | State::Working);
            let mut others = self.copies.values();
            let user = others.find(|other| match other.leaving {
                true => other.position > copy.position && other.upstreams.contains(identity),
                false => unsettled(other) && !matches!(other.state, State::Due(Stage::Skipped(_))),
            });
            return user.map(|user| Stage::Waiting(Wait::Instance(user.instance.clone())));
        }
        if let Some(seat) = self.seats.get(copy.instance.target()).filter(|seat| !seat.taken) {
            return Some(Stage::Waiting(Wait::ReviewLimit(seat.limit)));
        }
        blocked_by(copy.upstreams.iter().filter_map(|upstream| self.copies.get(upstream)).map(
            |up| {
                let progress = match &up.state {
                    State::Live => Progress::Live,
                    State::Due(stage) => Progress::of(&up.instance, stage),
                    State::Working => Progress::Underway,
                    State::Failed(..) => Progress::Stopped(up.instance.label().to_owned()),
                };
                (&up.instance, progress)
            },
        ))
    }
}
