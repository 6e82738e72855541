//! What a job found in the cluster, and whether that is drift.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use stackhook_domain::drift::{Change, Drift, Drifted};

use crate::annotations::Rules;
use crate::diff::compare;
use crate::inventory::Inventory;
use crate::json::Lookup;
use crate::kinds::{self, Kind};
use crate::object::{Key, OWNER, Object};
use crate::show::{IsSecret, Veil};
use crate::spec::Spec;

/// The result of reading one object.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    /// There is none.
    Absent,
    /// The job may not read it.
    Forbidden,
    /// Here it is.
    Present(Json),
}

impl Seen {
    /// The object, or null.
    pub fn live(&self) -> &Json {
        if let Self::Present(live) = self { live } else { &Json::Null }
    }

    /// Whether there is none, or soon will be none.
    pub(crate) fn is_gone(&self) -> bool {
        *self == Self::Absent || self.live().has("metadata.deletionTimestamp")
    }

    /// The instance that it says it belongs to.
    pub fn owner(&self) -> Option<&str> {
        self.live().annotation(OWNER)
    }
}

/// An object of the sources.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// Its manifest.
    pub object: Object,
    /// What its annotations ask.
    pub rules: Rules,
    /// Its kind, in another version if the cluster lacks the manifest's. `None` if it has none.
    pub kind: Option<Kind>,
    /// What is live.
    pub seen: Seen,
}

/// An object of the inventory that the sources no longer have.
#[derive(Clone, Debug)]
pub struct Leftover {
    /// Its name.
    pub key: Key,
    /// Its kind.
    pub kind: Kind,
    /// What is live.
    pub seen: Seen,
}

/// An instance's sources beside its cluster.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// `None` if it was never applied.
    pub inventory: Option<Inventory>,
    /// The objects of the sources.
    pub wanted: Vec<Wanted>,
    /// The other objects of the inventory.
    pub leftovers: Vec<Leftover>,
    /// Whether the instance's namespace is missing.
    pub lacks_namespace: bool,
    /// The wanted objects that another instance lists, and that instance.
    pub rivals: BTreeMap<Key, String>,
    /// What other instances have. It is asked only if a namespace or a definition is left over.
    pub neighbours: Neighbours,
}

/// The other instances in a cluster. Deleting a namespace or a definition could take their objects.
#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    /// Their inventories, and all that those list.
    pub objects: BTreeSet<Key>,
    /// Whether a job that is about to delete may not list them.
    pub hidden: bool,
}

impl Neighbours {
    /// Those of the live `inventories` that are not `owner`'s.
    pub fn of(inventories: &[Json], owner: &str) -> Self {
        let others = inventories.iter().filter(|it| it.annotation(OWNER) != Some(owner));
        let keys = |live: &Json| {
            Inventory::read(live).unwrap_or_default().objects.into_iter().chain([Key::of(live)])
        };
        Self { objects: others.flat_map(keys).collect(), hidden: false }
    }
}

/// Puts each object into its namespace, and leaves out those that are never sent. Nothing is seen
/// yet. `kind_of` gives what the cluster serves.
pub fn place(
    objects: Vec<Object>,
    spec: &Spec,
    kind_of: impl Fn(&Object) -> Option<Kind>,
) -> Result<Vec<Wanted>, String> {
    let definitions: Vec<Json> =
        objects.iter().filter(|it| it.key.is_definition()).map(|it| it.body.clone()).collect();
    let mut wanted = Vec::new();
    let mut keys = BTreeSet::new();
    for mut object in objects {
        let rules = Rules::of(&object.body).map_err(|cause| format!("{}: {cause}.", object.key))?;
        let kind = kind_of(&object);
        let definition = definitions.iter().find(|it| kinds::defines(it, &object.key));
        let namespaced = (kind.as_ref().map(|kind| kind.namespaced))
            .or_else(|| definition.map(|it| it.text("spec.scope") == "Namespaced"))
            .unwrap_or(!object.key.namespace.is_empty());
        object.place(namespaced, spec);
        if rules.is_skipped() {
            continue;
        }
        if !keys.insert(object.key.clone()) || object.key == Inventory::key(&spec.owner()) {
            return Err(format!("{} is in the sources twice. Remove one of them.", object.key));
        }
        wanted.push(Wanted { object, rules, kind, seen: Seen::Absent });
    }
    Ok(wanted)
}

impl Survey {
    /// How the cluster differs from the sources, which are what was applied.
    pub fn drift(&self, is_secret: IsSecret<'_>) -> Drift {
        let mut drift = Drift::default();
        for Wanted { object, seen, .. } in self.wanted.iter().filter(|it| it.rules.hook.is_none()) {
            let key = &object.key;
            let change = match seen {
                Seen::Forbidden => {
                    drift.unchecked.push(format!("{} {}", key.type_name(), key.full_name()));
                    continue;
                }
                Seen::Present(live) if !seen.is_gone() => {
                    let deltas = compare(object, live, true);
                    if deltas.is_empty() {
                        continue;
                    }
                    Change::Modified(Veil::new(key, live, is_secret).properties(&deltas))
                }
                _ => Change::Deleted,
            };
            let (name, resource_type) = (key.full_name(), key.type_name());
            drift.resources.push(Drifted { name, resource_type, change });
        }
        drift
    }
}
