//! A request's discovered targets and placed stacks: its branch's, and those that it adds.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::fleet::{Choices, Discovery, Fleet};
use stackhook_domain::ids::{Identity, Sha};
use stackhook_domain::problem::{Problem, listed};
use stackhook_domain::workspace::Workspace;

use super::entry::Entry;
use super::{RequestRecord, Run};
use crate::dispatch::branch;
use crate::dispatch::charter::Charter;
use crate::dispatch::context::Context;
use crate::dispatch::fleet::{Charted, Course, Trust};
use crate::dispatch::library::Reading;
use crate::error::Result;
use crate::names::RunId;
use crate::ports::forge::Request;
use crate::record::peek;

/// The branch's tip, and the request as it would merge.
pub(super) struct Readings {
    pub at_tip: Reading,
    pub merged: Reading,
    /// What `merged` was read with.
    pub fleet: Fleet,
    /// What people should know of the request's own listings.
    pub warnings: Vec<Problem>,
}

impl Run<'_> {
    /// `bare`, which knows no fleet, read again with one. `None` while surveys are awaited.
    pub(super) async fn chart(
        &self,
        state: &mut RequestRecord,
        request: &Request,
        (merge_base, tip): (&Sha, &Sha),
        authority: Option<&Charter>,
        bare: Readings,
    ) -> Result<Option<Readings>> {
        let (cx, branch) = (&self.cx, request.base_branch.as_str());
        if !bare.at_tip.has_fleet() && !bare.merged.has_fleet() {
            state.surveys.keep_for(&[]);
            return Ok(Some(bare));
        }
        let basis = branch::basis(cx.platform, cx.repo(), branch).await?;
        let known = basis.map(|basis| basis.fleet).unwrap_or_default();
        let precedents = std::slice::from_ref(&state.fleet.choices);
        // The branch may not have taken in its own tip yet.
        let course =
            Course { commits: [tip; 3], branch, authority, precedents, trust: Trust::Branch };
        let Some(base) = state.surveys.chart(cx, course, known).await? else { return Ok(None) };

        let at_tip = base.reading.clone().workspace();
        let trust = match request.from_fork && state.invited.as_ref() != Some(&request.head) {
            true => Trust::Stranger,
            false => Trust::Request(at_tip.as_deref()),
        };
        let course = Course { commits: [merge_base, &request.head, tip], trust, ..course };
        let charted = state.surveys.chart(cx, course, base.fleet.clone()).await?;
        let Some(Charted { reading, fleet }) = charted else { return Ok(None) };
        state.surveys.keep_for(&[&base.fleet, &fleet]);

        let workspace = reading.clone().workspace();
        let is_own = |(_, it): &(&String, &Discovery)| {
            base.fleet.rosters.values().all(|roster| roster.query != it.query)
        };
        let own = workspace.iter().flat_map(|it| &it.discoveries).filter(is_own);
        let (errors, warnings): (Vec<_>, Vec<_>) =
            own.filter_map(|(_, it)| state.trouble_with(it)).partition(Problem::is_error);
        let merged = if errors.is_empty() { reading } else { Reading::Invalid(errors) };
        Ok(Some(Readings { at_tip: base.reading, merged, fleet, warnings }))
    }
}

impl RequestRecord {
    fn trouble_with(&self, Discovery { query, except, location }: &Discovery) -> Option<Problem> {
        let listing = self.surveys.listing(query)?;
        if let Some(cause) = &listing.failure {
            return Some(location.error(format!("{query} cannot be listed")).with_help(cause));
        }
        let mut barred = listing.barred.difference(except).map(String::as_str).peekable();
        barred.peek()?;
        let message = format!("this repository may not reach {}", listed(barred));
        let help = "They are left out until the operator adds them to `TargetAccounts`.";
        Some(location.warning(message).with_help(help))
    }

    /// Has its own choices made anew, unless it may have applied them.
    pub(super) fn forget_choices(&mut self) {
        if self.holds.is_empty() {
            self.fleet.choices.clear();
        }
    }

    /// What it applies stays where it is after the merge, however little was known of the clusters.
    pub(super) fn stand_by_choices(&mut self) {
        self.fleet.choices.values_mut().for_each(|choice| choice.is_guess = false);
    }
}

/// Why those of `entries` are kept whose targets the request takes out of a `discover`.
/// `former` is its branch's charter.
pub(super) fn losses(
    workspace: &Workspace,
    former: &Charter,
    entries: &BTreeMap<Identity, Entry>,
) -> Vec<Problem> {
    let targets: BTreeSet<&str> = entries.values().map(|entry| entry.instance.target()).collect();
    let loss = |discovery: &Discovery| {
        let lost = targets.iter().copied();
        let lost: Vec<&str> =
            lost.filter(|target| former.lost_by(target, workspace) == Some(discovery)).collect();
        let help = "What is there stays, whatever `removed` says. After the merge, it waits for a \
                    command that gives it up.";
        (!lost.is_empty()).then(|| {
            let message = format!("this `discover` no longer stands for {}", listed(lost));
            discovery.location.warning(message).with_help(help)
        })
    };
    workspace.discoveries.values().filter_map(loss).collect()
}

/// The choices that the request `number` showed, and that its merge should keep.
pub(in crate::dispatch) async fn choices(cx: &Context<'_>, number: u64) -> Result<Choices> {
    let key = RunId::Request(cx.repo().clone(), number).key();
    let mut choices =
        peek::<RequestRecord>(cx.platform, &key).await?.unwrap_or_default().fleet.choices;
    choices.retain(|_, choice| !choice.is_guess);
    Ok(choices)
}
