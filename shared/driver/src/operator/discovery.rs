//! What a branch's entries with `discover` have found.

use stackhook_domain::fleet::{Query, Roster};
use stackhook_domain::time::Timestamp;

use crate::dispatch::branch::Branch;

/// One entry with `discover`.
#[derive(Clone, Debug)]
pub struct DiscoveryStatus {
    /// Its name under `targets`.
    pub entry: String,
    /// What it stands for.
    pub query: Query,
    /// When a listing last succeeded.
    pub listed_at: Option<Timestamp>,
    /// Why the latest one failed.
    pub failure: Option<String>,
    /// What was listed, or was until lately, by name.
    pub targets: Vec<Discovered>,
}

/// One account or cluster.
#[derive(Clone, Debug)]
pub struct Discovered {
    /// Its name as a target.
    pub name: String,
    /// Its account.
    pub account: String,
    /// Where it stands.
    pub state: Presence,
    /// Since when, if it is a target or has vanished.
    pub since: Option<Timestamp>,
}

/// Where an account or cluster stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It is a target.
    Listed,
    /// It was just listed, and is no target yet.
    Pending,
    /// The entry's `except` names it.
    Excepted,
    /// The repository may not reach its account.
    Barred,
    /// It was a target, and is no longer listed.
    Vanished,
}

impl Presence {
    /// A word that scripts can rely on.
    pub fn word(self) -> &'static str {
        match self {
            Self::Listed => "listed",
            Self::Pending => "pending",
            Self::Excepted => "excepted",
            Self::Barred => "barred",
            Self::Vanished => "vanished",
        }
    }
}

pub(super) fn discoveries(branch: &Branch) -> Vec<DiscoveryStatus> {
    let Some(basis) = &branch.basis else { return Vec::new() };
    let status = |(entry, roster): (&String, &Roster)| {
        let listing = branch.surveys.listing(&roster.query);
        let last = listing.and_then(|listing| listing.last.as_ref());
        // A later state takes the place of an earlier one.
        let mut states = std::collections::BTreeMap::new();
        states
            .extend(roster.vanished.iter().map(|(key, at)| (key, (Presence::Vanished, Some(*at)))));
        let listed = last.into_iter().flat_map(|(listed, _)| listed.keys());
        states.extend(listed.map(|key| (key, (Presence::Pending, None))));
        let barred = listing.into_iter().flat_map(|listing| &listing.barred);
        states.extend(barred.map(|key| (key, (Presence::Barred, None))));
        for (key, member) in &roster.members {
            let state = match basis.charter.has_target(&Roster::target(entry, key)) {
                true => (Presence::Listed, Some(member.since)),
                false => (Presence::Excepted, None),
            };
            states.insert(key, state);
        }
        let targets = states.into_iter().map(|(key, (state, since))| Discovered {
            name: Roster::target(entry, key),
            account: roster.query.account_of(key).to_owned(),
            state,
            since,
        });
        DiscoveryStatus {
            entry: entry.clone(),
            query: roster.query.clone(),
            listed_at: last.map(|(_, at)| *at),
            failure: listing.and_then(|listing| listing.failure.clone()),
            targets: targets.collect(),
        }
    };
    basis.fleet.rosters.iter().map(status).collect()
}
