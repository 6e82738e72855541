//! What `connect` and `doctor` share: an installation's secrets, its forge and its webhook.

mod secrets;
mod webhook;

use std::path::Path;

use anyhow::{Result, anyhow};
use stackhook_domain::ids::Repo;
use stackhook_driver::ports::forge::ForgeError;
use stackhook_forge::Settings;
use stackhook_forge::setup::{Hook, Owner, Setup, Shortcoming};

pub(crate) use self::secrets::{Secret, from_environment, new_webhook_secret};
pub(crate) use self::webhook::Webhook;
use crate::installation::Choice;
use crate::installed::Installed;
use crate::origin;

/// Holds a token that may manage hooks, where stackhook's own may not. It is never stored.
pub(crate) const ADMIN_TOKEN: &str = "STACKHOOK_ADMIN_TOKEN";

/// An installation, and one repository on its forge.
pub(crate) struct Link {
    pub(crate) installed: Installed,
    pub(crate) repo: Repo,
    /// What another command needs to pick the same two.
    flags: String,
}

/// The hooks that lead from a repository to an installation.
#[derive(Default)]
pub(crate) struct Survey {
    /// Those of the nearest owner come first.
    pub(crate) hooks: Vec<Hook>,
    /// The owners whose hooks could not be listed, and why.
    pub(crate) hidden: Vec<(Owner, ForgeError)>,
}

impl Link {
    pub(crate) async fn find(dir: &Path, choice: &Choice) -> Result<Self> {
        let address = if choice.repo.is_none() { origin::address(dir)? } else { String::new() };
        let installed = Installed::find(&choice.installation).await?;
        let mut flags = String::new();
        if choice.installation != "stackhook" {
            flags += &format!(" --installation {}", choice.installation);
        }
        let repo = match &choice.repo {
            Some(repo) => {
                flags += &format!(" --repo {repo}");
                repo.clone()
            }
            None => origin::repo(&address, installed.parameter("ForgeUrl"))?,
        };
        Ok(Self { installed, repo, flags })
    }

    /// `stackhook WORDS` for the same installation and repository, in backticks.
    pub(crate) fn command(&self, words: &str) -> String {
        format!("`stackhook {words}{}`", self.flags)
    }

    pub(crate) fn is_app(&self) -> bool {
        !self.installed.parameter("GitHubAppId").is_empty()
    }

    /// How to reach the forge from here. `ForgeProxy` is for the functions' network, not this one.
    pub(crate) fn settings(&self, authority: Option<String>) -> Result<Settings> {
        let parameter = |key| self.installed.parameter(key);
        Ok(Settings {
            app_id: Some(parameter("GitHubAppId").to_owned()),
            authority,
            proxy: from_environment("STACKHOOK_FORGE_PROXY"),
            ..Settings::new(parameter("Forge").parse()?, parameter("ForgeUrl"))
        })
    }

    /// What the token lacks; an error if it is of no use at all.
    pub(crate) async fn shortcomings(&self, own: &Setup) -> Result<Vec<Shortcoming>> {
        own.shortcomings(&self.repo).await.map_err(|error| match error {
            ForgeError::NotFound(_) => anyhow!(
                "{} does not exist, or the token cannot see it; give its account or App access",
                self.repo
            ),
            other => anyhow!(other),
        })
    }

    /// `own` acts as stackhook, and `keeper` as whoever manages hooks.
    pub(crate) async fn survey(&self, own: &Setup, keeper: &Setup, url: &str) -> Survey {
        let mut survey = Survey::default();
        for owner in Setup::owners(&self.repo).into_iter().chain([Owner::App]) {
            let client = if owner == Owner::App { own } else { keeper };
            match client.hooks(&owner, url).await {
                Ok(hooks) => survey.hooks.extend(hooks),
                Err(error) => survey.hidden.push((owner, error)),
            }
        }
        survey
    }
}

/// A client that acts as the person whose token this is, also where stackhook is an App.
pub(crate) fn as_person(settings: &Settings, token: String) -> Result<Setup> {
    Ok(Setup::new(&Settings { app_id: None, ..settings.clone() }, token)?)
}

/// A sentence without its full stop.
pub(crate) fn describe(Shortcoming { cannot, needs }: &Shortcoming) -> String {
    format!("the token cannot {cannot}; it needs {needs}")
}
