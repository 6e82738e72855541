//! Fields of live objects that other stacks may use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use stackhook_domain::plan::{Difference, Outputs, Value};
use stackhook_domain::problem::quoted;

use crate::json::{is_empty, members, plain};
use crate::object::Key;

/// One field of one of the instance's objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    /// The object's kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its namespace, if the name alone does not tell.
    pub namespace: Option<String>,
    /// A path with dots, such as `status.loadBalancer.ingress.0.hostname`.
    pub field: String,
}

impl Output {
    /// Whether it is read from the object at `key`.
    pub fn reads(&self, key: &Key) -> bool {
        (self.kind == key.kind || self.kind == key.type_name())
            && self.name == key.name
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
    }

    /// Its value in `live`, once there is one. A list or a map comes as JSON.
    pub fn value(&self, live: &Json) -> Option<String> {
        find(live, &self.field).filter(|value| !is_empty(value)).map(plain)
    }
}

/// Keys may hold dots themselves, as annotations do.
fn find<'a>(value: &'a Json, path: &str) -> Option<&'a Json> {
    if path.is_empty() {
        return Some(value);
    }
    if let Some(items) = value.as_array() {
        let (index, rest) = path.split_once('.').unwrap_or((path, ""));
        return find(items.get(index.parse::<usize>().ok()?)?, rest);
    }
    members(value).find_map(|(key, member)| match path.strip_prefix(key.as_str())? {
        "" => Some(member),
        rest => find(member, rest.strip_prefix('.')?),
    })
}

/// The one of `objects` that the output `name` is read from.
pub fn source<'k, T>(
    name: &str,
    output: &Output,
    objects: impl IntoIterator<Item = (&'k Key, T)>,
) -> Result<T, String> {
    let mut matching = objects.into_iter().filter(|(key, _)| output.reads(key));
    let (name, kind, object) = (quoted(name), &output.kind, quoted(&output.name));
    match (matching.next(), matching.next()) {
        (Some((_, only)), None) => Ok(only),
        (None, _) => {
            Err(format!("The output {name} reads {kind} {object}, which the stack lacks."))
        }
        _ => Err(format!(
            "The output {name} fits more than one {kind} {object}. Give it a `namespace`."
        )),
    }
}

/// The outputs that appear, go or change.
pub(crate) fn changes<'a>(
    before: &'a Outputs,
    after: impl IntoIterator<Item = (&'a String, Value)>,
) -> Vec<Difference> {
    let gone = before.keys().map(|name| (name, Value::Absent));
    let after: BTreeMap<&String, Value> = gone.chain(after).collect();
    let difference = |(name, after): (&String, Value)| {
        let before = before.get(name).cloned().map_or(Value::Absent, Value::Text);
        (before != after).then(|| Difference { path: name.clone(), before, after, replaces: false })
    };
    after.into_iter().filter_map(difference).collect()
}
