//! What `stackhook status` shows of the targets with `discover`.

use anyhow::Result;
use serde::Serialize;
use stackhook_driver::operator::{BranchStatus, Discovered, DiscoveryStatus};

use super::moment;
use crate::output;

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    branch: &'a str,
    listed_at: Option<jiff::Timestamp>,
    failure: Option<&'a str>,
    targets: Vec<Target<'a>>,
}

#[derive(Serialize)]
struct Target<'a> {
    name: &'a str,
    account: &'a str,
    state: &'static str,
    since: Option<jiff::Timestamp>,
}

fn entries(branches: &[BranchStatus]) -> impl Iterator<Item = Entry<'_>> {
    branches
        .iter()
        .flat_map(|branch| branch.discoveries.iter().map(|it| Entry::of(&branch.name, it)))
}

impl<'a> Entry<'a> {
    fn of(branch: &'a str, status: &'a DiscoveryStatus) -> Self {
        let target = |Discovered { name, account, state, since }: &'a Discovered| Target {
            name,
            account,
            state: state.word(),
            since: since.and_then(moment),
        };
        Self {
            name: &status.entry,
            branch,
            listed_at: status.listed_at.and_then(moment),
            failure: status.failure.as_deref(),
            targets: status.targets.iter().map(target).collect(),
        }
    }
}

pub(super) fn json(branches: &[BranchStatus]) -> Result<()> {
    output::json(&Vec::from_iter(entries(branches)))
}

pub(super) fn table(branches: &[BranchStatus]) -> Result<()> {
    let mut rows = Vec::new();
    for Entry { branch, targets, .. } in entries(branches) {
        rows.extend(targets.into_iter().map(|Target { name, account, state, since }| {
            let since = since.map_or("-".to_owned(), |since| since.to_string());
            [name, account, branch, &since, state].map(str::to_owned)
        }));
    }
    output::table(["DISCOVERED", "ACCOUNT", "BRANCH", "SINCE", "STATE"], &rows)
}

/// Tells of the listings that fail, or that cannot be taken on.
pub(super) fn note_trouble(branches: &[BranchStatus]) {
    for Entry { name, listed_at, failure, .. } in entries(branches) {
        let meanwhile = match listed_at {
            Some(time) => format!("they stay as they were at {time}"),
            None => "it has not worked yet".to_owned(),
        };
        if let Some(cause) = failure {
            output::note(&format!("the targets of {name} cannot be listed; {meanwhile}. {cause}"));
        }
    }
    for BranchStatus { name, rejected, .. } in branches.iter().filter(|it| !it.rejected.is_empty())
    {
        output::problems(rejected);
        output::note(&format!(
            "{name} keeps its targets, since those last listed give these errors"
        ));
    }
}
