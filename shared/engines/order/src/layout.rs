//! Where jobs keep things in the bucket. Roles are scoped by these prefixes.

use std::fmt::Write as _;

use stackhook_domain::ids::{Identity, Repo};

/// The variable that tells a job its bucket.
pub const BUCKET_VARIABLE: &str = "STACKHOOK_JOB_BUCKET";
/// The variable that tells a job its [`Mailbox`].
pub const MAILBOX_VARIABLE: &str = "STACKHOOK_JOB_MAILBOX";
/// The variable that holds the key to a job's sealed documents.
pub const KEY_VARIABLE: &str = "STACKHOOK_JOB_KEY";

/// The prefix of an instance's managed state. No instance's prefix starts with another's.
pub fn state(repo: &Repo, identity: &Identity) -> String {
    let parts =
        [repo.as_str(), identity.account(), identity.region(), identity.engine(), identity.name()];
    format!("state/{}/", parts.map(segment).join("/"))
}

/// Where files that could not be saved as state are put, below an instance's [`state`].
pub const RESCUED: &str = "rescued/";

/// The prefix of what a repository's apply jobs keep for later jobs. Each account has its own,
/// because a review environment's apply runs unreviewed code, and other jobs run what is kept here.
pub fn cache(repo: &Repo, identity: &Identity) -> String {
    format!("jobs/cache/{}/{}/", segment(repo.as_str()), segment(identity.account()))
}

/// The tool's own plan document, beside the operation's `log`.
pub fn source(log: &str) -> String {
    format!("{log}.source.json")
}

/// `text` as one part of a key, with nothing that a policy or a URL would read as syntax.
pub fn segment(text: &str) -> String {
    let mut segment = String::new();
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'/' => segment.push('~'),
            b'.' if index > 0 => segment.push('.'),
            b'-' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => segment.push(byte.into()),
            _ => _ = write!(segment, "={byte:02X}"),
        }
    }
    segment
}

/// The objects that a worker and one job exchange. It holds their common prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mailbox(pub String);

impl Mailbox {
    /// The sealed [`Order`](crate::Order). The build's own role can read it.
    pub fn order(&self) -> String {
        format!("{}order.sealed", self.0)
    }

    /// The sealed [`Grant`](crate::Grant). The build's own role can read it.
    pub fn grant(&self) -> String {
        format!("{}grant.sealed", self.0)
    }

    /// The instance's files, as a tar archive.
    pub fn sources(&self) -> String {
        format!("{}sources.tar", self.0)
    }

    /// The [`Verdict`](crate::Verdict).
    pub fn verdict(&self) -> String {
        format!("{}verdict.json", self.0)
    }

    /// The prefix of all that the job writes here.
    pub fn results(&self) -> String {
        format!("{}out/", self.0)
    }

    /// The [`Report`](crate::Report), which the job writes.
    pub fn report(&self) -> String {
        format!("{}out/report.json", self.0)
    }

    /// What a build step made, as a tar archive, which the job writes.
    pub fn outputs(&self) -> String {
        format!("{}out/outputs.tar", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_part_of_the_key() {
        let of = |name| state(&Repo::at("a/b"), &Identity::of("1", "eu", "terraform", name));
        assert_eq!(of("tenant"), "state/a~b/1/eu/terraform/tenant/");
        assert_eq!(of("tenant/acme"), "state/a~b/1/eu/terraform/tenant~acme/");
        assert_eq!(segment("..*${é}~="), "=2E.=2A=24=7B=C3=A9=7D=7E=3D");
    }

    #[test]
    fn accounts_share_no_cache() {
        let of = |account, name| {
            cache(&Repo::at("a/b"), &Identity::of(account, "eu", "terraform", name))
        };
        assert_eq!(of("1", "db"), of("1", "web"));
        assert!(!of("12", "db").starts_with(&of("1", "db")));
    }
}
