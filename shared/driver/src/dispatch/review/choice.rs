//! Which copies a head gets, and whether the default branch allows them.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::{InstanceId, Sha};
use stackhook_domain::workspace::{Instance, Target, Workspace};

use super::{Environment, Member, Run, Seat, State, Wish};
use crate::dispatch::ledger::upstreams;
use crate::dispatch::library::Reading;
use crate::error::Result;

const PROBLEMS_SHOWN: usize = 5;

impl Run<'_> {
    /// Takes on a new head, or the request's end. It changes nothing on an error.
    pub(super) async fn follow(&self, state: &mut Environment, wish: Option<Wish>) -> Result<()> {
        let Some(wish) = wish else {
            state.replace(BTreeMap::new());
            (state.wish, state.problem, state.expires, state.expired) = (None, None, None, false);
            return Ok(());
        };
        let (cx, number) = (&self.cx, self.number);
        let head = match cx.library.review(cx.repo(), &wish.head, number).await? {
            Reading::Workspace(workspace) => workspace,
            Reading::NoConfig => Default::default(),
            Reading::Invalid(problems) => {
                let errors = problems.iter().filter(|problem| problem.is_error());
                let errors: Vec<_> = errors.take(PROBLEMS_SHOWN).map(ToString::to_string).collect();
                state.stall(wish, errors.join("\n"));
                return Ok(());
            }
        };
        let base = cx.library.review(cx.repo(), &wish.merge_base, number).await?.workspace();
        let chosen = chosen(&head, base.as_deref());
        let granted = if chosen.is_empty() { BTreeMap::new() } else { self.granted().await? };
        let refusal = |copy: &&Instance| {
            cx.forbids(&copy.identity).or_else(|| refusal(copy, &head, &granted))
        };
        if let Some(cause) = chosen.iter().find_map(refusal) {
            state.stall(wish, cause);
            return Ok(());
        }

        for target in chosen.iter().map(|copy| copy.id.target()) {
            let limit = granted.get(target).and_then(|it| it.review_envs).unwrap_or_default();
            state.seats.entry(target.to_owned()).or_insert(Seat { limit, taken: false }).limit =
                limit;
        }
        let member = |(position, copy): (usize, &&Instance)| {
            let (instance, upstreams) = (copy.id.clone(), upstreams(&head, copy));
            let member = Member {
                instance,
                position,
                upstreams,
                leaving: false,
                state: State::QUEUED,
                url: None,
            };
            (copy.identity.clone(), member)
        };
        state.replace(chosen.iter().enumerate().map(member).collect());
        // Copies need each other, so they all go at once.
        let ttl = chosen.iter().filter_map(|copy| Some(copy.review_env.as_ref()?.ttl)).max();
        state.expires = ttl.map(|ttl| wish.since + ttl);
        (state.wish, state.problem, state.expired) = (Some(wish), None, false);
        Ok(())
    }

    /// The targets as the default branch has them now; none while it has errors.
    async fn granted(&self) -> Result<BTreeMap<String, Target>> {
        let cx = &self.cx;
        let Some(tip) = self.default_tip().await? else { return Ok(BTreeMap::new()) };
        let workspace = cx.library.at(cx.repo(), &tip).await?.workspace();
        Ok(workspace.map(|workspace| workspace.targets.clone()).unwrap_or_default())
    }

    pub(super) async fn default_tip(&self) -> Result<Option<Sha>> {
        let cx = &self.cx;
        let default = cx.forge.default_branch(cx.repo()).await?;
        Ok(cx.forge.branch_head(cx.repo(), &default).await?)
    }
}

impl Environment {
    /// Keeps what is deployed, and deploys nothing more.
    fn stall(&mut self, wish: Wish, problem: String) {
        let waiting =
            self.copies.values_mut().filter(|copy| !copy.leaving && copy.state != State::Live);
        for copy in waiting.filter(|copy| !matches!(copy.state, State::Failed(..))) {
            copy.state = State::Failed("A later push cannot be deployed.".to_owned(), wish.since);
        }
        (self.wish, self.problem) = (Some(wish), Some(problem));
    }
}

/// The copies that differ from the merge base's, those that use them, and all that these need.
fn chosen<'w>(head: &'w Workspace, base: Option<&Workspace>) -> Vec<&'w Instance> {
    let copies = || head.instances().iter().filter(|instance| instance.review_env.is_some());
    let mut reached = BTreeSet::<&InstanceId>::new();
    for copy in copies() {
        let before = base.and_then(|base| base.by_identity(&copy.identity));
        if before.is_none_or(|before| before.source != copy.source)
            || copy.upstreams.iter().any(|upstream| reached.contains(upstream))
        {
            reached.insert(&copy.id);
        }
    }
    for copy in copies().rev() {
        if reached.contains(&copy.id) {
            reached.extend(&copy.upstreams);
        }
    }
    copies().filter(|copy| reached.contains(&copy.id)).collect()
}

/// Why `copy` may not be deployed. Nobody has approved the head, so it has no say in that.
fn refusal(
    copy: &Instance,
    head: &Workspace,
    granted: &BTreeMap<String, Target>,
) -> Option<String> {
    let (name, identity) = (copy.id.target(), &copy.identity);
    let Some(target) = granted.get(name).filter(|target| target.review_envs.is_some()) else {
        return Some(format!(
            "The default branch has no valid config that gives the target {name} \
             `review_envs: true`. Merge that first, then push again."
        ));
    };
    let same_place = (identity.account(), identity.region()) == (&*target.account, &*target.region)
        && head.targets.get(name).is_some_and(|ours| ours.site == target.site);
    (!same_place).then(|| {
        format!(
            "{} would not be where the default branch has the target {name}. A review environment \
             cannot change account, region, network or cluster.",
            copy.id.label()
        )
    })
}
