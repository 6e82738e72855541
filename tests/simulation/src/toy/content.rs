//! What a toy stack is made of, and how two of them differ.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use stackhook_domain::plan::{Action, Data, Difference, Effect, Outputs, Plan, Value, Verb};

/// A template with its parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Content {
    pub template: String,
    pub parameters: BTreeMap<String, String>,
}

/// What stands for a parameter that is not known before the apply.
pub(crate) const UNKNOWN: &str = "<unknown>";

impl Content {
    /// The first line that is not in the toy's language.
    pub(super) fn bad_line(&self) -> Option<usize> {
        self.template.lines().position(|line| {
            !matches!(
                line.split_whitespace().collect::<Vec<_>>()[..],
                [] | ["#", ..] | ["fails"] | ["takes", _] | ["resource" | "data" | "output", _, _]
            )
        })
    }

    fn named(&self, kind: &str) -> BTreeMap<String, String> {
        let fill = |value: &str| {
            let parameters = self.parameters.iter();
            parameters.fold(value.to_owned(), |text, (name, value)| {
                text.replace(&format!("{{{name}}}"), value)
            })
        };
        let lines = self.template.lines().filter_map(|line| line.strip_prefix(kind));
        let pairs = lines.filter_map(|line| line.trim().split_once(' '));
        pairs.map(|(name, value)| (name.to_owned(), fill(value))).collect()
    }

    pub fn outputs(&self) -> Outputs {
        self.named("output")
    }

    pub fn fails(&self) -> bool {
        self.template.lines().any(|line| line == "fails")
    }

    pub(super) fn takes(&self) -> Option<Duration> {
        let seconds = self.template.lines().find_map(|line| line.strip_prefix("takes "))?;
        seconds.parse().ok().map(Duration::from_secs)
    }
}

/// What it takes to get from `live` to `wanted`. `None` is a stack that does not exist.
pub(super) fn plan(live: Option<&Content>, wanted: Option<&Content>) -> Plan {
    let effect = match (live, wanted) {
        _ if live == wanted => Effect::Nothing,
        (None, _) => Effect::Create,
        (_, None) => Effect::Delete,
        _ => Effect::Update,
    };
    let nothing = Content::default();
    let (live, wanted) = (live.unwrap_or(&nothing), wanted.unwrap_or(&nothing));
    let changes = |kind| differences(&live.named(kind), &wanted.named(kind));
    let actions = ["resource", "data"].into_iter().flat_map(|kind| {
        changes(kind).into_iter().map(move |difference| action(difference, kind == "data"))
    });
    Plan {
        effect,
        actions: actions.collect(),
        settings: differences(&live.parameters, &wanted.parameters),
        outputs: changes("output"),
        ..Plan::default()
    }
}

fn differences(old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Vec<Difference> {
    let value = |text: Option<&String>| match text {
        None => Value::Absent,
        Some(text) if text.contains(UNKNOWN) => Value::Unknown,
        Some(text) => Value::Text(text.clone()),
    };
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
    changed
        .map(|name| Difference {
            path: name.clone(),
            before: value(old.get(name)),
            after: value(new.get(name)),
            replaces: false,
        })
        .collect()
}

fn action(difference: Difference, holds_data: bool) -> Action {
    let verb = match (&difference.before, &difference.after) {
        (Value::Absent, _) => Verb::Create,
        (_, Value::Absent) => Verb::Delete,
        (_, Value::Unknown) if holds_data => Verb::MayReplace,
        _ if holds_data => Verb::Replace,
        _ => Verb::Update,
    };
    let replaces = matches!(verb, Verb::MayReplace | Verb::Replace);
    Action {
        verb,
        resource_type: if holds_data { "Toy::Data" } else { "Toy::Resource" }.to_owned(),
        name: difference.path.clone(),
        data: (holds_data && verb != Verb::Create).then_some(Data::Lost),
        security: false,
        differences: vec![Difference { path: "Value".to_owned(), replaces, ..difference }],
    }
}
