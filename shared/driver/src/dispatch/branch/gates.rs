//! What makes an apply wait: the rules `apply: manual`, `approvals` and `window`, freezes and waves.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Vacant;
use std::sync::Arc;

use stackhook_domain::fleet::Fleet;
use stackhook_domain::report::{Gate, Stage, Wait};
use stackhook_domain::rules::{ApplyWhen, Freezes};
use stackhook_domain::workspace::{Input, Workspace};

use super::entry::{Consent, Entry, State};
use super::merges::Audience;
use super::{Branch, Run};
use crate::dispatch::access::{Access, approvers};
use crate::dispatch::library::Reading;
use crate::error::{Error, Result};
use crate::ports::forge::{ForgeError, User};

/// Finds the gate of an entry, asking the forge about each merged request once.
#[derive(Default)]
pub(super) struct Gatekeeper {
    vouchers: BTreeMap<u64, Option<Voucher>>,
    access: Access,
    freezes: Option<Freezes>,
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
        if entry.is_rolling_back() {
            // What it puts back has passed these gates once.
            Ok(None)
        } else if needed > 0
            && entry.consent < Consent::Countersigned
            && !self.is_approved(run, state, workspace, entry, needed).await?
        {
            Ok(Some(Gate::Approvals(needed)))
        } else if let Some(gate) = entry.removal_gate() {
            Ok(Some(gate))
        } else {
            let manual = entry.rules.apply == ApplyWhen::Manual && entry.consent == Consent::None;
            Ok(manual.then_some(Gate::Manual).or_else(|| entry.wave_gate()))
        }
    }

    /// The freeze, the window or the pause that keeps `entry` from starting now.
    pub(super) async fn restraint(&mut self, run: &Run<'_>, entry: &Entry) -> Result<Option<Wait>> {
        let cx = &run.cx;
        if entry.intent.is_urgent() {
            return Ok(None);
        }
        let freezes = match &self.freezes {
            Some(freezes) => freezes,
            None => self.freezes.insert(cx.platform.freezes(cx.repo()).await?),
        };
        let closed = freezes.restraint(&entry.instance, &entry.rules.windows, cx.now());
        Ok(closed.or_else(|| entry.pause(cx.now())))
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

impl Run<'_> {
    /// Has the entries whose freeze or window has changed decided anew.
    pub(super) async fn resume_deferred(&self, state: &mut Branch) -> Result<()> {
        let mut keeper = Gatekeeper::default();
        for entry in state.entries.values_mut() {
            if entry.deferral().is_some()
                && keeper.restraint(self, entry).await?.as_ref() != entry.deferral()
            {
                entry.state = State::Undecided;
            }
        }
        Ok(())
    }
}

impl Branch {
    /// The freezes and windows that entries wait for.
    pub(super) fn deferrals(&self) -> impl Iterator<Item = &Wait> {
        self.entries.values().filter_map(Entry::deferral)
    }
}

impl Entry {
    fn deferral(&self) -> Option<&Wait> {
        match &self.state {
            State::Resting(stage @ Stage::Waiting(wait)) if stage.is_deferred() => Some(wait),
            _ => None,
        }
    }
}

async fn voucher(run: &Run<'_>, audience: &Audience) -> Result<Option<Voucher>> {
    let (cx, merged) = (&run.cx, &audience.merged);
    let request = match cx.forge.request(cx.repo(), merged.number).await {
        Err(ForgeError::NotFound(_)) => return Ok(None),
        request => request?,
    };
    let merge_base = match (&merged.merge_base, &audience.merged_onto) {
        (Some(merge_base), _) => merge_base.clone(),
        (None, Some(tip)) => match cx.forge.merge_base(cx.repo(), &request, tip).await {
            Err(ForgeError::NotFound(_) | ForgeError::Rejected(_)) => return Ok(None),
            merge_base => merge_base?,
        },
        // Without it, what the request changed cannot be told from what others pushed.
        (None, None) => return Ok(None),
    };
    let Some(head) = run.workspace_if_readable(&merged.head, &Fleet::default()).await? else {
        return Ok(None);
    };
    let base = match cx.library.at(cx.repo(), &merge_base).await {
        Ok(Reading::Workspace(base)) => Some(base),
        Ok(Reading::NoConfig) if audience.merged_onto.is_none() => None,
        // Nor can it if the branch had errors there, or had lost its config.
        Ok(Reading::NoConfig | Reading::Invalid(_))
        | Err(Error::Forge(ForgeError::NotFound(_) | ForgeError::Rejected(_))) => return Ok(None),
        Err(error) => return Err(error),
    };
    Ok(Some(Voucher { approvers: approvers(cx, &request, merged.head_seen).await?, head, base }))
}
