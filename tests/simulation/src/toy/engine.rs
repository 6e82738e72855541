//! The toy's acting half. It keeps the contract of the engine port, and no more.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stackhook_domain::drift::{Change, Drift, Drifted};
use stackhook_domain::ids::Sha;
use stackhook_domain::plan::Effect;
use stackhook_domain::reference::{Reference, Supplied};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::engine::{
    Directive, Engine, Job, Live, Mode, Opaque, Outcome, Purpose, Retry, Step,
};

use super::content::{Content, UNKNOWN, plan};
use super::model::Spec;
use super::{Claim, Deployment, Fate, KEY, PRIVATE, hand, outside};
use crate::judge;
use crate::process::Process;
use crate::world::{State, World};

const POLL: Duration = Duration::from_secs(1);
const LONGEST_DEPLOYMENT: Duration = Duration::from_secs(400);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Phase {
    /// Something temporary may exist from here on.
    Announced,
    Drafted,
    /// The plan was made when the stack had had this many deployments, with so many actions.
    Planned {
        deployments: usize,
        actions: usize,
        at: Timestamp,
    },
}

pub(crate) struct Toy(pub Arc<Process>);

#[async_trait]
impl Engine for Toy {
    fn key(&self) -> &'static str {
        KEY
    }

    async fn step(
        &self,
        job: &Job<'_>,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        if job.purpose == Purpose::Survey {
            return outside::survey(&self.0, job, directive).await;
        }
        let _stepping = Stepping::begin(&self.0.world, job.token);
        let phase = state.map(|state| Phase::deserialize(state).expect("the toy's own state"));
        let content = content(job).await?;
        let Self(process) = self;
        let step = |state: &mut State| {
            state.last_activity = state.now;
            if job.purpose != Purpose::CheckDrift {
                *state.cloud.calls.entry(job.identity.clone()).or_default() += 1;
            }
            let verdict = judge::step(state, process.role, job, &content, directive);
            state.uphold(verdict);
            let step = advance(state, job, content, phase, directive);
            state.mention(&process.name, || {
                let Job { purpose, instance, token, .. } = job;
                format!("{purpose:?} {instance} {token} {directive:?}: {step:?}")
            });
            Ok(step)
        };
        process.call("engine.step", Retry, step).await
    }
}

/// Marks an operation as being stepped until it is dropped, which a death does too.
struct Stepping<'a>(&'a World, &'a str);

impl<'a> Stepping<'a> {
    fn begin(world: &'a World, token: &'a str) -> Self {
        let mut state = world.state();
        if !state.cloud.stepping.insert(token.to_owned()) {
            state.uphold(Err(format!("promise 2: two workers step the operation {token} at once")));
        }
        Self(world, token)
    }
}

impl Drop for Stepping<'_> {
    fn drop(&mut self) {
        self.0.state().cloud.stepping.remove(self.1);
    }
}

async fn content(job: &Job<'_>) -> Result<Content, Retry> {
    let spec = Spec::deserialize(&job.desired.spec).expect("the toy's own spec");
    let file = job.desired.files.values().next().expect("the template is kept");
    let template = String::from_utf8_lossy(&job.sources.read(file).await?).into_owned();
    let value = |reference: &Reference| match job.desired.values.0.get(reference) {
        Some(Supplied::Known(value)) => Ok::<_, Retry>(value.as_str()),
        Some(Supplied::MayChange(_) | Supplied::Unknown) => Ok(UNKNOWN),
        None if reference.is_secret() => Ok("a secret"),
        None => panic!("the driver did not supply {reference:?} for {}", job.instance),
    };
    let parameters =
        spec.parameters.into_iter().map(|(name, expr)| Ok((name, expr.render(value)?)));
    Ok(Content { template, parameters: parameters.collect::<Result<_, _>>()? })
}

fn wait(phase: Option<Phase>, note: Option<&str>) -> Step {
    let state = json!(phase.unwrap_or(Phase::Announced));
    Step::Wait { state, after: POLL, note: note.map(str::to_owned) }
}

fn advance(
    state: &mut State,
    job: &Job<'_>,
    content: Content,
    phase: Option<Phase>,
    directive: Directive,
) -> Step {
    let (cloud, identity) = (&mut state.cloud, job.identity);
    if let Some(own) = cloud.deployments.iter_mut().find(|one| one.token == job.token) {
        if directive == Directive::Stop && !own.over && own.plan.effect == Effect::Update {
            own.fate = Fate::IsCancelled;
        }
        return if own.over { Step::Ended(outcome(own)) } else { wait(phase, None) };
    }
    if directive == Directive::Stop {
        cloud.scratch.remove(job.token);
        return Step::Ended(Outcome::Stopped);
    }
    if cloud.history(identity).any(|deployment| !deployment.over) {
        return wait(phase, Some("someone else is updating the stack"));
    }
    if job.purpose == Purpose::CheckDrift {
        cloud.checks += 1;
        let drifted = cloud.live(identity) != Some(&content);
        let mut resources = Vec::from_iter(drifted.then(|| Drifted {
            name: identity.name().to_owned(),
            resource_type: "Toy::Stack".to_owned(),
            change: Change::Modified(Vec::new()),
        }));
        resources.extend(cloud.tampered.get(identity).map(hand::drift).unwrap_or_default());
        return Step::Ended(Outcome::Checked(Drift { resources, unchecked: Vec::new() }));
    }

    let wanted = matches!(job.purpose, Purpose::Plan | Purpose::Apply).then_some(content);
    let mut fresh = plan(cloud.live(identity), wanted.as_ref());
    if job.mode == Mode::Heal {
        fresh.actions.extend(cloud.tampered.get(identity).map(hand::repairs).unwrap_or_default());
    }
    if !fresh.changes() && (job.mode == Mode::Redeploy || !fresh.actions.is_empty()) {
        fresh.effect = Effect::Update;
    }
    let actions = fresh.actions.len();
    let deployments = cloud.history(identity).count();
    match (phase, directive) {
        (None, _) => Step::Act(json!(Phase::Announced)),
        (Some(Phase::Announced), _) => {
            cloud.scratch.insert(job.token.to_owned(), identity.clone());
            wait(Some(Phase::Drafted), None)
        }
        (Some(Phase::Planned { deployments: then, .. }), Directive::Proceed)
            if then != deployments =>
        {
            state.uphold(Err(format!("promise 2: {identity} changed under another's lock")));
            wait(phase, None)
        }
        // A change by hand since then makes the plan void.
        (Some(Phase::Planned { actions: then, at, .. }), Directive::Proceed) if then == actions => {
            cloud.scratch.remove(job.token);
            let deployment = Deployment {
                token: job.token.to_owned(),
                identity: identity.clone(),
                commit: commit(job),
                content: wanted,
                plan: fresh,
                claim: Claim::of(state, job),
                planned: at,
                deadline: job.deadline,
                started: state.now,
                ends: state.now,
                fate: Fate::Succeeds,
                over: false,
            };
            if deployment.plan.effect == Effect::Nothing {
                return Step::Ended(outcome(&deployment));
            }
            start(state, deployment);
            wait(phase, None)
        }
        (Some(Phase::Drafted), Directive::Proceed) => {
            state.uphold(Err(format!("promise 1: {identity} is told to proceed with no plan")));
            wait(phase, None)
        }
        _ => {
            let state = json!(Phase::Planned { deployments, actions, at: state.now });
            Step::Planned { state, plan: fresh }
        }
    }
}

fn commit(job: &Job<'_>) -> Sha {
    match job.desired.values.0.get(&Reference::CommitSha) {
        Some(Supplied::Known(sha)) => Sha::new(sha.as_str()),
        other => panic!("the driver supplied {other:?} as the commit of {}", job.instance),
    }
}

fn start(state: &mut State, mut deployment: Deployment) {
    let content = deployment.content.as_ref();
    let time =
        content.and_then(Content::takes).unwrap_or_else(|| state.a_while(LONGEST_DEPLOYMENT));
    let hangs = state.chance(state.faults.hang);
    deployment.ends = if hangs { deployment.deadline } else { state.now } + time;
    if content.is_some_and(Content::fails) || state.chance(state.faults.mishap) {
        deployment.fate = Fate::RollsBack;
    }
    let Deployment { identity, plan, commit, claim: Claim { kind, .. }, .. } = &deployment;
    let (region, name, effect) = (identity.region(), identity.name(), plan.effect);
    let actions: Vec<_> = plan.actions.iter().map(|action| (action.verb, &action.name)).collect();
    state.tell(
        "cloud",
        format_args!(
            "{region}/{name} starts a {kind:?}: {effect:?} at {} {actions:?}",
            commit.short()
        ),
    );
    let verdict = judge::deployment(state, &deployment);
    state.uphold(verdict);
    state.cloud.deployments.push(deployment);
}

fn outcome(deployment: &Deployment) -> Outcome {
    let (memo, log) = (json!(PRIVATE), vec![PRIVATE.to_owned()]);
    match (deployment.fate, &deployment.content) {
        (Fate::Succeeds, Some(content)) => {
            Outcome::Live(Live { outputs: content.outputs(), memo, log, ..Live::default() })
        }
        (Fate::Succeeds, None) => Outcome::Deleted { log },
        (Fate::RollsBack, _) => {
            Outcome::Failed { cause: "the toy broke, and rolled back".to_owned(), log }
        }
        (Fate::IsCancelled, _) => Outcome::Stopped,
    }
}
