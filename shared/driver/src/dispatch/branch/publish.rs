//! What a branch shows: the comments of merged requests, its issue, and its statuses.

use std::time::Duration;

use stackhook_domain::digest::Digest;
use stackhook_domain::fleet::Choices;
use stackhook_domain::ids::{Identity, Thread};
use stackhook_domain::report::text::one_line;
use stackhook_domain::report::{self, Report, Row, Stage, Standing, Subject, Summary};

use super::entry::Entry;
use super::merges::{Audience, with_planned};
use super::{Branch, Run, recheck};
use crate::dispatch::board::{Place, Posting};
use crate::dispatch::context::Timers;
use crate::dispatch::statuses::{Address, Verdict};
use crate::dispatch::watch::{self, Topics};
use crate::error::Result;
use crate::names;
use crate::ports::forge::State as Check;
use crate::record::Stowed;

/// How long a merge gets to claim its instances, before an issue is opened for them.
const ISSUE_PATIENCE: Duration = Duration::from_secs(2);

impl Run<'_> {
    /// Decides what the statuses say. Returns whether anything is about to be done outside that
    /// the record must not forget.
    pub(super) fn prepare_reports(&self, state: &mut Branch) -> bool {
        self.report_errands(state);
        state.report_shipments();
        let pins_moved = std::mem::take(&mut state.pins_moved);
        state.record_results();
        if let Some(head) = &state.uncharted {
            state.statuses.open(head);
            state.statuses.set(head, &Verdict::new(Check::Pending, "Looking at the targets"));
        } else if let Some(head) = state.head.clone() {
            let unlisted = state.discovery_failures(true).into_iter().next();
            let verdict = match state.expected {
                _ if !state.broken.is_empty() => Some(Verdict::broken(&state.broken)),
                // The request's comment is to show the result before the status does.
                Some(_) => None,
                None if unlisted.is_some() && state.entries.values().all(Entry::is_live) => {
                    unlisted.map(|cause| Verdict::new(Check::Failure, one_line(&cause)))
                }
                // What the status sums up has been forgotten since.
                None if state.entries.values().all(Entry::is_live)
                    && state.statuses.has_succeeded(&head)
                    && !pins_moved =>
                {
                    None
                }
                None => Some(Summary::of(&state.rows(|_| true), &self.cx.voice()).into()),
            };
            verdict.inspect(|verdict| state.statuses.set(&head, verdict));
        }
        let opens_issue = !state.issue_open && state.needs_issue();
        state.issue_open |= opens_issue;
        opens_issue
            || state.crew.has_news()
            || state.surveys.has_orders()
            || !state.replies.is_empty()
            || !state.neighbours.is_empty()
            || !state.retired.is_empty()
            || state.statuses.has_new_pending()
    }

    pub(super) async fn publish(&self, state: &mut Branch, timers: &mut Timers) -> Result<()> {
        let cx = &self.cx;
        state.replies.post(cx).await?;
        // A status that has ended says that the comments are final, so those go first.
        for number in state.audiences.keys().copied().collect::<Vec<_>>() {
            self.write_comment(state, number, timers).await?;
        }
        self.tell_stalled_merges(state).await?;
        self.write_issue(state, timers).await?;
        let name = &cx.name().apply_status();
        state.statuses.post(cx, Address { name, request: None, branch: &self.name }).await
    }

    /// Merges are not received while the head has errors, so their comments show those meanwhile.
    async fn tell_stalled_merges(&self, state: &mut Branch) -> Result<()> {
        let Some(head) = state.head.as_ref().filter(|_| !state.broken.is_empty()) else {
            return Ok(());
        };
        let (cx, text) = (&self.cx, report::broken(head, &state.broken, self.cx.name()));
        for arrival in &mut state.arrivals {
            let mut merged = arrival.load(cx.platform).await?;
            if merged.commented {
                merged.board.write(cx, Place::Comment { request: merged.number }, &text).await?;
                *arrival =
                    Stowed::new(cx.platform, &merged, |d| names::notice(cx.repo(), d)).await?;
            }
        }
        Ok(())
    }

    async fn write_comment(
        &self,
        state: &mut Branch,
        number: u64,
        timers: &mut Timers,
    ) -> Result<()> {
        let Some(rows) = state.audiences.get(&number).map(|audience| state.rows_for(audience))
        else {
            return Ok(());
        };
        let choices = &state.choices(&rows);
        let Some(audience) = state.audiences.get_mut(&number) else { return Ok(()) };
        let (cx, place, merged) =
            (&self.cx, Place::Comment { request: number }, &mut audience.merged);
        let marker = cx.name().marker();
        let report = Report {
            review: None,
            marker: &marker,
            subject: Subject::Apply,
            commit: &merged.commit,
            branch: &self.name,
            rows: &rows,
            warnings: &[],
            choices,
            voice: cx.voice(),
        };
        let moving =
            Summary::of(&rows, &cx.voice()).standing == Standing::Moving && !state.crew.is_idle();
        merged.commented |= !rows.is_empty();
        let silent =
            rows.is_empty() && !(merged.commented && merged.board.exists(cx, place).await?);
        let posted = match silent {
            true => Posting::Visible(cx.now()),
            false => merged.board.report(cx, place, &report, moving, timers).await?,
        };
        if posted == Posting::Postponed {
            return Ok(());
        }
        let shown: Vec<_> = audience.open.keys().cloned().collect();
        if shown.is_empty() {
            state.audiences.remove(&number);
        }
        state.mark_displayed(&shown, Thread::Request(number), posted);
        Ok(())
    }

    async fn write_issue(&self, state: &mut Branch, timers: &mut Timers) -> Result<()> {
        let (cx, needed) = (&self.cx, state.needs_issue());
        let Some(head) = state.head.clone().filter(|_| state.issue_open) else { return Ok(()) };
        let orphans: Vec<_> =
            state.entries.keys().filter(|id| !state.has_audience(id)).cloned().collect();
        let rows = state.rows(|identity| !state.has_audience(identity));
        let moving = rows.iter().any(|row| row.stage.is_moving());
        let open =
            needed || moving || rows.iter().any(|row| matches!(row.stage, Stage::Waiting(_)));
        let marker = cx.name().marker_of(&format!("branch {}", Digest::of(&self.name)));
        let title = format!(
            "{}: the deployment of {} needs attention",
            cx.name(),
            self.name.replace('@', " ")
        );
        let place = Place::Issue { marker: &marker, title: &title, open };
        if needed && state.issue.id.is_none() && cx.now() < state.moved + ISSUE_PATIENCE {
            timers.at(state.moved + ISSUE_PATIENCE);
            return Ok(());
        }
        if !needed && !state.issue.exists(cx, place).await? {
            state.issue_open = false;
            return Ok(());
        }
        state.listener.start(cx.now());
        let choices = &state.choices(&rows);
        let report = Report {
            review: None,
            marker: &marker,
            subject: Subject::Apply,
            commit: &head,
            branch: &self.name,
            rows: &rows,
            warnings: &[],
            choices,
            voice: cx.voice(),
        };
        let posted = if rows.is_empty() {
            let text =
                format!("{marker}\nWhat this issue showed is over, or is on a request now.\n");
            state.issue.write(cx, place, &text).await?
        } else {
            state.issue.report(cx, place, &report, moving, timers).await?
        };
        if posted != Posting::Postponed {
            if let Some(issue) = state.issue.id {
                state.mark_displayed(&orphans, Thread::Issue(issue), posted);
            }
            state.issue_open = open;
        }
        Ok(())
    }

    /// Tells others what concerns them, and forgets what is over.
    pub(super) async fn tidy(&self, state: &mut Branch) -> Result<()> {
        let cx = &self.cx;
        while let Some((name, identities)) = state.neighbours.first_key_value() {
            recheck(cx, name, identities).await?;
            state.neighbours.pop_first();
        }
        let resting = state.crew.is_idle() && state.expected.is_none();
        let mut news = state.pushed.clone();
        if resting {
            news.extend(state.applied.clone());
        }
        if !news.is_empty() {
            watch::refresh(cx, &self.name, &news).await?;
            state.pushed = Topics::default();
        }
        while let Some(name) = state.retired.last() {
            cx.platform.objects.delete(name).await?;
            state.retired.pop();
        }
        if resting {
            state.applied = Topics::default();
        }
        if resting && !state.issue_open && state.entries.values().all(Entry::is_live) {
            state.forget_live();
        }
        if let Some(basis) = state.basis.as_ref().filter(|_| !news.is_empty() && resting)
            && let Some(workspace) = self.workspace_of(basis).await?
        {
            cx.library.repack(cx.repo(), &basis.commit, &workspace).await?;
        }
        Ok(())
    }
}

impl Branch {
    pub(super) fn has_audience(&self, identity: &Identity) -> bool {
        self.audiences.values().any(|audience| audience.open.contains_key(identity))
    }

    /// The choices for the stacks in `rows`.
    fn choices(&self, rows: &[Row]) -> Choices {
        let choice = |row: &Row| {
            let (stack, choice) =
                self.basis.as_ref()?.fleet.choices.get_key_value(row.instance.stack())?;
            Some((stack.clone(), choice.clone()))
        };
        rows.iter().filter_map(choice).collect()
    }

    /// Whether something needs a person, or waits for long, and no request shows it.
    fn needs_issue(&self) -> bool {
        self.expected.is_none()
            && self.entries.iter().any(|(identity, entry)| {
                (entry.is_stuck() || entry.stage(identity, &self.crew).is_parked())
                    && !self.has_audience(identity)
            })
    }

    /// The rows of the entries that are `wanted`, except those that needed nothing.
    fn rows(&self, wanted: impl Fn(&Identity) -> bool) -> Vec<Row> {
        let entries = self.ordered().into_iter().filter(|(identity, _)| wanted(identity));
        let rows = entries.map(|(identity, entry)| self.row(identity, entry));
        rows.filter(|row| row.stage != Stage::UpToDate).collect()
    }

    fn rows_for(&self, audience: &Audience) -> Vec<Row> {
        let open = self.ordered().into_iter().filter_map(|(identity, entry)| {
            with_planned(self.row(identity, entry), audience.open.get(identity)?.as_ref())
        });
        audience.results.iter().cloned().chain(open).collect()
    }

    fn mark_displayed(&mut self, identities: &[Identity], thread: Thread, posted: Posting) {
        for identity in identities {
            if let Some(entry) = self.entries.get_mut(identity).filter(|entry| entry.plan.is_some())
                && entry.displayed.iter().all(|(shown_in, _)| *shown_in != thread)
            {
                entry.displayed.extend(posted.visible_since().map(|time| (thread, time)));
            }
        }
    }
}
