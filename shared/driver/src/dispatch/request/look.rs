//! Reads a request from the forge, and finds the instances that it affects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::report::Stage;
use stackhook_domain::rules::{ApplyWhen, Removed};
use stackhook_domain::time::Timestamp;
use stackhook_domain::workspace::{CONFIG_FILE, Instance, Workspace};

use super::entry::{Answer, Cause, Early, Entry, State};
use super::fleet::{Readings, losses};
use super::{Finding, Life, RequestRecord, Run, View};
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Timers;
use crate::dispatch::ledger::{Ledger, upstreams};
use crate::dispatch::library::Reading;
use crate::dispatch::watch::{Topics, Watch};
use crate::dispatch::{branch, policies};
use crate::error::Result;
use crate::operation::Signal;
use crate::ports::forge::{ForgeError, Request, RequestState};

/// How often the forge is asked again for a head that a hook named.
const HEAD_PATIENCE: u32 = 5;
/// How long a forge may take to call a request merged, once the merge is on the branch.
const MERGE_PATIENCE: Duration = Duration::from_secs(10);
const HEADS_KEPT: usize = 20;
const PROBLEMS_KEPT: usize = 100;

/// The base branch, as a request is compared with it.
struct Base {
    workspace: Option<Arc<Workspace>>,
    ledger: Ledger,
    /// The charters that the request cannot loosen: the default branch's, and the base's own.
    charters: Vec<Charter>,
    /// The default branch's, if that is another branch.
    authority: Option<Charter>,
}

/// What a look found.
struct Sight {
    base_and_tip: Option<(Sha, Sha)>,
    finding: Finding,
    entries: BTreeMap<Identity, Entry>,
    topics: Topics,
    /// `None` if it has no entries that rest on one.
    fleet: Option<Fleet>,
}

impl Sight {
    fn of(finding: Finding, base_and_tip: Option<(Sha, Sha)>) -> Self {
        let broken = matches!(finding, Finding::Broken(_));
        let topics = if broken { Topics::everything() } else { Topics::default() };
        Self { base_and_tip, finding, entries: BTreeMap::new(), topics, fleet: None }
    }

    fn changes_nothing(&self) -> bool {
        matches!(self.finding, Finding::Changes { .. })
            && self.entries.values().all(|entry| entry.cause != Cause::Changed)
    }
}

impl Run<'_> {
    pub(super) async fn look(&self, state: &mut RequestRecord, timers: &mut Timers) -> Result<()> {
        if !state.look || matches!(state.life, Life::Merged { .. } | Life::HandedOver) {
            return Ok(());
        }
        let (cx, now) = (&self.cx, self.cx.now());
        let request = match cx.forge.request(cx.repo(), self.number).await {
            Err(ForgeError::NotFound(_)) if state.view.is_none() && state.failures > 5 => {
                (state.look, state.listener.due) = (false, false);
                return Ok(());
            }
            request => request?,
        };
        state.follow(&request, now);
        match &request.state {
            RequestState::Open => self.look_at_open(state, &request).await?,
            RequestState::Closed => state.end(Life::Closed),
            RequestState::Merged { commit } => {
                state.end(Life::Merged { commit: commit.clone(), at: request.merged_at })
            }
        }
        let awaited = state.awaited.take().filter(|(head, _)| !state.heads.contains(head));
        let awaited =
            awaited.filter(|(_, tries)| *tries < HEAD_PATIENCE && state.life == Life::Open);
        state.awaited = awaited.map(|(head, tries)| (head, tries + 1));
        state.look = state.awaited.is_some() || state.overtaken.is_some();
        timers.at(state.overtaken.map(|since| since + MERGE_PATIENCE));
        timers
            .at(state.awaited.as_ref().map(|(_, tries)| now + Duration::from_millis(500 << tries)));
        Ok(())
    }

    async fn look_at_open(&self, state: &mut RequestRecord, request: &Request) -> Result<()> {
        let (cx, branch) = (&self.cx, &request.base_branch);
        let default = cx.forge.default_branch(cx.repo()).await?;
        let authority = match *branch == default {
            true => None,
            false => Some(branch::charter(cx.platform, cx.repo(), &default).await?),
        };
        let followed = authority.as_ref().is_none_or(|charter| charter.is_followed(branch));
        let tip = if followed { cx.forge.branch_head(cx.repo(), branch).await? } else { None };
        let known = state.commits().map(|[_, tip, _]| tip);
        let invited = state.invited.as_ref() == Some(&request.head);
        let newly_invited = invited && matches!(state.finding, Finding::Uninvited(_));
        // Targets change with no commit.
        let is_in_git = state.fleet.is_empty()
            && state.surveys.is_empty()
            && state.finding != Finding::Surveying;
        let sight = match tip {
            None => Sight::of(Finding::Silent, None),
            // Nothing moved in Git, but something may have been applied.
            Some(_) if known == tip && !newly_invited && authority.is_none() && is_in_git => {
                state.overtaken = None;
                state.entries.values_mut().for_each(Entry::reconsider);
                return Ok(());
            }
            Some(tip) => self.compare(state, request, tip, authority).await?,
        };
        // This may be its own merge, and the branch needs the plans that it showed.
        if known.is_some() && state.changes_something() && sight.changes_nothing() {
            let since = *state.overtaken.get_or_insert(cx.now());
            if cx.now() < since + MERGE_PATIENCE {
                return Ok(());
            }
        }
        let uninvited = request.from_fork && !invited && sight.finding != Finding::Silent;
        let touches = !sight.entries.is_empty()
            || matches!(sight.finding, Finding::Broken(_) | Finding::Surveying);
        let sight = match (&state.finding, uninvited, touches) {
            (_, false, _) => sight,
            (_, true, false) => Sight::of(Finding::Silent, sight.base_and_tip),
            (&Finding::Uninvited(noted), ..) => {
                Sight::of(Finding::Uninvited(noted), sight.base_and_tip)
            }
            _ => Sight::of(Finding::Uninvited(None), sight.base_and_tip),
        };
        state.adopt(sight, self.cx.now());
        Ok(())
    }

    async fn compare(
        &self,
        state: &mut RequestRecord,
        request: &Request,
        tip: Sha,
        authority: Option<Charter>,
    ) -> Result<Sight> {
        let (cx, branch) = (&self.cx, &request.base_branch);
        let (at_tip, merge_base) = futures::join!(
            cx.library.at(cx.repo(), &tip),
            cx.forge.merge_base(cx.repo(), request, &tip),
        );
        let at_tip = at_tip?;
        let in_use = !matches!(at_tip, Reading::NoConfig);
        let broken = |problems: Vec<Problem>, commits| {
            let problems = problems.into_iter().filter(Problem::is_error).take(PROBLEMS_KEPT);
            Ok(Sight::of(Finding::Broken(problems.collect()), commits))
        };
        let problem = |message: String| vec![Location::start_of(CONFIG_FILE, "").error(message)];
        let merge_base = match merge_base {
            Err(ForgeError::Rejected(_)) if !in_use => return Ok(Sight::of(Finding::Silent, None)),
            Err(ForgeError::Rejected(cause)) => {
                return broken(problem(format!("the request cannot be merged: {cause}")), None);
            }
            merge_base => merge_base?,
        };
        let fleet = Fleet::default();
        let merged =
            cx.library.merged(cx.repo(), [&merge_base, &request.head, &tip], &fleet).await?;
        let bare = Readings { at_tip, merged, fleet, warnings: Vec::new() };
        let readings =
            self.chart(state, request, (&merge_base, &tip), authority.as_ref(), bare).await?;
        let commits = Some((merge_base, tip));
        let Some(Readings { at_tip, merged, fleet, warnings: listed }) = readings else {
            return Ok(Sight::of(Finding::Surveying, commits));
        };
        let workspace = match merged {
            Reading::NoConfig if in_use => return broken(vec![branch::config_deleted()], commits),
            Reading::NoConfig => return Ok(Sight::of(Finding::Silent, commits)),
            Reading::Invalid(problems) => return broken(problems, commits),
            Reading::Workspace(workspace) => workspace,
        };
        let base = self.base(branch, at_tip.workspace(), authority).await?;
        // A stranger's Rego is not even parsed here, until a member has asked for its plan.
        if !request.from_fork || state.invited.as_ref() == Some(&request.head) {
            let problems = policies::broken(cx, &workspace, base.workspace.as_deref());
            if !problems.is_empty() {
                return broken(problems, commits);
            }
        }
        let charter = Charter::of(&workspace);
        let targets = charter.targets_of(branch, base.authority.as_ref());
        let mut entries = affected(&workspace, &targets, &base, &state.holds);
        super::waves::assign(&mut entries, &workspace, &base.ledger);
        for (identity, entry) in entries.iter_mut().filter(|(_, entry)| entry.source.is_some()) {
            let disorder = || charter.disorder(entry.instance.target(), &targets);
            if let Some(cause) = cx.forbids(identity).or_else(disorder) {
                entry.state = State::Barred(Stage::Failed(cause));
            }
            // Until the merge, a target stays with the branch that the default branch gives it to.
            let followed = base.charters.first().and_then(|c| c.branch_of(entry.instance.target()));
            if followed.is_some_and(|followed| followed != branch) {
                entry.rules.apply = entry.rules.apply.max(ApplyWhen::OnMerge);
            }
        }
        let instances = || entries.keys().filter_map(|identity| workspace.by_identity(identity));
        let warnings = workspace.warnings.iter().chain(instances().flat_map(|i| &i.warnings));
        let lost = base.charters.last().map(|former| losses(&workspace, former, &entries));
        let warnings: BTreeSet<_> = warnings.chain(&listed).chain(lost.iter().flatten()).collect();
        let warnings = warnings.into_iter().take(PROBLEMS_KEPT).cloned().collect();
        let topics = topics(&workspace, &base, &entries);
        Ok(Sight {
            base_and_tip: commits,
            finding: Finding::Changes {
                charter,
                warnings,
                reviewed: workspace.has_reviews && !request.from_fork,
            },
            entries,
            topics,
            fleet: Some(fleet),
        })
    }

    /// While the branch's head has errors, its last good commit stands in.
    async fn base(
        &self,
        branch: &str,
        workspace: Option<Arc<Workspace>>,
        authority: Option<Charter>,
    ) -> Result<Base> {
        let cx = &self.cx;
        let (ledger, charter) = match &workspace {
            Some(workspace) => {
                let charter = Charter::of(workspace);
                (Ledger::of(workspace, &charter.targets_of(branch, authority.as_ref())), charter)
            }
            None => match branch::basis(cx.platform, cx.repo(), branch).await? {
                Some(basis) => (basis.ledger.load(cx.platform).await?, basis.charter),
                None => Default::default(),
            },
        };
        let charters = authority.iter().cloned().chain([charter]).collect();
        Ok(Base { workspace, ledger, charters, authority })
    }
}

/// The instances that differ from the branch's, those downstream of them, and those held.
fn affected(
    workspace: &Workspace,
    targets: &BTreeSet<String>,
    base: &Base,
    holds: &BTreeSet<Identity>,
) -> BTreeMap<Identity, Entry> {
    let mut entries = BTreeMap::new();
    let mut reached = BTreeSet::new();
    let ours = workspace.instances().iter().filter(|i| targets.contains(i.id.target()));
    for (position, instance) in ours.enumerate() {
        let cause = if base.ledger.differs(instance) || !instance.behind.is_empty() {
            Cause::Changed
        } else if instance.upstreams.iter().any(|upstream| reached.contains(upstream)) {
            Cause::Upstream
        } else if holds.contains(&instance.identity) {
            Cause::TakenBack
        } else {
            continue;
        };
        if cause != Cause::TakenBack {
            reached.insert(&instance.id);
        }
        entries
            .insert(instance.identity.clone(), present(workspace, instance, position, cause, base));
    }
    let gone =
        base.ledger.0.iter().filter(|(identity, _)| workspace.by_identity(identity).is_none());
    for (identity, line) in gone {
        let (former, charters) = (base.charters.last(), Vec::from_iter(&base.charters));
        let rules = Charter::rules_of_removed(workspace, &line.instance, former, &charters);
        let kept = rules.removed == Removed::Keep;
        let entry = Entry {
            instance: line.instance.clone(),
            position: usize::MAX,
            upstreams: Vec::new(),
            cause: Cause::Changed,
            source: None,
            rules,
            new_secrets: Vec::new(),
            asked: None,
            answer: None,
            state: if kept { State::Barred(Stage::Kept) } else { State::Undecided },
            trail: Default::default(),
            turn: Default::default(),
            operation: None,
        };
        entries.insert(identity.clone(), entry);
    }
    entries
}

fn present(
    workspace: &Workspace,
    instance: &Instance,
    position: usize,
    cause: Cause,
    base: &Base,
) -> Entry {
    let former = base.ledger.name_of(&instance.identity);
    let bind = |rules, charter: &Charter| charter.bind(&rules, instance, former);
    let behind: Vec<_> = instance.behind.iter().map(ToString::to_string).collect();
    Entry {
        instance: instance.id.clone(),
        position,
        upstreams: upstreams(workspace, instance),
        cause,
        source: Some(instance.source),
        rules: base.charters.iter().fold(instance.rules.clone(), bind),
        new_secrets: super::secrets::new_in(instance, base.workspace.as_deref()),
        asked: None,
        answer: None,
        state: if behind.is_empty() {
            State::Undecided
        } else {
            State::Barred(Stage::Behind(behind))
        },
        trail: Default::default(),
        turn: Default::default(),
        operation: None,
    }
}

/// What the branch must not change for the plan to stay as it is.
fn topics(workspace: &Workspace, base: &Base, entries: &BTreeMap<Identity, Entry>) -> Topics {
    let mut topics = Topics::default();
    for (identity, entry) in entries {
        topics.add_instance(identity);
        entry.upstreams.iter().for_each(|upstream| topics.add_outputs_of(upstream));
        let inputs = workspace.by_identity(identity).into_iter().flat_map(|i| &i.inputs);
        let at_tip = |input| base.workspace.as_ref().and_then(|tip| tip.fingerprint(input));
        let changed = inputs.filter(|input| workspace.fingerprint(input) != at_tip(input));
        changed.for_each(|input| topics.add_input(input));
    }
    topics
}

impl RequestRecord {
    /// Takes note of a new head or base branch. What was said of the old one no longer stands.
    fn follow(&mut self, request: &Request, now: Timestamp) {
        if request.state == RequestState::Open && self.life == Life::Closed {
            self.life = Life::Open;
            self.forget_plan();
        }
        let same_head = self.view.as_ref().filter(|view| view.head == request.head);
        if same_head.is_some_and(|view| view.branch == request.base_branch) {
            return;
        }
        let head_seen = same_head.map_or(now, |view| view.head_seen);
        if self.view.as_ref().is_some_and(|view| view.branch != request.base_branch) {
            self.give_up(self.holds.clone());
            self.drop_entries();
        }
        let (head, branch) = (request.head.clone(), request.base_branch.clone());
        self.heads.push(head.clone());
        self.heads.drain(..self.heads.len().saturating_sub(HEADS_KEPT));
        let author = request.author.clone();
        self.view = Some(View { head, head_seen, author, branch, base_and_tip: None });
        (self.last_apply, self.waived) = Default::default();
        if request.state == RequestState::Open {
            self.forget_choices();
        }
        if let Finding::Uninvited(noted) = &mut self.finding {
            *noted = None;
        }
        for (identity, entry) in &mut self.entries {
            // The approval was for the old head.
            if entry.is_applying() {
                self.crew.signal(identity, Signal::Supersede);
            }
            if !entry.is_applied() {
                entry.state = State::Undecided;
            }
            entry.answer.take_if(|answer| answer.plan.is_err());
            if let Some(answer) = &mut entry.answer {
                answer.shown = None;
            }
        }
    }

    /// Goes on with the entries of `sight`, keeping the plans and applies that still hold.
    fn adopt(&mut self, sight: Sight, now: Timestamp) {
        let Sight { base_and_tip, finding, mut entries, topics, fleet } = sight;
        self.overtaken = None;
        let mut old = std::mem::take(&mut self.entries);
        let mut ordered: Vec<_> = entries.iter_mut().collect();
        ordered.sort_by_key(|(_, entry)| entry.position);
        let mut touched = BTreeSet::new();
        for (identity, entry) in ordered {
            let before = old.remove(identity);
            let same =
                before.as_ref().is_some_and(|b| (b.source, b.cause) == (entry.source, entry.cause));
            if !same || entry.upstreams.iter().any(|upstream| touched.contains(upstream)) {
                touched.insert(identity.clone());
            }
            let Some(before) = before else { continue };
            let intact = !touched.contains(identity) && entry.state == State::Undecided;
            let stays = matches!(before.state, State::Early(_) | State::Settled(Stage::Cancelled));
            let applying = before.state == State::Early(Early::Applying);
            if (applying && !intact) || entry.is_decided() {
                self.crew.signal(identity, Signal::Supersede);
            }
            if intact && stays {
                (entry.state, entry.trail) = (before.state, before.trail);
            }
            let reusable = |_: &Answer| before.cause == entry.cause;
            (entry.asked, entry.answer) = (before.asked, before.answer.filter(reusable));
            entry.operation = before.operation;
        }
        for identity in old.keys() {
            self.crew.signal(identity, Signal::Supersede);
        }
        // A head with errors says nothing about what the request wants, so its holds last.
        if !matches!(finding, Finding::Broken(_) | Finding::Uninvited(_) | Finding::Surveying) {
            let unwanted = self
                .holds
                .iter()
                .filter(|held| entries.get(held).is_none_or(|e| e.source.is_none()));
            self.give_up(unwanted.cloned().collect::<Vec<_>>());
        }
        if !touched.is_empty() || self.commits().is_none() {
            self.board.restart(now);
        }
        let branch = self.view.as_ref().map(|view| view.branch.clone()).unwrap_or_default();
        // The console finds holds through the watches.
        let idle = topics.is_empty() && self.holds.is_empty();
        self.set_watch(if idle { Watch::default() } else { Watch { branch, topics } });
        if let Some(view) = &mut self.view {
            view.base_and_tip = base_and_tip;
        }
        (self.finding, self.entries) = (finding, entries);
        if let Some(fleet) = fleet {
            self.fleet = fleet;
        }
    }

    /// Stops all that has not begun. What is deploying runs to its end, under its lock.
    fn end(&mut self, life: Life) {
        let planned_head = self.commits().is_some();
        for (identity, entry) in &mut self.entries {
            self.crew.signal(identity, Signal::Supersede);
            if !planned_head || !entry.is_decided() {
                entry.state = State::Settled(Stage::Cancelled);
            } else if entry.is_applying() {
                entry.state = State::Early(Early::Ended(Stage::Cancelled));
            }
        }
        if life == Life::Closed {
            self.give_up(self.holds.clone());
        }
        self.set_watch(Watch::default());
        (self.life, self.last_apply, self.overtaken) = (life, None, None);
    }

    fn set_watch(&mut self, watch: Watch) {
        if self.watch != watch {
            (self.watch, self.watch_stale) = (watch, true);
        }
    }
}
