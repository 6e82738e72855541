//! Runs a stack's `build` once per digest, and then steps its engine over what was made.

mod outputs;
mod shelf;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use stackhook_aws::Fault;
use stackhook_aws::step::{failed, settle};
use stackhook_domain::digest::Hasher;
use stackhook_domain::ids::Identity;
use stackhook_domain::model::{Cache, Files, Model, Site};
use stackhook_domain::problem::condense;
use stackhook_domain::tree::{File, Mode, Tree};
use stackhook_domain::workspace::{Build, Recipe};
use stackhook_driver::ports::engine::{
    Desired, Directive, Engine, Job, Opaque, Outcome, Purpose, Retry, Sources, Step,
};
use stackhook_order::{BUILD, BuildStep, Common, Document, Spec};

use self::outputs::{Outputs, Overlay};
#[cfg(test)]
pub(crate) use self::shelf::Claim;
use self::shelf::Shelf;
use crate::Jobs;

const WHILE_ANOTHER_BUILDS: Duration = Duration::from_millis(500);

/// The outputs that were last read, by key. They can be large, so there is room for one.
#[derive(Default)]
pub(crate) struct LastBuilt(Mutex<Option<(String, Arc<Outputs>)>>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// It may have claimed the build.
    Claiming,
    /// Another operation runs the build. If that fails, this one runs it too.
    Waiting,
    /// The state of the build's job.
    Building(Option<Opaque>),
    /// The key of the outputs, and the engine's state.
    Built(String, Option<Opaque>),
}

impl Document for Stage {
    const NAME: &str = "The build's saved state";
}

pub(crate) struct WithBuilds {
    pub jobs: Arc<Jobs>,
    pub model: Box<dyn Model>,
    pub engine: Box<dyn Engine>,
}

#[async_trait]
impl Engine for WithBuilds {
    fn key(&self) -> &'static str {
        self.engine.key()
    }

    async fn step(
        &self,
        job: &Job<'_>,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Retry> {
        let Some(build) = Build::of(&job.desired.spec) else {
            return self.engine.step(job, state, directive).await;
        };
        // During an upgrade, the next worker may be one that can read it.
        let stage = state.map(Stage::decode).transpose().map_err(Retry)?;
        let stepped = match build {
            Ok(build) => self.advance(job, &build, stage, directive).await,
            Err(unreadable) if stage.is_some() => Err(Fault::Passing(unreadable)),
            Err(unreadable) => Err(Fault::permanent(unreadable)),
        };
        settle(stepped, false)
    }

    async fn document(&self, job: &Job<'_>, state: &Opaque) -> Result<Option<Opaque>, Retry> {
        let Some(build) = Build::of(&job.desired.spec) else {
            return self.engine.document(job, state).await;
        };
        let (Ok(build), Ok(Stage::Built(key, Some(state)))) = (build, Stage::decode(state)) else {
            return Ok(None);
        };
        let retry = |fault: Fault| Retry(fault.to_string());
        let step = as_job(&build.recipe, job.desired);
        let shelf = Shelf::new(&self.jobs, job, &build.recipe, &step);
        let outputs = self.outputs(&shelf, &key, &build.recipe).await.map_err(retry)?;
        let sources = &Overlay { outputs: &outputs, committed: job.sources };
        let (desired, _) = self.inspect(job, &build, sources).await.map_err(retry)?;
        self.engine.document(&Job { desired: &desired, sources, ..*job }, &state).await
    }
}

impl WithBuilds {
    async fn advance(
        &self,
        job: &Job<'_>,
        build: &Build,
        stage: Option<Stage>,
        directive: Directive,
    ) -> Result<Step, Fault> {
        let step = as_job(&build.recipe, job.desired);
        let shelf = Shelf::new(&self.jobs, job, &build.recipe, &step);
        let next = match stage {
            Some(Stage::Built(key, None)) => {
                return self.step_engine(job, build, &shelf, key, None, directive).await;
            }
            Some(Stage::Built(key, Some(state))) => {
                let stepped = self.step_engine(job, build, &shelf, key, Some(&state), directive);
                // The engine may be deploying, and only it can tell when that has ended.
                return stepped.await.map_err(Fault::into_passing);
            }
            Some(Stage::Building(state)) => {
                return self.build(job, &build.recipe, &step, &shelf, state, directive).await;
            }
            _ if directive == Directive::Stop => {
                return shelf.release().await.map(|()| Step::Ended(Outcome::Stopped));
            }
            None => shelf.find().await?.map_or(Stage::Claiming, |key| Stage::Built(key, None)),
            Some(Stage::Claiming) => {
                shelf.claim().await?;
                Stage::Waiting
            }
            Some(Stage::Waiting) if shelf.is_taken().await? => {
                let note =
                    Some("waiting for the same build of another stack or request".to_owned());
                let state = Stage::Waiting.encode();
                return Ok(Step::Wait { state, after: WHILE_ANOTHER_BUILDS, note });
            }
            Some(Stage::Waiting) => match shelf.find().await? {
                Some(key) => shelf.release().await.map(|()| Stage::Built(key, None))?,
                None => Stage::Building(None),
            },
        };
        Ok(Step::Act(next.encode()))
    }

    async fn build(
        &self,
        job: &Job<'_>,
        recipe: &Recipe,
        step: &Desired,
        shelf: &Shelf<'_>,
        state: Option<Opaque>,
        directive: Directive,
    ) -> Result<Step, Fault> {
        // The engine's own job must not be able to write where this one does.
        let token = &Hasher::new("build job").field(job.token).finish().to_string();
        let place = job.identity;
        let identity = &Identity::of(place.account(), place.region(), BUILD, place.name());
        let (purpose, desired, memo, upstream_pending) = (Purpose::Plan, step, None, false);
        let own = Job { token, purpose, identity, desired, memo, upstream_pending, ..*job };
        let withheld = recipe.secrets().find(|secret| job.desired.values.0.contains_key(secret));
        let stepped = match withheld {
            Some(secret) => failed(format!(
                "The build needs `{secret}`, which the default branch's entry does not name. It \
                 runs once the request is approved."
            )),
            None => self.jobs.step(&own, state.as_ref(), directive).await?,
        };
        let outcome = match stepped {
            Step::Ended(outcome) => outcome,
            Step::Wait { state, after, note } => {
                let note = note.or_else(|| Some("building".to_owned()));
                return Ok(Step::Wait {
                    state: Stage::Building(Some(state)).encode(),
                    after,
                    note,
                });
            }
            unfinished => return Ok(restate(unfinished, |it| Stage::Building(Some(it)))),
        };
        let ended = match outcome {
            Outcome::Live(_) => self.collect(token, recipe, shelf).await,
            other => Ok(Step::Ended(other)),
        };
        if !matches!(ended, Err(Fault::Passing(_))) {
            shelf.release().await?;
        }
        ended
    }

    async fn collect(
        &self,
        token: &str,
        recipe: &Recipe,
        shelf: &Shelf<'_>,
    ) -> Result<Step, Fault> {
        let archive = shelf.read(&self.jobs.mailbox(token).outputs()).await?;
        Outputs::unpack(&archive, recipe).map_err(Fault::permanent)?;
        Ok(Step::Act(Stage::Built(shelf.keep(archive).await?, None).encode()))
    }

    async fn step_engine(
        &self,
        job: &Job<'_>,
        build: &Build,
        shelf: &Shelf<'_>,
        key: String,
        state: Option<&Opaque>,
        directive: Directive,
    ) -> Result<Step, Fault> {
        let outputs = self.outputs(shelf, &key, &build.recipe).await?;
        let sources = &Overlay { outputs: &outputs, committed: job.sources };
        let (desired, warnings) = self.inspect(job, build, sources).await?;
        let built = Job { desired: &desired, sources, ..*job };
        let mut step = self.engine.step(&built, state, directive).await?;
        if let Step::Planned { plan, .. } = &mut step {
            plan.warnings.extend(warnings);
        }
        Ok(restate(step, |state| Stage::Built(key, Some(state))))
    }

    async fn outputs(
        &self,
        shelf: &Shelf<'_>,
        key: &str,
        recipe: &Recipe,
    ) -> Result<Arc<Outputs>, Fault> {
        let last = || self.jobs.last_built.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = last().take().filter(|(known, _)| known == key);
        if let Some((key, outputs)) = known {
            *last() = Some((key, Arc::clone(&outputs)));
            return Ok(outputs);
        }
        let archive = shelf.read(key).await?;
        let outputs = Arc::new(Outputs::unpack(&archive, recipe).map_err(Fault::permanent)?);
        *last() = Some((key.to_owned(), Arc::clone(&outputs)));
        Ok(outputs)
    }

    /// What the engine's pure half makes of the committed files and the built ones.
    async fn inspect(
        &self,
        job: &Job<'_>,
        build: &Build,
        sources: &Overlay<'_>,
    ) -> Result<(Desired, Vec<String>), Fault> {
        let committed = job.desired.files.iter().filter(|(path, _)| !build.recipe.makes(path));
        let all = committed.chain(&sources.outputs.files);
        let tree = Tree::from_files(all.map(|(path, file)| (path, file.clone())));
        let cache = Cache::default();
        loop {
            let missing = {
                let mut files = Files::new(&tree, &cache);
                match build.inspect(&*self.model, job.instance, job.identity, &mut files) {
                    _ if !files.missing().is_empty() => files.missing().clone(),
                    Ok(inspection) => {
                        let (spec, files) = (inspection.spec, files.kept().clone());
                        let warnings = inspection
                            .warnings
                            .iter()
                            .filter(|warning| build.recipe.makes(&warning.file));
                        let warnings = warnings.map(ToString::to_string).collect();
                        return Ok((Desired { spec, files, ..job.desired.clone() }, warnings));
                    }
                    Err(problems) => {
                        let lines = condense(problems).into_iter().map(|it| format!("{it}\n"));
                        return Err(Fault::permanent(format!(
                            "{}After a build, the engine has its `outputs`, the files that `watch` \
                             names, and those that it could read before.",
                            lines.collect::<String>()
                        )));
                    }
                }
            };
            for hash in missing.into_values() {
                let file = File { mode: Mode::Plain, hash };
                let content = sources.read(&file).await?;
                cache.insert(file.hash, content);
            }
        }
    }
}

/// The build, as what a job is asked for.
fn as_job(recipe: &Recipe, desired: &Desired) -> Desired {
    let common = Common {
        image: recipe.image.clone(),
        env: recipe.env.clone(),
        site: Site { network: recipe.network.clone(), cluster: None },
        ..Common::default()
    };
    let step = BuildStep { run: recipe.run.clone(), outputs: recipe.outputs.clone() };
    let mut desired = desired.clone();
    desired.spec = Spec::new(common, &recipe.folder, &step, []).encode();
    desired.files.retain(|path, _| recipe.inputs.contains(path));
    desired
}

fn restate(step: Step, stage: impl FnOnce(Opaque) -> Stage) -> Step {
    match step {
        Step::Act(state) => Step::Act(stage(state).encode()),
        Step::Wait { state, after, note } => {
            Step::Wait { state: stage(state).encode(), after, note }
        }
        Step::Planned { state, plan } => Step::Planned { state: stage(state).encode(), plan },
        Step::Ended(outcome) => Step::Ended(outcome),
    }
}
