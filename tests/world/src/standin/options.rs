//! What a stand-in is started with, and what it gives back.

use serde::{Deserialize, Serialize};

/// Which forge to stand in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    GitHub,
    GitLab,
}

impl Kind {
    /// The API's path below the web root.
    pub fn api_path(self) -> &'static str {
        match self {
            Self::GitHub => "/api/v3",
            Self::GitLab => "/api/v4",
        }
    }
}

/// How to start a stand-in.
#[derive(Clone, Debug)]
pub struct Options {
    pub kind: Kind,
    /// Behave as GitLab 13.12.
    pub legacy: bool,
    /// GitLab's paid edition: group hooks, approvals reset on push, authors cannot approve.
    pub paid: bool,
    /// Enforce the rate limits of github.com or gitlab.com, and turn failing GitLab hooks off.
    pub cloud: bool,
    /// The web root's path: empty, or such as `/git`.
    pub base_path: String,
    /// Serve HTTPS under a private authority.
    pub tls: bool,
    /// Install a GitHub App on the organisation.
    pub app: bool,
    /// The organisation, or top-level group.
    pub org: String,
    /// A hook for every repository of the organisation, on any edition.
    pub hook: Option<Hook>,
    /// Keep the API's traffic for [`StandIn::check_openapi`](super::StandIn::check_openapi).
    pub record: bool,
}

impl Options {
    /// A current, free, self-managed forge over plain HTTP, with no hook.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            legacy: false,
            paid: false,
            cloud: false,
            base_path: String::new(),
            tls: false,
            app: false,
            org: "acme".into(),
            hook: None,
            record: false,
        }
    }
}

/// Where hooks go. The address must be on loopback.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hook {
    pub url: String,
    pub secret: String,
}

/// All that a client needs to reach a stand-in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    pub kind: Kind,
    /// The web root, with no trailing slash.
    pub url: String,
    /// The API's root.
    pub api: String,
    pub org: String,
    pub tokens: Tokens,
    /// The private authority's certificate, under TLS.
    pub ca_pem: Option<String>,
    pub app: Option<App>,
    /// For [`Control::new`](super::Control::new).
    pub control_url: String,
}

/// A token for each user. Logins are the fields' names, but the bot is `stackhook-bot`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tokens {
    /// Owns the organisation and administers the forge.
    pub admin: String,
    /// Writes.
    pub author: String,
    /// Writes, and is in the team `platform`.
    pub reviewer: String,
    /// Reads and comments.
    pub reader: String,
    /// Belongs to nothing.
    pub outsider: String,
    /// Writes. Only its calls, and the App's, are counted and meet faults.
    pub bot: String,
}

/// A GitHub App, which writes as `stackhook[bot]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct App {
    pub id: u64,
    /// The private key as GitHub hands it out: PKCS#1 in PEM.
    pub key_pem: String,
}
