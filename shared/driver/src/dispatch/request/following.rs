//! How a request's record follows what a look found.

use std::collections::BTreeSet;

use stackhook_domain::report::Stage;
use stackhook_domain::time::Timestamp;

use super::entry::{Answer, Early, State};
use super::look::Sight;
use super::{Finding, Life, RequestRecord, View};
use crate::dispatch::watch::Watch;
use crate::operation::Signal;
use crate::ports::forge::{Request, RequestState};

const HEADS_KEPT: usize = 20;

impl RequestRecord {
    /// Takes note of a new head or base branch. What was said of the old one no longer stands.
    pub(super) fn follow(&mut self, request: &Request, now: Timestamp) {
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
    pub(super) fn adopt(&mut self, sight: Sight, now: Timestamp) {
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
    pub(super) fn end(&mut self, life: Life) {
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
