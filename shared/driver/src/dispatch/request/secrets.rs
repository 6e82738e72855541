//! A plan job runs the request's code, which can leak what it is given. So it gets a secret only
//! if the branch's plans get it too, or once the request is approved.

use std::collections::BTreeSet;

use stackhook_domain::ids::Identity;
use stackhook_domain::reference::Reference;
use stackhook_domain::workspace::{Instance, Workspace};

use super::entry::Entry;
use super::{Run, View};
use crate::dispatch::access::{Access, approvers_of_head};
use crate::error::Result;

/// The secrets of `instance`'s plan job that its entry on the branch gives to none.
pub(super) fn new_in(instance: &Instance, branch: Option<&Workspace>) -> Vec<Reference> {
    if instance.exposed.is_empty() {
        return Vec::new();
    }
    let known = branch.and_then(|branch| branch.counterpart(instance));
    let is_new = |secret: &&Reference| known.is_none_or(|known| !known.exposed.contains(secret));
    instance.exposed.iter().filter(is_new).cloned().collect()
}

impl Run<'_> {
    /// Those of `entries` whose plans must do without their new secrets.
    pub(super) async fn distrusted(
        &self,
        view: &View,
        entries: &[(&Identity, &Entry)],
    ) -> Result<BTreeSet<Identity>> {
        let asking: Vec<_> = entries.iter().filter(|(_, it)| !it.new_secrets.is_empty()).collect();
        let mut distrusted = BTreeSet::new();
        if asking.is_empty() {
            return Ok(distrusted);
        }
        let cx = &self.cx;
        let approvers = approvers_of_head(cx, self.number, &view.head, view.head_seen).await?;
        let mut access = Access::default();
        for &(identity, entry) in asking {
            if access.count(cx, &entry.rules.approvers, &approvers).await? == 0 {
                distrusted.insert(identity.clone());
            }
        }
        Ok(distrusted)
    }
}
