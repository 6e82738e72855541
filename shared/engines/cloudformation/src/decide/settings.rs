//! How a stack's own settings differ: parameters, tags and options.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use stackhook_domain::plan::{Difference, Value};

use super::memo::Memo;
use super::secrecy::Secrecy;
use super::stack::{Parameter, Stack};
use super::wanted::{Given, Source, Wanted};

/// What the path of a parameter's difference starts with.
pub(super) const PARAMETERS: &str = "Parameters.";
pub(super) const SERVICE_ROLE: &str = "ServiceRole";

/// The parameters that differ. `proposed` are the change set's, with Parameter Store's values.
pub(super) fn parameters(
    wanted: &Wanted,
    live: Option<&Stack>,
    proposed: &BTreeMap<String, Parameter>,
    secrecy: &Secrecy<'_>,
    memo: Option<&Memo>,
) -> Vec<Difference> {
    let live_names = live.into_iter().flat_map(|stack| stack.parameters.keys());
    let names: BTreeSet<_> = wanted.parameters.keys().chain(live_names).collect();
    let compare = |name: &String| {
        let before = live.and_then(|stack| stack.parameters.get(name));
        let is_secret = secrecy.parameters().contains(name);
        let show = |text: &str, resolved: Option<&String>| match resolved {
            _ if is_secret => Value::Hidden,
            Some(resolved) => Value::Text(format!("{text} = {resolved}")),
            None => Value::Text(text.to_owned()),
        };
        // Where the new value of a Parameter Store entry is not known, only the names compare.
        let resolved = proposed.get(name).and_then(|parameter| parameter.resolved.as_ref());
        let then = before.map_or(Value::Absent, |before| {
            show(&before.value, resolved.and(before.resolved.as_ref()))
        });
        let now = match wanted.parameters.get(name) {
            None => Value::Absent,
            Some(Source::Kept) if is_secret => return None,
            Some(Source::Kept) => show(&before?.value, resolved),
            Some(Source::Default(_)) if live.is_none() => return None,
            Some(Source::Given(given) | Source::Default(given)) => {
                given.known().map_or(Value::Unknown, |text| show(text, resolved))
            }
        };
        let differs = match (before, wanted.given(name).filter(|given| given.certain)) {
            (Some(before), Some(given)) if before.is_hidden() => {
                memo.and_then(|memo| memo.no_echo.get(name)) != Some(&given.stamp)
            }
            (Some(before), Some(given)) if is_secret => given.known() != Some(&before.value),
            _ => then != now,
        };
        differs.then(|| difference(format!("{PARAMETERS}{name}"), then, now))
    };
    names.into_iter().filter_map(compare).collect()
}

/// The tags and the options of a change set that differ.
pub(super) fn options(wanted: &Wanted, live: Option<&Stack>) -> Vec<Difference> {
    let live = live.map(|stack| stack.options.clone()).unwrap_or_default();
    let text = |text: Option<&String>| text.cloned().map_or(Value::Absent, Value::Text);
    let given = |given: &Given| given.known().map_or(Value::Unknown, |t| Value::Text(t.to_owned()));
    let minutes = |n: u32| if n == 0 { Value::Absent } else { Value::Text(n.to_string()) };

    let keys: BTreeSet<_> = live.tags.keys().chain(wanted.tags.keys()).collect();
    let tags = keys.into_iter().map(|key| {
        let after = wanted.tags.get(key).map_or(Value::Absent, given);
        difference(format!("Tags.{key}"), text(live.tags.get(key)), after)
    });
    // A role cannot be taken off a stack, so none in the config is no difference.
    let role = (wanted.role.as_ref())
        .map(|role| difference(SERVICE_ROLE, text(live.role.as_ref()), given(role)));
    let others = [
        difference("NotificationTopics", listed(&live.topics), given_list(&wanted.topics)),
        difference("RollbackAlarms", listed(&live.alarms), given_list(&wanted.alarms)),
        difference(
            "RollbackMonitoringMinutes",
            minutes(live.monitoring_minutes),
            minutes(wanted.monitoring_minutes),
        ),
    ];
    tags.chain(role).chain(others).filter(|one| one.before != one.after).collect()
}

fn listed<T: AsRef<str>>(items: &BTreeSet<T>) -> Value {
    let items: Vec<_> = items.iter().map(AsRef::as_ref).collect();
    if items.is_empty() { Value::Absent } else { Value::Text(items.join(", ")) }
}

fn given_list(items: &[Given]) -> Value {
    let known: Option<BTreeSet<_>> = items.iter().map(Given::known).collect();
    known.map_or(Value::Unknown, |known| listed(&known))
}

/// Termination protection, if it has to be switched.
pub(super) fn protection(wanted: Option<bool>, live: Option<&Stack>) -> Option<Difference> {
    let before = live.is_some_and(|stack| stack.protected);
    let after = wanted.filter(|&after| after != before)?;
    let [before, after] = [before, after].map(|on| Value::Text(on.to_string()));
    Some(difference("TerminationProtection", before, after))
}

/// The stack policy, if it has to be set.
pub(super) fn policy(wanted: &str, live: Option<&str>) -> Option<Difference> {
    let show = |policy: &str| {
        let compact = serde_json::from_str::<Json>(policy).map(|json| json.to_string());
        Value::Text(compact.unwrap_or_else(|_| policy.to_owned()))
    };
    let (before, after) = (live.map_or(Value::Absent, show), show(wanted));
    (before != after).then(|| difference("StackPolicy", before, after))
}

pub(super) fn difference(path: impl Into<String>, before: Value, after: Value) -> Difference {
    Difference { path: path.into(), before, after, replaces: false }
}
