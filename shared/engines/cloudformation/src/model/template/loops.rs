//! Writes out the `Fn::ForEach` loops of a section, where their lists are literal.

use serde_json::{Map, Value};

use super::call;

/// How the key of a loop starts.
pub(in crate::model) const LOOP_PREFIX: &str = "Fn::ForEach::";

/// How much text the loops of one section may make. A template cannot be larger in the end.
const MAX_WRITTEN_BYTES: usize = 2 << 20;

/// What a value counts besides its text.
const VALUE_BYTES: usize = 4;

/// The members of `section`. A loop that cannot be written out stays as a member.
pub(super) fn expand(section: Value) -> Map<String, Value> {
    let Value::Object(section) = section else { return Map::new() };
    let mut pending: Vec<(String, Value)> = section.into_iter().collect();
    let mut members = Map::new();
    let mut budget = MAX_WRITTEN_BYTES;
    while let Some((key, value)) = pending.pop() {
        match key.starts_with(LOOP_PREFIX).then(|| unroll(&value, &mut budget)).flatten() {
            Some(written) => pending.extend(written),
            None => drop(members.insert(key, value)),
        }
    }
    members
}

fn unroll(arguments: &Value, budget: &mut usize) -> Option<Vec<(String, Value)>> {
    let [Value::String(name), Value::Array(items), Value::Object(body)] =
        arguments.as_array()?.as_slice()
    else {
        return None;
    };
    let mut written = Vec::new();
    for item in items {
        written.extend(Round { name, item: item.as_str()?, budget }.members(body)?);
    }
    Some(written)
}

/// One item of a loop. Its methods give `None` once the budget is spent.
struct Round<'a> {
    name: &'a str,
    item: &'a str,
    budget: &'a mut usize,
}

impl Round<'_> {
    fn members(&mut self, map: &Map<String, Value>) -> Option<Map<String, Value>> {
        map.iter().map(|(key, value)| Some((self.text(key)?, self.value(value)?))).collect()
    }

    fn value(&mut self, value: &Value) -> Option<Value> {
        self.spend(VALUE_BYTES)?;
        if call(value).is_some_and(|(function, name)| function == "Ref" && name == self.name) {
            self.spend(self.item.len())?;
            return Some(self.item.into());
        }
        match value {
            Value::String(text) => self.text(text).map(Value::String),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(map) => self.members(map).map(Value::Object),
            other => Some(other.clone()),
        }
    }

    fn text(&mut self, text: &str) -> Option<String> {
        let holes = text.matches('{').count();
        self.spend(text.len() + holes.saturating_mul(self.item.len() + self.name.len()))?;
        if holes == 0 {
            return Some(text.to_owned());
        }
        let alphanumeric = self.item.replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let text = text.replace(&format!("&{{{}}}", self.name), &alphanumeric);
        Some(text.replace(&format!("${{{}}}", self.name), self.item))
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        let left = self.budget.checked_sub(bytes);
        *self.budget = left.unwrap_or(0);
        left.map(drop)
    }
}
