//! Who stands behind an apply from a branch, for the history. Pure.

use stackhook_domain::ids::{Identity, Sha};

use super::Branch;
use super::entry::Entry;
use crate::history::Trail;

impl Branch {
    pub(super) fn trail(&self, identity: &Identity, entry: &Entry) -> Trail {
        let mut trail = entry.intent.trail.clone();
        let behind = self.request_behind(identity);
        trail.request = trail.request.or(behind);
        if entry.intent.restores || entry.intent.redeploy {
            return trail;
        }
        let landing = |commit: &Sha| self.recent.iter().rfind(|landed| landed.commit == *commit);
        let change = landing(&entry.change.commit);
        let merged = behind.and_then(|number| self.audiences.get(&number)).map(|it| &it.merged);
        // Nobody has approved what was pushed on top of a merge.
        let merged = merged.filter(|merged| {
            let both = landing(&merged.commit).zip(change);
            both.is_none_or(|(merge, change)| change.generation <= merge.generation)
        });
        let origin = match merged {
            Some(merged) => Some(merged.author.login.clone()),
            None => change.and_then(|landed| landed.pusher.clone()),
        };
        trail.asked_by = trail.asked_by.or(origin);
        trail.approved_by = merged.map(|merged| merged.approvers.clone()).unwrap_or_default();
        trail
    }
}
