//! Issues and requests: opening, editing, commenting, reviewing and closing.

use anyhow::Result;
use jiff::Timestamp;

use super::{Comment, Forge, Request, Review, Step, Thread, Verdict, What, text};
use crate::standin::{Effect, Kind, SideEffect};

/// What a new thread says.
pub struct Draft {
    pub title: String,
    pub body: Option<String>,
    pub labels: Vec<String>,
}

/// What a new request asks for.
pub struct Proposal {
    pub source_repo: u64,
    pub source: String,
    pub target: String,
    pub head: String,
    pub draft: bool,
}

/// The parts of a thread to change.
#[derive(Default)]
pub struct Amendment {
    pub title: Option<String>,
    pub body: Option<String>,
    pub labels: Option<Vec<String>>,
    pub target: Option<String>,
}

impl Forge {
    pub fn threads_of(&self, repo: u64) -> impl DoubleEndedIterator<Item = &Thread> {
        self.threads.values().filter(move |thread| thread.repo == repo)
    }

    /// Oldest first.
    pub fn requests_of(&self, repo: u64) -> impl DoubleEndedIterator<Item = &Thread> {
        self.threads_of(repo).filter(|thread| thread.request.is_some())
    }

    /// By number, among requests, issues, or both.
    pub fn find_thread(&self, repo: u64, number: u64, is_request: Option<bool>) -> Option<u64> {
        let fits = |thread: &Thread| is_request.is_none_or(|is| is == thread.request.is_some());
        self.threads_of(repo).find(|thread| thread.number == number && fits(thread)).map(|t| t.id)
    }

    pub fn open_requests(&self, wanted: impl Fn(&Thread, &Request) -> bool) -> Vec<u64> {
        let open = self.threads.values().filter(|thread| thread.is_open());
        open.filter(|t| t.request.as_ref().is_some_and(|r| wanted(t, r))).map(|t| t.id).collect()
    }

    /// The open request that already asks for the same.
    pub fn duplicate_of(&self, repo: u64, proposal: &Proposal) -> Option<&Thread> {
        let same = self.open_requests(|thread, request| {
            (thread.repo, &request.target) == (repo, &proposal.target)
                && (request.source_repo, &request.source)
                    == (proposal.source_repo, &proposal.source)
        });
        self.threads.get(same.first()?)
    }

    pub fn thread_mut(&mut self, id: u64) -> &mut Thread {
        self.threads.get_mut(&id).expect("the thread was looked up")
    }

    pub fn step(&mut self, id: u64, actor: u64, step: Step) {
        let thread = self.thread_mut(id);
        thread.updated = Timestamp::now();
        let repo = thread.repo;
        self.record(repo, actor, What::Thread(id, step));
    }

    /// Opens an issue, or with a proposal a request.
    pub fn open(
        &mut self,
        repo: u64,
        author: u64,
        draft: Draft,
        proposal: Option<Proposal>,
    ) -> Result<u64> {
        // GitHub counts issues and requests together, GitLab apart.
        let counts = |thread: &&Thread| {
            self.options.kind == Kind::GitHub || thread.request.is_some() == proposal.is_some()
        };
        let number = self.threads_of(repo).filter(counts).count() as u64 + 1;
        let (id, created) = (self.next_id(), Timestamp::now());
        let Draft { title, body, labels } = draft;
        self.notice_text(repo, author, "", body.as_deref().unwrap_or_default());
        let head = proposal.as_ref().map(|proposal| proposal.head.clone());
        let request = proposal.map(|Proposal { source_repo, source, target, draft, .. }| Request {
            source_repo,
            source,
            target,
            draft,
            squash: false,
            delete_source: false,
            versions: Vec::new(),
            reviews: Vec::new(),
            queued: None,
            merged: None,
        });
        let thread = Thread {
            id,
            repo,
            number,
            title,
            body,
            author,
            labels,
            comments: Vec::new(),
            created,
            updated: created,
            closed: None,
            request,
        };
        self.threads.insert(id, thread);
        if let Some(Err(error)) = head.map(|head| self.add_version(id, &head)) {
            self.threads.remove(&id);
            return Err(error);
        }
        self.record(repo, author, What::Thread(id, Step::Opened));
        Ok(id)
    }

    pub fn amend(&mut self, id: u64, actor: u64, amendment: Amendment) -> Result<()> {
        let swap = |old: &mut String, new: Option<String>| {
            new.filter(|new| new != old).map(|new| std::mem::replace(old, new))
        };
        let thread = self.thread_mut(id);
        if let Some(labels) = amendment.labels {
            thread.labels = labels;
            thread.updated = Timestamp::now();
        }
        let title = swap(&mut thread.title, amendment.title);
        let body =
            amendment.body.and_then(|new| swap(thread.body.get_or_insert_default(), Some(new)));
        let target = thread.request.as_mut().and_then(|r| swap(&mut r.target, amendment.target));
        let (repo, text) = (thread.repo, thread.body.clone().unwrap_or_default());
        if let Some(before) = &body {
            self.notice_text(repo, actor, before, &text);
        }
        if let Some(before) = &target {
            let request = self.threads[&id].request();
            let note = format!("changed target branch from `{before}` to `{}`", request.target);
            let head = request.head().to_owned();
            self.add_version(id, &head)?;
            self.add_system_note(id, actor, &note);
        }
        if title.is_some() || body.is_some() || target.is_some() {
            self.step(id, actor, Step::Edited { title, body, target });
        }
        Ok(())
    }

    pub fn set_draft(&mut self, id: u64, actor: u64, draft: bool) {
        if std::mem::replace(&mut self.thread_mut(id).request_mut().draft, draft) != draft {
            self.step(id, actor, Step::Draft(draft));
        }
    }

    pub fn close(&mut self, id: u64, actor: u64) {
        if self.threads[&id].is_open() {
            self.thread_mut(id).closed = Some(Timestamp::now());
            self.step(id, actor, Step::Closed);
        }
    }

    /// Gives whether it is open now: a request that was merged or has lost a branch stays closed.
    pub fn reopen(&mut self, id: u64, actor: u64) -> Result<bool> {
        let thread = &self.threads[&id];
        if thread.is_open() {
            return Ok(true);
        }
        if let Some(request) = &thread.request {
            let has = |repo, branch| self.repos.get(repo).and_then(|r| r.branch(branch)).is_some();
            let whole =
                has(&request.source_repo, &request.source) && has(&thread.repo, &request.target);
            if !whole || request.merged.is_some() {
                return Ok(false);
            }
            self.follow_source(id, actor)?;
        }
        self.thread_mut(id).closed = None;
        self.step(id, actor, Step::Reopened);
        Ok(true)
    }

    pub(super) fn close_issues_named_in(&mut self, repo: u64, actor: u64, message: &str) {
        for number in text::closed_issues(message, self.options.kind) {
            if let Some(issue) = self.find_thread(repo, number, Some(false)) {
                self.close(issue, actor);
            }
        }
    }

    pub fn add_comment(&mut self, id: u64, author: u64, body: &str) -> Comment {
        self.notice_text(self.threads[&id].repo, author, "", body);
        let comment = self.push_comment(id, author, body, false);
        self.step(id, author, Step::Commented(comment.clone()));
        comment
    }

    /// GitLab tells of events in notes of its own, which send no hook.
    pub fn add_system_note(&mut self, id: u64, author: u64, body: &str) {
        if self.options.kind == Kind::GitLab {
            self.push_comment(id, author, body, true);
        }
    }

    fn push_comment(&mut self, thread: u64, author: u64, body: &str, system: bool) -> Comment {
        let (id, created) = (self.next_id(), Timestamp::now());
        let comment = Comment { id, author, body: body.into(), system, created, updated: created };
        self.thread_mut(thread).comments.push(comment.clone());
        comment
    }

    /// Whoever edits, the author stays.
    pub fn edit_comment(
        &mut self,
        id: u64,
        comment: u64,
        actor: u64,
        body: &str,
    ) -> Option<Comment> {
        let thread = self.thread_mut(id);
        let comment = thread.comments.iter_mut().find(|known| known.id == comment)?;
        let before = std::mem::replace(&mut comment.body, body.into());
        comment.updated = Timestamp::now();
        let (repo, comment) = (thread.repo, comment.clone());
        self.notice_text(repo, actor, &before, body);
        self.step(id, actor, Step::CommentEdited { comment: comment.clone(), before });
        Some(comment)
    }

    pub fn delete_comment(&mut self, id: u64, comment: u64, actor: u64) {
        let comments = &mut self.thread_mut(id).comments;
        if let Some(index) = comments.iter().position(|known| known.id == comment) {
            let comment = comments.remove(index);
            self.step(id, actor, Step::CommentDeleted(comment));
        }
    }

    pub fn add_review(
        &mut self,
        id: u64,
        author: u64,
        verdict: Verdict,
        body: &str,
        commit: &str,
    ) -> Review {
        let (body, commit, at) = (body.into(), commit.into(), Timestamp::now());
        let review = Review { id: self.next_id(), author, verdict, body, commit, at };
        self.thread_mut(id).request_mut().reviews.push(review.clone());
        if verdict != Verdict::Pending {
            self.step(id, author, Step::Reviewed(review.clone()));
        }
        review
    }

    pub fn note_effect(&mut self, repo: u64, user: u64, kind: Effect, text: String) {
        let user = self.users[&user].login.clone();
        self.repo_mut(repo).side_effects.push(SideEffect { kind, user, text });
    }

    /// Notes the mentions and references that a text has gained.
    fn notice_text(&mut self, repo: u64, user: u64, before: &str, after: &str) {
        let known = text::links(before, self.options.kind);
        for link in text::links(after, self.options.kind) {
            if !known.contains(&link) {
                let kind = if link.starts_with('@') { Effect::Mention } else { Effect::Reference };
                self.note_effect(repo, user, kind, link);
            }
        }
    }
}
