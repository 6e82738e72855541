//! Open Cluster Management's policies: what a cluster must have, must only have, and must not have.

mod mend;
mod offline;
mod read;
mod select;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use stackhook_domain::drift::{Change, Drifted, Property};
use stackhook_domain::plan::{Action, Value, Verb};
use stackhook_domain::problem::quoted;

pub use read::{Flaw, rules};

use self::select::{Labels, Namespaces};
use crate::diff::Delta;
use crate::json::{Lookup, put, take};
use crate::kinds::{self, Kind};
use crate::object::Key;
use crate::show::{IsSecret, Veil};
use crate::sync::action;

/// What is done about a violation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It is reported.
    Inform,
    /// It is repaired.
    Enforce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Demand {
    Has,
    OnlyHas,
    Lacks,
}

/// One of the `object-templates` of a `ConfigurationPolicy`.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The name of that policy.
    pub policy: String,
    /// What is done about violations.
    pub mode: Mode,
    /// The `objectDefinition`.
    pub definition: Json,
    demand: Demand,
    /// The demand on labels and annotations.
    metadata: Demand,
    namespaces: Namespaces,
    objects: Option<Labels>,
}

/// One object that breaks a rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// The policy's name.
    pub policy: String,
    /// The object. Its name is `*` if any would do.
    pub key: Key,
    /// What is wrong with it.
    pub fault: Fault,
    /// Whether an apply puts it right.
    pub repairs: bool,
}

/// What is wrong with an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// There is none. This one would comply.
    Missing(Json),
    /// It differs.
    Differs {
        /// What it is.
        live: Json,
        /// The nearest object that complies, apart from its status.
        mended: Json,
        /// How it differs, also in its status.
        deltas: Vec<Delta>,
    },
    /// It should not be there.
    Present(Json),
}

impl Rule {
    /// The object that it is about, as far as the definition names one.
    pub fn key(&self) -> Key {
        Key::of(&self.definition)
    }

    /// Whether its namespaces are chosen among the cluster's, if its kind has any.
    pub fn selects_namespaces(&self) -> bool {
        self.key().namespace.is_empty() && !self.namespaces.is_empty()
    }

    /// Whether it holds in `namespace`, a live Namespace.
    pub fn holds_in(&self, namespace: &Json) -> bool {
        !namespace.has("metadata.deletionTimestamp") && self.namespaces.selects(namespace)
    }

    /// Judges one namespace, which is empty for a kind with none. `live` has the object that the
    /// rule names if that exists, or else all objects of the kind.
    pub fn judge(&self, namespace: &str, live: &[Json]) -> Vec<Violation> {
        let key = Key { namespace: namespace.to_owned(), ..self.key() };
        let is_exact = !key.name.is_empty() || self.objects.is_some();
        let enforces = self.mode == Mode::Enforce && is_exact;
        let violation = |key: Key, fault: Fault| {
            let changes = !matches!(&fault, Fault::Differs { live, mended, .. } if live == mended);
            Violation { policy: self.policy.clone(), key, fault, repairs: enforces && changes }
        };
        let chosen = live.iter().filter(|object| {
            !key.name.is_empty() || self.objects.as_ref().is_none_or(|it| it.selects(object))
        });
        let judged: Vec<_> = chosen.map(|object| (object, self.difference(object))).collect();
        if self.demand == Demand::Lacks {
            let present =
                judged.iter().filter(|(_, fault)| fault.is_none() || !key.name.is_empty());
            return present
                .map(|(it, _)| violation(Key::of(it), Fault::Present((*it).clone())))
                .collect();
        }
        if !is_exact {
            let lacking = judged.iter().all(|(_, fault)| fault.is_some());
            let any = Key { name: "*".to_owned(), ..key };
            return Vec::from_iter(lacking.then(|| violation(any, Fault::Missing(Json::Null))));
        }
        if judged.is_empty() && !key.name.is_empty() {
            return vec![violation(key, Fault::Missing(self.creation(namespace)))];
        }
        let differing = judged.into_iter().filter_map(|(it, fault)| Some((Key::of(it), fault?)));
        differing.map(|(key, fault)| violation(key, fault)).collect()
    }

    fn difference(&self, live: &Json) -> Option<Fault> {
        let [only, only_metadata] = [self.demand, self.metadata].map(|it| it == Demand::OnlyHas);
        let mut mended = mend::object(&self.definition, live, only, only_metadata);
        let deltas = mend::deltas("", live, &mended);
        take(&mut mended, "", "status");
        if let Some(status) = live.get("status") {
            put(&mut mended, &["status"], status.clone());
        }
        (!deltas.is_empty()).then(|| Fault::Differs { live: live.clone(), mended, deltas })
    }

    fn creation(&self, namespace: &str) -> Json {
        let mut body = self.definition.clone();
        take(&mut body, "", "status");
        take(&mut body, "/metadata", "namespace");
        if !namespace.is_empty() {
            put(&mut body, &["metadata", "namespace"], namespace.into());
        }
        body
    }
}

impl Violation {
    /// What is left of it if the server makes `result` of the mended object. It may put back
    /// defaults that the rule lacks, or drop values that mean nothing.
    #[must_use]
    pub fn given(mut self, result: &Json) -> Option<Self> {
        if let Fault::Differs { live, mended, deltas } = &mut self.fault {
            let is_kept = |it: &Delta| {
                let records = ["managedFields", "generation", "resourceVersion"];
                records.iter().any(|field| it.path == format!("metadata.{field}"))
            };
            if mend::deltas("", live, result).iter().all(is_kept) {
                deltas.retain(|delta| delta.path.split('.').next() == Some("status"));
                (*mended, self.repairs) = (live.clone(), false);
            }
            deltas.first()?;
        }
        Some(self)
    }

    /// Its repair, as a plan shows it.
    pub fn action(&self, kind: Option<&Kind>, is_secret: IsSecret<'_>) -> Action {
        let key = &self.key;
        let veil = Veil::new(key, self.live(), is_secret);
        match &self.fault {
            Fault::Missing(body) => {
                Action { differences: veil.creation(body), ..action(Verb::Create, key) }
            }
            Fault::Differs { live, mended, .. } => {
                let differences = veil.differences(&mend::deltas("", live, mended));
                Action { differences, ..action(Verb::Update, key) }
            }
            Fault::Present(live) => {
                Action { data: kinds::data(key, kind, live), ..action(Verb::Delete, key) }
            }
        }
    }

    /// As a drift check reports it.
    pub fn drifted(&self, is_secret: IsSecret<'_>) -> Drifted {
        let change = match &self.fault {
            Fault::Missing(_) => Change::Deleted,
            Fault::Differs { live, deltas, .. } => {
                Change::Modified(Veil::new(&self.key, live, is_secret).properties(deltas))
            }
            Fault::Present(_) => {
                let [expected, actual] = ["false", "true"].map(|it| Value::Text(it.to_owned()));
                Change::Modified(vec![Property { path: "exists".to_owned(), expected, actual }])
            }
        };
        Drifted { name: self.key.full_name(), resource_type: self.key.type_name(), change }
    }

    /// The live object, or null.
    pub fn live(&self) -> &Json {
        match &self.fault {
            Fault::Missing(_) => &Json::Null,
            Fault::Differs { live, .. } | Fault::Present(live) => live,
        }
    }
}

/// A whole sentence, with no value in it.
impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "The policy {} is violated: {} ", quoted(&self.policy), self.key)?;
        match &self.fault {
            Fault::Missing(_) => f.write_str("is missing."),
            Fault::Present(_) => f.write_str("must not exist."),
            Fault::Differs { deltas, .. } => {
                let paths = deltas.iter().map(|delta| delta.path.as_str());
                write!(f, "differs in {}.", stackhook_domain::problem::listed(paths))
            }
        }
    }
}
