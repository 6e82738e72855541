//! Pull requests: opening, reading, reviewing and merging.

use serde_json::{Value, json};

use super::view::{View, node, time};
use super::{Api, error, invalid, not_found, number};
use crate::standin::core::{
    Level, Merge, Method, Proposal, Review, Step, Thread, Unmergeable, Verdict,
};
use crate::standin::git::Signature;
use crate::standin::http::{Outcome, Reply, created, extend, no_content, ok};

const MOST_FILES: usize = 3_000;
const MOST_COMMITS: usize = 250;

impl Api<'_> {
    pub(super) fn pulls(&mut self, path: &[&str]) -> Outcome {
        match (self.method(), path) {
            ("GET", []) => {
                let head = self.call.text("head").filter(|head| head.contains(':'));
                let head =
                    head.map(|head| self.in_network(head).map(|(repo, name)| (repo.id, name)));
                let wanted = |thread: &&Thread| {
                    let request = thread.request();
                    self.call.allows("base", &request.target)
                        && head
                            .is_none_or(|head| head == Some((request.source_repo, &request.source)))
                };
                let requests = self.forge.requests_of(self.repo().id).filter(wanted);
                let requests = self.arrange(requests, self.call.allows("sort", "created"));
                self.list(&requests, |view, thread| view.pull(thread))
            }
            ("POST", []) => self.open_pull(),
            (_, [pull, rest @ ..]) => {
                let id = self.forge.find_thread(self.repo().id, number(pull)?, Some(true));
                self.pull(id.ok_or_else(not_found)?, rest)
            }
            _ => Err(not_found()),
        }
    }

    fn pull(&mut self, id: u64, path: &[&str]) -> Outcome {
        let (repo, thread) = (self.repo(), &self.forge.threads[&id]);
        let (request, version) = (thread.request(), thread.request().version());
        match (self.method(), path) {
            ("GET", []) => ok(self.view().full_pull(thread)),
            ("PATCH", []) => {
                let target = self.optional("base");
                if target.as_ref().is_some_and(|target| repo.branch(target).is_none()) {
                    return Err(invalid(
                        "PullRequest",
                        "base",
                        "Proposed base branch was not found",
                    ));
                }
                self.change_thread(id, target)?;
                // Real GitHub does this through GraphQL only, which the stand-in does not serve.
                if let Some(draft) = self.call.flag("draft") {
                    self.forge.set_draft(id, self.user, draft);
                }
                ok(self.view().full_pull(&self.forge.threads[&id]))
            }
            ("GET", ["files"]) => {
                let mut changes = version.changes(&repo.git);
                changes.truncate(if version.lagging { 0 } else { MOST_FILES });
                self.list(&changes, |view, change| view.file(repo, &version.head, change))
            }
            ("GET", ["commits"]) => {
                let mut commits = version.commits(&repo.git);
                commits.truncate(MOST_COMMITS);
                self.list(&commits, |view, commit| view.commit(repo, commit))
            }
            ("GET", ["comments"]) => ok(json!([])),
            ("GET", ["reviews"]) => {
                let visible = |r: &&Review| r.verdict != Verdict::Pending || r.author == self.user;
                let reviews: Vec<_> = request.reviews.iter().filter(visible).collect();
                self.list(&reviews, |view, review| view.review(thread, review))
            }
            ("GET", ["reviews", review]) => {
                let review = request.reviews.iter().find(|known| review.parse() == Ok(known.id));
                ok(self.view().review(thread, review.ok_or_else(not_found)?))
            }
            ("POST", ["reviews"]) => self.review(id),
            ("PUT", ["reviews", review, "dismissals"]) => self.dismiss(id, number(review)?),
            ("GET", ["merge"]) if request.merged.is_some() => no_content(),
            ("PUT", ["merge"]) => self.merge(id),
            ("PUT", ["update-branch"]) => {
                self.require(Level::Write)?;
                if !thread.is_open() || !self.forge.update_branch(id, self.user)? {
                    return Err(error(422, "merge conflict between base and head"));
                }
                Ok(Reply::json(202, json!({ "message": "Updating pull request branch." })))
            }
            _ => Err(not_found()),
        }
    }

    fn open_pull(&mut self) -> Outcome {
        let (repo, target) = (self.repo(), self.required("base")?);
        let refuse = |field, why: &str| invalid("PullRequest", field, why);
        let start = repo.branch(target).ok_or_else(|| refuse("base", "base is invalid"))?;
        let source = self.in_network(self.required("head")?);
        let source = source.and_then(|(repo, name)| Some((repo.id, name, repo.branch(name)?)));
        let (source_repo, source, head) =
            source.ok_or_else(|| refuse("head", "head is invalid"))?;
        if repo.git.contains(start, head) {
            return Err(refuse("head", &format!("No commits between {target} and {source}")));
        }
        let proposal = Proposal {
            source_repo,
            source: source.into(),
            target: target.into(),
            head: head.into(),
            draft: self.call.flag("draft").unwrap_or(false),
        };
        if self.forge.duplicate_of(repo.id, &proposal).is_some() {
            return Err(refuse("head", &format!("A pull request already exists for {source}.")));
        }
        let id = self.forge.open(repo.id, self.user, self.draft()?, Some(proposal))?;
        created(self.view().full_pull(&self.forge.threads[&id]))
    }

    fn review(&mut self, id: u64) -> Outcome {
        let thread = &self.forge.threads[&id];
        let verdict = match self.call.text("event") {
            None => Verdict::Pending,
            Some("COMMENT") => Verdict::Commented,
            Some(_) if thread.author == self.user => {
                return Err(error(
                    422,
                    "Can not approve or request changes on your own pull request",
                ));
            }
            Some("APPROVE") => Verdict::Approved,
            Some("REQUEST_CHANGES") => Verdict::ChangesRequested,
            Some(_) => return Err(error(422, "event is not APPROVE, REQUEST_CHANGES or COMMENT")),
        };
        let commit =
            self.commit_named(self.call.text("commit_id").unwrap_or(thread.request().head()))?;
        let body = self.call.text("body").unwrap_or_default();
        let review = self.forge.add_review(id, self.user, verdict, body, &commit.sha);
        ok(self.view().review(&self.forge.threads[&id], &review))
    }

    fn dismiss(&mut self, id: u64, review: u64) -> Outcome {
        self.require(Level::Write)?;
        self.required("message")?;
        let reviews = &mut self.forge.thread_mut(id).request_mut().reviews;
        let review = reviews.iter_mut().find(|known| known.id == review).ok_or_else(not_found)?;
        review.verdict = Verdict::Dismissed;
        let review = review.clone();
        self.forge.step(id, self.user, Step::Dismissed(review.clone()));
        ok(self.view().review(&self.forge.threads[&id], &review))
    }

    fn merge(&mut self, id: u64) -> Outcome {
        self.require(Level::Write)?;
        let (view, thread) = (self.view(), &self.forge.threads[&id]);
        let (number, request) = (thread.number, thread.request());
        match self.forge.obstacle(thread) {
            Some(Unmergeable::Draft) => return Err(error(405, "Pull Request is still a draft")),
            Some(_) => return Err(error(405, "Pull Request is not mergeable")),
            None if !self.call.allows("sha", request.head()) => {
                return Err(error(
                    409,
                    "Head branch was modified. Review and try the merge again.",
                ));
            }
            None => {}
        }
        if let Some(check) = view.missing_check(thread) {
            return Err(error(405, &format!("Required status check \"{check}\" is expected.")));
        }
        let from = format!("Merge pull request #{number} from {}", request.source);
        let (method, title, body) = match self.call.text("merge_method").unwrap_or("merge") {
            "merge" => (Method::MergeCommit, from, &*thread.title),
            "squash" => (Method::Squash, format!("{} (#{number})", thread.title), ""),
            "rebase" => (Method::Rebase, from, ""),
            _ => return Err(invalid("PullRequest", "merge_method", "merge_method is invalid")),
        };
        let title = self.optional("commit_title").unwrap_or(title);
        let message = format!("{title}\n\n{}", self.call.text("commit_message").unwrap_or(body));
        let merge = Merge { method, squash_message: message.clone(), message };
        let tip = self.forge.merge(id, self.user, &merge)?;
        let tip = tip.ok_or_else(|| error(405, "This branch can't be rebased"))?;
        ok(json!({ "sha": tip, "merged": true, "message": "Pull Request successfully merged" }))
    }
}

impl View<'_> {
    /// A required status or check run that has not passed.
    fn missing_check(&self, thread: &Thread) -> Option<&String> {
        let (repo, request) = (&self.forge.repos[&thread.repo], thread.request());
        let sha = request.queued.as_deref().unwrap_or(request.head());
        let passed = |name: &String| {
            let status = repo.statuses.iter().rfind(|s| s.sha == sha && s.name == *name);
            let run = repo.check_runs.iter().rfind(|run| run.sha == sha && run.name == *name);
            status.map(|status| &*status.state).or(run.and_then(|run| run.conclusion.as_deref()))
                == Some("success")
        };
        repo.protected.get(&request.target)?.checks.iter().find(|name| !passed(name))
    }

    /// The merged commit; before that a test merge, which is on no branch.
    fn merge_commit(&self, thread: &Thread) -> Option<String> {
        if let Some(merged) = thread.merged() {
            return Some(merged.tip.clone());
        }
        let version = Some(thread.request().version()).filter(|version| !version.lagging)?;
        let (base, tree) = self.forge.trial_merge(thread)?;
        let forge = Signature {
            name: "GitHub".into(),
            email: "noreply@example.com".into(),
            at: version.created,
        };
        let git = &self.forge.repos[&thread.repo].git;
        let commit =
            git.write_commit(&tree, &[&base, &version.head], (&forge, &forge), "Test merge");
        Some(commit.ok()?.sha.clone())
    }

    /// A request as lists have it.
    pub(super) fn pull(&self, thread: &Thread) -> Value {
        let (request, number) = (thread.request(), thread.number);
        let (repo, html) = self.urls(&self.forge.repos[&thread.repo]);
        let (url, html) = (format!("{repo}/pulls/{number}"), format!("{html}/pull/{number}"));
        let side = |repo: u64, name: &str, sha: &str| {
            let repo = self.forge.repos.get(&repo);
            let owner = repo.map_or(thread.author, |repo| repo.owner);
            json!({
                "label": format!("{}:{name}", self.forge.path_of(owner)), "ref": name, "sha": sha,
                "user": self.user(owner), "repo": repo.map(|repo| self.repo(repo)),
            })
        };
        let mut pull = json!({
            "url": url, "draft": request.draft, "auto_merge": null,
            "head": side(request.source_repo, &request.source, request.head()),
            "base": side(thread.repo, &request.target, &request.version().start),
            "merged_at": thread.merged().map(|merged| time(merged.at)),
            "diff_url": format!("{html}.diff"), "patch_url": format!("{html}.patch"),
            "requested_reviewers": [], "requested_teams": [],
            "_links": { "self": { "href": url }, "html": { "href": html } },
        });
        for (name, link) in [
            ("issue", format!("{repo}/issues/{number}")),
            ("comments", format!("{repo}/issues/{number}/comments")),
            ("commits", format!("{url}/commits")),
            ("review_comments", format!("{url}/comments")),
            ("review_comment", format!("{repo}/pulls/comments{{/number}}")),
            ("statuses", format!("{repo}/statuses/{}", request.head())),
        ] {
            pull["_links"][name] = json!({ "href": link });
            pull[format!("{name}_url")] = link.into();
        }
        if self.version != Some("2026-03-10") {
            pull["merge_commit_sha"] = self.merge_commit(thread).into();
        }
        extend(self.thread(thread), pull)
    }

    pub(super) fn full_pull(&self, thread: &Thread) -> Value {
        let version = thread.request().version();
        let size = version.size(&self.forge.repos[&thread.repo].git);
        let known = thread.is_open() && !version.lagging;
        let mergeable = known.then(|| self.forge.trial_merge(thread).is_some());
        let state = match mergeable {
            None => "unknown",
            Some(false) => "dirty",
            Some(true) if thread.request().draft => "draft",
            Some(true) if self.missing_check(thread).is_some() => "blocked",
            Some(true) => "clean",
        };
        let fields = json!({
            "merged": thread.merged().is_some(), "mergeable": mergeable, "rebaseable": mergeable,
            "mergeable_state": state,
            "merged_by": thread.merged().map(|merged| self.user(merged.by)),
            "comments": thread.comments.len(), "review_comments": 0, "maintainer_can_modify": false,
            "commits": size.commits, "changed_files": size.files,
            "additions": size.additions, "deletions": size.deletions,
        });
        extend(self.pull(thread), fields)
    }

    pub(super) fn review(&self, thread: &Thread, review: &Review) -> Value {
        let (repo, number) = (&self.forge.repos[&thread.repo], thread.number);
        let (url, html) = self.urls(repo);
        let url = format!("{url}/pulls/{number}");
        let html = format!("{html}/pull/{number}#pullrequestreview-{}", review.id);
        let state = match review.verdict {
            Verdict::Approved => "APPROVED",
            Verdict::ChangesRequested => "CHANGES_REQUESTED",
            Verdict::Commented => "COMMENTED",
            Verdict::Dismissed => "DISMISSED",
            Verdict::Pending => "PENDING",
        };
        let mut shown = json!({
            "id": review.id, "node_id": node(review.id), "user": self.user(review.author),
            "body": review.body, "state": state, "commit_id": review.commit, "html_url": html,
            "pull_request_url": url, "author_association": self.association(review.author, repo),
            "_links": { "html": { "href": html }, "pull_request": { "href": url } },
        });
        if review.verdict != Verdict::Pending {
            shown["submitted_at"] = time(review.at).into();
        }
        shown
    }
}
