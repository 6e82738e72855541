//! What a request shows: its comment, its statuses, and the answers to its commands.

use stackhook_domain::digest::Digest;
use stackhook_domain::report::{self, Report, Row, Stage, Subject, Summary};

use super::entry::{Entry, State};
use super::{Finding, Life, RequestRecord, Run};
use crate::dispatch::board::{Place, Posting};
use crate::dispatch::context::Timers;
use crate::dispatch::statuses::{Address, Verdict};
use crate::dispatch::watch::Watch;
use crate::error::Result;
use crate::names;
use crate::ports::forge::State as Check;
use crate::record::update;

impl Run<'_> {
    /// Decides what the statuses say. Returns whether anything is about to be done outside that
    /// the record must not forget.
    pub(super) fn prepare_reports(&self, state: &mut RequestRecord) -> bool {
        let speaks = match state.finding {
            Finding::Silent | Finding::Surveying => false,
            Finding::Changes { .. } => {
                !state.entries.is_empty() || !state.reviewing.shown.is_empty()
            }
            Finding::Broken(_) | Finding::Uninvited(_) => true,
        };
        let first_words = speaks && state.life == Life::Open && !state.commented;
        state.commented |= first_words;
        match state.life {
            Life::Open => self.set_statuses(state),
            Life::Closed => state.end_statuses("Closed"),
            Life::Merged { .. } | Life::HandedOver => {}
        }
        first_words
            || state.crew.has_news()
            || state.surveys.has_orders()
            || !state.replies.is_empty()
            || !state.releases.is_empty()
            || state.plan_status.has_new_pending()
            || state.apply_status.has_new_pending()
    }

    fn set_statuses(&self, state: &mut RequestRecord) {
        let Some(head) = state.view.as_ref().map(|view| view.head.clone()) else { return };
        let (mut planned, mut applied) = (Vec::new(), Vec::new());
        for (identity, row) in state.rows() {
            let entry = state.entries.get(&identity);
            if let Some(entry) = entry.filter(|entry| matches!(entry.state, State::Early(_))) {
                planned.push(Row {
                    stage: Stage::Planned,
                    plan: entry.plan().cloned(),
                    ..row.clone()
                });
                applied.push(row);
            } else {
                planned.push(row);
            }
        }
        let voice = &self.cx.voice();
        let verdict = match &state.finding {
            Finding::Silent | Finding::Uninvited(_) => None,
            Finding::Surveying => Some(Verdict::new(Check::Pending, "Looking at the targets")),
            Finding::Broken(problems) => Some(Verdict::broken(problems)),
            Finding::Changes { .. } => Some(Summary::of(&planned, voice).into()),
        };
        match verdict {
            Some(verdict) => {
                state.plan_status.open(&head);
                state.plan_status.set(&head, &verdict);
            }
            None => state.plan_status.end(&Verdict::new(Check::Failure, "It is no longer planned")),
        }
        // A later head that changes nothing more is as applied as the one before it.
        if state.is_all_applied() {
            state.unfinished.clear();
            state.apply_status.open(&head);
        }
        let cut_short = Verdict::new(Check::Failure, "The apply did not run to its end");
        state.forget_finished();
        if state.apply_status.has(&head) && !applied.is_empty() {
            let verdict = Verdict::from(Summary::of(&applied, voice));
            // An apply that the branch has overtaken has no row of this kind any more.
            let partial = verdict.state == Check::Success && !state.unfinished.is_empty();
            state.apply_status.set(&head, if partial { &cut_short } else { &verdict });
        } else {
            state.apply_status.end(&cut_short);
            state.unfinished.clear();
        }
    }

    pub(super) async fn publish(
        &self,
        state: &mut RequestRecord,
        timers: &mut Timers,
    ) -> Result<()> {
        let cx = &self.cx;
        if state.watch_stale {
            let key = names::watch(cx.repo(), self.number);
            update(cx.platform, &key, |watch: &mut Watch| watch.clone_from(&state.watch)).await?;
            state.watch_stale = false;
        }
        state.replies.post(cx).await?;
        // A status that has ended says that the comment is final, so the comment goes first.
        if state.commented && matches!(state.life, Life::Open | Life::Closed) {
            self.write_comment(state, timers).await?;
        }
        let Some(view) = &state.view else { return Ok(()) };
        let (plan, apply) = (cx.name().plan_status(), cx.name().apply_status());
        let address = Address { name: &plan, request: Some(self.number), branch: &view.branch };
        state.plan_status.post(cx, address).await?;
        state.apply_status.post(cx, Address { name: &apply, ..address }).await?;
        if state.life == Life::Closed && state.crew.is_idle() {
            (state.entries, state.commented) = (Default::default(), false);
        }
        Ok(())
    }

    async fn write_comment(&self, state: &mut RequestRecord, timers: &mut Timers) -> Result<()> {
        let (cx, place) = (&self.cx, Place::Comment { request: self.number });
        let Some(view) = state.view.clone() else { return Ok(()) };
        let rows: Vec<_> = state.rows().into_iter().map(|(_, row)| row).collect();
        let closed = state.life == Life::Closed;
        let warnings = match &mut state.finding {
            Finding::Broken(_) | Finding::Uninvited(_) if closed => return Ok(()),
            Finding::Broken(problems) => {
                return state
                    .board
                    .write(cx, place, &report::broken(&view.head, problems, cx.name()))
                    .await
                    .map(|_| ());
            }
            Finding::Uninvited(noted) => {
                let posted =
                    state.board.write(cx, place, &report::fork_note(&view.head, cx.name())).await?;
                *noted = noted.or(posted.visible_since());
                return Ok(());
            }
            Finding::Changes { warnings, .. } => warnings.as_slice(),
            Finding::Silent => &[],
            Finding::Surveying if closed => &[],
            Finding::Surveying => return Ok(()),
        };
        let review = Some(&state.reviewing.shown).filter(|review| !closed && !review.is_empty());
        if (closed || (rows.is_empty() && review.is_none()))
            && !state.board.exists(cx, place).await?
        {
            return Ok(());
        }
        let marker = cx.name().marker();
        let report = Report {
            marker: &marker,
            subject: if closed { Subject::Closed } else { Subject::Plan },
            commit: &view.head,
            branch: &view.branch,
            rows: &rows,
            warnings,
            choices: &state.fleet.choices,
            review,
            voice: cx.voice(),
        };
        // A copy's progress may be put off like any other, but not together with a plan's result.
        let rest = review.map(|_| Digest::of(format!("{}{rows:?}", view.head)));
        let moving = rows.iter().any(|row| row.stage.is_moving())
            || (review.is_some_and(|review| review.is_moving()) && rest == state.reviewing.beside);
        let posting = state.board.report(cx, place, &report, moving, timers).await?;
        if posting == Posting::Postponed {
            return Ok(());
        }
        state.reviewing.beside = rest;
        for entry in state.entries.values_mut().filter(|entry| entry.plan().is_some()) {
            if let Some(answer) = &mut entry.answer {
                answer.shown = answer.shown.or(posting.visible_since());
            }
        }
        state.give_up_taken_back();
        timers.at((!state.releases.is_empty()).then(|| cx.now()));
        Ok(())
    }
}

impl RequestRecord {
    fn forget_finished(&mut self) {
        self.unfinished.retain(|it| !self.entries.get(it).is_some_and(Entry::is_applied));
    }

    /// Ends the statuses that are still pending when the request has `ended`.
    pub(super) fn end_statuses(&mut self, ended: &str) {
        self.forget_finished();
        let all_applied = self.unfinished.is_empty();
        let plan = if self.life == Life::Closed { Check::Failure } else { Check::Success };
        self.plan_status.end(&Verdict::new(plan, format!("{ended} before the plan was reported")));
        self.apply_status.end(&match all_applied && !self.entries.is_empty() {
            true => Verdict::new(Check::Success, "Applied"),
            false => Verdict::new(Check::Failure, format!("{ended} before the apply had ended")),
        });
    }
}
