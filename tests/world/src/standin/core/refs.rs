//! Moving refs, and what follows from it for requests and issues.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Forge, Merged, Step, Version, What};
use crate::standin::Kind;
use crate::standin::git::{Commit, Edit, ZEROS};

impl Forge {
    /// Moves a ref, or deletes it, as a push would.
    pub fn set_ref(&mut self, repo: u64, actor: u64, name: &str, sha: Option<&str>) -> Result<()> {
        self.repos[&repo].git.set_refs(&[(name, sha)])?;
        self.refs_moved(repo, actor, vec![(name.into(), sha.map(Into::into))])
    }

    pub fn set_branch(
        &mut self,
        repo: u64,
        actor: u64,
        name: &str,
        sha: Option<&str>,
    ) -> Result<()> {
        self.set_ref(repo, actor, &format!("refs/heads/{name}"), sha)
    }

    /// Commits edits on top of `parent`, and moves the branch there.
    pub fn commit(
        &mut self,
        repo: u64,
        actor: u64,
        (branch, parent): (&str, Option<&Commit>),
        message: &str,
        edits: Vec<Edit>,
    ) -> Result<std::sync::Arc<Commit>> {
        let git = &self.repos[&repo].git;
        let tree = git.edit(parent.map(|parent| &*parent.tree), edits)?;
        let parents: Vec<_> = parent.iter().map(|parent| &*parent.sha).collect();
        let person = self.signature(actor);
        let commit = git.write_commit(&tree, &parents, (&person, &person), message)?;
        self.set_branch(repo, actor, branch, Some(&commit.sha))?;
        Ok(commit)
    }

    /// Gives an empty repository its first commit.
    pub fn add_readme(&mut self, id: u64, actor: u64) -> Result<()> {
        let repo = &self.repos[&id];
        let blob = repo.git.write("blob", format!("# {}\n", repo.name()).as_bytes())?;
        let (branch, edit) = (repo.default_branch.clone(), ("README.md", Some(("100644", blob))));
        self.commit(id, actor, (&branch, None), "Initial commit", vec![edit]).map(drop)
    }

    pub fn set_default_branch(&mut self, repo: u64, branch: &str) -> Result<()> {
        self.repo_mut(repo).default_branch = branch.into();
        self.repos[&repo].git.set_head(branch)
    }

    /// Finds out what `git push` has done.
    pub fn notice_push(&mut self, id: u64, actor: u64) -> Result<()> {
        let repo = &self.repos[&id];
        let now = repo.git.refs()?;
        let deleted = repo.refs.keys().filter(|name| !now.contains_key(*name));
        let moved = now.iter().filter(|(name, sha)| repo.refs.get(*name) != Some(sha));
        let moves = moved.map(|(name, sha)| (name.clone(), Some(sha.clone())));
        let moves = moves.chain(deleted.map(|name| (name.clone(), None))).collect();
        self.refs_moved(id, actor, moves)
    }

    fn refs_moved(
        &mut self,
        id: u64,
        actor: u64,
        moves: Vec<(String, Option<String>)>,
    ) -> Result<()> {
        let branches = moves.iter().filter(|(name, _)| name.starts_with("refs/heads/")).count();
        let was_empty = self.repos[&id].branches().next().is_none();
        let mut moved = Vec::new();
        for (name, after) in moves {
            let repo = self.repo_mut(id);
            repo.pushed = Timestamp::now();
            let before = match &after {
                Some(sha) => repo.refs.insert(name.clone(), sha.clone()),
                None => repo.refs.remove(&name),
            };
            if before == after {
                continue;
            }
            let [before, after] = [before, after].map(|sha| sha.unwrap_or(ZEROS.into()));
            if let Some(branch) = name.strip_prefix("refs/heads/") {
                moved.push((branch.to_owned(), before.clone(), after.clone()));
            }
            self.record(id, actor, What::Push { name, before, after, branches });
        }
        let repo = &self.repos[&id];
        if was_empty
            && repo.branch(&repo.default_branch).is_none()
            && let Some((branch, ..)) = moved.first()
        {
            self.set_default_branch(id, branch)?;
        }
        moved.iter().try_for_each(|(branch, before, after)| {
            self.branch_moved(id, actor, branch, before, after)
        })
    }

    fn branch_moved(
        &mut self,
        repo: u64,
        actor: u64,
        branch: &str,
        before: &str,
        after: &str,
    ) -> Result<()> {
        let from_here = self.open_requests(|_, r| r.source_repo == repo && r.source == branch);
        let to_here = self.open_requests(|thread, r| thread.repo == repo && r.target == branch);
        if after == ZEROS {
            from_here.into_iter().chain(to_here).for_each(|thread| self.close(thread, actor));
            return Ok(());
        }
        for thread in from_here {
            self.follow_source(thread, actor)?;
        }
        // A request whose commits were pushed to its target counts as merged.
        for thread in to_here {
            let (git, head) = (&self.repos[&repo].git, self.threads[&thread].request().head());
            if git.contains(after, head) && !git.contains(before, head) {
                let (tip, at) = (after.to_owned(), Timestamp::now());
                let merge_commit = (tip != head).then(|| tip.clone());
                let merged = Merged { by: actor, at, tip, merge_commit, squash_commit: None };
                self.mark_merged(thread, merged);
            }
        }
        if self.repos[&repo].default_branch == branch {
            for commit in self.repos[&repo].git.range(&[before], after) {
                self.close_issues_named_in(repo, actor, &commit.message);
            }
        }
        Ok(())
    }

    /// Brings a request to its source branch's head.
    pub(super) fn follow_source(&mut self, id: u64, actor: u64) -> Result<()> {
        let thread = &self.threads[&id];
        let request = thread.request();
        let before = request.head().to_owned();
        let after = self.repos.get(&request.source_repo).and_then(|r| r.branch(&request.source));
        let after = after.context("the source branch is gone")?.to_owned();
        if before == after {
            return Ok(());
        }
        let repo = &self.repos[&thread.repo];
        let move_reviews = self.faults(&repo.path).move_reviews;
        let added = repo.git.range(&[&before], &after).len();
        let reset_approvals = self.options.kind == Kind::GitLab && self.options.paid;
        self.add_version(id, &after)?;

        let request = self.thread_mut(id).request_mut();
        request.queued = None;
        if reset_approvals {
            request.reviews.clear();
        }
        for review in request.reviews.iter_mut().filter(|r| move_reviews && r.commit == before) {
            review.commit.clone_from(&after);
        }
        let plural = if added == 1 { "" } else { "s" };
        self.add_system_note(id, actor, &format!("added {added} commit{plural}"));
        self.step(id, actor, Step::NewHead { before, after });
        Ok(())
    }

    /// Compares `head` with the target, and makes it readable in the target's repository.
    pub(super) fn add_version(&mut self, id: u64, head: &str) -> Result<()> {
        let version = self.next_id();
        let thread = &self.threads[&id];
        let repo = &self.repos[&thread.repo];
        let start = repo.branch(&thread.request().target).context("the target branch is gone")?;
        let version = Version::new(version, &repo.git, head, start, self.faults(&repo.path).lag);
        let name = match self.options.kind {
            Kind::GitHub => format!("refs/pull/{}/head", thread.number),
            Kind::GitLab => format!("refs/merge-requests/{}/head", thread.number),
        };
        repo.git.set_refs(&[(&name, Some(head))])?;
        self.repo_mut(repo.id).refs.insert(name, head.into());
        self.thread_mut(id).request_mut().versions.push(version);
        Ok(())
    }
}
