//! Targets that are found on AWS.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Probe;
use crate::digest::Digest;
use crate::ids::Identity;
use crate::problem::Location;
use crate::rules::Labels;
use crate::time::Timestamp;

/// The label of a discovered target that names its entry.
pub const DISCOVERED_BY: &str = "stackhook/discovered-by";

/// How long it is remembered that a target has vanished.
const REMEMBERED: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// An entry with `discover`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Discovery {
    /// What it stands for.
    pub query: Query,
    /// The accounts or clusters that it leaves out.
    pub except: BTreeSet<String>,
    /// Where its `discover` is.
    pub location: Location,
}

/// What to list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    /// The account that is asked.
    pub account: String,
    /// The region that is asked.
    pub region: String,
    /// What is asked for.
    pub source: Source,
    /// The tags to bring back.
    pub tags: BTreeSet<String>,
}

/// A kind of listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The active accounts in this unit or root of AWS Organizations, and in the units below it.
    Unit(String),
    /// The running EKS clusters that have all of these tags.
    Eks(Labels),
}

/// Account ids or cluster names, each with those of the query's tags that it has.
pub type Listed = BTreeMap<String, Labels>;

/// The targets of one entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// What was listed.
    pub query: Query,
    /// By account id or cluster name.
    pub members: BTreeMap<String, Member>,
    /// Those that were members lately, and when they were first missed.
    #[serde(default)]
    pub vanished: BTreeMap<String, Timestamp>,
}

/// An account or a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// When it was first listed.
    pub since: Timestamp,
    /// The tags that are its labels.
    #[serde(default)]
    pub tags: Labels,
}

impl Query {
    /// The key of the engine that lists.
    pub const ENGINE: &str = "discovery";

    /// What a worker is asked.
    pub fn probe(&self) -> Probe {
        let spec = serde_json::json!(self);
        let name = Digest::of(spec.to_string()).to_string();
        let identity = Identity::of(&self.account, &self.region, Self::ENGINE, &name);
        Probe { identity, spec, references: BTreeSet::new() }
    }

    /// The account of the member `key`.
    pub fn account_of<'a>(&'a self, key: &'a str) -> &'a str {
        match self.source {
            Source::Unit(_) => key,
            Source::Eks(_) => &self.account,
        }
    }

    /// `listed`, without what could not be a target's name or label. Tags are written outside Git
    /// and reach commands through `target.labels`, so they keep to the characters that IAM allows.
    pub fn vetted(&self, mut listed: Listed) -> Listed {
        let is_plain = |c: char| c.is_alphanumeric() || " _.:/=+-@".contains(c);
        listed.retain(|key, _| self.source.can_name(key));
        for tags in listed.values_mut() {
            tags.retain(|key, value| self.tags.contains(key) && value.chars().all(is_plain));
        }
        listed
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Unit(unit) => write!(f, "the accounts of {unit}"),
            Source::Eks(tags) if tags.is_empty() => f.write_str("all EKS clusters"),
            Source::Eks(tags) => {
                let tags: Vec<_> = tags.iter().map(|(key, it)| format!("{key}={it}")).collect();
                write!(f, "the EKS clusters tagged {}", tags.join(", "))
            }
        }
    }
}

impl Source {
    /// Whether `key` has the shape of what it lists.
    pub(crate) fn can_name(&self, key: &str) -> bool {
        let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        match self {
            Self::Unit(_) => key.len() == 12 && key.bytes().all(|byte| byte.is_ascii_digit()),
            Self::Eks(_) => (1..=100).contains(&key.len()) && key.bytes().all(in_name),
        }
    }
}

impl Roster {
    /// The name of the target that the member `key` of `entry` is.
    pub fn target(entry: &str, key: &str) -> String {
        format!("{entry}-{key}")
    }

    /// What follows `before`, given the last listing of `query` that succeeded and its time.
    /// With none, the members stay.
    pub fn after(before: Option<&Self>, query: &Query, last: Option<(&Listed, Timestamp)>) -> Self {
        let kind = |query: &Query| std::mem::discriminant(&query.source);
        let (old, mut vanished) = before
            .filter(|before| kind(&before.query) == kind(query))
            .map(|before| (before.members.clone(), before.vanished.clone()))
            .unwrap_or_default();
        let Some((listed, at)) = last else {
            return Self { query: query.clone(), members: old, vanished };
        };
        let member = |(key, tags): (&String, &Labels)| {
            let since = old.get(key).map_or(at, |member| member.since);
            (key.clone(), Member { since, tags: tags.clone() })
        };
        let members: BTreeMap<_, _> = listed.iter().map(member).collect();
        if members != old {
            vanished.retain(|_, since| at.since(*since) < REMEMBERED);
            vanished.extend(old.into_keys().map(|key| (key, at)));
            vanished.retain(|key, _| !members.contains_key(key));
        }
        Self { query: query.clone(), members, vanished }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query() -> Query {
        let (account, region) = ("111111111111".to_owned(), "eu-west-1".to_owned());
        Query { account, region, source: Source::Eks(Labels::new()), tags: ["ring".into()].into() }
    }

    #[test]
    fn a_roster_keeps_who_came_when_and_who_went() {
        let list = |before: Option<&Roster>, names: &[&str], at| {
            let listed = names.iter().map(|name| ((*name).to_owned(), Labels::new())).collect();
            Roster::after(before, &query(), Some((&listed, Timestamp(at))))
        };
        let first = list(None, &["a", "b"], 1);
        assert_eq!(list(Some(&first), &["a", "b"], 2), first);
        assert_eq!(Roster::after(Some(&first), &query(), None), first);

        let second = list(Some(&first), &["b", "c"], 3);
        let since = |roster: &Roster| Vec::from_iter(roster.members.values().map(|it| it.since.0));
        assert_eq!(since(&second), [1, 3]);
        assert_eq!(second.vanished, [("a".to_owned(), Timestamp(3))].into());
        assert!(list(Some(&second), &["a", "b", "c"], 4).vanished.is_empty());
    }

    #[test]
    fn what_could_be_code_becomes_no_name_and_no_label() {
        let tagged = |name: &str, ring: &str| {
            let tags = [("ring".to_owned(), ring.to_owned()), ("other".to_owned(), "x".to_owned())];
            (name.to_owned(), Labels::from(tags))
        };
        let listed = [tagged("a", "früh 1"), tagged("b", "$(id)"), tagged("${{ c }}", "1")];
        let vetted = serde_json::json!(query().vetted(listed.into()));
        assert_eq!(vetted, serde_json::json!({ "a": { "ring": "früh 1" }, "b": {} }));
    }
}
