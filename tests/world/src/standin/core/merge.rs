//! Merging a request, in each style.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{Forge, Merged, Step, Thread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    MergeCommit,
    /// One new commit on the target.
    Squash,
    /// GitLab's squash: one new commit, and a merge commit for it.
    SquashAndMerge,
    Rebase,
    FastForward,
}

pub struct Merge {
    pub method: Method,
    pub message: String,
    pub squash_message: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unmergeable {
    Closed,
    Draft,
    Conflict,
}

impl Forge {
    /// The target's tip and the tree that a merge would give, unless they conflict.
    pub fn trial_merge(&self, thread: &Thread) -> Option<(String, String)> {
        let (repo, request) = (&self.repos[&thread.repo], thread.request());
        let tip = repo.branch(&request.target)?;
        Some((tip.into(), repo.git.merged_tree(tip, request.head()).ok()??))
    }

    pub fn obstacle(&self, thread: &Thread) -> Option<Unmergeable> {
        if !thread.is_open() {
            Some(Unmergeable::Closed)
        } else if thread.request().draft {
            Some(Unmergeable::Draft)
        } else {
            self.trial_merge(thread).is_none().then_some(Unmergeable::Conflict)
        }
    }

    /// Merges, and gives the target's new tip; none if this method cannot.
    pub fn merge(&mut self, id: u64, actor: u64, merge: &Merge) -> Result<Option<String>> {
        let thread = &self.threads[&id];
        let (repo, request) = (thread.repo, thread.request());
        let (git, head, target) = (&self.repos[&repo].git, request.head(), request.target.clone());
        let Some((base, tree)) = self.trial_merge(thread) else { return Ok(None) };
        let (author, merger) = (self.signature(thread.author), self.signature(actor));
        let commit = |parents: &[&str], author, message| {
            git.write_commit(&tree, parents, (author, &merger), message).map(|c| c.sha.clone())
        };
        let squash_commit = matches!(merge.method, Method::Squash | Method::SquashAndMerge)
            .then(|| commit(&[&base], &author, &merge.squash_message))
            .transpose()?;
        let side = squash_commit.as_deref().unwrap_or(head);
        let queued = request.queued.as_ref().filter(|sha| git.contains(sha, &base));
        let (tip, is_merge) = match (merge.method, queued) {
            (_, Some(queued)) => (Some(queued.clone()), true),
            (Method::MergeCommit | Method::SquashAndMerge, _) => {
                (Some(commit(&[&base, side], &merger, &merge.message)?), true)
            }
            (Method::Squash, _) => (Some(side.into()), false),
            (Method::Rebase, _) => (git.rebase(&base, head, &merger)?, false),
            (Method::FastForward, _) => (git.contains(head, &base).then(|| head.into()), false),
        };
        let Some(tip) = tip else { return Ok(None) };
        let (merge_commit, at) = (is_merge.then(|| tip.clone()), Timestamp::now());
        self.mark_merged(
            id,
            Merged { by: actor, at, tip: tip.clone(), merge_commit, squash_commit },
        );
        self.set_branch(repo, actor, &target, Some(&tip))?;
        Ok(Some(tip))
    }

    pub(super) fn mark_merged(&mut self, id: u64, merged: Merged) {
        let (actor, thread) = (merged.by, self.thread_mut(id));
        thread.closed = Some(merged.at);
        thread.request_mut().merged = Some(merged);
        let (repo, body) = (thread.repo, thread.body.clone().unwrap_or_default());
        self.step(id, actor, Step::Merged);
        if self.threads[&id].request().target == self.repos[&repo].default_branch {
            self.close_issues_named_in(repo, actor, &body);
        }
    }

    /// Merges the target into a request's branch. Gives whether that worked.
    pub fn update_branch(&mut self, id: u64, actor: u64) -> Result<bool> {
        let thread = &self.threads[&id];
        let (git, request) = (&self.repos[&thread.repo].git, thread.request());
        let Some((base, tree)) = self.trial_merge(thread) else { return Ok(false) };
        let (repo, source, person) =
            (request.source_repo, request.source.clone(), self.signature(actor));
        let message = format!("Merge branch '{}' into {source}", request.target);
        let commit =
            git.write_commit(&tree, &[request.head(), &base], (&person, &person), &message)?;
        self.set_branch(repo, actor, &source, Some(&commit.sha))?;
        Ok(true)
    }

    /// Makes the merge queue's commit for a request. A merge then moves the target to it.
    pub fn enqueue(&mut self, id: u64) -> Result<String> {
        let thread = &self.threads[&id];
        ensure!(self.obstacle(thread).is_none(), "the request is closed, a draft or in conflict");
        let (repo, actor, request) = (thread.repo, thread.author, thread.request());
        let (base, tree) = self.trial_merge(thread).context("the request conflicts")?;
        let name =
            format!("refs/heads/gh-readonly-queue/{}/pr-{}-{base}", request.target, thread.number);
        let message = format!("Merge pull request #{} from {}", thread.number, request.source);
        let (git, person) = (&self.repos[&repo].git, self.signature(actor));
        let commit =
            git.write_commit(&tree, &[&base, request.head()], (&person, &person), &message)?;
        let sha = commit.sha.clone();
        self.thread_mut(id).request_mut().queued = Some(sha.clone());
        self.set_ref(repo, actor, &name, Some(&sha))?;
        self.step(id, actor, Step::Queued { name, sha: sha.clone() });
        Ok(sha)
    }
}
