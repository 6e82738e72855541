//! The config's JSON Schema, made from the shapes that its readers check keys against.

use serde_json::{Map, Value, json};

use crate::config::ROOT;
use crate::model::Model;
use crate::shape::{Kind, Shape};

/// Matches any text that has a reference.
const REFERENCE: &str = r"\$\{\{";

const SCALARS: [&str; 3] = ["string", "number", "boolean"];

/// The schema, in draft 7, which every editor reads. It takes all that `stackhook check` does.
pub fn schema(models: &[Box<dyn Model>]) -> Value {
    let root = Place { models, is_expanded: false }.shape(&ROOT, Map::new());
    let head =
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "stackhook.yaml" });
    merged(merged(root, head), json!({ "type": "object" }))
}

/// `base` with the members of `more`.
fn merged(mut base: Value, more: Value) -> Value {
    if let (Some(base), Value::Object(more)) = (base.as_object_mut(), more) {
        base.extend(more);
    }
    base
}

#[derive(Clone, Copy)]
struct Place<'a> {
    models: &'a [Box<dyn Model>],
    /// Whether a reference can stand for a value here, and an empty one for an absent key.
    is_expanded: bool,
}

impl Place<'_> {
    fn kind(self, kind: &Kind) -> Value {
        match kind {
            Kind::Any => json!({}),
            Kind::Text => json!({ "type": self.types(&SCALARS) }),
            // An editor takes `123456789012` for a number, and stackhook `"3"` for one.
            Kind::Pattern(pattern) => self.spelled("number", pattern),
            Kind::Boolean => self.spelled("boolean", "^(true|True|TRUE|false|False|FALSE)$"),
            Kind::Number(least, most) => merged(
                self.spelled("integer", "^[-+]?[0-9]+$"),
                json!({ "minimum": least, "maximum": most }),
            ),
            Kind::Choice(choices) if self.is_expanded => {
                let reference = json!({ "type": ["string", "null"], "pattern": REFERENCE });
                json!({ "anyOf": [{ "enum": choices.words() }, reference] })
            }
            Kind::Choice(choices) => json!({ "enum": choices.words() }),
            Kind::List(Kind::Text) => json!({
                "type": ["array", "string", "number", "boolean", "null"],
                "items": { "type": SCALARS },
            }),
            Kind::List(item @ Kind::Shape(_)) => {
                merged(self.collection("array"), json!({ "items": self.kind(item) }))
            }
            Kind::List(item) => {
                let list = json!({ "type": ["array", "null"], "items": self.kind(item) });
                json!({ "anyOf": [list, self.kind(item)] })
            }
            Kind::Map(value) => merged(
                self.collection("object"),
                json!({ "additionalProperties": self.kind(value) }),
            ),
            Kind::Shape(shape) => self.shape(shape, Map::new()),
            Kind::Either(kinds) => {
                json!({ "anyOf": kinds.iter().map(|kind| self.kind(kind)).collect::<Vec<_>>() })
            }
            Kind::Stack(shape) => self.stack(shape),
        }
    }

    fn types(self, types: &[&'static str]) -> Vec<&'static str> {
        types.iter().copied().chain(self.is_expanded.then_some("null")).collect()
    }

    /// A value of the type `own`, or a text that matches `pattern`.
    fn spelled(self, own: &'static str, pattern: &str) -> Value {
        let pattern =
            if self.is_expanded { format!("{pattern}|{REFERENCE}") } else { pattern.into() };
        json!({ "type": self.types(&[own, "string"]), "pattern": pattern })
    }

    /// A list or a map. A var can hold a whole one.
    fn collection(self, own: &str) -> Value {
        match self.is_expanded {
            true => json!({ "type": [own, "null", "string"], "pattern": REFERENCE }),
            false => json!({ "type": [own, "null"] }),
        }
    }

    /// `properties` are those that `shape` has besides its own.
    fn shape(self, shape: &Shape, mut properties: Map<String, Value>) -> Value {
        for key in shape.keys() {
            let place = Self { is_expanded: self.is_expanded || key.is_expanded, ..self };
            let described = merged(place.kind(&key.kind), json!({ "description": key.about }));
            properties.insert(key.name.to_owned(), described);
        }
        let mut schema = json!({ "properties": properties, "additionalProperties": false });
        let required: Vec<_> =
            shape.keys().filter(|key| key.is_required).map(|it| it.name).collect();
        if !required.is_empty() {
            schema = merged(schema, json!({ "required": required }));
        }
        merged(merged(self.collection("object"), schema), exactly_one(shape.one_of))
    }

    fn stack(self, shape: &Shape) -> Value {
        let block = |model: &dyn Model| {
            let place = Self { is_expanded: true, ..self };
            let about =
                format!("The block of the engine `{}`. A stack has one engine.", model.key());
            merged(place.kind(&model.block()), json!({ "description": about }))
        };
        let blocks = self.models.iter().map(|model| (model.key().to_owned(), block(&**model)));
        let engines: Vec<_> = self.models.iter().map(|model| model.key()).collect();
        let schema = merged(self.shape(shape, blocks.collect()), exactly_one(&engines));
        merged(schema, json!({ "type": "object" }))
    }
}

fn exactly_one(keys: &[&str]) -> Value {
    let each: Vec<_> = keys.iter().map(|key| json!({ "required": [key] })).collect();
    match keys {
        [] => json!({}),
        _ => json!({ "if": { "type": "object" }, "then": { "oneOf": each } }),
    }
}
