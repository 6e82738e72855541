//! Reads a branch's head from the forge, and starts a generation when it has moved.

use std::sync::Arc;
use std::time::Duration;

use stackhook_domain::digest::Digest;
use stackhook_domain::fleet::Fleet;
use stackhook_domain::ids::Sha;
use stackhook_domain::problem::Problem;
use stackhook_domain::workspace::Workspace;

use super::candidates::Move;
use super::{Announced, Basis, Branch, Landed, Run, charter, config_deleted};
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Timers;
use crate::dispatch::fleet::Charted;
use crate::dispatch::ledger::Ledger;
use crate::dispatch::library::Reading;
use crate::dispatch::policies;
use crate::dispatch::repo::{self, Repository};
use crate::dispatch::watch::Topics;
use crate::error::{Error, Result};
use crate::names::{self, RunId};
use crate::ports::forge::ForgeError;
use crate::record::{Stowed, encode, notify};

/// How often the forge is asked again for a commit that was announced.
const COMMIT_PATIENCE: u32 = 3;
/// How long applies wait to hear what the request behind the head showed.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(20);
const COMMITS_KEPT: usize = 100;
const PROBLEMS_KEPT: usize = 100;

impl Run<'_> {
    pub(super) async fn look(&self, state: &mut Branch, timers: &mut Timers) -> Result<()> {
        if !state.look {
            return Ok(());
        }
        let cx = &self.cx;
        let default = cx.forge.default_branch(cx.repo()).await?;
        let authority = match self.name == default {
            true => None,
            false => Some(charter(cx.platform, cx.repo(), &default).await?),
        };
        let followed = authority.as_ref().is_none_or(|charter| charter.is_followed(&self.name));
        let head = match followed || state.basis.is_some() {
            true => cx.forge.branch_head(cx.repo(), &self.name).await?,
            false => None,
        };
        let Some(head) = head else {
            state.announced.clear();
            state.end_survey();
            state.look = false;
            return Ok(());
        };
        let granted = authority.as_ref().map(|charter| encode("a charter", charter)).transpose()?;
        let granted = granted.map(Digest::of);
        let has_moved = state.head.as_ref() != Some(&head) || state.authority != granted;
        if has_moved || state.surveyed || state.uncharted.is_some() {
            if !self.move_to(state, &head, authority, has_moved).await? {
                state.await_survey(&head);
                return Ok(());
            }
            state.authority = granted;
        }
        state.end_survey();
        self.place_announced(state, &head).await?;
        state.look = !state.announced.is_empty() || state.surveyed;
        timers.at(state.look.then(|| cx.now() + Duration::from_secs(1)));
        Ok(())
    }

    /// It reads first and changes the state last, so that a failure changes nothing.
    /// False if it has to wait for surveys.
    async fn move_to(
        &self,
        state: &mut Branch,
        head: &Sha,
        authority: Option<Charter>,
        has_moved: bool,
    ) -> Result<bool> {
        let cx = &self.cx;
        let is_new = state.head.as_ref() != Some(head);
        let merged = async {
            if is_new {
                cx.forge.merged_request(cx.repo(), &self.name, head).await
            } else {
                Ok(None)
            }
        };
        let fleet = state.basis.as_ref().map(|basis| basis.fleet.clone()).unwrap_or_default();
        let is_commit = state.basis.as_ref().is_none_or(|basis| basis.commit != *head);
        let (reading, merged) =
            futures::join!(cx.library.merged(cx.repo(), [head; 3], &fleet), merged);
        let (reading, merged) = (reading?, merged?.filter(|number| !state.merged.contains(number)));
        let charted =
            self.chart(state, head, authority.as_ref(), Charted { reading, fleet }, merged);
        let Some(Charted { reading, fleet }) = charted.await? else { return Ok(false) };
        let (mut rebased, mut is_behind) = (false, false);
        let broken = match reading {
            Reading::NoConfig if state.basis.is_some() => vec![config_deleted()],
            Reading::NoConfig => Vec::new(),
            Reading::Invalid(problems) => {
                problems.into_iter().filter(Problem::is_error).take(PROBLEMS_KEPT).collect()
            }
            Reading::Workspace(workspace) => {
                is_behind = is_commit && state.is_behind(&fleet);
                rebased = has_moved
                    || is_commit
                    || state.basis.as_ref().is_none_or(|basis| basis.fleet != fleet);
                if rebased {
                    self.rebase(state, head, (&workspace, fleet), authority.as_ref(), is_new)
                        .await?;
                }
                Vec::new()
            }
        };
        state.surveyed = is_behind;
        if !has_moved && !rebased && state.broken == broken {
            return Ok(true);
        }
        if state.broken != broken {
            state.pushed = Topics::everything();
        }
        let now = cx.now();
        state.generation += 1;
        (state.head, state.broken, state.moved) = (Some(head.clone()), broken, now);
        if is_new {
            state.expected = merged.map(|number| (number, now + HANDOVER_PATIENCE));
            state.land(head, None);
        }
        Ok(true)
    }

    /// Makes `workspace` the basis, and what differs from the last one due.
    async fn rebase(
        &self,
        state: &mut Branch,
        head: &Sha,
        (workspace, fleet): (&Workspace, Fleet),
        authority: Option<&Charter>,
        is_new: bool,
    ) -> Result<()> {
        let cx = &self.cx;
        let charter = Charter::of(workspace);
        let targets = charter.targets_of(&self.name, authority);
        let ledger = Ledger::of(workspace, &targets);
        let before = match &state.basis {
            Some(basis) => basis.ledger.load(cx.platform).await?,
            None => {
                let key = RunId::Repo(cx.repo().clone()).key();
                notify::<Repository>(cx.platform, &key, repo::Notice::Register).await?;
                Ledger::default()
            }
        };
        let old_charter = state.basis.as_ref().map(|basis| basis.charter.clone());
        let charters: Vec<_> = old_charter.iter().chain(authority).collect();
        let needs_approvals =
            charters.iter().copied().chain([&charter]).any(Charter::asks_for_approvals);
        let old = state.basis.as_ref();
        let is_commit = is_new || old.is_none_or(|old| old.commit != *head);
        let was_relisted = old.is_some_and(|old| fleet.was_relisted_since(&old.fleet));
        let previous =
            old.and_then(
                |old| if is_commit { Some(old.commit.clone()) } else { old.previous.clone() },
            );
        let old_workspace = match old.filter(|_| needs_approvals) {
            Some(old) => self.workspace_of(old).await?,
            None => None,
        };
        if authority.is_none() {
            policies::publish(cx, head, workspace).await?;
        }
        let (key, unique) = (cx.run.key(), cx.platform.clock.random());
        let stowed =
            Stowed::new(cx.platform, &ledger, |_| names::spill(&key, format!("ledger-{unique}")))
                .await?;

        if authority.is_none() && old_charter.as_ref() != Some(&charter) {
            let others = old_charter.iter().flat_map(Charter::branches).chain(charter.branches());
            for other in others.filter(|other| *other != self.name) {
                state.neighbours.entry(other.to_owned()).or_default();
            }
        }
        state.forget_live();
        let old_workspace = old_workspace.as_deref();
        let (commit, now, generation) = (head.clone(), cx.now(), state.generation + 1);
        let first = state.basis.as_ref().map_or(0, |basis| basis.generation + 1);
        let basis = Basis { commit, generation, previous, ledger: stowed, charter, targets, fleet };
        let retired = state.basis.replace(basis);
        state
            .retired
            .extend(retired.as_ref().and_then(|basis| basis.ledger.object()).map(str::to_owned));
        let change = Move {
            workspace,
            old_workspace,
            before: &before,
            after: &ledger,
            charters: &charters,
            head,
            generations: first..=generation,
            is_commit,
            was_relisted,
            now,
        };
        if !state.take_in(&change) && is_new {
            state.retry_failures();
        }
        Ok(())
    }

    pub(super) async fn workspace_of(&self, basis: &Basis) -> Result<Option<Arc<Workspace>>> {
        self.workspace_if_readable(&basis.commit, &basis.fleet).await
    }

    /// A commit that a force push has dropped may be gone from the forge.
    pub(super) async fn workspace_if_readable(
        &self,
        commit: &Sha,
        fleet: &Fleet,
    ) -> Result<Option<Arc<Workspace>>> {
        match self.cx.library.merged(self.cx.repo(), [commit; 3], fleet).await {
            Err(Error::Forge(ForgeError::NotFound(_) | ForgeError::Rejected(_))) => Ok(None),
            reading => Ok(reading?.workspace()),
        }
    }

    /// Gives a status to the announced commits that the head has superseded unseen.
    async fn place_announced(&self, state: &mut Branch, head: &Sha) -> Result<()> {
        let mut missed = Vec::new();
        for Announced { commit, pusher, misses } in state.announced.clone() {
            if let Some(landed) =
                state.recent.iter_mut().rev().find(|landed| landed.commit == commit)
            {
                // A hook's test names whoever asked for it, who must not replace the real pusher.
                landed.pusher = landed.pusher.take().or(pusher);
            } else if self.contains(head, &commit).await? {
                state.land(&commit, pusher);
            } else if misses < COMMIT_PATIENCE {
                missed.push(Announced { commit, pusher, misses: misses + 1 });
            }
        }
        state.announced = missed;
        Ok(())
    }

    pub(super) async fn contains(&self, head: &Sha, commit: &Sha) -> Result<bool> {
        match self.cx.forge.contains(self.cx.repo(), head, commit).await {
            Err(ForgeError::NotFound(_) | ForgeError::Rejected(_)) => Ok(false),
            contains => Ok(contains?),
        }
    }
}

impl Branch {
    /// Their answers have it look again.
    fn await_survey(&mut self, head: &Sha) {
        if self.head.as_ref() == Some(head) {
            self.end_survey();
        } else {
            self.uncharted = Some(head.clone());
        }
        self.look = false;
    }

    /// The head that was waited for may be gone again, and its status then ends with this one's.
    fn end_survey(&mut self) {
        if let Some(head) = self.uncharted.take().and(self.head.as_ref()) {
            self.statuses.open(head);
        }
    }

    /// Notes that `commit` has come onto the branch, and gives it a status.
    pub(super) fn land(&mut self, commit: &Sha, pusher: Option<String>) {
        self.recent.push_back(Landed {
            commit: commit.clone(),
            generation: self.generation,
            pusher,
        });
        // Those who pushed a change that still waits must not be forgotten.
        let waiting = self.entries.values().filter_map(|entry| entry.change.generations.first());
        let needed =
            waiting.chain(self.basis.as_ref().map(|basis| &basis.generation)).min().copied();
        let spare =
            self.recent.iter().take_while(|old| needed.is_none_or(|g| old.generation < g)).count();
        self.recent.drain(..spare.min(self.recent.len().saturating_sub(COMMITS_KEPT)));
        if self.basis.is_some() || !self.broken.is_empty() {
            self.statuses.open(commit);
        }
    }
}
