//! Finds the instances that a request affects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stackhook_domain::ids::Identity;
use stackhook_domain::report::Stage;
use stackhook_domain::rules::Removed;
use stackhook_domain::workspace::{Instance, Workspace};

use super::entry::{Cause, Entry, State};
use crate::dispatch::charter::Charter;
use crate::dispatch::ledger::{Ledger, upstreams};
use crate::dispatch::watch::Topics;

/// The base branch, as a request is compared with it.
pub(super) struct Base {
    pub(super) workspace: Option<Arc<Workspace>>,
    pub(super) ledger: Ledger,
    /// The charters that the request cannot loosen: the default branch's, and the base's own.
    pub(super) charters: Vec<Charter>,
    /// The default branch's, if that is another branch.
    pub(super) authority: Option<Charter>,
}

/// The instances that differ from the branch's, those downstream of them, and those held.
pub(super) fn affected(
    workspace: &Workspace,
    targets: &BTreeSet<String>,
    base: &Base,
    holds: &BTreeSet<Identity>,
) -> BTreeMap<Identity, Entry> {
    let mut entries = BTreeMap::new();
    let mut reached = BTreeSet::new();
    let ours = workspace.instances().iter().filter(|i| targets.contains(i.id.target()));
    for (position, instance) in ours.enumerate() {
        let cause = if base.ledger.differs(instance) || !instance.behind.is_empty() {
            Cause::Changed
        } else if instance.upstreams.iter().any(|upstream| reached.contains(upstream)) {
            Cause::Upstream
        } else if holds.contains(&instance.identity) {
            Cause::TakenBack
        } else {
            continue;
        };
        if cause != Cause::TakenBack {
            reached.insert(&instance.id);
        }
        entries
            .insert(instance.identity.clone(), present(workspace, instance, position, cause, base));
    }
    let gone =
        base.ledger.0.iter().filter(|(identity, _)| workspace.by_identity(identity).is_none());
    for (identity, line) in gone {
        let (former, charters) = (base.charters.last(), Vec::from_iter(&base.charters));
        let rules = Charter::rules_of_removed(workspace, &line.instance, former, &charters);
        let kept = rules.removed == Removed::Keep;
        let entry = Entry {
            instance: line.instance.clone(),
            position: usize::MAX,
            upstreams: Vec::new(),
            cause: Cause::Changed,
            source: None,
            rules,
            new_secrets: Vec::new(),
            asked: None,
            answer: None,
            state: if kept { State::Barred(Stage::Kept) } else { State::Undecided },
            trail: Default::default(),
            turn: Default::default(),
            operation: None,
        };
        entries.insert(identity.clone(), entry);
    }
    entries
}

fn present(
    workspace: &Workspace,
    instance: &Instance,
    position: usize,
    cause: Cause,
    base: &Base,
) -> Entry {
    let former = base.ledger.name_of(&instance.identity);
    let bind = |rules, charter: &Charter| charter.bind(&rules, instance, former);
    let behind: Vec<_> = instance.behind.iter().map(ToString::to_string).collect();
    Entry {
        instance: instance.id.clone(),
        position,
        upstreams: upstreams(workspace, instance),
        cause,
        source: Some(instance.source),
        rules: base.charters.iter().fold(instance.rules.clone(), bind),
        new_secrets: super::secrets::new_in(instance, base.workspace.as_deref()),
        asked: None,
        answer: None,
        state: if behind.is_empty() {
            State::Undecided
        } else {
            State::Barred(Stage::Behind(behind))
        },
        trail: Default::default(),
        turn: Default::default(),
        operation: None,
    }
}

/// What the branch must not change for the plan to stay as it is.
pub(super) fn topics(
    workspace: &Workspace,
    base: &Base,
    entries: &BTreeMap<Identity, Entry>,
) -> Topics {
    let mut topics = Topics::default();
    for (identity, entry) in entries {
        topics.add_instance(identity);
        entry.upstreams.iter().for_each(|upstream| topics.add_outputs_of(upstream));
        let inputs = workspace.by_identity(identity).into_iter().flat_map(|i| &i.inputs);
        let at_tip = |input| base.workspace.as_ref().and_then(|tip| tip.fingerprint(input));
        let changed = inputs.filter(|input| workspace.fingerprint(input) != at_tip(input));
        changed.for_each(|input| topics.add_input(input));
    }
    topics
}
