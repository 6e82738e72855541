//! Commits, and how they merge.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::Sha;
use stackhook_domain::tree::blob_hash;

/// A commit's content, by path.
pub(crate) type Files = BTreeMap<String, String>;

pub(crate) struct Commit {
    /// Counts up, so a commit's is above its ancestors'.
    order: usize,
    pub parents: Vec<Sha>,
    pub author: &'static str,
    pub files: Files,
}

#[derive(Default)]
pub(crate) struct Git(BTreeMap<Sha, Commit>);

impl Git {
    pub fn commit(&mut self, parents: Vec<Sha>, author: &'static str, files: Files) -> Sha {
        let order = self.0.len();
        let sha = blob_hash(format!("commit {order}").as_bytes());
        self.0.insert(sha.clone(), Commit { order, parents, author, files });
        sha
    }

    pub fn get(&self, sha: &Sha) -> Option<&Commit> {
        self.0.get(sha)
    }

    pub fn files(&self, sha: &Sha) -> &Files {
        &self.0[sha].files
    }

    /// `sha` and all that it comes from.
    pub fn ancestry<'a>(&'a self, sha: &'a Sha) -> BTreeSet<&'a Sha> {
        let (mut found, mut next) = (BTreeSet::new(), vec![sha]);
        while let Some(sha) = next.pop() {
            if found.insert(sha) {
                next.extend(&self.0[sha].parents);
            }
        }
        found
    }

    pub fn merge_base(&self, ours: &Sha, theirs: &Sha) -> Sha {
        let common = &self.ancestry(ours) & &self.ancestry(theirs);
        common.into_iter().max_by_key(|sha| self.0[sha].order).expect("one root").clone()
    }

    /// What both sides made of `base`; `None` if they conflict.
    pub fn merge(&self, base: &Sha, ours: &Sha, theirs: &Sha) -> Option<Files> {
        let sides = [base, ours, theirs].map(|sha| self.files(sha));
        let mut merged = Files::new();
        for path in sides.iter().flat_map(|files| files.keys()).collect::<BTreeSet<_>>() {
            let [base, ours, theirs] = sides.map(|files| files.get(path));
            let text = match changed_one(base, ours, theirs) {
                Some(text) => text.cloned(),
                None => Some(merge_lines([base?, ours?, theirs?])?),
            };
            merged.extend(text.map(|text| (path.clone(), text)));
        }
        Some(merged)
    }
}

fn changed_one<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

/// Merges texts whose lines were only replaced, never added or removed.
fn merge_lines(sides: [&String; 3]) -> Option<String> {
    let [base, ours, theirs] = sides.map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    if base.len() != ours.len() || base.len() != theirs.len() {
        return None;
    }
    (0..base.len()).map(|line| changed_one(base[line], ours[line], theirs[line])).collect()
}
