//! A request's side of its review environment: what it wishes for, and what it shows.

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::report::review::Review;

use super::{Finding, Life, Notice, RequestRecord, Run};
use crate::dispatch::context::Context;
use crate::dispatch::review::{self, Wish};
use crate::error::Result;
use crate::names::RunId;
use crate::record::{Leased, notify, peek};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reviewing {
    wish: Option<Wish>,
    /// Whether the environment has yet to be told of `wish`.
    untold: bool,
    pub shown: Review,
    /// Whether the environment has something else to show.
    pub stale: bool,
    /// Stands for the plans that the comment last showed beside it.
    pub beside: Option<Digest>,
}

impl Run<'_> {
    pub(super) async fn keep_review(&self, record: &mut Leased<RequestRecord>) -> Result<()> {
        let wish = record.state.wish();
        let reviewing = &mut record.state.reviewing;
        reviewing.untold |= reviewing.wish != wish;
        reviewing.wish = wish;
        if reviewing.untold {
            record.save().await?;
            review::reconsider(&self.cx, self.number).await?;
            record.state.reviewing.untold = false;
        }
        let state = &mut record.state;
        if state.reviewing.stale {
            let shown = review::shown(&self.cx, self.number).await?;
            if shown.commit != state.reviewing.shown.commit {
                state.board.restart(self.cx.now());
            }
            (state.reviewing.shown, state.reviewing.stale) = (shown, false);
        }
        // Only the request hears of an approval.
        if state.reviewing.shown.awaits_approval() {
            review::reconsider(&self.cx, self.number).await?;
        }
        Ok(())
    }
}

impl RequestRecord {
    fn wish(&self) -> Option<Wish> {
        let view = self.view.as_ref().filter(|_| self.life == Life::Open)?;
        let known = self.reviewing.wish.clone();
        match (&self.finding, &view.base_and_tip) {
            (Finding::Changes { reviewed: true, .. }, Some((merge_base, _))) => Some(Wish {
                head: view.head.clone(),
                merge_base: merge_base.clone(),
                since: view.head_seen,
            }),
            // A head with errors, or one not yet read, says nothing about what the request wants.
            (Finding::Broken(_) | Finding::Surveying, _) | (Finding::Changes { .. }, None) => known,
            _ => None,
        }
    }
}

/// What the request `number` was last saved as wishing for.
pub(in crate::dispatch) async fn wish(cx: &Context<'_>, number: u64) -> Result<Option<Wish>> {
    let key = RunId::Request(cx.repo().clone(), number).key();
    Ok(peek::<RequestRecord>(cx.platform, &key).await?.and_then(|request| request.reviewing.wish))
}

/// Has the request `number` read its review environment's saved record.
pub(in crate::dispatch) async fn show_review(cx: &Context<'_>, number: u64) -> Result<()> {
    let key = RunId::Request(cx.repo().clone(), number).key();
    notify::<RequestRecord>(cx.platform, &key, Notice::Reviewed).await
}
