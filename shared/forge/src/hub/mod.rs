//! The calls that Gitea took over from GitHub unchanged.

pub(crate) mod wire;

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::json;
use stackhook_domain::ids::{Repo, Sha, Thread};
use stackhook_domain::time::Timestamp;
use stackhook_driver::ports::forge::{Comment, Posted, Request, Result, State, Status, User};

use crate::auth::PerSecret;
use crate::http::{Call, Http, Need, Pages, Scope, found, soon};
use crate::poll::{self, Changes};
use crate::project::{self, DefaultBranches};
use crate::text::{one_line, segment, segments};
use crate::time;

/// The call for a repository itself.
pub(crate) fn record(repo: &Repo) -> Call {
    Call::get(
        Scope::Repo(repo.clone()),
        Need::Metadata,
        format!("repos/{}", segments(repo.as_str())),
    )
}

/// A call below a repository. `path` is encoded.
pub(crate) fn at(repo: &Repo, need: Need, path: impl std::fmt::Display) -> Call {
    Call::get(Scope::Repo(repo.clone()), need, format!("repos/{}/{path}", segments(repo.as_str())))
}

/// The call for a thread's comments.
pub(crate) fn comments(repo: &Repo, thread: Thread, since: Option<Timestamp>) -> Call {
    let (Thread::Request(number) | Thread::Issue(number)) = thread;
    let call = at(repo, Need::comments(thread), format!("issues/{number}/comments"));
    match since {
        Some(since) => call.query("since", time::just_before(since)),
        None => call,
    }
}

/// The call for the comments on all threads that have changed at `from` or later.
pub(crate) fn recent_comments(repo: &Repo, from: Timestamp) -> Call {
    at(repo, Need::Issues, "issues/comments").query("since", time::just_before(from))
}

/// The repositories in a list that are not archived.
pub(crate) async fn repositories(pages: Pages<'_>) -> Result<Vec<Repo>> {
    let all = pages.all::<wire::Repository>().await?.into_iter();
    Ok(all.filter(|repo| !repo.archived).map(|repo| Repo::at(&repo.full_name)).collect())
}

/// The account that stackhook acts as.
#[derive(Clone)]
pub(crate) enum Me {
    User(User),
    /// An App, by its login. No person's can have its brackets.
    Bot(String),
}

impl Me {
    pub(crate) fn login(&self) -> &str {
        match self {
            Self::User(User { login, .. }) | Self::Bot(login) => login,
        }
    }

    fn is(&self, user: &User) -> bool {
        match self {
            Self::User(me) => me.id == user.id,
            Self::Bot(login) => login.eq_ignore_ascii_case(&user.login),
        }
    }
}

pub(crate) struct Hub {
    pub(crate) http: Http,
    me: PerSecret<Me>,
    default_branches: DefaultBranches,
}

impl Hub {
    pub(crate) fn new(http: Http) -> Self {
        Self { http, me: PerSecret::new(), default_branches: DefaultBranches::new() }
    }

    pub(crate) async fn me(&self) -> Result<Me> {
        #[derive(serde::Deserialize)]
        struct App {
            slug: String,
        }
        let learn = async {
            let call = |path| Call::get(Scope::Own, Need::Identity, path);
            Ok(if self.http.auth.is_app() {
                Me::Bot(format!("{}[bot]", self.http.json::<App>(call("app")).await?.slug))
            } else {
                Me::User(wire::user(Some(self.http.json(call("user")).await?)))
            })
        };
        self.me.get(&self.http.auth, learn).await
    }

    pub(crate) async fn default_branch(&self, repo: &Repo) -> Result<String> {
        self.default_branches.get(&self.http, repo, record(repo)).await
    }

    /// `encoded` is `branch` as the forge wants it in a path.
    pub(crate) async fn branch_head(
        &self,
        repo: &Repo,
        branch: &str,
        encoded: &str,
    ) -> Result<Option<Sha>> {
        let result = self.http.json(at(repo, Need::Code, format!("branches/{encoded}"))).await;
        let found: Option<wire::Branch> = project::inside(&self.http, record(repo), result).await?;
        // A renamed branch's old name redirects to the new one.
        Ok(found.filter(|found| found.name == branch).map(|found| found.commit.sha))
    }

    pub(crate) async fn pull(&self, repo: &Repo, number: u64) -> Result<wire::Pull> {
        self.http.json(at(repo, Need::Requests, format!("pulls/{number}"))).await
    }

    pub(crate) async fn request(&self, repo: &Repo, number: u64) -> Result<Request> {
        let request = self.pull(repo, number).await?.into_request();
        request.ok_or_else(|| soon(format!("the commits of {repo}#{number} are not known yet")))
    }

    pub(crate) async fn open_requests(&self, repo: &Repo) -> Result<Vec<u64>> {
        let call = at(repo, Need::Requests, "pulls").query("state", "open").once();
        let open = self.http.pages(call).all::<wire::Pull>().await?;
        Ok(open.iter().map(|pull| pull.number).collect())
    }

    /// `call` is a form of [`recent_comments`].
    pub(crate) async fn comment_changes(&self, call: Call) -> Result<Changes> {
        let change = |comment: wire::Comment| comment.into_change(&self.http.installation);
        poll::whole(self.http.pages(call), change).await
    }

    /// Those whose last verdict approves the head, and was given at `from` or later.
    pub(crate) async fn approvers(
        &self,
        repo: &Repo,
        request: &Request,
        from: Timestamp,
    ) -> Result<Vec<User>> {
        let call = at(repo, Need::Requests, format!("pulls/{}/reviews", request.number));
        let mut reviews = self.http.pages(call.query("page", 1)).all::<wire::Review>().await?;
        // A review that was begun early can be submitted last.
        reviews.sort_by_key(|review| review.submitted_at);
        let mut verdicts = BTreeMap::new();
        for review in reviews {
            let approves = match review.state.as_str() {
                "APPROVED" => {
                    !review.dismissed
                        && review.commit_id.as_ref() == Some(&request.head)
                        && review.submitted_at.is_some_and(|at| at.0.seconds() >= from.seconds())
                }
                "CHANGES_REQUESTED" | "REQUEST_CHANGES" | "DISMISSED" => false,
                _ => continue,
            };
            let user = wire::user(review.user);
            verdicts.insert(user.id, approves.then_some(user));
        }
        verdicts.remove(&wire::NOBODY);
        Ok(verdicts.into_values().flatten().collect())
    }

    pub(crate) async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool> {
        if user.id == wire::NOBODY {
            return Ok(false);
        }
        let path = format!("collaborators/{}/permission", segment(&user.login));
        let answer = found(self.http.json::<wire::Permission>(at(repo, Need::Rights, path)).await)?;
        Ok(answer.is_some_and(|answer| {
            // A login that was given up can be taken by someone else.
            let same = answer.user.is_none() || wire::user(answer.user).id == user.id;
            same && matches!(answer.permission.as_str(), "write" | "admin" | "owner")
        }))
    }

    /// Puts a thread's comments in order, and marks stackhook's own.
    pub(crate) async fn thread(&self, mut comments: Vec<wire::Comment>) -> Result<Vec<Comment>> {
        let me = self.me().await?;
        comments.sort_by_key(|comment| (comment.created_at, comment.id));
        comments.dedup_by_key(|comment| comment.id);
        let comments = comments.into_iter().map(|comment| {
            let author = wire::user(comment.user);
            Comment {
                id: comment.id,
                own: me.is(&author),
                author,
                body: comment.body.unwrap_or_default(),
                created: comment.created_at.0,
                edited: comment.updated_at != comment.created_at,
            }
        });
        Ok(comments.collect())
    }

    pub(crate) async fn create_comment(
        &self,
        repo: &Repo,
        thread: Thread,
        body: &str,
    ) -> Result<Posted> {
        self.post_comment(comments(repo, thread, None).write(Method::POST, json!({ "body": body })))
            .await
    }

    pub(crate) async fn edit_comment(
        &self,
        repo: &Repo,
        thread: Thread,
        id: u64,
        body: &str,
    ) -> Result<Posted> {
        let call = at(repo, Need::comments(thread), format!("issues/comments/{id}"));
        self.post_comment(call.set(Method::PATCH, json!({ "body": body }))).await
    }

    async fn post_comment(&self, call: Call) -> Result<Posted> {
        let comment: wire::Comment = self.http.json(call).await?;
        Ok(Posted { id: comment.id, at: comment.updated_at.0 })
    }

    pub(crate) async fn set_status(
        &self,
        repo: &Repo,
        status: &Status<'_>,
        description: &str,
    ) -> Result<()> {
        let state = match status.state {
            State::Pending => "pending",
            State::Success => "success",
            State::Failure => "failure",
        };
        let mut body =
            json!({ "state": state, "context": status.name, "description": description });
        if let (Some(fields), Some(link)) = (body.as_object_mut(), status.link) {
            fields.insert("target_url".to_owned(), link.into());
        }
        let call =
            at(repo, Need::Statuses, format!("statuses/{}", segment(status.commit.as_str())));
        self.http.send(&call.set(Method::POST, body)).await?.ok().map(drop)
    }

    /// `by` is the name of the filter for an issue's author.
    pub(crate) async fn find_issue(
        &self,
        call: Call,
        by: &str,
        marker: &str,
    ) -> Result<Option<u64>> {
        let me = self.me().await?;
        let call = call.query("state", "open").query(by, me.login());
        let issues = self.http.pages(call).all::<wire::Issue>().await?.into_iter();
        let marked = issues.filter(|issue| {
            issue.pull_request.is_none()
                && me.is(&wire::user(issue.user.clone()))
                && issue.body.as_ref().is_some_and(|body| body.starts_with(marker))
        });
        Ok(marked.map(|issue| issue.number).min())
    }

    pub(crate) async fn create_issue(
        &self,
        repo: &Repo,
        title: &str,
        body: &str,
    ) -> Result<Posted> {
        let issue = json!({ "title": one_line(title, 255), "body": body });
        self.post_issue(at(repo, Need::Issues, "issues").write(Method::POST, issue)).await
    }

    pub(crate) async fn edit_issue(
        &self,
        repo: &Repo,
        number: u64,
        body: &str,
        open: bool,
    ) -> Result<Posted> {
        let issue = json!({ "body": body, "state": if open { "open" } else { "closed" } });
        self.post_issue(
            at(repo, Need::Issues, format!("issues/{number}")).set(Method::PATCH, issue),
        )
        .await
    }

    async fn post_issue(&self, call: Call) -> Result<Posted> {
        let issue: wire::Issue = self.http.json(call).await?;
        Ok(Posted { id: issue.number, at: issue.updated_at.0 })
    }
}
