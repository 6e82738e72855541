//! The rules that make an apply wait for a command: `apply: manual` and `approvals`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Vacant;
use std::sync::Arc;

use stackhook_domain::report::Gate;
use stackhook_domain::rules::ApplyWhen;
use stackhook_domain::workspace::{Input, Workspace};

use super::entry::{Consent, Entry};
use super::merges::Audience;
use super::{Branch, Run};
use crate::dispatch::access::{Access, approvers};
use crate::error::Result;
use crate::ports::forge::{ForgeError, User};

/// Finds the gate of an entry, asking the forge about each merged request once.
#[derive(Default)]
pub(super) struct Gatekeeper {
    vouchers: BTreeMap<u64, Option<Voucher>>,
    access: Access,
}

/// What a merged request changed, and who approved that.
struct Voucher {
    approvers: Vec<User>,
    head: Arc<Workspace>,
    base: Option<Arc<Workspace>>,
}

impl Voucher {
    /// Whether the request is what gave `input` the value that the branch has.
    fn covers(&self, input: &Input, branch: &Workspace) -> bool {
        let value = branch.fingerprint(input);
        let before = self.base.as_ref().and_then(|base| base.fingerprint(input));
        self.head.fingerprint(input) == value && before != value
    }
}

impl Gatekeeper {
    pub(super) async fn gate(
        &mut self,
        run: &Run<'_>,
        state: &Branch,
        workspace: &Workspace,
        entry: &Entry,
    ) -> Result<Option<Gate>> {
        let needed = entry.rules.approvals.unwrap_or(0);
        if needed > 0
            && entry.consent < Consent::Countersigned
            && !self.is_approved(run, state, workspace, entry, needed).await?
        {
            Ok(Some(Gate::Approvals(needed)))
        } else if entry.vanished() {
            Ok(Some(Gate::Vanished))
        } else {
            let manual = entry.rules.apply == ApplyWhen::Manual && entry.consent == Consent::None;
            Ok(manual.then_some(Gate::Manual))
        }
    }

    /// Whether every changed input came from a request with enough approvals. Judging inputs, not
    /// commits, means that a push cannot hide behind a merge that lands with it.
    async fn is_approved(
        &mut self,
        run: &Run<'_>,
        state: &Branch,
        workspace: &Workspace,
        entry: &Entry,
        needed: u32,
    ) -> Result<bool> {
        let mut open: Vec<_> = entry.change.inputs.iter().collect();
        for (&number, audience) in &state.audiences {
            if open.is_empty() {
                break;
            }
            if let Vacant(unknown) = self.vouchers.entry(number) {
                unknown.insert(voucher(run, audience).await?);
            }
            if let Some(Some(voucher)) = self.vouchers.get(&number)
                && self.access.count(&run.cx, &entry.rules.approvers, &voucher.approvers).await?
                    >= needed
            {
                open.retain(|input| !voucher.covers(input, workspace));
            }
        }
        Ok(open.is_empty())
    }
}

async fn voucher(run: &Run<'_>, audience: &Audience) -> Result<Option<Voucher>> {
    let (cx, merged) = (&run.cx, &audience.merged);
    let request = match cx.forge.request(cx.repo(), merged.number).await {
        Err(ForgeError::NotFound(_)) => return Ok(None),
        request => request?,
    };
    let merge_base = match (&merged.merge_base, &audience.merged_onto) {
        (Some(merge_base), _) => Some(merge_base.clone()),
        (None, Some(tip)) => match cx.forge.merge_base(cx.repo(), &request, tip).await {
            Err(ForgeError::NotFound(_) | ForgeError::Rejected(_)) => return Ok(None),
            merge_base => Some(merge_base?),
        },
        (None, None) => None,
    };
    let Some(head) = run.workspace_if_readable(&merged.head).await? else { return Ok(None) };
    let base = match &merge_base {
        Some(commit) => run.workspace_if_readable(commit).await?,
        None => None,
    };
    Ok(Some(Voucher { approvers: approvers(cx, &request, merged.head_seen).await?, head, base }))
}
