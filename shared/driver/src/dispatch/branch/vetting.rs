//! Whether the rules let a work tree be applied. The command asks before it prompts, and the
//! branch's run asks again when it takes the shipment.
//!
//! A work tree has no request, no approval and no author on the forge. It may do what a push could
//! do with no one's word.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::ids::{Identity, InstanceId, Repo};
use stackhook_domain::report::Wait;
use stackhook_domain::rules::{ApplyWhen, Confirm, Rules};

use super::shipments::Shipment;
use super::{Branch, all};
use crate::Platform;
use crate::dispatch::charter::Charter;
use crate::dispatch::ledger::Ledger;
use crate::error::Result;
use crate::history::Found;
use crate::instance::{Instances, Owner};

/// The rules that a work tree cannot loosen.
struct Bounds<'a> {
    state: &'a Branch,
    ledger: &'a Ledger,
    /// The branch's, and the default branch's.
    charters: Vec<&'a Charter>,
}

impl Bounds<'_> {
    fn tighten(&self, own: &Rules, id: &InstanceId, identity: &Identity) -> Rules {
        let waiting = self.state.entries.get(identity).filter(|entry| !entry.is_live());
        let own = waiting.map_or(own.clone(), |entry| own.strictest(&entry.rules));
        let former = self.ledger.name_of(identity);
        self.charters.iter().fold(own, |rules, it| it.bind_at(&rules, id, identity, former))
    }
}

/// Gives each parcel the rules that bind it, and says why the shipment is refused, if it is.
pub(crate) async fn vet(
    platform: &Platform,
    repo: &Repo,
    branch: &str,
    state: &Branch,
    shipment: &mut Shipment,
) -> Result<Found<()>> {
    let Some(basis) = state.basis.as_ref().filter(|_| state.broken.is_empty()) else {
        return Ok(Err(format!("nothing is applied while {branch} has errors; fix those first")));
    };
    let others = if state.is_default() { Vec::new() } else { all(platform, repo).await? };
    let defaults = others.iter().filter(|(_, other)| other.is_default());
    let defaults = defaults.filter_map(|(_, default)| Some(&default.basis.as_ref()?.charter));
    let (ledger, freezes) = (&basis.ledger.load(platform).await?, platform.freezes(repo).await?);
    let bounds = Bounds { state, ledger, charters: defaults.chain([&basis.charter]).collect() };

    let parcels = &mut shipment.parcels;
    let first = parcels.iter().flat_map(|(own, it)| it.upstreams.values().chain([own]));
    let involved = closure(first, |identity| Some(&ledger.0.get(identity)?.upstreams));
    let records = Instances::read(platform, involved.clone()).await?;
    for identity in &involved {
        if let Some(request) = records.get(identity).held_by(repo) {
            let name = ledger.name_of(identity).map_or(identity.name(), InstanceId::label);
            return Ok(Err(format!(
                "request {request} holds {name}; merge or close it, or run `stackhook unlock`"
            )));
        }
    }
    for (identity, parcel) in parcels.iter_mut() {
        let (id, line) = (&parcel.version.instance, ledger.0.get(identity));
        let mut rules = bounds.tighten(&parcel.rules, id, identity);
        rules.confirm = rules.confirm.max(Confirm::Destructive);
        let names = [id].into_iter().chain(line.map(|line| &line.instance));
        let mut waits =
            names.filter_map(|id| freezes.restraint(id, &rules.windows, platform.now()));
        let (name, target) = (id.label(), id.target().to_owned());
        let owner = Owner { repo: repo.clone(), branch: branch.to_owned(), target };
        let refusal = if let Some(refusal) = records.get(identity).refusal(identity, &owner) {
            refusal
        } else if basis.charter.has_target(id.target()) && !state.follows(id.target()) {
            format!("{name} follows another branch, which has not deployed it yet; push that first")
        } else if line.map(|line| line.source) != parcel.over {
            format!("{branch} has changed {name} since the plan; merge or rebase, and apply again")
        } else if state.is_awaited(identity) {
            format!("{name} is being applied from another work tree; wait until that has ended")
        } else if let Some(why) = forbids(&rules) {
            format!("{name} {why}")
        } else if let Some(wait) = waits.next() {
            restrained(name, &wait)
        } else {
            parcel.rules = rules;
            continue;
        };
        return Ok(Err(refusal));
    }

    // New outputs would carry the change on to stacks with stricter rules.
    let dependents: BTreeMap<_, _> = ledger.dependents();
    let movers = parcels.iter().filter(|(_, parcel)| parcel.moves_outputs).map(|(own, _)| own);
    let reached = closure(movers, |identity| dependents.get(identity));
    let followers = reached.iter().filter(|identity| !parcels.contains_key(*identity));
    let mut followers = followers.filter_map(|identity| ledger.0.get_key_value(identity));
    let refusal = followers.find_map(|(identity, line)| {
        let why = forbids(&bounds.tighten(&Rules::default(), &line.instance, identity))?;
        Some(format!("an output may change upstream of {}, which {why}", line.instance.label()))
    });
    Ok(refusal.map_or(Ok(()), Err))
}

/// `start`, and all that `next` leads to from there.
fn closure<'a>(
    start: impl Iterator<Item = &'a Identity>,
    next: impl Fn(&Identity) -> Option<&'a Vec<Identity>>,
) -> BTreeSet<Identity> {
    let (mut found, mut open) = (BTreeSet::new(), Vec::from_iter(start));
    while let Some(identity) = open.pop() {
        if found.insert(identity.clone()) {
            open.extend(next(identity).into_iter().flatten());
        }
    }
    found
}

/// What an instance with these rules needs that no work tree has.
fn forbids(rules: &Rules) -> Option<&'static str> {
    if rules.apply != ApplyWhen::Both {
        Some("is applied only after a merge, by the rule `apply`; open a request")
    } else if rules.approvals.is_some_and(|needed| needed > 0) {
        Some("needs approval, by the rule `approvals`; open a request")
    } else if !rules.appliers.is_empty() {
        Some("is left to its `appliers`, whom only the forge can tell; open a request")
    } else {
        None
    }
}

fn restrained(name: &str, wait: &Wait) -> String {
    match wait {
        Wait::Freeze(reason) => format!("{name} is frozen: {reason}; `stackhook thaw` ends that"),
        _ => format!("{name} is outside its `window`: it {}", wait.describe(str::to_owned, '#')),
    }
}
