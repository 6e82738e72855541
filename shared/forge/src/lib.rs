//! One API client per forge, over one HTTP layer.

mod archive;
mod auth;
mod blobs;
mod cache;
mod gitea;
mod github;
mod gitlab;
mod http;
mod hub;
mod poll;
mod project;
mod settings;
pub mod setup;
mod sign_in;
mod text;
mod time;
mod trees;

use stackhook_driver::ports::forge::Forge;

pub use crate::auth::Credentials;
pub use crate::settings::{Kind, Settings, SettingsError};
pub use crate::sign_in::{Access, Attempt, Grant, OAuth, SignIn};

/// Makes the client for a forge, without calling it or asking for the secret.
///
/// A process makes one: it holds the connections, the caches and what it knows of rate limits.
pub fn connect(
    settings: &Settings,
    credentials: impl Credentials + 'static,
) -> Result<Box<dyn Forge>, SettingsError> {
    let auth = auth::Auth::new(Box::new(credentials), settings.app()?);
    let http = |flavour| http::Http::new(settings, flavour, auth);
    Ok(match settings.kind {
        Kind::Gitea => Box::new(gitea::Gitea::new(http(&gitea::FLAVOUR)?)),
        Kind::GitHub => Box::new(github::GitHub::new(http(&github::FLAVOUR)?)),
        Kind::GitLab => Box::new(gitlab::GitLab::new(http(&gitlab::FLAVOUR)?)),
    })
}
