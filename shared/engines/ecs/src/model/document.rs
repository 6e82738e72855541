//! A request to ECS in which some values are looked up later.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::expr::Expr;
use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::reference::Reference;
use stackhook_domain::yaml::{self, Node};

use super::shapes::{Field, Shape};
use crate::json::UNKNOWN;

/// How deep a field that takes any JSON may nest.
const MAX_FREE_DEPTH: usize = 16;
/// Functions of ecspresso's templates, which would otherwise reach ECS as text.
const TEMPLATE_FUNCTIONS: [&str; 6] =
    ["env `", "must_env ", "tfstate", "cfn_output ", "cfn_export ", "ssm `"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Document {
    Fixed(Value),
    Late {
        text: Expr,
        /// What [`Shape::of`] reads.
        kind: String,
        /// Its file and line.
        at: String,
    },
    List(Vec<Self>),
    Map(BTreeMap<String, Self>),
}

impl Document {
    /// The JSON, with [`UNKNOWN`] where `lookup` has no value.
    pub(crate) fn render(
        &self,
        lookup: &dyn Fn(&Reference) -> Option<String>,
    ) -> Result<Value, String> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Late { text, kind, at } => match text.render(|one| lookup(one).ok_or(())) {
                Ok(value) => typed(&value, kind).map_err(|why| format!("{at}: in `{text}`, {why}")),
                Err(()) => Ok(UNKNOWN.into()),
            },
            Self::List(items) => items.iter().map(|item| item.render(lookup)).collect(),
            Self::Map(members) => {
                members.iter().map(|(key, value)| Ok((key, value.render(lookup)?))).collect()
            }
        }
    }

    /// What Git alone tells of it.
    pub(crate) fn outline(&self) -> Value {
        self.render(&|_| None).unwrap_or_default()
    }

    pub(crate) fn references(&self) -> BTreeSet<&Reference> {
        match self {
            Self::Fixed(_) => BTreeSet::new(),
            Self::Late { text, .. } => text.references().collect(),
            Self::List(items) => items.iter().flat_map(Self::references).collect(),
            Self::Map(members) => members.values().flat_map(Self::references).collect(),
        }
    }

    pub(super) fn text(text: impl Into<String>) -> Self {
        Self::Fixed(Value::String(text.into()))
    }
}

/// `text` as a value of `kind`. A list is split at commas, as CloudFormation's outputs join them.
fn typed(text: &str, kind: &str) -> Result<Value, String> {
    let not = |wanted: &str| format!("expected {wanted}, found {}", quoted(text));
    match Shape::of(kind) {
        Shape::Integer => text.parse::<i32>().map(Value::from).map_err(|_| not("a whole number")),
        Shape::Number => {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            number.map(Value::from).ok_or_else(|| not("a number"))
        }
        Shape::Boolean => match text.to_lowercase().parse::<bool>() {
            Ok(flag) => Ok(flag.into()),
            Err(_) => Err(not("`true` or `false`")),
        },
        Shape::Choice(words) if !words.split('|').any(|word| word == text) => {
            Err(not(&format!("one of {}", words.replace('|', ", "))))
        }
        Shape::List(item) => {
            let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
            parts.map(|part| typed(part, item)).collect()
        }
        _ => Ok(text.into()),
    }
}

/// Reads nodes as ECS's API shapes them, and notes every problem.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) problems: Vec<Problem>,
}

impl Reader {
    /// The value of `result`, or else notes why there is none.
    pub(super) fn take<T>(&mut self, result: Result<T, impl Into<Vec<Problem>>>) -> Option<T> {
        result.map_err(|problems| self.problems.extend(problems.into())).ok()
    }

    /// `node` as a value of `kind`. `name` is the field that holds it.
    pub(super) fn read(&mut self, node: &Node<Expr>, name: &str, kind: &str) -> Option<Document> {
        if let Some(tag) = &node.tag {
            let problem = node.error(format!("the YAML tag {} means nothing here", quoted(tag)));
            self.problems.push(problem.with_help("Use a `${{ … }}` reference."));
            return None;
        }
        match (Shape::of(kind), &node.value) {
            (Shape::Free, _) => self.take(free(node, 0)).map(Document::Fixed),
            (Shape::Structure(fields), _) => {
                let members = self.members(node, &quoted(name), fields, &[])?;
                let lacks = |field: &&Field| node.get(field.name).is_none_or(Node::is_null);
                for field in fields.iter().filter(|field| field.required).filter(lacks) {
                    self.problems.push(node.error(format!("`{name}` needs `{}`", field.name)));
                }
                Some(Document::Map(members))
            }
            (Shape::Map(kind), _) => {
                let pairs = self.take(node.pairs())?.iter().filter(|pair| !pair.value.is_null());
                let members = pairs.filter_map(|pair| {
                    Some((pair.key.to_string(), self.read(&pair.value, name, kind)?))
                });
                Some(Document::Map(members.collect()))
            }
            (Shape::List(kind), yaml::Value::List(items)) => Some(Document::List(
                items.iter().filter_map(|item| self.read(item, name, kind)).collect(),
            )),
            (Shape::List(item), _) if item != "text" || !is_late(node) => {
                self.problems.push(node.expected(&format!("a list as `{name}`")));
                None
            }
            _ => self.take(scalar(node, kind)),
        }
    }

    /// The members of a structure, less those that are null or `skipped`.
    pub(super) fn members(
        &mut self,
        node: &Node<Expr>,
        place: &str,
        fields: &[Field],
        skipped: &[&str],
    ) -> Option<BTreeMap<String, Document>> {
        let pairs = self.take(node.pairs())?;
        let known: Vec<_> = fields.iter().map(|field| field.name).collect();
        let mut members = BTreeMap::new();
        for pair in pairs.iter().filter(|pair| !skipped.contains(&&*pair.key)) {
            match fields.iter().find(|field| field.name == &*pair.key) {
                Some(_) if pair.value.is_null() => {}
                Some(field) => {
                    let value = self.read(&pair.value, field.name, field.kind);
                    members.extend(value.map(|value| (field.name.to_owned(), value)));
                }
                None => {
                    let message = format!("unknown field {} in {place}", quoted(&pair.key));
                    let problem = pair.location.error(message);
                    self.problems.push(problem.suggesting(&pair.key, known.iter().copied()));
                }
            }
        }
        Some(members)
    }
}

fn is_late(node: &Node<Expr>) -> bool {
    node.as_scalar().is_some_and(|text| text.as_literal().is_none())
}

fn scalar(node: &Node<Expr>, kind: &str) -> Result<Document, Problem> {
    let text = node.scalar()?;
    if text.has_secret() {
        return Err(node.error("a secret cannot be given to ECS, which would show it").with_help(
            "Name it under the container's `secrets`, as `{name: PASSWORD, valueFrom: ARN}`. \
             ECS then reads it as each task starts.",
        ));
    }
    let Some(literal) = text.as_literal() else {
        let at = format!("{}:{}", node.location.file(), node.location.line);
        return Ok(Document::Late { text: text.clone(), kind: kind.to_owned(), at });
    };
    let is_call = |rest: &str| TEMPLATE_FUNCTIONS.iter().any(|f| rest.trim_start().starts_with(f));
    if literal.split("{{").skip(1).any(is_call) {
        return Err(node.error("ecspresso's `{{ … }}` templates are not rendered").with_help(
            "Use a reference, such as `${{ target.vars.NAME }}` or `${{ ssm.PATH }}`.",
        ));
    }
    typed(literal, kind).map(Document::Fixed).map_err(|why| node.error(why))
}

fn free(node: &Node<Expr>, depth: usize) -> Result<Value, Problem> {
    match &node.value {
        _ if depth > MAX_FREE_DEPTH => {
            Err(node.error(format!("this value nests more than {MAX_FREE_DEPTH} deep")))
        }
        yaml::Value::Null => Ok(Value::Null),
        yaml::Value::Scalar { plain, .. } => {
            let text = node.text()?;
            let parsed = serde_json::from_str::<Value>(text).ok();
            let exact =
                |value: &Value| *plain && serde_json::to_string(value).is_ok_and(|it| it == text);
            Ok(parsed.filter(exact).unwrap_or_else(|| text.into()))
        }
        yaml::Value::List(items) => items.iter().map(|item| free(item, depth + 1)).collect(),
        yaml::Value::Map(pairs) => {
            pairs.iter().map(|pair| Ok((&*pair.key, free(&pair.value, depth + 1)?))).collect()
        }
    }
}
