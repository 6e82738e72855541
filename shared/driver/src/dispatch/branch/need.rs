//! Compares an instance's record with what its branch wants. Pure.

use stackhook_domain::digest::Digest;
use stackhook_domain::ids::{Identity, InstanceId};
use stackhook_domain::report::{Stage, Wait};
use stackhook_domain::rules::Removed;
use stackhook_domain::workspace::Instance;

use super::Run;
use super::decide::Setting;
use super::entry::{Cause, Entry, Goal};
use super::pins::Pin;
use crate::dispatch::crew::Subject;
use crate::dispatch::inputs;
use crate::dispatch::ledger::ancestors;
use crate::instance::{InstanceRecord, Instances};

/// What an instance's record says of it.
pub(super) enum Need {
    /// It is as it should be.
    Nothing,
    Rest(Stage),
    /// It is to be left as it is, with no owner.
    Disown,
    /// It is to be applied at this input digest, or deleted.
    Work(Option<Digest>, Subject),
}

impl Run<'_> {
    pub(super) fn need(
        &self,
        identity: &Identity,
        entry: &Entry,
        setting: &Setting<'_>,
        records: &Instances,
    ) -> Need {
        let (repo, record) = (self.cx.repo(), records.get(identity));
        let instance =
            setting.workspace.by_identity(identity).filter(|_| entry.goal == Goal::Present);
        let dependent = instance.filter(|_| !entry.is_rolling_back());
        let upstreams =
            dependent.map(|instance| ancestors(setting.workspace, instance)).unwrap_or_default();
        let identities =
            [identity].into_iter().chain(upstreams.iter().map(|upstream| &upstream.identity));
        let mut holders = identities.filter_map(|id| records.get(id).held_by(repo));
        if let Some(request) = holders.next().filter(|_| !entry.intent.emergency) {
            // When the hold ends, the instance and its dependents are rechecked anyway.
            let waits = entry.cause == Cause::Changed;
            return Need::Rest(if waits {
                Stage::Waiting(Wait::Hold(request))
            } else {
                Stage::UpToDate
            });
        }
        let Some(instance) = instance else {
            if let Some(pin) = &entry.pin {
                return need_of_pin(pin, record, records);
            }
            let version = record.last_version().filter(|_| record.is_owned_by(repo, &self.name));
            // What its entry took over under a new name may be this one, spelled another way. And
            // what only a request has taken over was never the branch's to delete.
            let successor = setting.workspace.get(&entry.instance);
            let is_spared = successor.is_some_and(|it| records.get(&it.identity).adopted)
                || (record.adopted && record.good_versions().next().is_none());
            let deletes = entry.rules.removed == Removed::Delete
                && matches!(entry.goal, Goal::Absent { .. })
                && !is_spared;
            return match version {
                Some(version) if deletes => {
                    Need::Work(None, Subject::Deployed(version.renamed(&entry.instance)))
                }
                Some(_) => Need::Disown,
                None => Need::Nothing,
            };
        };
        self.need_of_present(instance, entry, setting, records)
    }

    fn need_of_present(
        &self,
        instance: &Instance,
        entry: &Entry,
        setting: &Setting<'_>,
        records: &Instances,
    ) -> Need {
        let Setting { workspace, basis, .. } = setting;
        let (identity, record) = (&instance.identity, records.get(&instance.identity));
        let refusal =
            self.cx.forbids(identity).or_else(|| record.refusal(identity, &self.owner(entry)));
        if let Some(cause) =
            refusal.or_else(|| basis.charter.disorder(instance.id.target(), &basis.targets))
        {
            return Need::Rest(Stage::Failed(cause));
        }
        let elsewhere = instance.upstreams.iter().filter(|id| !basis.targets.contains(id.target()));
        let mut elsewhere = elsewhere.filter_map(|id| workspace.get(id));
        if let Some(upstream) = elsewhere.find(|up| records.get(&up.identity).deployment.is_none())
        {
            return Need::Rest(Stage::Waiting(Wait::OtherBranch(upstream.id.clone())));
        }
        let output =
            |upstream: &_, key: &_| inputs::deployed(records, self.cx.repo(), upstream, key);
        // A redeploy keeps the commit, which may name an image.
        let deployed = record.deployment.as_ref().map(|deployment| &deployment.version);
        let again = deployed.filter(|it| entry.intent.redeploy && it.source == instance.source);
        let stored = entry.pin.as_ref().map(|pin| &pin.version).or(again);
        let commit = stored.map_or(&entry.change.commit, |version| &version.commit);
        let place = |id: &InstanceId| match &entry.pin {
            Some(pin) => pin.upstream(workspace, id),
            None => Some(&workspace.get(id)?.identity),
        };
        let values = match &entry.pin {
            Some(pin) => inputs::restated(&pin.values, |id, key| {
                records.get(place(id)?).output(key).cloned()
            }),
            None => inputs::values(workspace, instance, commit, None, output),
        };
        if let Some(cause) = inputs::missing(&values) {
            return Need::Rest(Stage::Failed(cause));
        }
        let source = stored.map_or(instance.source, |version| version.source);
        let input = inputs::digest_at(source, &values, place);
        let ours = record.is_owned_by(self.cx.repo(), &self.name);
        if ours && record.applied == Some(input) && record.is_at_rest() && !entry.intent.redeploy {
            return Need::Nothing;
        }
        let subject = match stored {
            Some(version) => Subject::Restored { version: version.renamed(&instance.id), values },
            None => Subject::Wanted { commit: commit.clone(), values },
        };
        Need::Work(Some(input), subject)
    }
}

/// For an instance that a work tree made, and that no commit has.
fn need_of_pin(pin: &Pin, record: &InstanceRecord, records: &Instances) -> Need {
    let values = inputs::restated(&pin.values, |id, key| {
        records.get(pin.upstreams.get(id)?).output(key).cloned()
    });
    let input = inputs::digest_at(pin.version.source, &values, |id| pin.upstreams.get(id));
    if record.applied == Some(input) && record.is_at_rest() {
        return Need::Nothing;
    }
    Need::Work(Some(input), Subject::Restored { version: pin.version.clone(), values })
}
