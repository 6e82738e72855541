//! With an installation: its records say what is deployed, and its planner makes the plans.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::{Identity, Repo, Sha};
use stackhook_domain::plan::Plan;
use stackhook_domain::report::Stage;
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::Instance;

use super::course::{Course, Hands, Report, Work};
use super::forecast::{Baseline, Forecast, Planning};
use super::lineup::Lineup;
use super::{Terminal, WorkTree};
use crate::Platform;
use crate::dispatch::branch::{self, Basis, Branch};
use crate::dispatch::charter::Charter;
use crate::dispatch::inputs;
use crate::dispatch::ledger::Ledger;
use crate::dispatch::preview::{Cancel, Draft, Preview};
use crate::error::Result;
use crate::instance::{InstanceRecord, Instances, Owner};
use crate::names::RunId;
use crate::operation::{Ending, Task};
use crate::ports::store::Key;
use crate::record::{created, notify, peek};

const SHORTEST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// A repository as its installation knows it.
pub struct Remote {
    pub(super) platform: Platform,
    pub(super) repo: Repo,
    pub(super) default: Followed,
    others: Vec<Followed>,
}

/// A branch that has had a valid head.
pub(super) struct Followed {
    pub name: String,
    pub state: Branch,
    pub basis: Basis,
    pub ledger: Ledger,
}

/// Why `instances` must not be deployed behind this installation's back, if it owns one.
pub async fn owned_elsewhere(
    platform: &Platform,
    instances: &[&Instance],
) -> Result<Option<String>> {
    let identities = instances.iter().map(|instance| instance.identity.clone()).collect();
    let records = Instances::read(platform, identities).await?;
    Ok(instances.iter().find_map(|instance| {
        let Owner { repo, .. } = records.get(&instance.identity).owner.as_ref()?;
        Some(format!("the installation manages {} for the repository {repo}", instance.id.label()))
    }))
}

impl Remote {
    /// `None` if the installation has seen no valid config on the repository's default branch.
    pub async fn open(platform: &Platform, repo: &Repo) -> Result<Option<Self>> {
        let mut others = Vec::new();
        for (name, state) in branch::all(platform, repo).await? {
            if let Some(basis) = state.basis.clone() {
                others.push(Followed {
                    name,
                    state,
                    ledger: basis.ledger.load(platform).await?,
                    basis,
                });
            }
        }
        let Some(at) = others.iter().position(|it| it.state.is_default()) else { return Ok(None) };
        let (platform, repo, default) = (platform.clone(), repo.clone(), others.remove(at));
        Ok(Some(Self { platform, repo, default, others }))
    }

    /// The targets that were discovered for the default branch, and where its stacks are placed.
    pub fn fleet(&self) -> &Fleet {
        &self.default.basis.fleet
    }

    /// Plans the chosen instances that differ from what is applied.
    pub async fn plan(&self, tree: &WorkTree<'_>, terminal: &dyn Terminal) -> Result<Forecast> {
        let (workspace, records) = (tree.workspace, self.records_at_rest(tree, terminal).await?);
        let ours =
            |record: &InstanceRecord| record.owner.as_ref().is_some_and(|it| it.repo == self.repo);
        let deployed = |identity: &Identity| {
            Some(records.get(identity)).filter(|record| ours(record))?.deployment.as_ref()
        };
        let today = used(tree).filter_map(|Instance { identity, .. }| {
            Some((identity.clone(), Ok(deployed(identity)?.outputs.clone())))
        });
        let baselines = tree.chosen.iter().map(|instance| {
            let (identity, record) = (&instance.identity, records.get(&instance.identity));
            let Followed { name, state, ledger, .. } = self.branch_of(instance);
            let is_pinned = state.entries.get(identity).is_some_and(|entry| entry.pin.is_some());
            let (repo, branch) = (self.repo.clone(), name.clone());
            let owner = Owner { repo, branch, target: instance.id.target().to_owned() };
            let baseline = Baseline {
                applied: record.applied,
                memo: deployed(identity).map(|deployment| deployment.memo.clone()),
                refusal: record.refusal(identity, &owner),
                unpins: is_pinned && !ledger.differs(instance),
                withheld: ledger.new_secrets(instance),
            };
            (identity.clone(), baseline)
        });
        let mut round = Planning::new(tree, today.collect(), baselines.collect());
        let mut lineup = Lineup::of(workspace, &tree.chosen);
        let (staged, open, cancelled) = Default::default();
        let mut previews =
            Previews { remote: self, tree, records: &records, terminal, staged, open, cancelled };
        let course = Course { workspace, charter: &Charter::default(), terminal, shown: true };
        course.run(&mut lineup, &mut round, &mut previews).await?;

        let mut forecast = round.finish(&lineup);
        let chosen = tree.chosen.iter().map(|instance| &instance.identity).collect();
        let dependents: Vec<_> = self.branches().map(|it| it.ledger.dependents()).collect();
        for row in forecast.rows.iter_mut().filter(|row| row.stage == Stage::Planned) {
            if let Some((instance, plan)) = workspace.get(&row.instance).zip(row.plan.as_mut()) {
                let users =
                    dependents.iter().filter_map(|all| all.get(&instance.identity)).flatten();
                let others = &users.collect::<BTreeSet<_>>() - &chosen;
                self.annotate(tree, instance, records.get(&instance.identity), others.len(), plan);
            }
        }
        Ok(forecast)
    }

    /// Adds what only the installation knows. `left_out` dependents were not chosen.
    fn annotate(
        &self,
        tree: &WorkTree<'_>,
        instance: &Instance,
        record: &InstanceRecord,
        left_out: usize,
        plan: &mut Plan,
    ) {
        let Followed { name, state, .. } = self.branch_of(instance);
        if self.is_behind(tree, instance, record) {
            plan.warnings.push(format!(
                "The work tree lacks commits of {name}, so this may undo their changes."
            ));
        }
        if !record.is_managed() && plan.effect.alters_existing() {
            plan.warnings.push("It exists already and is not managed. An apply adopts it.".into());
        }
        if let Some(pin) = state.entries.get(&instance.identity).and_then(|it| it.pin.as_ref()) {
            let by = pin.trail.asked_by.as_deref().unwrap_or("stackhook");
            let what = if pin.is_work_tree() { "an apply from a work tree" } else { "a rollback" };
            plan.warnings.push(format!("It is pinned by {what} ({by}). An apply ends that pin."));
        }
        if left_out > 0 && moves_outputs(plan) {
            plan.warnings.push(format!(
                "If its outputs change, the installation also applies the stacks that use them, as \
                 their branch has them. Dependents that are not planned here: {left_out}."
            ));
        }
    }

    fn branches(&self) -> impl Iterator<Item = &Followed> {
        [&self.default].into_iter().chain(&self.others)
    }

    /// The branch that has it, or that the default branch lets its target follow.
    pub(super) fn branch_of(&self, instance: &Instance) -> &Followed {
        let named = self.default.basis.charter.branch_of(instance.id.target());
        (self.branches().find(|branch| branch.ledger.0.contains_key(&instance.identity)))
            .or_else(|| self.branches().find(|branch| Some(branch.name.as_str()) == named))
            .unwrap_or(&self.default)
    }

    /// Whether the work tree may lack its branch's last change of `instance`.
    pub(super) fn is_behind(
        &self,
        tree: &WorkTree<'_>,
        instance: &Instance,
        record: &InstanceRecord,
    ) -> bool {
        let Followed { basis, ledger, .. } = self.branch_of(instance);
        let source = ledger.0.get(&instance.identity).map(|line| line.source);
        let brought = record.good_versions().find(|version| Some(version.source) == source);
        source != Some(instance.source)
            && !tree.checkout.contains(&basis.commit)
            && !brought.is_some_and(|version| tree.checkout.contains(&version.commit))
    }

    /// Waits for the applies that would make a plan of the user's changes stale.
    async fn records_at_rest(
        &self,
        tree: &WorkTree<'_>,
        terminal: &dyn Terminal,
    ) -> Result<Instances> {
        let all = tree.chosen.iter().copied().chain(used(tree));
        let identities: BTreeSet<_> = all.map(|instance| instance.identity.clone()).collect();
        let since = self.platform.now();
        loop {
            let records = Instances::read(&self.platform, identities.clone()).await?;
            let mut busy = false;
            for instance in tree.chosen.iter().filter(|it| self.branch_of(it).ledger.differs(it)) {
                if let Some(holder) = records.get(&instance.identity).lock_holder() {
                    terminal.show(&instance.id, &Stage::Waiting(holder.seen_as.clone()));
                    busy = true;
                }
            }
            if !busy || terminal.is_interrupted() {
                return Ok(records);
            }
            self.pause(since).await;
        }
    }

    /// Waits before the next look at what has been awaited since `since`.
    pub(super) async fn pause(&self, since: Timestamp) {
        let pause = (self.platform.now().since(since) / 10).clamp(SHORTEST_POLL, LONGEST_POLL);
        self.platform.clock.sleep(pause).await;
    }
}

/// The instances whose outputs the chosen ones use.
fn used<'a>(tree: &'a WorkTree<'a>) -> impl Iterator<Item = &'a Instance> {
    let names: BTreeSet<_> = tree.chosen.iter().copied().flat_map(inputs::referred).collect();
    names.into_iter().filter_map(|id| tree.workspace.get(id))
}

/// Whether those who use the instance's outputs may have to follow.
pub(super) fn moves_outputs(plan: &Plan) -> bool {
    !plan.outputs.is_empty() || plan.may_change_output("")
}

/// Each batch of plans is a record of the installation's, which ends by itself.
struct Previews<'a> {
    remote: &'a Remote,
    tree: &'a WorkTree<'a>,
    records: &'a Instances,
    terminal: &'a dyn Terminal,
    staged: BTreeSet<Sha>,
    /// The instances of each record that have yet to be reported.
    open: BTreeMap<Key, BTreeSet<Identity>>,
    cancelled: bool,
}

impl Hands for Previews<'_> {
    fn room(&self) -> usize {
        usize::MAX
    }

    async fn start(&mut self, batch: Vec<Work<'_>>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let Remote { platform, repo, .. } = self.remote;
        let (instances, mut drafts) =
            (Vec::from_iter(batch.iter().map(|it| it.instance)), BTreeMap::new());
        for Work { instance, task, values } in batch {
            let Task::Read { memo, upstream_pending, .. } = task else { continue };
            // The files of what is deployed are there already.
            if let Some(last) = self.records.get(&instance.identity).last_version() {
                let files = last.desired.load(platform).await?.files;
                self.staged.extend(files.into_values().map(|file| file.hash));
            }
            let draft = Draft {
                branch: self.remote.branch_of(instance).name.clone(),
                version: self.tree.version(platform, repo, instance, values.clone()).await?,
                values,
                memo,
                plan: None,
                offered: true,
                upstream_pending,
            };
            drafts.insert(instance.identity.clone(), draft);
            self.terminal.show(&instance.id, &Stage::Planning(None));
        }
        self.tree.stage(platform, repo, &instances, &mut self.staged).await?;
        let key = RunId::Preview(repo.clone(), platform.clock.random()).key();
        self.open.insert(key.clone(), drafts.keys().cloned().collect());
        // No other record has this number, so the write meets no conflict.
        _ = platform.table.write(&[created(platform, &key, &Preview::new(drafts)).await?]).await?;
        platform.wake([key]).await
    }

    async fn reports(&mut self) -> Result<Vec<Report>> {
        let (platform, mut reports) = (&self.remote.platform, Vec::new());
        let since = platform.now();
        while reports.is_empty() && !self.open.is_empty() {
            if !self.cancelled && self.terminal.is_interrupted() {
                for key in self.open.keys() {
                    notify::<Preview>(platform, key, Cancel).await?;
                }
                self.cancelled = true;
            }
            self.remote.pause(since).await;
            for (key, awaited) in &mut self.open {
                let preview = peek::<Preview>(platform, key).await?;
                awaited.retain(|identity| {
                    let found =
                        preview.as_ref().and_then(|it| Some((it, it.drafts.get(identity)?)));
                    let ending = match found {
                        Some((preview, Draft { plan: None, version, .. })) => {
                            self.terminal.show(&version.instance, &preview.stage(identity));
                            return true;
                        }
                        Some((_, Draft { plan: Some(Ok(plan)), .. })) => {
                            Ending::Planned(plan.clone())
                        }
                        Some((_, Draft { plan: Some(Err(cause)), .. })) if !self.cancelled => {
                            Ending::failed(cause)
                        }
                        _ => Ending::Stopped,
                    };
                    reports.push(Report { identity: identity.clone(), ending, outputs: None });
                    false
                });
            }
            self.open.retain(|_, awaited| !awaited.is_empty());
        }
        Ok(reports)
    }
}
