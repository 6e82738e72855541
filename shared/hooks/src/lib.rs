//! Webhook signatures and payloads. No I/O: the webhook function brings the secrets and the queue.

mod event;
mod github;
mod gitlab;
mod hook;
mod ping;
mod secrets;
mod signature;

#[cfg(test)]
mod tests;

use std::str::FromStr;

use stackhook_domain::message::Message;
use stackhook_domain::name::Name;
use stackhook_domain::served::Served;

pub use hook::{Hook, MAX_BODY, Response, UrlRequest};
pub use ping::Ping;
pub use secrets::{KeptSecrets, Secrets};

/// The forge that an installation takes hooks from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// Gitea.
    Gitea,
    /// GitHub, or GitHub Enterprise Server.
    GitHub,
    /// GitLab: project, group and system hooks.
    GitLab,
}

impl FromStr for Sender {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "gitea" => Ok(Self::Gitea),
            "github" => Ok(Self::GitHub),
            "gitlab" => Ok(Self::GitLab),
            _ => Err("expected gitea, github or gitlab"),
        }
    }
}

/// Why a hook leads to no message. The text is for the forge's log of deliveries.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Dropped {
    /// The body is past [`MAX_BODY`].
    #[error("the body is over the limit of 4 MB; the next catch-up will find the change")]
    TooLarge,
    /// No secret vouches for it.
    #[error("the signature is missing or wrong: give the hook the installation's webhook secret")]
    Unsigned,
    /// It is not what its forge sends.
    #[error("the payload cannot be read: {0}")]
    Unreadable(String),
    /// It is in order, and asks for nothing.
    #[error("ignored: {0}")]
    Ignored(&'static str),
}

impl Dropped {
    /// What to answer.
    pub fn response(&self, sender: Sender) -> Response {
        let status = match self {
            Self::TooLarge => 413,
            Self::Unsigned => 401,
            // GitLab turns a hook off after four failures, and good events would be lost.
            Self::Unreadable(_) if sender == Sender::GitLab => 200,
            Self::Unreadable(_) => 400,
            Self::Ignored(_) => 200,
        };
        Response::text(status, self.to_string())
    }
}

/// Decides what each hook is worth.
#[derive(Clone, Debug)]
pub struct Receiver {
    /// Only this forge's way of signing is accepted.
    pub sender: Sender,
    /// Hooks of other repositories are ignored.
    pub served: Served,
    /// Comments for other installations are ignored.
    pub name: Name,
}

impl Receiver {
    /// The message that `hook` calls for. Its payload is parsed only once a secret vouches for it.
    pub fn receive(&self, hook: &Hook, secrets: &Secrets) -> Result<Message, Dropped> {
        if !signature::verify(self.sender, hook, secrets) {
            return Err(Dropped::Unsigned);
        }
        let payload = hook.payload();
        let (repo, event) = match self.sender {
            Sender::Gitea => github::read(hook.header("x-gitea-event"), &payload, self.sender)?,
            Sender::GitHub => github::read(hook.header("x-github-event"), &payload, self.sender)?,
            Sender::GitLab => gitlab::read(&payload)?,
        };
        if !self.served.includes(&repo) {
            return Err(Dropped::Ignored("this installation does not serve the repository"));
        }
        event.message(repo, &self.name)
    }
}
