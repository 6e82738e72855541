//! Finds what a token lacks, and changes nothing.
//!
//! Not every token can list its own permissions. But forges judge the token before the body, so a
//! write that can never succeed shows whether a good one would be allowed.

use reqwest::Method;
use serde_json::{Value, json};
use stackhook_domain::ids::Repo;
use stackhook_driver::ports::forge::{ForgeError, Result};

use super::{Setup, own};
use crate::http::{Call, Need, found};
use crate::settings::Kind;
use crate::text::segment;

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";
const DEVELOPER: u64 = 30;
const MAINTAINER: u64 = 40;

/// Something that stackhook will have to do, and may not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortcoming {
    /// Such as `set statuses`.
    pub cannot: String,
    /// What to give the token or its account.
    pub needs: &'static str,
}

impl Setup {
    /// What the token lacks for `repo`. An error if it is refused altogether, or cannot see it.
    pub async fn shortcomings(&self, repo: &Repo) -> Result<Vec<Shortcoming>> {
        let me = if self.http.auth.is_app() { "app" } else { "user" };
        let me: Value = self.http.json(own(Need::Identity, me)).await?;
        let record: Value = self.http.json(self.at(repo, Need::Metadata, "")).await?;
        let mut lacking = Vec::new();
        for (cannot, need, call) in self.trials(repo) {
            let refused = match self.http.send(&call).await {
                // GitHub hides this call from an account that may only read.
                Ok(answer) => {
                    answer.status == 404 && self.kind == Kind::GitHub && need == Need::Statuses
                }
                Err(ForgeError::Refused(_)) => true,
                Err(error) => return Err(error),
            };
            lacking.extend(refused.then(|| self.lacks(cannot, need)));
        }
        match self.kind {
            Kind::Gitea => lacking.extend(self.gitea_standing(repo, &record).await?),
            Kind::GitLab => lacking.extend(self.gitlab_standing(repo, &record, &me).await?),
            Kind::GitHub => {}
        }
        lacking.dedup();
        Ok(lacking)
    }

    fn lacks(&self, cannot: impl Into<String>, need: Need) -> Shortcoming {
        Shortcoming { cannot: cannot.into(), needs: (self.flavour.permission)(need) }
    }

    fn trials(&self, repo: &Repo) -> Vec<(&'static str, Need, Call)> {
        let read = |cannot, need, rest| (cannot, need, self.at(repo, need, rest));
        // It has no title and no valid state, so nothing is made.
        let write = |cannot, need, rest: &str| {
            (cannot, need, self.at(repo, need, rest).set(Method::POST, json!({ "state": 0 })))
        };
        let statuses = write("set statuses", Need::Statuses, &format!("/statuses/{NO_COMMIT}"));
        match self.kind {
            Kind::Gitea => vec![
                read("read files", Need::Code, "/branches"),
                write("write comments", Need::Issues, "/issues"),
                statuses,
            ],
            Kind::GitHub => vec![
                read("read files", Need::Code, "/branches"),
                write("comment on requests", Need::RequestComments, "/pulls"),
                write("open issues", Need::Issues, "/issues"),
                statuses,
            ],
            Kind::GitLab => vec![read("read files", Need::Code, "/repository/branches"), statuses],
        }
    }

    /// Gitea keeps from ordinary writers who else may write.
    async fn gitea_standing(&self, repo: &Repo, record: &Value) -> Result<Vec<Shortcoming>> {
        if !is_set(record, "/permissions/admin") {
            return Ok(vec![self.lacks("tell who may give commands", Need::Rights)]);
        }
        let teams = self.http.send(&self.at(repo, Need::Rights, "/teams")).await?;
        // A person owns the repository.
        let teams: Vec<Value> = if teams.status == 405 { Vec::new() } else { teams.json()? };
        let mut lacking = Vec::new();
        for team in teams.iter().filter(|team| text(team, "/units_map/repo.code") == "write") {
            let members = own(Need::Teams, format!("teams/{}/members", number(team, "/id")));
            match self.http.send(&members).await {
                Err(ForgeError::Refused(_)) => {
                    let cannot = format!("tell who is in the team {}", text(team, "/name"));
                    lacking.push(self.lacks(cannot, Need::Teams));
                }
                other => drop(other?),
            }
        }
        Ok(lacking)
    }

    /// GitLab looks at a body before it looks at the role, so the trials show only the scope.
    async fn gitlab_standing(
        &self,
        repo: &Repo,
        record: &Value,
        me: &Value,
    ) -> Result<Option<Shortcoming>> {
        let member = self.at(repo, Need::Metadata, &format!("/members/all/{}", number(me, "/id")));
        let member = found(self.http.json::<Value>(member).await)?.unwrap_or_default();
        let role = number(&member, "/access_level");
        if role < DEVELOPER {
            return Ok(Some(self.lacks("set statuses", Need::Statuses)));
        }
        let name = text(record, "/default_branch");
        let branch = self.at(repo, Need::Code, &format!("/repository/branches/{}", segment(name)));
        let branch = self.http.json::<Value>(branch).await.unwrap_or_default();
        let is_shut = is_set(&branch, "/protected")
            && role < MAINTAINER
            && !is_set(&branch, "/can_push")
            && !is_set(&branch, "/developers_can_merge");
        Ok(is_shut.then(|| self.lacks(format!("set statuses on {name}"), Need::Statuses)))
    }
}

fn is_set(object: &Value, pointer: &str) -> bool {
    object.pointer(pointer).and_then(Value::as_bool).unwrap_or_default()
}

fn number(object: &Value, pointer: &str) -> u64 {
    object.pointer(pointer).and_then(Value::as_u64).unwrap_or_default()
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
