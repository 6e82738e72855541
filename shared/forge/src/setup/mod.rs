//! What setting an installation up takes: its hook, and a look at what its token may do.

mod hooks;
mod token;

use stackhook_domain::ids::Repo;

pub use self::hooks::{Hook, Owner};
pub use self::token::Shortcoming;
use crate::auth::{Auth, Credentials};
use crate::http::{Call, Flavour, Http, Need, Scope};
use crate::settings::{Kind, Settings, SettingsError};
use crate::text::{segment, segments};
use crate::{gitea, github, gitlab};

/// A client for an operator's chores. No function uses it.
pub struct Setup {
    kind: Kind,
    flavour: &'static Flavour,
    http: Http,
}

impl Setup {
    /// Makes no call.
    pub fn new(
        settings: &Settings,
        credentials: impl Credentials + 'static,
    ) -> Result<Self, SettingsError> {
        let flavour = match settings.kind {
            Kind::Gitea => &gitea::FLAVOUR,
            Kind::GitHub => &github::FLAVOUR,
            Kind::GitLab => &gitlab::FLAVOUR,
        };
        let auth = Auth::new(Box::new(credentials), settings.app()?);
        Ok(Self { kind: settings.kind, flavour, http: Http::new(settings, flavour, auth)? })
    }

    /// A call for the repository. `rest` is encoded, and is empty or starts with `/`.
    fn at(&self, repo: &Repo, need: Need, rest: &str) -> Call {
        let path = match self.kind {
            Kind::GitLab => format!("projects/{}{rest}", segment(repo.as_str())),
            Kind::Gitea | Kind::GitHub => format!("repos/{}{rest}", segments(repo.as_str())),
        };
        Call::get(Scope::Repo(repo.clone()), need, path).once()
    }
}

/// A call about the token's own account, or the App.
fn own(need: Need, path: impl Into<String>) -> Call {
    Call::get(Scope::Own, need, path).once()
}
