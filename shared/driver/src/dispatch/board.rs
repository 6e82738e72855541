//! A comment or an issue that is edited in place.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Thread;
use stackhook_domain::report::Report;
use stackhook_domain::time::Timestamp;

use super::context::{Context, Timers};
use crate::error::Result;
use crate::names;
use crate::ports::forge::{self, ForgeError, Posted};
use crate::record::update;

/// A run that ends sooner than this gets no comment before its result.
const FIRST_PROGRESS: Duration = Duration::from_secs(3);
const RAREST_PROGRESS: Duration = Duration::from_secs(5 * 60);

/// All runs together show progress 120 times an hour, after a burst of 60. That leaves three
/// quarters of GitHub's 500 writes to results, which are never held back.
const PROGRESS_COST: Duration = Duration::from_secs(30);
const PROGRESS_BURST: u32 = 60;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Board {
    /// The comment's id, or the issue's number.
    pub id: Option<u64>,
    /// The text that it is known to have.
    text: Option<Digest>,
    /// When it got that text, by the forge's clock. `None` if the forge would not take it.
    posted: Option<Timestamp>,
    next_progress: Timestamp,
    progress_edits: u32,
}

/// Where a board is.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    Comment { request: u64 },
    Issue { marker: &'a str, title: &'a str, open: bool },
}

/// What became of a report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Posting {
    /// It is only progress, and is left to a later pass.
    Postponed,
    /// The forge will never take it, so nobody is shown it.
    Rejected,
    /// People can read it since this time, by the forge's clock.
    Visible(Timestamp),
}

impl Posting {
    pub(super) fn visible_since(self) -> Option<Timestamp> {
        if let Self::Visible(time) = self { Some(time) } else { None }
    }
}

/// When the budget for progress edits will be whole again.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ProgressBudget(Timestamp);

impl Board {
    /// New work begins, whose progress is shown soon again.
    pub(super) fn restart(&mut self, now: Timestamp) {
        (self.next_progress, self.progress_edits) = (now + FIRST_PROGRESS, 0);
    }

    /// Makes the next write happen even if the text is the same.
    pub(super) fn invalidate(&mut self) {
        self.text = None;
    }

    /// Shows a report. While its run is `moving`, edits back off and may be left out.
    pub(super) async fn report(
        &mut self,
        cx: &Context<'_>,
        place: Place<'_>,
        report: &Report<'_>,
        moving: bool,
        timers: &mut Timers,
    ) -> Result<Posting> {
        if moving && cx.now() < self.next_progress {
            timers.at(self.next_progress);
            return Ok(Posting::Postponed);
        }
        let subject = match place {
            Place::Comment { request } => format!("request-{request}"),
            Place::Issue { .. } => format!("commit-{}", report.commit),
        };
        let name = names::report(cx.repo(), &subject);
        let footer = cx.footer();
        let limit = cx.forge.dialect().comment_limit.saturating_sub(footer.len());
        let (text, shortened) = report.fitted(limit, &cx.platform.objects.address(&name));
        let text = text + &footer;
        if self.text == Some(Digest::of(&text)) {
            return Ok(self.posting());
        }
        if moving {
            let pause = FIRST_PROGRESS.saturating_mul(1 << self.progress_edits.min(16));
            self.next_progress = cx.now() + pause.min(RAREST_PROGRESS);
            self.progress_edits += 1;
            if !take_from_budget(cx).await? {
                timers.at(self.next_progress);
                return Ok(Posting::Postponed);
            }
        }
        if shortened {
            cx.platform.objects.put(&name, report.full().into_bytes().into()).await?;
        }
        self.write(cx, place, &text).await
    }

    /// Gives the board `text`.
    pub(super) async fn write(
        &mut self,
        cx: &Context<'_>,
        place: Place<'_>,
        text: &str,
    ) -> Result<Posting> {
        let digest = Some(Digest::of(text));
        if self.text != digest {
            self.text = None;
            self.posted = match self.edit_or_create(cx, place, text).await {
                Ok(Posted { id, at }) => {
                    self.id = Some(id);
                    Some(at)
                }
                // Such as a locked conversation, or issues turned off. The status still tells.
                Err(ForgeError::Rejected(cause)) => {
                    tracing::warn!(cause, "the forge does not take the report");
                    None
                }
                Err(error) => return Err(error.into()),
            };
            self.text = digest;
        }
        Ok(self.posting())
    }

    fn posting(&self) -> Posting {
        self.posted.map_or(Posting::Rejected, Posting::Visible)
    }

    async fn edit_or_create(
        &self,
        cx: &Context<'_>,
        place: Place<'_>,
        text: &str,
    ) -> forge::Result<Posted> {
        if let Some(id) = self.id {
            match edit(cx, place, id, text).await {
                Err(ForgeError::NotFound(_)) => {}
                edited => return edited,
            }
        }
        // Creating is not idempotent, so an earlier attempt is looked for first.
        match (find(cx, place).await?, place) {
            (Some(id), _) => edit(cx, place, id, text).await,
            (None, Place::Comment { request }) => {
                cx.forge.create_comment(cx.repo(), Thread::Request(request), text).await
            }
            (None, Place::Issue { title, .. }) => {
                cx.forge.create_issue(cx.repo(), title, text).await
            }
        }
    }

    /// Whether the board exists, also if the answer to its creation was lost.
    pub(super) async fn exists(&mut self, cx: &Context<'_>, place: Place<'_>) -> Result<bool> {
        if self.id.is_none() {
            self.id = find(cx, place).await?;
        }
        Ok(self.id.is_some())
    }
}

async fn edit(cx: &Context<'_>, place: Place<'_>, id: u64, text: &str) -> forge::Result<Posted> {
    match place {
        Place::Comment { request } => {
            cx.forge.edit_comment(cx.repo(), Thread::Request(request), id, text).await
        }
        Place::Issue { open, .. } => cx.forge.edit_issue(cx.repo(), id, text, open).await,
    }
}

async fn find(cx: &Context<'_>, place: Place<'_>) -> forge::Result<Option<u64>> {
    match place {
        Place::Issue { marker, .. } => cx.forge.find_issue(cx.repo(), marker).await,
        Place::Comment { request } => {
            let comments = cx.forge.comments(cx.repo(), Thread::Request(request), None).await?;
            let marker = cx.name().marker();
            Ok(comments.iter().find(|c| c.own && c.body.starts_with(&marker)).map(|c| c.id))
        }
    }
}

async fn take_from_budget(cx: &Context<'_>) -> Result<bool> {
    let now = cx.now();
    update(cx.platform, &names::budget("forge"), |budget: &mut ProgressBudget| {
        let whole_again = budget.0.max(now) + PROGRESS_COST;
        let affordable = whole_again <= now + PROGRESS_COST * PROGRESS_BURST;
        if affordable {
            budget.0 = whole_again;
        }
        affordable
    })
    .await
}
