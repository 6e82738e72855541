//! One change of the tool's, as an action or a difference.

use serde_json::Value;
use stackhook_domain::plan::{self, Action, Data, Difference, Verb};
use stackhook_domain::risk::removes;
use stackhook_stateful::{Shown, difference, differences, kinds, output_text};

use super::{at, items, members, text};

/// An action with no differences.
pub(super) fn bare(verb: Verb, kind: &str, name: &str) -> Action {
    Action {
        verb,
        resource_type: kind.to_owned(),
        name: name.to_owned(),
        data: kinds::fate(kind, false).filter(|_| removes(verb)),
        security: kinds::grants_access(kind),
        differences: Vec::new(),
    }
}

/// What a member of `resource_changes` does, unless that is nothing.
pub(super) fn action(resource: &Value) -> Option<Action> {
    let change = at(resource, "/change");
    let steps: Vec<&str> = items(change, "/actions").filter_map(Value::as_str).collect();
    let (address, previous) = (text(resource, "/address"), text(resource, "/previous_address"));
    let is_moved = !previous.is_empty() && previous != address;
    let verb = match steps.as_slice() {
        _ if at(resource, "/mode") == "data" || at(resource, "/mode") == "ephemeral" => {
            return None;
        }
        ["no-op" | "update"] if !at(change, "/importing").is_null() => Verb::Import,
        ["no-op"] if !is_moved => return None,
        ["no-op" | "update"] => Verb::Update,
        ["create"] => Verb::Create,
        ["delete" | "forget"] => Verb::Delete,
        // Also whatever a later version adds, so that it is not taken for harmless.
        _ => Verb::Replace,
    };
    let kind = text(resource, "/type");
    let mut action = match text(resource, "/deposed") {
        "" => bare(verb, kind, address),
        key => bare(verb, kind, &format!("{address} (deposed {key})")),
    };
    if steps.contains(&"forget") {
        action.data = Some(Data::Retained);
    } else if removes(verb) {
        action.data = kinds::fate(kind, at(change, "/before/skip_final_snapshot") == false);
    }
    if is_moved {
        let [before, after] = [previous, address].map(|it| plan::Value::Text(it.to_owned()));
        let path = "(address)".to_owned();
        action.differences.push(Difference { path, before, after, replaces: false });
    }
    if verb != Verb::Delete {
        action.differences.extend(properties(change, verb));
    }
    Some(action)
}

fn properties(change: &Value, verb: Verb) -> Vec<Difference> {
    let dotted =
        |path: &Value| items(path, "").filter_map(output_text).collect::<Vec<_>>().join(".") + ".";
    let causes: Vec<String> = items(change, "/replace_paths").map(dotted).collect();
    let (before, after) = sides(change);
    let mut found = differences(&before, &after);
    for difference in &mut found {
        let path = format!("{}.", difference.path);
        difference.replaces = causes.iter().any(|it| path.starts_with(it) || it.starts_with(&path));
    }
    // A new resource has dozens of attributes that the provider fills in.
    found.retain(|it| verb == Verb::Update || it.replaces || it.after != plan::Value::Unknown);
    found
}

/// What a member of `output_changes` does, unless that is nothing.
pub(super) fn output(name: &str, change: &Value) -> Option<Difference> {
    let (before, after) = sides(change);
    let is_null = before == Shown::Absent && after == Shown::Absent;
    (at(change, "/actions/0") != "no-op" && !is_null).then(|| difference(name, &before, &after))
}

fn sides(change: &Value) -> (Shown, Shown) {
    let side = |name: &str, unknown| {
        shown(at(change, name), at(change, &format!("{name}_sensitive")), unknown)
    };
    (side("/before", &Value::Null), side("/after", at(change, "/after_unknown")))
}

/// `sensitive` and `unknown` have the shape of `value`, with `true` for a part that is so.
fn shown(value: &Value, sensitive: &Value, unknown: &Value) -> Shown {
    if unknown == true {
        return Shown::Unknown;
    }
    if sensitive == true && !value.is_null() {
        return Shown::Hidden(Value::Array(vec![value.clone(), has_mark(unknown).into()]));
    }
    let mut whole =
        Shown::of(value, |key, member| shown(member, part(sensitive, key), part(unknown, key)));
    if let Shown::Members(known) = &mut whole {
        // A map leaves its unknown members out.
        for (key, _) in members(unknown, "").filter(|(_, mark)| *mark == true) {
            known.insert(key.clone(), Shown::Unknown);
        }
    }
    whole
}

fn has_mark(marks: &Value) -> bool {
    marks == true || items(marks, "").any(has_mark) || members(marks, "").any(|(_, m)| has_mark(m))
}

fn part<'a>(marks: &'a Value, key: &str) -> &'a Value {
    let found = marks.get(key).or_else(|| marks.get(key.parse::<usize>().ok()?));
    found.unwrap_or(&Value::Null)
}
