//! Reads objects whose shape is not known.

use serde_json::Value as Json;

/// Looks values up by a path with dots. What is missing reads as empty.
pub trait Lookup {
    /// The value at `path`, or null.
    fn at(&self, path: &str) -> &Json;

    /// The value at `key`, which may hold dots, or null.
    fn member(&self, key: &str) -> &Json;

    /// The text at `path`.
    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    /// The items of the list at `path`.
    fn items(&self, path: &str) -> &[Json] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    /// The whole number at `path`.
    fn count(&self, path: &str) -> Option<i64> {
        self.at(path).as_i64()
    }

    /// Whether there is a value at `path`.
    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    /// The text of one of the object's annotations.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("metadata.annotations").member(key).as_str()
    }
}

impl Lookup for Json {
    fn at(&self, path: &str) -> &Json {
        path.split('.').fold(self, Lookup::member)
    }

    fn member(&self, key: &str) -> &Json {
        self.get(key).unwrap_or(&Json::Null)
    }
}

/// Sets the value at `keys`, and makes the maps on the way.
pub(crate) fn put(root: &mut Json, keys: &[&str], value: Json) {
    let Some((key, deeper)) = keys.split_first() else {
        *root = value;
        return;
    };
    if !root.is_object() {
        *root = Json::Object(serde_json::Map::new());
    }
    if let Some(members) = root.as_object_mut() {
        put(members.entry(*key).or_insert(Json::Null), deeper, value);
    }
}

/// Takes `key` out of the map at the JSON pointer `parent`.
pub(crate) fn take(root: &mut Json, parent: &str, key: &str) -> Option<Json> {
    root.pointer_mut(parent)?.as_object_mut()?.remove(key)
}

/// The members of a map. Anything else has none.
pub(crate) fn members(value: &Json) -> impl Iterator<Item = (&String, &Json)> {
    value.as_object().into_iter().flatten()
}

/// Text as it is, and anything else as JSON.
pub(crate) fn plain(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether `test` holds for any text in `value`.
pub(crate) fn any_text(value: &Json, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Json::String(text) => test(text),
        Json::Array(items) => items.iter().any(|item| any_text(item, test)),
        Json::Object(map) => map.values().any(|member| any_text(member, test)),
        Json::Null | Json::Bool(_) | Json::Number(_) => false,
    }
}

/// Whether it is null, `""`, `[]` or `{}`, which the API server often leaves out.
pub(crate) fn is_empty(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(map) => map.is_empty(),
        Json::Bool(_) | Json::Number(_) => false,
    }
}

/// The path of `key` inside `path`.
pub(crate) fn child(path: &str, key: impl std::fmt::Display) -> String {
    if path.is_empty() { key.to_string() } else { format!("{path}.{key}") }
}
