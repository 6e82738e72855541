//! One plan's differences, as the lines of a diff.

use super::text::{Block, cut, one_line};
use crate::plan::{Action, Data, Difference, Plan, Value, Verb};

/// A plan as a `diff` block. With `value_limit` 0 it lists the actions alone.
pub fn diff(plan: &Plan, value_limit: usize) -> Block {
    let mut block = Block::default();
    for action in &plan.actions {
        let mark = match action.verb {
            Verb::Create | Verb::Import => "+ ",
            Verb::Update | Verb::MayReplace | Verb::Replace => "! ",
            Verb::Delete => "- ",
        };
        let line = format!("{} {} ({})", verb(action.verb), action.name, action.resource_type);
        block.push(mark, &one_line(&format!("{line}{}", consequence(action))));
        differences(&mut block, &action.differences, value_limit);
    }
    for (title, list) in [("settings", &plan.settings), ("outputs", &plan.outputs)] {
        if !list.is_empty() && value_limit > 0 {
            block.push("! ", title);
            differences(&mut block, list, value_limit);
        }
    }
    block
}

/// The words for a kind of change.
pub fn verb(verb: Verb) -> &'static str {
    match verb {
        Verb::Create => "create",
        Verb::Import => "import",
        Verb::Update => "update",
        Verb::MayReplace => "may replace",
        Verb::Replace => "replace",
        Verb::Delete => "delete",
    }
}

/// What an action costs, after a colon; empty if nothing.
pub fn consequence(action: &Action) -> &'static str {
    match (action.data, action.verb) {
        (Some(Data::Lost), Verb::MayReplace) => ": its data may be lost",
        (Some(Data::Lost), _) => ": its data is lost",
        (Some(Data::Snapshot), _) => ": a snapshot is taken first",
        (Some(Data::Retained), _) => ": the old resource is retained",
        (None, _) if action.security => ": changes access",
        (None, _) => "",
    }
}

fn differences(block: &mut Block, differences: &[Difference], limit: usize) {
    for Difference { path, before, after, replaces } in differences.iter().filter(|_| limit > 0) {
        let change = match (before, after) {
            (Value::Hidden, Value::Hidden) => "changed (secret)".to_owned(),
            (Value::Unknown, Value::Unknown) => "may change".to_owned(),
            (Value::Absent, after) => value(after, limit),
            (Value::Text(old), Value::Text(new)) => {
                let (old, new) = from_first_difference(old, new, limit);
                format!("{} → {}", value(&Value::Text(old), limit), value(&Value::Text(new), limit))
            }
            (before, after) => format!("{} → {}", value(before, limit), value(after, limit)),
        };
        let cause = if *replaces { "  (causes replacement)" } else { "" };
        block.push("      ", &one_line(&format!("{path}: {change}{cause}")));
    }
}

/// Two long values cut at their start would look the same, so what they share is skipped.
fn from_first_difference(old: &str, new: &str, limit: usize) -> (String, String) {
    let shared = old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count();
    if shared < limit / 2 || old.chars().count().max(new.chars().count()) <= limit {
        return (old.to_owned(), new.to_owned());
    }
    let rest =
        |text: &str| ['…'].into_iter().chain(text.chars().skip(shared - limit / 4)).collect();
    (rest(old), rest(new))
}

pub(super) fn value(value: &Value, limit: usize) -> String {
    match value {
        Value::Absent => "(not set)".into(),
        Value::Text(text) if text.is_empty() => "\"\"".into(),
        Value::Text(text) => cut(&text.replace('\n', "\\n"), limit),
        Value::Hidden => "(secret)".into(),
        Value::Unknown => "(unknown until applied)".into(),
    }
}
