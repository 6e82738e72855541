//! Who can reach a forge of the local world, and how.

use serde::{Deserialize, Serialize};

/// The organisation, or group, whose repositories are served.
pub const ORG: &str = "acme";
/// A team of the organisation that has only the reviewer in it.
pub const TEAM: &str = "platform";

/// Which API a forge speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Gitea,
    Github,
    Gitlab,
}

impl ForgeKind {
    /// The name that the template and `.local/env.json` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gitea => "gitea",
            Self::Github => "github",
            Self::Gitlab => "gitlab",
        }
    }
}

/// An account on the forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Person {
    /// Owns the organisation.
    Admin,
    /// Can write.
    Author,
    /// Can write, and is in [`TEAM`].
    Reviewer,
    /// Can only read and comment.
    Reader,
    /// The account that stackhook acts as.
    Bot,
}

impl Person {
    /// The account's user name.
    pub fn login(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Author => "author",
            Self::Reviewer => "reviewer",
            Self::Reader => "reader",
            Self::Bot => "stackhook-bot",
        }
    }
}

/// An API token for each account.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tokens {
    pub admin: String,
    pub author: String,
    pub reviewer: String,
    pub reader: String,
    pub bot: String,
}

impl Tokens {
    /// The token of one account.
    pub fn of(&self, person: Person) -> &str {
        match person {
            Person::Admin => &self.admin,
            Person::Author => &self.author,
            Person::Reviewer => &self.reviewer,
            Person::Reader => &self.reader,
            Person::Bot => &self.bot,
        }
    }
}

/// All that a user needs to work with a forge.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForgeAccess {
    pub kind: ForgeKind,
    /// The web root.
    pub url: String,
    pub org: String,
    pub tokens: Tokens,
    /// The private authority that signed the forge's certificate, as PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authority: Option<String>,
}
