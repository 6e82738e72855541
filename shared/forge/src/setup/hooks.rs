//! Finds, registers and tries hooks.

use std::fmt;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use stackhook_domain::ids::Repo;
use stackhook_driver::ports::forge::{ForgeError, Result};

use super::{Setup, own};
use crate::http::{Call, Need, Scope, found};
use crate::settings::Kind;
use crate::text::segment;

/// Gitea lists the last two of its own when it is given `pull_request`.
const GITEA_EVENTS: [&str; 5] =
    ["push", "pull_request", "issue_comment", "pull_request_comment", "pull_request_sync"];
const GITHUB_EVENTS: [&str; 4] = ["push", "pull_request", "pull_request_review", "issue_comment"];
const GITLAB_EVENTS: [&str; 3] = ["push_events", "merge_requests_events", "note_events"];

/// What a hook belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    /// One repository.
    Repo(Repo),
    /// An organisation, or a GitLab group, by its path.
    Organisation(String),
    /// The GitHub App that stackhook acts as.
    App,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repo(repo) => write!(f, "{repo}"),
            Self::Organisation(path) => write!(f, "the organisation {path}"),
            Self::App => f.write_str("the App"),
        }
    }
}

/// A hook as its forge shows it, which is without its secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    id: u64,
    /// Whose events it sends.
    pub owner: Owner,
    /// False if a person or the forge has turned it off.
    pub active: bool,
    /// The events that stackhook needs and it does not send, in the forge's words.
    pub lacks: Vec<&'static str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    id: u64,
    /// On GitLab, where it delivers. On GitHub, its own address.
    url: Option<String>,
    config: Config,
    active: Option<bool>,
    alert_status: Option<String>,
    events: Option<Vec<String>>,
    /// GitLab has a field for each event.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    url: Option<String>,
}

impl Listed {
    fn delivers_to(&self, url: &str) -> bool {
        let target = self.config.url.as_ref().or(self.url.as_ref());
        target.is_some_and(|target| target.trim_end_matches('/') == url.trim_end_matches('/'))
    }

    fn sends(&self, event: &str) -> bool {
        self.events.iter().flatten().any(|listed| listed == event || listed == "*")
            || self.rest.get(event) == Some(&Value::Bool(true))
    }
}

impl Setup {
    /// Everything whose hooks hear of `repo`, nearest first.
    pub fn owners(repo: &Repo) -> Vec<Owner> {
        let path = repo.as_str();
        let above = path.rmatch_indices('/').filter_map(|(at, _)| path.get(..at));
        let above = above.map(|path| Owner::Organisation(path.to_owned()));
        [Owner::Repo(repo.clone())].into_iter().chain(above).collect()
    }

    /// Those of `owner`'s hooks that deliver to `url`, oldest first.
    pub async fn hooks(&self, owner: &Owner, url: &str) -> Result<Vec<Hook>> {
        let call = self.call(owner, "");
        let mut listed: Vec<Listed> = match owner {
            Owner::App if !self.http.auth.is_app() => Vec::new(),
            Owner::App => {
                // An App that never had a hook has no settings for one.
                let config = found(self.http.json(call).await)?.unwrap_or_default();
                let app: Listed = self.http.json(own(Need::Identity, "app")).await?;
                vec![Listed { config, ..app }]
            }
            _ => self.http.pages(call.query("page", 1)).all().await?,
        };
        listed.retain(|hook| hook.delivers_to(url));
        listed.sort_by_key(|hook| hook.id);
        let hook = |listed: &Listed| Hook {
            id: listed.id,
            owner: owner.clone(),
            active: listed.active != Some(false)
                && listed.alert_status.as_ref().is_none_or(|status| status == "executable"),
            lacks: self.events().iter().copied().filter(|event| !listed.sends(event)).collect(),
        };
        Ok(listed.iter().map(hook).collect())
    }

    /// Leaves `owner` with exactly one hook for `url`, which is on and signs with `secret`.
    ///
    /// `existing` is what [`Setup::hooks`] gave. There is no moment without a hook.
    pub async fn register(
        &self,
        owner: &Owner,
        existing: &[Hook],
        url: &str,
        secret: &str,
    ) -> Result<()> {
        // An edit changes no secret on Gitea, and revives no hook that GitLab has turned off.
        let kept = existing.iter().find(|hook| match self.kind {
            Kind::Gitea => false,
            Kind::GitHub => true,
            Kind::GitLab => hook.active,
        });
        let edit = if self.kind == Kind::GitLab { Method::PUT } else { Method::PATCH };
        let write = async |body: Value| {
            let call = match kept {
                _ if *owner == Owner::App => self.call(owner, "").set(edit.clone(), body),
                Some(hook) => self.call(owner, &format!("/{}", hook.id)).set(edit.clone(), body),
                None => self.call(owner, "").write(Method::POST, body),
            };
            self.http.send(&call).await?.ok().map(drop)
        };
        let config = json!({ "url": url, "secret": secret, "content_type": "json" });
        let with = |events: &[&str]| json!({ "active": true, "events": events, "config": config });
        let written = match self.kind {
            _ if *owner == Owner::App => write(config.clone()).await,
            Kind::Gitea => {
                let events = GITEA_EVENTS;
                write(
                    json!({ "type": "gitea", "active": true, "events": events, "config": config }),
                )
                .await
            }
            // An older Enterprise Server has no merge queues, and refuses their event.
            Kind::GitHub => {
                match write(with(&[&GITHUB_EVENTS[..], &["merge_group"]].concat())).await {
                    Err(ForgeError::Rejected(_)) => write(with(&GITHUB_EVENTS)).await,
                    other => other,
                }
            }
            Kind::GitLab => {
                let events = GITLAB_EVENTS.map(|event| (event, json!(true)));
                let place = [("url", json!(url)), ("token", json!(secret))];
                write(events.into_iter().chain(place).collect()).await
            }
        };
        written.map_err(|error| match error {
            ForgeError::Rejected(cause) => ForgeError::Rejected(cause.replace(secret, "***")),
            other => other,
        })?;
        for spare in existing.iter().filter(|hook| Some(*hook) != kept) {
            self.remove(spare).await?;
        }
        Ok(())
    }

    /// Deletes a repository's or an organisation's hook.
    pub async fn remove(&self, hook: &Hook) -> Result<()> {
        let call = self.call(&hook.owner, &format!("/{}", hook.id)).set(Method::DELETE, json!({}));
        found(self.http.send(&call).await?.ok()).map(drop)
    }

    /// Has the forge send its latest push through `hook`. False if it has no way to.
    pub async fn test(&self, hook: &Hook) -> Result<bool> {
        if !matches!(hook.owner, Owner::Repo(_)) {
            return Ok(false);
        }
        let action = if self.kind == Kind::GitLab { "test/push_events" } else { "tests" };
        let call = self.call(&hook.owner, &format!("/{}/{action}", hook.id));
        let answer = self.http.send(&call.write(Method::POST, json!({}))).await?;
        // GitLab has this call from 16.11 on, and passes on a failed delivery as 422.
        Ok(answer.status == 422 || found(answer.ok())?.is_some())
    }

    fn events(&self) -> &'static [&'static str] {
        match self.kind {
            Kind::Gitea => &GITEA_EVENTS,
            Kind::GitHub => &GITHUB_EVENTS,
            Kind::GitLab => &GITLAB_EVENTS,
        }
    }

    fn call(&self, owner: &Owner, rest: &str) -> Call {
        match owner {
            Owner::Repo(repo) => self.at(repo, Need::Hooks, &format!("/hooks{rest}")),
            Owner::Organisation(path) => {
                let kind = if self.kind == Kind::GitLab { "groups" } else { "orgs" };
                let hooks = format!("{kind}/{}/hooks{rest}", segment(path));
                Call::get(Scope::Organisation(path.clone()), Need::Hooks, hooks).once()
            }
            Owner::App => own(Need::Identity, "app/hook/config"),
        }
    }
}
