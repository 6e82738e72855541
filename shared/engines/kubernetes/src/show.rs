//! Turns differences into what a plan may show, without secrets.

use serde_json::Value as Json;
use stackhook_domain::drift::Property;
use stackhook_domain::plan::{Difference, Value};

use crate::UNKNOWN;
use crate::diff::Delta;
use crate::json::{Lookup, any_text, child, members, plain};
use crate::object::{HOLDS_SECRETS, Key};

/// A longer value is cut.
const LONGEST_VALUE: usize = 16_000;

/// Tells whether a text holds a secret that the job was given.
pub type IsSecret<'a> = &'a dyn Fn(&str) -> bool;

/// Shows the values of one object.
pub(crate) struct Veil<'a> {
    key: &'a Key,
    /// The secrets that went into the live object may have changed since, and so are not known.
    hides_live: bool,
    is_secret: IsSecret<'a>,
}

impl<'a> Veil<'a> {
    pub(crate) fn new(key: &'a Key, live: &Json, is_secret: IsSecret<'a>) -> Self {
        Self { key, hides_live: live.annotation(HOLDS_SECRETS).is_some(), is_secret }
    }

    pub(crate) fn differences(&self, deltas: &[Delta]) -> Vec<Difference> {
        let mut leaves = Vec::new();
        deltas.iter().for_each(|it| split(it.path.clone(), &it.live, &it.wanted, &mut leaves));
        let shown = |(path, live, wanted): (String, &Json, &Json)| {
            let after = self.value(&path, wanted, false);
            let before = self.value(&path, live, self.hides_live || after == Value::Hidden);
            Difference { path, before, after, replaces: false }
        };
        leaves.into_iter().map(shown).collect()
    }

    pub(crate) fn properties(&self, deltas: &[Delta]) -> Vec<Property> {
        let property = |Difference { path, before, after, .. }| Property {
            path,
            expected: after,
            actual: before,
        };
        self.differences(deltas).into_iter().map(property).collect()
    }

    /// What a new object has, besides its name.
    pub(crate) fn creation(&self, body: &Json) -> Vec<Difference> {
        if self.key.is_definition() {
            return Vec::new();
        }
        let mut all = self.differences(&[Delta::new("", &Json::Null, body)]);
        let names = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];
        all.retain(|difference| !names.contains(&difference.path.as_str()));
        all
    }

    fn value(&self, path: &str, value: &Json, hidden: bool) -> Value {
        let is_open = matches!(path, "type" | "immutable") || path.starts_with("metadata.labels");
        let text = plain(value);
        if value.is_null() {
            Value::Absent
        } else if hidden
            || (self.key.is_secret() && !is_open)
            || (self.is_secret)(&text)
            || any_text(value, self.is_secret)
        {
            Value::Hidden
        } else if text.contains(UNKNOWN) {
            Value::Unknown
        } else {
            match text.char_indices().nth(LONGEST_VALUE).and_then(|(at, _)| text.get(..at)) {
                Some(start) => Value::Text(format!("{start}…")),
                None => Value::Text(text),
            }
        }
    }
}

/// A value that comes or goes as a whole is shown by its parts.
fn split<'j>(
    path: String,
    live: &'j Json,
    wanted: &'j Json,
    leaves: &mut Vec<(String, &'j Json, &'j Json)>,
) {
    let parts: Vec<(String, &Json)> = match (live, wanted) {
        (Json::Null, Json::Null) => return,
        (Json::Null, Json::Array(items)) | (Json::Array(items), Json::Null)
            if items.iter().any(Json::is_object) =>
        {
            items.iter().enumerate().map(|(index, item)| (child(&path, index), item)).collect()
        }
        (Json::Null, whole) | (whole, Json::Null) => {
            members(whole).map(|(key, value)| (child(&path, key), value)).collect()
        }
        _ => Vec::new(),
    };
    if parts.is_empty() {
        return leaves.push((path, live, wanted));
    }
    for (path, part) in parts {
        let (live, wanted) = if live.is_null() { (live, part) } else { (part, wanted) };
        split(path, live, wanted, leaves);
    }
}
