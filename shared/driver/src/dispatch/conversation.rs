//! Commands in comments and from the console's buttons: each is heard once and answered once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stackhook_domain::command::{self, Command, Said, Verb};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, Thread};
use stackhook_domain::report::answer::{Answer, Refusal};
use stackhook_domain::time::Timestamp;

use super::atlantis::{self, Scope};
use super::button;
use super::context::Context;
use crate::console::{self, Line};
use crate::error::Result;
use crate::ports::forge::{Comment, ForgeError, User};

/// Comments from longer before stackhook first heard of a thread are history, not commands.
const HISTORY: Duration = Duration::from_secs(60 * 60);
/// A comment can become visible after one that was written a little later.
const OVERLAP: Duration = Duration::from_secs(5 * 60);

/// Knows which comments of a thread have been dealt with.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listener {
    /// Whether there may be new ones.
    pub due: bool,
    since: Option<Timestamp>,
    heard: BTreeMap<u64, Timestamp>,
}

/// A command, and who gave it when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Instruction {
    pub cue: Cue,
    pub user: User,
    pub command: Command,
    /// For a button: what its page showed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<Page>,
}

/// What someone had before them when they pressed a button.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Page {
    /// The lines of a run that have these marks.
    Lines(BTreeSet<Digest>),
    /// The plans of the rollback with this number.
    Preview(u64),
}

impl Instruction {
    /// The instances that a button is about, among its run's `lines`; `None` for a comment.
    ///
    /// A confirmation is for all of its lines as they were, or for none. A cancel is for those that
    /// are left.
    pub(super) fn marked(
        &self,
        lines: impl FnOnce() -> Vec<Line>,
    ) -> std::result::Result<Option<BTreeSet<Identity>>, Refusal> {
        let Some(Page::Lines(marks)) = &self.page else { return Ok(None) };
        let confirms = self.command.verb == Verb::Apply;
        let is_marked = |line: &Line| {
            if confirms { line.confirm } else { line.cancel }.is_some_and(|it| marks.contains(&it))
        };
        let marked: BTreeSet<_> =
            lines().into_iter().filter(is_marked).map(|line| line.identity).collect();
        if confirms && marked.len() != marks.len() {
            return Err(Refusal::PageChanged);
        }
        Ok(Some(marked))
    }
}

/// The comment or the button that an answer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cue {
    /// `None` is the console.
    pub thread: Option<Thread>,
    /// The comment's id, or the button's number.
    pub comment: u64,
    pub written: Timestamp,
}

impl Cue {
    /// The request that it was written on.
    pub(super) fn request(self) -> Option<u64> {
        if let Some(Thread::Request(number)) = self.thread { Some(number) } else { None }
    }

    /// Whether its writer could have read what was posted at `time`. Forges count in seconds.
    pub(super) fn follows(self, time: Timestamp) -> bool {
        time.seconds() <= self.written.seconds()
    }
}

impl Listener {
    /// Fixes where history ends, before an outage can delay the first reading.
    pub(super) fn start(&mut self, now: Timestamp) {
        self.since.get_or_insert(now - HISTORY);
    }

    /// The comments meant for stackhook that are not dealt with yet, oldest first.
    pub(super) async fn unheard(&self, cx: &Context<'_>, thread: Thread) -> Result<Vec<Comment>> {
        let mut comments = cx.forge.comments(cx.repo(), thread, self.since).await?;
        comments.retain(|comment| {
            command::addressed(&comment.body, cx.name())
                && Some(comment.created) >= self.since
                && !self.heard.contains_key(&comment.id)
        });
        Ok(comments)
    }

    pub(super) fn mark_heard(&mut self, comment: &Comment) {
        self.heard.insert(comment.id, comment.created);
        self.since = self.since.max(Some(comment.created - OVERLAP));
        self.heard.retain(|_, created| Some(*created) >= self.since);
    }
}

/// The instruction in a comment; or the answer, if it needs no more than that. `None` if it is
/// for someone else.
pub(super) async fn vet(
    cx: &Context<'_>,
    thread: Thread,
    comment: &Comment,
    scope: Scope<'_>,
) -> Result<Option<std::result::Result<Instruction, (Cue, Answer)>>> {
    let parsed = match command::read(&comment.body, cx.name()) {
        Some(Said::Own(parsed)) => Some(parsed),
        Some(Said::Atlantis(order)) => match atlantis::translate(cx, scope, order).await? {
            None => command::parse(&comment.body, cx.name()),
            translated => translated,
        },
        None => None,
    };
    let Some(parsed) = parsed else { return Ok(None) };
    let cue = Cue { thread: Some(thread), comment: comment.id, written: comment.created };
    let user = comment.author.clone();
    let answer = match parsed {
        _ if comment.edited => Answer::Refused(Refusal::Edited),
        Err(mistake) => Answer::Refused(Refusal::Mistake(mistake)),
        Ok(command) if command.verb != Verb::Help => {
            if cx.forge.can_write(cx.repo(), &user).await? {
                return Ok(Some(Ok(Instruction { cue, user, command, page: None })));
            }
            Answer::Refused(Refusal::NoWriteAccess(user.login))
        }
        Ok(_) => Answer::Help,
    };
    Ok(Some(Err((cue, answer))))
}

/// Answers that are decided on, and not yet known to be posted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Replies(Vec<Reply>);

#[derive(Debug, Serialize, Deserialize)]
struct Reply {
    cue: Cue,
    /// Ends the text. It finds the reply again if the answer to its creation was lost.
    marker: String,
    text: String,
    /// For a button, in place of a comment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    said: Option<console::Said>,
}

impl Replies {
    pub(super) fn push(&mut self, cx: &Context<'_>, cue: Cue, answer: &Answer) {
        let kind = match answer {
            Answer::NotMerged(_) => "merge after",
            Answer::Outdated(_) => "stop after",
            Answer::Ended(_) => "result of",
            _ => "answer to",
        };
        // Two installations may share an account, and both answer an `atlantis` comment.
        let by = cx.name().custom().map(|name| format!(" by {name}")).unwrap_or_default();
        let marker = format!("<!-- {kind} {}{by} -->", cue.comment);
        let text = answer.markdown(&cx.voice());
        let said = cue.thread.is_none().then(|| console::Said {
            text: text.clone(),
            refused: matches!(answer, Answer::Refused(_)),
            instance: if let [only] = answer.instances() { Some(only.clone()) } else { None },
        });
        self.0.push(Reply { cue, marker, text, said });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) async fn post(&mut self, cx: &Context<'_>) -> Result<()> {
        while let Some(reply) = self.0.first() {
            if let Some(said) = &reply.said {
                button::answer(cx, reply.cue.comment, said.clone()).await?;
            }
            match reply.post(cx).await {
                Err(error @ (ForgeError::Rejected(_) | ForgeError::NotFound(_))) => {
                    tracing::warn!(%error, "the forge does not take the answer");
                }
                posted => posted?,
            }
            self.0.remove(0);
        }
        Ok(())
    }
}

impl Reply {
    async fn post(&self, cx: &Context<'_>) -> std::result::Result<(), ForgeError> {
        let Self { cue, marker, text, .. } = self;
        let Some(thread) = cue.thread else { return Ok(()) };
        let comments = cx.forge.comments(cx.repo(), thread, Some(cue.written - OVERLAP)).await?;
        if !comments.iter().any(|comment| comment.own && comment.body.trim_end().ends_with(marker))
        {
            cx.forge.create_comment(cx.repo(), thread, &format!("{text}\n\n{marker}")).await?;
        }
        Ok(())
    }
}
