//! Merge requests: opening, reading, approving and merging.

use serde_json::{Value, json};

use super::pipelines::state_of;
use super::view::{MOST_FILES, View, time};
use super::{Api, error, invalid, missing, no_route, not_found, number};
use crate::standin::core::{
    Level, Merge, Method, Pipeline, Proposal, Repo, Request, Review, Step, Thread, Unmergeable,
    Verdict, Version,
};
use crate::standin::http::{Outcome, Reply, created, extend, ok};

impl Api<'_> {
    pub(super) fn merge_requests(&mut self, path: &[&str]) -> Outcome {
        match (self.method(), path) {
            ("GET", []) => {
                let requests = self.forge.requests_of(self.repo().id).filter(|thread| {
                    self.call.allows("source_branch", &thread.request().source)
                        && self.call.allows("target_branch", &thread.request().target)
                });
                self.list(&self.arrange(requests)?, |view, thread| view.request(thread))
            }
            ("POST", []) => self.open_request(),
            (_, [iid, rest @ ..]) => {
                let id = self.forge.find_thread(self.repo().id, number(iid)?, Some(true));
                let id = id.ok_or_else(not_found)?;
                match rest {
                    ["notes", rest @ ..] => self.notes(id, rest),
                    _ if self.call.is_write() => self.change_request(id, rest),
                    _ => self.read_request(&self.forge.threads[&id], rest),
                }
            }
            _ => Err(no_route()),
        }
    }

    fn read_request(&self, thread: &Thread, path: &[&str]) -> Outcome {
        let (repo, view, request) = (self.repo(), self.view(), thread.request());
        let changes =
            || computed(request).map(|version| version.changes(&repo.git)).unwrap_or_default();
        match path {
            [] => ok(view.full_request(thread)),
            ["discussions"] => self.list(&thread.comments, |view, note| {
                let notes = [view.note(thread, note)];
                json!({ "id": note.id.to_string(), "individual_note": true, "notes": notes })
            }),
            ["approvals"] => ok(view.approvals(thread)),
            ["commits"] => {
                let mut commits =
                    computed(request).map(|v| v.commits(&repo.git)).unwrap_or_default();
                commits.reverse();
                self.list(&commits, |view, commit| view.commit(repo, commit))
            }
            ["changes"] => {
                let changes = changes();
                let fields = json!({
                    "changes": view.diffs(&changes), "overflow": changes.len() > MOST_FILES,
                });
                ok(extend(view.full_request(thread), fields))
            }
            ["diffs"] if !self.is_legacy() => {
                let mut changes = changes();
                changes.truncate(MOST_FILES);
                self.list(&changes, |view, change| view.diff(change))
            }
            ["versions"] => {
                let versions: Vec<_> =
                    request.versions.iter().rev().filter(|v| !v.lagging).collect();
                self.list(&versions, |_, version| {
                    json!({
                        "id": version.id, "merge_request_id": thread.id, "state": "collected",
                        "head_commit_sha": version.head, "base_commit_sha": version.merge_base,
                        "start_commit_sha": version.start, "created_at": time(version.created),
                    })
                })
            }
            ["pipelines"] => {
                let pipelines: Vec<_> = view.pipelines_of(request).collect();
                self.list(&pipelines, |view, (repo, pipeline)| view.pipeline(repo, pipeline))
            }
            _ => Err(no_route()),
        }
    }

    fn change_request(&mut self, id: u64, path: &[&str]) -> Outcome {
        match (self.method(), path) {
            ("PUT", []) => {
                let target = self.optional("target_branch");
                if target.as_ref().is_some_and(|target| self.repo().branch(target).is_none()) {
                    return Err(invalid("target_branch", "does not exist"));
                }
                self.change_thread(id, target)?;
                self.set_merge_options(id);
            }
            ("PUT", ["merge"]) => self.merge(id)?,
            ("PUT", ["rebase"]) => return self.rebase(id),
            ("POST", [verb @ ("approve" | "unapprove")]) => {
                if *verb == "approve" { self.approve(id) } else { self.unapprove(id) }?;
                return created(self.view().approvals(&self.forge.threads[&id]));
            }
            _ => return Err(no_route()),
        }
        ok(self.view().full_request(&self.forge.threads[&id]))
    }

    fn open_request(&mut self) -> Outcome {
        self.require(Level::Write)?;
        let from = self.repo();
        let to = self.call.number("target_project_id").unwrap_or(from.id);
        let is_related = to == from.id || from.forked_from == Some(to);
        let to =
            self.forge.repos.get(&to).filter(|_| is_related).ok_or_else(|| missing("Project"))?;
        let (source, target) = (self.required("source_branch")?, self.required("target_branch")?);
        let head = from.branch(source).ok_or_else(|| invalid("source_branch", "does not exist"))?;
        to.branch(target).ok_or_else(|| invalid("target_branch", "does not exist"))?;
        if (from.id, source) == (to.id, target) {
            return Err(error(422, ["You can't use same project/branch for source and target"]));
        }
        let (draft, actions) = self.draft()?;
        let proposal = Proposal {
            source_repo: from.id,
            source: source.into(),
            target: target.into(),
            head: head.into(),
            draft: self.is_draft(&draft.title),
        };
        if let Some(other) = self.forge.duplicate_of(to.id, &proposal) {
            let why = format!(
                "Another open merge request already exists for this source branch: !{}",
                other.number
            );
            return Err(error(409, [why]));
        }
        self.repo = Some(to.id);
        let id = self.forge.open(self.repo().id, self.user, draft, Some(proposal))?;
        self.set_merge_options(id);
        self.run_quick_actions(id, actions);
        // The diff is computed after the answer.
        let pending =
            json!({ "diff_refs": null, "changes_count": null, "merge_status": "checking" });
        created(extend(self.view().full_request(&self.forge.threads[&id]), pending))
    }

    fn set_merge_options(&mut self, id: u64) {
        let request = self.forge.thread_mut(id).request_mut();
        request.squash = self.call.flag("squash").unwrap_or(request.squash);
        request.delete_source =
            self.call.flag("remove_source_branch").unwrap_or(request.delete_source);
    }

    fn check_sha(&self, request: &Request) -> Outcome<()> {
        let moved =
            || error(409, format!("SHA does not match HEAD of source branch: {}", request.head()));
        self.call.allows("sha", request.head()).then_some(()).ok_or_else(moved)
    }

    pub(super) fn approve(&mut self, id: u64) -> Outcome<()> {
        let thread = &self.forge.threads[&id];
        self.check_sha(thread.request())?;
        if !self.view().can_approve(thread) {
            return Err(error(401, "401 Unauthorized"));
        }
        let head = thread.request().head().to_owned();
        self.forge.add_review(id, self.user, Verdict::Approved, "", &head);
        self.forge.add_system_note(id, self.user, "approved this merge request");
        Ok(())
    }

    pub(super) fn unapprove(&mut self, id: u64) -> Outcome<()> {
        let reviews = &mut self.forge.thread_mut(id).request_mut().reviews;
        let own = reviews.iter().position(|review| review.author == self.user);
        let review = reviews.remove(own.ok_or_else(not_found)?);
        self.forge.add_system_note(id, self.user, "unapproved this merge request");
        self.forge.step(id, self.user, Step::Dismissed(review));
        Ok(())
    }

    pub(super) fn merge(&mut self, id: u64) -> Outcome<()> {
        let (repo, thread) = (self.repo(), &self.forge.threads[&id]);
        let request = thread.request();
        if !self.forge.may_merge(self.user, repo.id, &request.target) {
            return Err(error(401, "401 Unauthorized"));
        }
        if !matches!(self.view().merge_status(thread), "mergeable" | "need_rebase") {
            return Err(error(405, "405 Method Not Allowed"));
        }
        self.check_sha(request)?;
        let method = match (self.call.flag("squash").unwrap_or(request.squash), repo.fast_forward) {
            (true, true) => Method::Squash,
            (true, false) => Method::SquashAndMerge,
            (false, true) => Method::FastForward,
            (false, false) => Method::MergeCommit,
        };
        let (source, target, title) = (request.source.clone(), &request.target, &thread.title);
        let usual = format!(
            "Merge branch '{source}' into '{target}'\n\n{title}\n\nSee merge request {}!{}",
            repo.path, thread.number
        );
        let merge = Merge {
            method,
            message: self.optional("merge_commit_message").unwrap_or(usual),
            squash_message: self.optional("squash_commit_message").unwrap_or(title.clone()),
        };
        let deletes =
            self.call.flag("should_remove_source_branch").unwrap_or(request.delete_source);
        let from = request.source_repo;
        let failed = error(if self.is_legacy() { 406 } else { 422 }, "Branch cannot be merged");
        self.forge.merge(id, self.user, &merge)?.ok_or(failed)?;
        if deletes && self.forge.may_push(self.user, from, &source) {
            self.forge.set_branch(from, self.user, &source, None)?;
        }
        Ok(())
    }

    fn rebase(&mut self, id: u64) -> Outcome {
        let (repo, thread) = (self.repo(), &self.forge.threads[&id]);
        let request = thread.request();
        let allowed = thread.is_open()
            && self.forge.may_push(self.user, request.source_repo, &request.source);
        let onto = repo.branch(&request.target).filter(|_| allowed).ok_or_else(super::forbidden)?;
        if !repo.git.contains(request.head(), onto) {
            let head = repo.git.rebase(onto, request.head(), &self.forge.signature(self.user))?;
            let head = head.ok_or_else(|| {
                error(409, "Rebase failed: Rebase locally, resolve all conflicts")
            })?;
            let (from, source) = (request.source_repo, request.source.clone());
            self.forge.set_branch(from, self.user, &source, Some(&head))?;
        }
        Ok(Reply::json(202, json!({ "rebase_in_progress": true })))
    }
}

/// The newest version that GitLab has worked out.
fn computed(request: &Request) -> Option<&Version> {
    request.versions.iter().rfind(|version| !version.lagging)
}

impl View<'_> {
    /// The pipelines of any of a request's heads, newest first. They live in the source project.
    fn pipelines_of<'v>(
        &'v self,
        request: &'v Request,
    ) -> impl Iterator<Item = (&'v Repo, &'v Pipeline)> {
        let repo = self.forge.repos.get(&request.source_repo).into_iter();
        repo.flat_map(|repo| repo.pipelines.iter().rev().map(move |p| (repo, p))).filter(
            |(_, pipeline)| {
                pipeline.branch == request.source
                    && request.versions.iter().any(|v| v.head == pipeline.sha)
            },
        )
    }

    fn head_pipeline<'v>(&'v self, request: &'v Request) -> Option<(&'v Repo, &'v Pipeline)> {
        self.pipelines_of(request).find(|(_, pipeline)| pipeline.sha == request.head())
    }

    fn merge_status(&self, thread: &Thread) -> &'static str {
        let (repo, request) = (&self.forge.repos[&thread.repo], thread.request());
        let pipeline = self.head_pipeline(request).map(|(repo, pipeline)| state_of(repo, pipeline));
        let tip = repo.branch(&request.target).unwrap_or_default();
        match self.forge.obstacle(thread) {
            Some(Unmergeable::Closed) => "not_open",
            _ if request.version().lagging => "checking",
            Some(Unmergeable::Draft) => "draft_status",
            Some(Unmergeable::Conflict) => "conflict",
            None if repo.git.contains(tip, request.head()) => "commits_status",
            None if request.reviews.len() < repo.needs_approvals => "not_approved",
            None if repo.needs_pipeline && pipeline != Some("success") => "ci_must_pass",
            None if repo.fast_forward && !repo.git.contains(request.head(), tip) => "need_rebase",
            None => "mergeable",
        }
    }

    /// A request as lists have it.
    pub(super) fn request(&self, thread: &Thread) -> Value {
        let (request, merged, detailed) =
            (thread.request(), thread.merged(), self.merge_status(thread));
        let status = match detailed {
            "checking" => "checking",
            "conflict" | "commits_status" => "cannot_be_merged",
            _ => "can_be_merged",
        };
        let merger = merged.map(|merged| self.user(merged.by));
        let fields = json!({
            "source_branch": request.source, "target_branch": request.target,
            "source_project_id": self.forge.repos.get(&request.source_repo).map(|repo| repo.id),
            "target_project_id": thread.repo, "work_in_progress": request.draft,
            "sha": computed(request).unwrap_or(&request.versions[0]).head,
            "merge_commit_sha": merged.map(|merged| &merged.merge_commit),
            "squash_commit_sha": merged.map(|merged| &merged.squash_commit),
            "merged_at": merged.map(|merged| time(merged.at)), "merged_by": merger,
            "merge_status": status, "has_conflicts": detailed == "conflict", "reviewers": [],
            "squash": request.squash, "force_remove_source_branch": request.delete_source,
            "merge_when_pipeline_succeeds": false, "blocking_discussions_resolved": true,
        });
        let recent = json!({
            "draft": request.draft, "detailed_merge_status": detailed, "merge_user": merger,
        });
        self.with_recent(extend(self.thread(thread), fields), recent)
    }

    fn full_request(&self, thread: &Thread) -> Value {
        let (repo, request) = (&self.forge.repos[&thread.repo], thread.request());
        let version = computed(request);
        let count = version.map(|version| match version.size(&repo.git).files {
            files @ 0..=MOST_FILES => files.to_string(),
            _ => format!("{MOST_FILES}+"),
        });
        let pipeline =
            self.head_pipeline(request).map(|(repo, pipeline)| self.pipeline(repo, pipeline));
        let fields = json!({
            "diff_refs": version.map(|version| json!({
                "base_sha": version.merge_base, "head_sha": version.head,
                "start_sha": version.start,
            })),
            "changes_count": count, "pipeline": pipeline, "head_pipeline": pipeline,
            "merge_error": null, "rebase_in_progress": false,
            "user": { "can_merge": self.forge.may_merge(self.viewer, repo.id, &request.target) },
        });
        extend(self.request(thread), fields)
    }

    fn can_approve(&self, thread: &Thread) -> bool {
        self.forge.level(self.viewer, thread.repo) >= Level::Write
            && thread.merged().is_none()
            && !(self.forge.options.paid && thread.author == self.viewer)
            && thread.request().reviews.iter().all(|review| review.author != self.viewer)
    }

    fn approvals(&self, thread: &Thread) -> Value {
        let (reviews, paid) = (&thread.request().reviews, self.forge.options.paid);
        let required = self.forge.repos[&thread.repo].needs_approvals;
        let show = |review: &Review| {
            self.with_recent(
                json!({ "user": self.user(review.author) }),
                json!({ "approved_at": time(review.at) }),
            )
        };
        let fields = json!({
            "approved": if paid { reviews.len() >= required } else { !reviews.is_empty() },
            "approved_by": reviews.iter().map(show).collect::<Value>(),
            "user_has_approved": reviews.iter().any(|review| review.author == self.viewer),
            "user_can_approve": self.can_approve(thread),
        });
        let rules = json!({
            "id": thread.id, "iid": thread.number, "project_id": thread.repo,
            "approvals_required": required,
            "approvals_left": required.saturating_sub(reviews.len()),
        });
        if paid { extend(fields, rules) } else { fields }
    }
}
