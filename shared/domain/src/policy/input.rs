//! What a Rego policy gets as `input`.

use serde_json::{Map, Value as Json, json};

use crate::ids::{Identity, InstanceId};
use crate::plan::{Action, Difference, Plan, Value};
use crate::rules::Labels;

/// Paths are other people's text, and each level costs stack.
const DEEPEST_PATH: usize = 32;

/// One plan, with where it goes and who asks.
pub struct Case<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// The instance's name in the config.
    pub instance: &'a InstanceId,
    /// Where it lives.
    pub identity: &'a Identity,
    /// Its target's labels.
    pub labels: &'a Labels,
    /// The request that it comes from.
    pub request: Option<u64>,
    /// The engine's own document, such as a template or Terraform's plan.
    pub source: Option<Json>,
}

impl Case<'_> {
    /// The members of `source` are at the top too, where policies written for conftest look.
    pub fn input(self) -> Json {
        let Self { plan, instance, identity, labels, request, source } = self;
        let mut input = source.as_ref().and_then(Json::as_object).cloned().unwrap_or_default();
        let actions: Vec<_> = plan.actions.iter().map(action).collect();
        let (account, region) = (identity.account(), identity.region());
        let ours = [
            ("plan", json!({ "effect": plan.effect, "actions": actions })),
            (
                "stack",
                json!({ "name": instance.stack(), "engine": identity.engine(), "physical_name": identity.name() }),
            ),
            (
                "target",
                json!({ "name": instance.target(), "account": account, "region": region, "labels": labels }),
            ),
            ("request", json!(request.map(|number| json!({ "number": number })))),
            ("source", source.unwrap_or_default()),
        ];
        input.extend(ours.map(|(key, value)| (key.to_owned(), value)));
        input.into()
    }
}

fn action(action: &Action) -> Json {
    json!({
        "action": action.verb,
        "type": action.resource_type,
        "name": action.name,
        "data": action.data,
        "security": action.security,
        "before": side(&action.differences, |difference| &difference.before),
        "after": side(&action.differences, |difference| &difference.after),
    })
}

/// The changed properties as nested objects. One that is hidden or unknown is null.
fn side(differences: &[Difference], pick: impl Fn(&Difference) -> &Value) -> Json {
    let mut root = Json::Object(Map::new());
    for difference in differences {
        let value = match pick(difference) {
            Value::Absent => continue,
            Value::Hidden | Value::Unknown => Json::Null,
            Value::Text(text) => {
                let parsed = text.starts_with(['{', '[']).then(|| serde_json::from_str(text).ok());
                parsed.flatten().unwrap_or_else(|| text.as_str().into())
            }
        };
        place(&mut root, &mut difference.path.splitn(DEEPEST_PATH, '.'), value);
    }
    root
}

fn place<'a>(at: &mut Json, path: &mut impl Iterator<Item = &'a str>, value: Json) {
    match (path.next(), at) {
        (None, at) => *at = value,
        (Some(key), Json::Object(members)) => {
            place(members.entry(key).or_insert_with(|| Map::new().into()), path, value);
        }
        (Some(_), _) => {}
    }
}
