//! Reads a request from the forge, and compares it with its branch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::report::Stage;
use stackhook_domain::rules::ApplyWhen;
use stackhook_domain::workspace::{CONFIG_FILE, Workspace};

use super::affected::{Base, affected, topics};
use super::entry::{Cause, Entry, State};
use super::fleet::{Readings, losses};
use super::{Finding, Life, RequestRecord, Run};
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Timers;
use crate::dispatch::ledger::Ledger;
use crate::dispatch::library::Reading;
use crate::dispatch::watch::Topics;
use crate::dispatch::{branch, policies};
use crate::error::Result;
use crate::ports::forge::{ForgeError, Request, RequestState};

/// How often the forge is asked again for a head that a hook named.
const HEAD_PATIENCE: u32 = 5;
/// How long a forge may take to call a request merged, once the merge is on the branch.
const MERGE_PATIENCE: Duration = Duration::from_secs(10);
const PROBLEMS_KEPT: usize = 100;

/// What a look found.
pub(super) struct Sight {
    pub(super) base_and_tip: Option<(Sha, Sha)>,
    pub(super) finding: Finding,
    pub(super) entries: BTreeMap<Identity, Entry>,
    pub(super) topics: Topics,
    /// `None` if it has no entries that rest on one.
    pub(super) fleet: Option<Fleet>,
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
