//! Finds entries.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use stackhook_domain::command::Selection;
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::problem::quoted;
use stackhook_domain::time::Timestamp;

use super::index::Index;
use super::{Deed, Entry, Found, Verdict};
use crate::Platform;
use crate::error::Result;
use crate::instance::Version;
use crate::record::get_object;

/// Entries read at once.
const BATCH: usize = 25;
const ID_DIGITS: usize = 32;
const FEWEST_DIGITS: usize = 6;
/// No two ids share this many digits, so the search ends at the first.
const TELLING_DIGITS: usize = 12;

/// Which entries to list.
#[derive(Clone, Debug)]
pub struct Query {
    /// Those of these instances, and those that concern no single one, such as a freeze.
    pub stacks: Selection,
    /// None that ended earlier.
    pub since: Option<Timestamp>,
    /// No more than this.
    pub limit: usize,
}

/// The entries that `query` asks for, newest first.
pub async fn entries(platform: &Platform, repo: &Repo, query: &Query) -> Result<Vec<Entry>> {
    let (mut index, mut found) = (Index::of(platform, repo), Vec::new());
    while let Some(mut lines) = index.next_page().await? {
        let chosen = select(&query.stacks, lines.iter().filter_map(|line| line.instance.as_ref()));
        lines.retain(|line| line.instance.as_ref().is_none_or(|id| chosen.contains(id)));
        for batch in lines.chunks(BATCH.min(query.limit).max(1)) {
            let reads = batch.iter().map(|line| get_object::<Entry>(platform, &line.object));
            // One that is missing has just expired.
            for entry in try_join_all(reads).await?.into_iter().flatten() {
                if query.since.is_some_and(|since| entry.ended < since) {
                    return Ok(found);
                }
                if entry.instance.is_none() || !select(&query.stacks, &entry.instance).is_empty() {
                    found.push(entry);
                }
                if found.len() >= query.limit {
                    found.truncate(query.limit);
                    return Ok(found);
                }
            }
        }
    }
    Ok(found)
}

/// Those of `candidates` that `stacks` names. Here a pattern that names none is no mistake.
pub(super) fn select<'a>(
    stacks: &Selection,
    candidates: impl IntoIterator<Item = &'a InstanceId>,
) -> BTreeSet<InstanceId> {
    let candidates: BTreeSet<_> = candidates.into_iter().collect();
    if stacks.is_everything() {
        return candidates.into_iter().cloned().collect();
    }
    let pick = |pattern: &String| {
        let pairs = candidates.iter().map(|&id| (id, id.clone()));
        Selection(vec![pattern.clone()]).pick(pairs).unwrap_or_default()
    };
    stacks.0.iter().flat_map(pick).collect()
}

/// The digits of an id in `text`: the id, its start, or a role session's name or ARN.
pub(super) fn digits(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    let is_start = (FEWEST_DIGITS..=ID_DIGITS).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_hexdigit());
    if is_start {
        return Some(text);
    }
    text.rsplit(|c: char| !c.is_ascii_hexdigit()).find(|run| run.len() == ID_DIGITS).map(Into::into)
}

/// The entry that `run` names: by its id, the start of that, or a role session's name.
pub async fn entry(platform: &Platform, repo: &Repo, run: &str) -> Result<Found<Entry>> {
    let Some(digits) = digits(run) else {
        return Ok(Err(format!(
            "{} is no run; give at least {FEWEST_DIGITS} digits of one that `stackhook history` lists",
            quoted(run)
        )));
    };
    let (mut index, mut objects) = (Index::of(platform, repo), BTreeMap::new());
    while let Some(lines) = index.next_page().await? {
        for line in lines.into_iter().filter(|line| line.id.starts_with(&digits)) {
            objects.entry(line.id).or_insert(line.object);
        }
        if !objects.is_empty() && digits.len() >= TELLING_DIGITS {
            break;
        }
    }
    if objects.len() > 1 {
        return Ok(Err(format!("{} runs start with {digits}; give more digits", objects.len())));
    }
    let found = match objects.values().next() {
        Some(object) => get_object(platform, object).await?,
        None => None,
    };
    Ok(found.ok_or_else(|| {
        format!("the history of {repo} has no run {digits}; `stackhook history` lists those it has")
    }))
}

/// An apply that succeeded, with what it takes to repeat it.
pub(crate) struct Past {
    pub run: Digest,
    pub identity: Identity,
    pub version: Version,
}

/// What the run `run` deployed.
pub(crate) async fn deployed(platform: &Platform, repo: &Repo, run: &str) -> Result<Found<Past>> {
    Ok(entry(platform, repo, run).await?.and_then(|entry| match entry {
        Entry {
            id,
            verdict: Verdict::Succeeded,
            operation: Some(Deed { identity, version, input: Some(_), .. }),
            ..
        } => Ok(Past { run: id, identity, version }),
        Entry { id, trail, verdict, .. } => Err(format!(
            "the run {id} ({}, {}) left nothing deployed; choose an apply that succeeded",
            trail.kind.word(),
            verdict.word()
        )),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_in_what_people_paste() {
        let id = "0123456789abcdef0123456789abcdef";
        let session = format!("arn:aws:sts::111111111111:assumed-role/Apply/stackhook-{id}");
        assert_eq!(digits(&session).as_deref(), Some(id));
        assert_eq!(digits(" 0123AB\n").as_deref(), Some("0123ab"));
        for other in ["0123a", "network", "", "é123456", &format!("{id}0")] {
            assert_eq!(digits(other), None, "{other}");
        }
    }
}
