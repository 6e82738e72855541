//! What people change by hand, how a scan sees it, and what a heal does about it.

use std::collections::BTreeSet;

use stackhook_domain::drift::{Change, Drifted, Property};
use stackhook_domain::plan::{Action, Data, Difference, Value, Verb};

/// A change by hand. Any deployment that succeeds undoes them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tampering {
    /// The property `App.Knob`.
    Knob,
    /// The property `App.Dial`.
    Dial,
    /// The property `Vault.Lock`. Putting it back replaces the resource, and loses its data.
    Lock,
}

impl Tampering {
    fn resource(self) -> &'static str {
        if self == Self::Lock { "Vault" } else { "App" }
    }
}

fn values() -> [Value; 2] {
    ["as applied", "by hand"].map(|text| Value::Text(text.to_owned()))
}

pub(super) fn drift(all: &BTreeSet<Tampering>) -> Vec<Drifted> {
    let drifted = |one: &Tampering| {
        let [expected, actual] = values();
        Drifted {
            name: one.resource().to_owned(),
            resource_type: "Toy::Resource".to_owned(),
            change: Change::Modified(vec![Property { path: format!("{one:?}"), expected, actual }]),
        }
    };
    all.iter().map(drifted).collect()
}

pub(super) fn repairs(all: &BTreeSet<Tampering>) -> Vec<Action> {
    let action = |one: &Tampering| {
        let ([after, before], replaces) = (values(), *one == Tampering::Lock);
        Action {
            verb: if replaces { Verb::Replace } else { Verb::Update },
            resource_type: "Toy::Resource".to_owned(),
            name: one.resource().to_owned(),
            data: replaces.then_some(Data::Lost),
            security: false,
            differences: vec![Difference { path: format!("{one:?}"), before, after, replaces }],
        }
    };
    all.iter().map(action).collect()
}
