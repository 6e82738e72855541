//! Commit statuses, which GitLab keeps as jobs in a pipeline.
//!
//! A job that is left open holds up its pipeline for ever, and CI can start a newer pipeline at any
//! time. So a status that is pending gets a receipt with its pipeline, and ends there.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stackhook_domain::ids::{Repo, Sha};
use stackhook_driver::ports::forge::{Result, State, Status};

use super::{GitLab, at, wire};
use crate::http::{Answer, Call, Need, PAUSES, soon};
use crate::project;
use crate::text::{one_line, segment};
use crate::time::Time;

const VERSION: u32 = 1;
const DESCRIPTION_LIMIT: usize = 255;
/// GitLab refuses a status whose link is longer.
const LINK_LIMIT: usize = 255;

/// Where a status goes. As JSON, it is the receipt.
#[derive(Serialize, Deserialize)]
struct Place {
    version: u32,
    reference: String,
    pipeline: Option<u64>,
    /// The text of the job that is open there, if one is.
    open: Option<String>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
    #[serde(rename = "ref")]
    reference: Option<String>,
    description: Option<String>,
    created_at: Time,
    author: Option<wire::Account>,
    /// Older versions leave it out.
    pipeline_id: Option<u64>,
}

impl Job {
    fn state(&self) -> State {
        match self.status.as_str() {
            "success" | "skipped" => State::Success,
            "failed" | "canceled" => State::Failure,
            _ => State::Pending,
        }
    }
}

fn jobs(repo: &Repo, commit: &Sha) -> Call {
    at(repo, Need::Checks, format!("repository/commits/{}/statuses", segment(commit.as_str())))
}

fn refuses_transition(answer: &Answer) -> bool {
    answer.status == 400 && answer.says(&["cannot transition"])
}

impl GitLab {
    pub(super) async fn job_states(
        &self,
        repo: &Repo,
        commit: &Sha,
    ) -> Result<Vec<(String, State)>> {
        let jobs = self.http.pages(jobs(repo, commit)).all::<Job>().await?;
        let states = jobs.into_iter().map(|job| (job.id, job.name.clone(), job.state()));
        Ok(project::latest(states).into_iter().collect())
    }

    pub(super) async fn set_job(&self, repo: &Repo, status: &Status<'_>) -> Result<Option<String>> {
        let text = one_line(status.description, DESCRIPTION_LIMIT);
        let status = &Status { description: &text, ..*status };
        let known = status.receipt.and_then(|receipt| serde_json::from_str::<Place>(receipt).ok());
        let mut place = match known.filter(|place| place.version == VERSION) {
            Some(place) => place,
            None => self.find_place(repo, status).await?,
        };
        let end = match status.state {
            State::Pending => return self.open_job(repo, status, place).await.map(Some),
            State::Success => "success",
            State::Failure => "failed",
        };
        self.post(repo, status, &mut place, end).await?.ok()?;
        Ok(None)
    }

    /// An open job's text changes only with its state: from pending to running, and after that by
    /// a new job. The old one is cancelled, since a moment of success could let a merge through.
    async fn open_job(&self, repo: &Repo, status: &Status<'_>, mut place: Place) -> Result<String> {
        let mut answer = self.post(repo, status, &mut place, "pending").await?;
        if refuses_transition(&answer) && place.open.as_deref() != Some(status.description) {
            answer = self.post(repo, status, &mut place, "running").await?;
            if refuses_transition(&answer) {
                self.post(repo, status, &mut place, "canceled").await?.ok()?;
                answer = self.post(repo, status, &mut place, "pending").await?;
            }
        }
        if !refuses_transition(&answer) {
            let job: Job = answer.json()?;
            if place.pipeline.is_none() {
                place.pipeline = self.pipeline_of(repo, status.commit, &job).await?;
            }
        }
        place.open = Some(status.description.to_owned());
        Ok(serde_json::to_string(&place).unwrap_or_default())
    }

    async fn post(
        &self,
        repo: &Repo,
        status: &Status<'_>,
        place: &mut Place,
        state: &str,
    ) -> Result<Answer> {
        let path = format!("statuses/{}", segment(status.commit.as_str()));
        let mut pauses = PAUSES.into_iter();
        loop {
            let (name, description, reference) =
                (status.name, status.description, &place.reference);
            let mut body = json!({ "state": state, "name": name, "description": description, "ref": reference });
            if let (Some(fields), Some(pipeline)) = (body.as_object_mut(), place.pipeline) {
                fields.insert("pipeline_id".to_owned(), pipeline.into());
            }
            let link = status.link.filter(|link| link.len() <= LINK_LIMIT);
            if let (Some(fields), Some(link)) = (body.as_object_mut(), link) {
                fields.insert("target_url".to_owned(), link.into());
            }
            let answer =
                self.http.send(&at(repo, Need::Statuses, &path).set(Method::POST, body)).await?;
            match answer.status.as_u16() {
                // Another status of this commit is being written.
                409 => {
                    tokio::time::sleep(pauses.next().ok_or_else(|| soon(answer.describe()))?).await
                }
                // The pipeline was deleted.
                404 if place.pipeline.is_some() => place.pipeline = None,
                _ => return Ok(answer),
            }
        }
    }

    /// The job that is open already, if its receipt was lost; or else the pipeline that people see.
    async fn find_place(&self, repo: &Repo, status: &Status<'_>) -> Result<Place> {
        let place =
            |reference, pipeline, open| Place { version: VERSION, reference, pipeline, open };
        let me = self.me().await?;
        let call = jobs(repo, status.commit).query("name", status.name).query("all", true);
        let jobs = self.http.pages(call).all::<Job>().await?;
        let open = jobs.iter().find(|job| {
            job.name == status.name
                && job.state() == State::Pending
                && job.author.as_ref().is_some_and(|author| author.id == me)
        });
        if let Some(job @ Job { reference: Some(reference), .. }) = open {
            let pipeline = self.pipeline_of(repo, status.commit, job).await?;
            return Ok(place(reference.clone(), pipeline, job.description.clone()));
        }
        let Some(number) = status.request else {
            return Ok(place(status.branch.to_owned(), None, None));
        };
        let request = self.merge_request(repo, number).await?;
        let from_fork = request.is_from_fork();
        let is_here = |pipeline: &wire::Pipeline| {
            let project = pipeline.project_id.map(|id| id == request.target_project_id);
            pipeline.sha == *status.commit && project.unwrap_or(!from_fork)
        };
        Ok(match request.head_pipeline.filter(is_here) {
            Some(pipeline) => place(pipeline.reference, Some(pipeline.id), None),
            // A fork's branch may have the name of one here, such as `main`.
            None if from_fork => place(format!("refs/merge-requests/{number}/head"), None, None),
            None => place(request.source_branch, None, None),
        })
    }

    /// Where GitLab does not say, it is the pipeline that was the newest when the job was made.
    async fn pipeline_of(&self, repo: &Repo, commit: &Sha, job: &Job) -> Result<Option<u64>> {
        if job.pipeline_id.is_some() {
            return Ok(job.pipeline_id);
        }
        let call = at(repo, Need::Checks, "pipelines").query("sha", commit).once();
        let pipelines = self.http.pages(call).all::<wire::Pipeline>().await?.into_iter();
        let earlier = pipelines.filter(|pipeline| {
            Some(&pipeline.reference) == job.reference.as_ref()
                && pipeline.created_at <= job.created_at
        });
        Ok(earlier.map(|pipeline| pipeline.id).max())
    }
}
