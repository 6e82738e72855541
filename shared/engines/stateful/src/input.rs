//! The values that an entry gives its tool: Terraform's `vars`, Pulumi's `config`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use stackhook_domain::expr::Expr;
use stackhook_domain::reference::{Reference, Supplied};
use stackhook_domain::yaml::{self, Node};

/// Values by name.
pub type Inputs = BTreeMap<String, Input>;

/// One value. It is stored, so its layout is a promise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// Null, a boolean, or a number that prints as it was typed.
    Typed(Value),
    /// Any other scalar.
    Text(Expr),
    /// A list.
    List(Vec<Input>),
    /// A map.
    Map(Inputs),
}

/// An [`Input`] with its references looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rendered {
    /// As JSON.
    pub value: Value,
    /// Whether an upstream stack may change it before it is applied.
    pub may_change: bool,
}

impl Input {
    /// Reads `node`. `012345678901` and `1.10` stay text.
    pub fn read(node: &Node<Expr>) -> Self {
        match &node.value {
            yaml::Value::Null => Self::Typed(Value::Null),
            yaml::Value::Scalar { text, plain } => {
                let value = text.as_literal().filter(|_| *plain).and_then(typed);
                value.map_or_else(|| Self::Text(text.clone()), Self::Typed)
            }
            yaml::Value::List(items) => Self::List(items.iter().map(Self::read).collect()),
            yaml::Value::Map(pairs) => Self::Map(
                pairs.iter().map(|pair| (pair.key.to_string(), Self::read(&pair.value))).collect(),
            ),
        }
    }

    /// Every reference in it.
    pub fn references(&self) -> Vec<Reference> {
        match self {
            Self::Typed(_) => Vec::new(),
            Self::Text(text) => text.references().cloned().collect(),
            Self::List(items) => items.iter().flat_map(Self::references).collect(),
            Self::Map(members) => members.values().flat_map(Self::references).collect(),
        }
    }

    /// Whether any part is a secret.
    pub fn has_secret(&self) -> bool {
        self.references().iter().any(Reference::is_secret)
    }

    /// Its value, or `None` if a part is not known yet.
    pub fn render(&self, resolve: &dyn Fn(&Expr) -> Supplied) -> Option<Rendered> {
        let mut may_change = false;
        let mut part = |input: &Self| {
            let rendered = input.render(resolve)?;
            may_change |= rendered.may_change;
            Some(rendered.value)
        };
        let value = match self {
            Self::Typed(value) => value.clone(),
            Self::List(items) => items.iter().map(part).collect::<Option<_>>()?,
            Self::Map(members) => {
                let members = members.iter().map(|(key, input)| Some((key.clone(), part(input)?)));
                Value::Object(members.collect::<Option<_>>()?)
            }
            Self::Text(text) => match resolve(text) {
                Supplied::Known(text) => text.into(),
                Supplied::MayChange(text) => {
                    return Some(Rendered { value: text.into(), may_change: true });
                }
                Supplied::Unknown => return None,
            },
        };
        Some(Rendered { value, may_change })
    }
}

fn typed(text: &str) -> Option<Value> {
    text.parse().map(Value::Bool).ok().or_else(|| {
        let number: Number = serde_json::from_str(text).ok()?;
        (!text.contains('e') && number.to_string() == text).then_some(Value::Number(number))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_prints_as_it_was_typed_is_retyped() {
        assert_eq!(
            ["10", "-1.5", "true"].map(typed),
            [json!(10), json!(-1.5), json!(true)].map(Some)
        );
        for text in ["012345678901", "1.10", "no", "True", "1e21", "123456789012345678901234", ""] {
            assert_eq!(typed(text), None, "{text}");
        }
    }

    #[test]
    fn a_value_is_as_sure_as_its_least_sure_part() {
        let input = Input::List(vec![Input::Typed(json!(1)), Input::Text(Expr::literal("x"))]);
        let rendered = input.render(&|_| Supplied::MayChange("now".into()));
        assert_eq!(rendered, Some(Rendered { value: json!([1, "now"]), may_change: true }));
        assert_eq!(input.render(&|_| Supplied::Unknown), None);
        assert_eq!(json!(input), json!({"list": [{"typed": 1}, {"text": "x"}]}));
    }
}
