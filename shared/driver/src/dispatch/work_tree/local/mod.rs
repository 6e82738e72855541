//! With no installation: nothing is known but what the targets say, and this process does the work.

mod hands;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use stackhook_domain::ids::{Identity, Repo, Sha};
use stackhook_domain::policy::Book;
use stackhook_domain::report::{Row, Stage};
use stackhook_domain::risk::Shown;
use stackhook_domain::rules::Confirm;
use stackhook_domain::workspace::Instance;

use self::hands::Pool;
use super::course::{Course, Report, Round, Work};
use super::forecast::{self, Forecast, Planning, Plans, Today};
use super::lineup::{Lineup, outcome};
use super::{Terminal, WorkTree};
use crate::dispatch::charter::Charter;
use crate::dispatch::inputs;
use crate::dispatch::policies::Law;
use crate::error::Result;
use crate::history::{Found, Trail};
use crate::instance::{Origin, Owner};
use crate::operation::{Ending, Permit, Task, Terms};
use crate::ports::engine::Purpose;
use crate::{Platform, Worker};

/// Stands for the branch in the records.
const BRANCH: &str = "work tree";

/// Runs a task to its end, perhaps on another thread.
pub type Spawn = Box<dyn Fn(BoxFuture<'static, ()>)>;

/// Plans and applies with one worker, whose store is its own.
pub struct Local {
    platform: Platform,
    worker: Arc<Worker>,
    repo: Repo,
    spawn: Spawn,
    at_once: usize,
    staged: BTreeSet<Sha>,
}

impl Local {
    /// `platform` is the worker's. Nothing reads its queue. At most `at_once` operations run.
    pub fn new(
        platform: Platform,
        worker: Worker,
        repo: Repo,
        spawn: Spawn,
        at_once: usize,
    ) -> Self {
        let (worker, at_once) = (Arc::new(worker), at_once.max(1));
        Self { platform, worker, repo, spawn, at_once, staged: BTreeSet::new() }
    }

    /// Plans every chosen instance against its target.
    pub async fn plan(
        &mut self,
        tree: &WorkTree<'_>,
        terminal: &Arc<dyn Terminal>,
    ) -> Result<Forecast> {
        let today = self.read_outputs(tree, &BTreeSet::new(), terminal).await?;
        let mut round = Planning::new(tree, today, BTreeMap::new());
        let mut lineup = Lineup::of(tree.workspace, &tree.chosen);
        self.run(tree, &mut lineup, &Charter::default(), &mut round, terminal).await?;
        Ok(round.finish(&lineup))
    }

    /// Applies what `forecast` has shown, and nothing worse. Without one, it applies every chosen
    /// instance whatever its plan turns out to be. The rows are those that it was about.
    pub async fn apply(
        &mut self,
        tree: &WorkTree<'_>,
        forecast: Option<&Forecast>,
        terminal: &Arc<dyn Terminal>,
    ) -> Result<Found<Vec<Row>>> {
        let mut lineup = match Self::line_up(tree, forecast) {
            Ok(lineup) => lineup,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let today = match forecast {
            Some(forecast) => forecast.today.clone(),
            None => self.read_outputs(tree, &lineup.0.keys().collect(), terminal).await?,
        };
        let allowance = |forecast: &Forecast| {
            let allowed = forecast.due(tree).into_iter().map(|(instance, plan)| {
                let confirm = match forecast.tentative.contains(&instance.identity) {
                    true => instance.rules.confirm.max(Confirm::Destructive),
                    false => Confirm::Always,
                };
                (instance.identity.clone(), (Shown::of(plan), confirm))
            });
            allowed.collect()
        };
        let (repo, allowed) = (self.repo.clone(), forecast.map(allowance).unwrap_or_default());
        let mut round = Applying { tree, repo, today, allowed, plans: Plans::new() };
        self.run(tree, &mut lineup, &Charter::of(tree.workspace), &mut round, terminal).await?;
        Ok(Ok(forecast::rows(tree, &lineup, round.plans)))
    }

    /// Why [`Local::apply`] would refuse, if it would.
    pub fn objection(tree: &WorkTree<'_>, forecast: &Forecast) -> Option<String> {
        Self::line_up(tree, Some(forecast)).err()
    }

    fn line_up(tree: &WorkTree<'_>, forecast: Option<&Forecast>) -> Found<Lineup> {
        let due = match forecast {
            Some(forecast) => {
                forecast.due(tree).into_iter().map(|(instance, _)| instance).collect()
            }
            None => tree.chosen.clone(),
        };
        Lineup::in_waves(tree.workspace, &due)
    }

    /// Reads the outputs that the chosen instances use, but for those that `coming` will give.
    async fn read_outputs(
        &mut self,
        tree: &WorkTree<'_>,
        coming: &BTreeSet<&Identity>,
        terminal: &Arc<dyn Terminal>,
    ) -> Result<Today> {
        let workspace = tree.workspace;
        let used = |user| inputs::referred(user).filter_map(|id| workspace.get(id));
        let mut open: Vec<_> = tree.chosen.iter().copied().flat_map(used).collect();
        open.retain(|upstream| !coming.contains(&upstream.identity));
        let mut needed = BTreeMap::new();
        // An output may say where another instance is.
        while let Some(upstream) = open.pop() {
            if needed.insert(&upstream.id, upstream).is_none() {
                open.extend(used(upstream));
            }
        }
        let needed: Vec<_> = needed.into_values().collect();
        let all = [needed.as_slice(), &tree.chosen].concat();
        tree.stage(&self.platform, &self.repo, &all, &mut self.staged).await?;

        let (mut round, charter) = (Reading { tree, today: Today::new() }, &Charter::default());
        let course = Course { workspace, charter, terminal: terminal.as_ref(), shown: false };
        let mut pool = Pool::new(self, tree, None, needed.len(), terminal);
        course.run(&mut Lineup::of(workspace, &needed), &mut round, &mut pool).await?;
        Ok(round.today)
    }

    async fn run(
        &self,
        tree: &WorkTree<'_>,
        lineup: &mut Lineup,
        charter: &Charter,
        round: &mut impl Round,
        terminal: &Arc<dyn Terminal>,
    ) -> Result<()> {
        let workspace = tree.workspace;
        let law = match Book::of(workspace) {
            Some(book) => Some(Law::new(&self.platform, &self.repo, book).await?),
            None => None,
        };
        let mut pool = Pool::new(self, tree, law, lineup.0.len(), terminal);
        let course = Course { workspace, charter, terminal: terminal.as_ref(), shown: true };
        course.run(lineup, round, &mut pool).await
    }
}

struct Reading<'a> {
    tree: &'a WorkTree<'a>,
    today: Today,
}

impl Round for Reading<'_> {
    fn ask<'a>(&mut self, instance: &'a Instance) -> std::result::Result<Work<'a>, Stage> {
        let values = forecast::supply(self.tree, instance, &self.today, &Plans::new());
        let task = Task::Read { purpose: Purpose::ReadOutputs, memo: None, upstream_pending: true };
        Ok(Work { instance, task, values })
    }

    /// A failure concerns only those who turn out to need the outputs.
    fn hear(&mut self, Report { identity, ending, .. }: Report) -> Stage {
        let outputs = match ending {
            Ending::Read(outputs) => Ok(outputs),
            Ending::Failed { cause, .. } => Err(cause),
            _ => return Stage::Cancelled,
        };
        self.today.insert(identity, outputs);
        Stage::UpToDate
    }
}

struct Applying<'a> {
    tree: &'a WorkTree<'a>,
    repo: Repo,
    today: Today,
    /// What was shown, and what may not go beyond that. Empty if nothing was shown.
    allowed: BTreeMap<Identity, (Shown, Confirm)>,
    plans: Plans,
}

impl Round for Applying<'_> {
    fn ask<'a>(&mut self, instance: &'a Instance) -> std::result::Result<Work<'a>, Stage> {
        let values = forecast::values(self.tree, instance, &self.today, &Plans::new());
        let values = values.map_err(Stage::Failed)?;
        let (shown, confirm) =
            self.allowed.remove(&instance.identity).unwrap_or((Shown::default(), Confirm::Never));
        let (repo, target) = (self.repo.clone(), instance.id.target().to_owned());
        let permit = Permit {
            trail: Trail::default(),
            owner: Owner { repo, branch: BRANCH.to_owned(), target },
            origin: Origin::Branch { generation: 0 },
            input: Some(inputs::digest(self.tree.workspace, instance, &values)),
            baseline: None,
            confirm,
            shown,
            adopt: true,
            gate: None,
            terms: Terms { watch: instance.watch_in_wave(), ..Terms::default() },
        };
        Ok(Work { instance, task: Task::Change(Box::new(permit)), values })
    }

    fn hear(&mut self, Report { identity, ending, outputs }: Report) -> Stage {
        let (stage, plan) = outcome(ending);
        self.today.extend(outputs.map(|outputs| (identity.clone(), Ok(outputs))));
        self.plans.extend(plan.map(|plan| (identity, plan)));
        stage
    }
}
