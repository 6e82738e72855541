//! A request about one repository, by someone whom the forge lets read it.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use serde::Deserialize;
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::ids::{InstanceId, Repo, Sha};
use stackhook_domain::report::Voice;
use stackhook_domain::time::Timestamp;
use stackhook_driver::Platform;
use stackhook_driver::console::{RunName, Site};
use stackhook_forge::{Access, Kind};

use crate::Shared;
use crate::failure::{Failure, Result};
use crate::parts::{Link, When};
use crate::session::Visitor;

/// How long someone whose access was taken away can still read. Buttons ask the forge anew.
const ACCESS_KEPT: Duration = Duration::from_secs(60);
const MOST_KEPT: usize = 10_000;
const LONGEST_PATH: usize = 500;

/// A query or a form.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct Fields(BTreeMap<String, String>);

impl Fields {
    /// Empty if it is missing.
    pub(crate) fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(crate) fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).parse().ok()
    }

    pub(crate) fn run(&self) -> Option<RunName> {
        // Git's own limit is lower, and the table's keys have one.
        let branch = self.given("branch").filter(|name| name.len() <= 1000);
        let branch = branch.map(|name| RunName::Branch(name.to_owned()));
        branch.or_else(|| self.number("request").map(RunName::Request))
    }
}

pub(crate) fn digest(text: &str) -> Option<Digest> {
    serde_json::from_value(text.into()).ok()
}

/// What the forge has lately said, by token and repository.
#[derive(Default)]
pub(crate) struct AccessCache(Mutex<BTreeMap<Digest, (Access, Timestamp)>>);

impl AccessCache {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Digest, (Access, Timestamp)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Visitor {
    pub(crate) fn now(&self) -> Timestamp {
        self.console.platform.clock.now()
    }

    /// What they may do in `repo`. Nothing, in one that stackhook does not serve.
    pub(crate) async fn access(&self, repo: &Repo) -> Result<Access> {
        let (console, session, now) = (&self.console, &self.session, self.now());
        if !console.settings.served.includes(repo) {
            return Ok(Access::None);
        }
        let key = Hasher::new("access").field(&session.token).field(repo.as_str()).finish();
        let kept = console.access.lock().get(&key).copied();
        if let Some((access, _)) = kept.filter(|(_, asked)| now.since(*asked) < ACCESS_KEPT) {
            return Ok(access);
        }
        let access = console.forge.access(&session.token, &session.user, repo).await;
        let access = access.map_err(|error| self.failure(error))?;
        let mut cache = console.access.lock();
        if cache.len() >= MOST_KEPT {
            cache.clear();
        }
        cache.insert(key, (access, now));
        Ok(access)
    }
}

/// Every page about a repository takes one, so none can skip the check.
pub(crate) struct Visit {
    pub visitor: Visitor,
    pub repo: Repo,
    pub query: Fields,
    /// Whether they are shown buttons.
    pub writes: bool,
}

impl FromRequestParts<Shared> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, console: &Shared) -> Result<Self> {
        let visitor = Visitor::from_request_parts(parts, console).await?;
        let path = Path::<String>::from_request_parts(parts, console).await;
        let is_plain = |path: &Path<String>| {
            let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._+/".contains(&byte);
            path.len() <= LONGEST_PATH && path.bytes().all(plain)
        };
        let repo = Repo::at(&path.ok().filter(is_plain).ok_or(Failure::NotFound)?);
        let query = Query::try_from_uri(&parts.uri).map(|Query(query)| query).unwrap_or_default();
        match visitor.access(&repo).await? {
            Access::None => Err(Failure::NotFound),
            access => Ok(Self { visitor, repo, query, writes: access == Access::Write }),
        }
    }
}

impl Visit {
    pub(crate) fn platform(&self) -> &Platform {
        &self.visitor.console.platform
    }

    fn kind(&self) -> Kind {
        self.visitor.console.settings.kind
    }

    pub(crate) fn voice(&self) -> Voice {
        let sigil = if self.kind() == Kind::GitLab { '!' } else { '#' };
        Voice { name: self.visitor.console.settings.name.clone(), sigil }
    }

    pub(crate) fn when(&self, time: Timestamp) -> When {
        When::new(time, self.visitor.now())
    }

    /// The address of one of the repository's pages.
    pub(crate) fn href(&self, page: &str, query: &[(&str, &str)]) -> String {
        Site::default().page(page, &self.repo, query)
    }

    pub(crate) fn instance_link(&self, instance: &InstanceId) -> Link {
        Link::new(instance.label(), self.href("instance", &[("name", instance.as_str())]))
    }

    pub(crate) fn run_link(&self, run: &RunName) -> Link {
        let text = match run {
            RunName::Branch(name) => name.clone(),
            RunName::Request(number) => format!("{}{number}", self.voice().sigil),
        };
        Link::new(&text, Site::default().run(&self.repo, run))
    }

    /// `end` spares the search for one that is long over.
    pub(crate) fn operation_href(&self, id: Digest, end: Option<Timestamp>) -> String {
        let end = end.map(|end| end.0.to_string()).unwrap_or_default();
        self.href("operation", &[("id", &id.to_string()), ("end", &end)])
    }

    fn on_forge(&self, text: &str, path: &str) -> Link {
        let root = &self.visitor.console.settings.forge_url;
        let divider = if self.kind() == Kind::GitLab { "/-" } else { "" };
        Link::new(text, format!("{root}/{}{divider}/{path}", self.repo))
    }

    pub(crate) fn commit_link(&self, commit: &Sha) -> Link {
        self.on_forge(commit.short(), &format!("commit/{commit}"))
    }

    pub(crate) fn request_link(&self, number: u64) -> Link {
        let requests = match self.kind() {
            Kind::GitHub => "pull",
            Kind::GitLab => "merge_requests",
            Kind::Gitea => "pulls",
        };
        self.on_forge(&format!("Open on {}", self.kind()), &format!("{requests}/{number}"))
    }
}
