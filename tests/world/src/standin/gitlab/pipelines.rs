//! Statuses, which on GitLab are jobs in pipelines.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::view::{View, time};
use super::{Api, bad_parameter, error, forbidden, invalid, missing, no_route, not_found};
use crate::standin::core::{Level, Pipeline, Repo, Status};
use crate::standin::http::{Outcome, created, ok};

const LONGEST_TEXT: usize = 255;

impl Api<'_> {
    pub(super) fn pipelines(&mut self, path: &[&str]) -> Outcome {
        let repo = self.repo();
        match (self.method(), path) {
            ("POST", ["statuses", sha]) => self.post_status(sha),
            ("GET", ["repository", "commits", sha, "statuses"]) => {
                let sha = &self.commit_named(sha)?.sha;
                // 13.12 cannot filter by pipeline, and ignores the parameter.
                let pipeline = self.call.number("pipeline_id").filter(|_| !self.is_legacy());
                let wanted = |status: &Status| {
                    status.sha == *sha
                        && self.call.allows("name", &status.name)
                        && self.call.allows("ref", branch_of(repo, status))
                        && pipeline.is_none_or(|id| status.pipeline == Some(id))
                };
                let mut statuses = match self.call.flag("all") {
                    Some(true) => repo.statuses.iter().filter(|status| wanted(status)).collect(),
                    _ => repo.latest_statuses(wanted),
                };
                if self.call.text("sort") == Some("desc") && !self.is_legacy() {
                    statuses.reverse();
                }
                self.list(&statuses, |view, status| view.status(repo, status))
            }
            ("GET", ["pipelines"]) => {
                let wanted = |pipeline: &&Pipeline| {
                    self.call.allows("sha", &pipeline.sha)
                        && self.call.allows("ref", &pipeline.branch)
                        && self.call.allows("status", state_of(repo, pipeline))
                };
                let pipelines = self.sorted(repo.pipelines.iter().filter(wanted).collect());
                self.list(&pipelines, |view, pipeline| view.pipeline(repo, pipeline))
            }
            ("GET", ["pipelines", id]) => {
                let pipeline = repo.pipelines.iter().find(|pipeline| id.parse() == Ok(pipeline.id));
                ok(self.view().pipeline(repo, pipeline.ok_or_else(not_found)?))
            }
            _ => Err(no_route()),
        }
    }

    fn post_status(&mut self, sha: &str) -> Outcome {
        self.require(Level::Write)?;
        let (repo, sha, state) =
            (self.repo().id, self.commit_named(sha)?.sha.clone(), self.required("state")?);
        let is_state = matches!(state, "pending" | "running" | "success" | "failed" | "canceled");
        if !is_state && (state != "skipped" || self.is_legacy()) {
            return Err(bad_parameter("state does not have a valid value"));
        }
        for field in ["name", "context", "ref", "description", "target_url"] {
            if self.call.text(field).is_some_and(|text| text.chars().count() > LONGEST_TEXT) {
                return Err(invalid(field, "is too long (maximum is 255 characters)"));
            }
        }
        let path = self.repo().path.clone();
        let conflicts = &mut self.forge.faults_mut(&path).status_conflicts;
        if *conflicts > 0 {
            *conflicts -= 1;
            return Err(error(409, "Another update to this commit status is in progress"));
        }

        let pipeline = Some(self.pipeline_for(&sha)?);
        let name = self.call.text("name").or(self.call.text("context")).unwrap_or("default");
        let (description, target_url) = (self.optional("description"), self.optional("target_url"));
        let (id, author, now) = (self.forge.next_id(), self.user, Timestamp::now());
        let statuses = &mut self.forge.repo_mut(repo).statuses;
        let is_same = |job: &Status| {
            job.is_open() && (job.pipeline, &*job.name, job.author) == (pipeline, name, author)
        };
        let index = statuses.iter().position(is_same).unwrap_or(statuses.len());
        match statuses.get_mut(index) {
            Some(job) if state == "pending" || (state == "running" && job.state == state) => {
                let (event, from) =
                    (if state == "pending" { "enqueue" } else { "run" }, &job.state);
                let reason = format!("(Reason(s): Status cannot transition via \"{event}\")");
                return Err(error(
                    400,
                    format!("Cannot transition status via :{event} from :{from} {reason}"),
                ));
            }
            Some(job) => {
                job.state = state.into();
                job.description = description.or(job.description.take());
                job.target_url = target_url.or(job.target_url.take());
                job.updated = now;
            }
            None => statuses.push(Status {
                id,
                sha,
                name: name.into(),
                state: state.into(),
                description,
                target_url,
                author,
                pipeline,
                created: now,
                updated: now,
            }),
        }
        created(self.view().status(self.repo(), &self.repo().statuses[index]))
    }

    /// The newest pipeline that fits the call, or else a new external one.
    fn pipeline_for(&mut self, sha: &str) -> Outcome<u64> {
        let (repo, asked) = (self.repo(), self.call.number("pipeline_id"));
        let known = repo.pipelines.iter().rfind(|pipeline| {
            pipeline.sha == sha
                && self.call.allows("ref", &pipeline.branch)
                && asked.is_none_or(|id| id == pipeline.id)
        });
        if known.is_none() && asked.is_some() && !self.is_legacy() {
            return Err(missing("Pipeline for pipeline_id, sha and ref"));
        }
        let holding =
            || repo.branches().find(|(_, head)| repo.git.contains(head, sha)).map(|(name, _)| name);
        let branch =
            self.call.text("ref").or(known.map(|pipeline| &*pipeline.branch)).or_else(holding);
        let branch = branch.ok_or_else(|| missing("References for commit"))?.to_owned();
        if !self.forge.may_merge(self.user, repo.id, &branch) {
            return Err(forbidden());
        }
        let (repo, known) = (repo.id, known.map(|pipeline| pipeline.id));
        Ok(known.unwrap_or_else(|| self.forge.add_pipeline(repo, sha, &branch, true)))
    }
}

fn branch_of<'a>(repo: &'a Repo, status: &Status) -> &'a str {
    let pipeline = repo.pipelines.iter().find(|pipeline| Some(pipeline.id) == status.pipeline);
    pipeline.map_or("", |pipeline| &pipeline.branch)
}

/// A pipeline's state follows from its jobs. CI's own job has always passed.
pub(super) fn state_of(repo: &Repo, pipeline: &Pipeline) -> &'static str {
    let jobs = repo.latest_statuses(|status| status.pipeline == Some(pipeline.id));
    if pipeline.external && jobs.iter().all(|job| job.state == "pending") {
        return "pending";
    }
    if jobs.iter().any(|job| job.is_open()) {
        return "running";
    }
    let ended =
        ["failed", "canceled"].into_iter().find(|state| jobs.iter().any(|job| job.state == *state));
    ended.unwrap_or("success")
}

impl View<'_> {
    fn status(&self, repo: &Repo, status: &Status) -> Value {
        let fields = json!({
            "id": status.id, "sha": status.sha, "ref": branch_of(repo, status), "name": status.name,
            "status": status.state, "description": status.description,
            "target_url": status.target_url,
            "created_at": time(status.created), "started_at": null, "allow_failure": false,
            "finished_at": (!status.is_open()).then(|| time(status.updated)), "coverage": null,
            "author": self.user(status.author),
        });
        self.with_recent(fields, json!({ "pipeline_id": status.pipeline }))
    }

    pub(super) fn pipeline(&self, repo: &Repo, pipeline: &Pipeline) -> Value {
        let fields = json!({
            "id": pipeline.id, "project_id": repo.id, "sha": pipeline.sha, "ref": pipeline.branch,
            "status": state_of(repo, pipeline), "created_at": time(pipeline.created),
            "web_url": self.page_of(&format!("{}/-/pipelines/{}", repo.path, pipeline.id)),
        });
        self.with_recent(
            fields,
            json!({ "source": if pipeline.external { "external" } else { "push" } }),
        )
    }
}
