//! Works out the values that do not need a deployment, such as the names of exports and imports.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::parameter::boolean_word;
use super::{Template, call};

/// How much one evaluation may do, in calls and in bytes of text. Conditions and `Fn::Sub` can
/// name each other in circles, or double a text at each level.
const MAX_WORK: usize = 1 << 17;

/// What a call counts toward [`MAX_WORK`].
const CALL_WORK: usize = 16;

const MAX_DEPTH: usize = 64;

/// What is known of a stack before it is deployed.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    /// Its name. That of a nested stack is not known.
    pub stack: Option<&'a str>,
    /// Its account.
    pub account: Option<&'a str>,
    /// Its region; empty if that is not known.
    pub region: &'a str,
    /// The given parameters, `None` where the value is not known. The others take their default.
    pub parameters: &'a BTreeMap<String, Option<String>>,
}

/// One use of `Fn::ImportValue`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::model) struct Import {
    name: Value,
    /// The conditions that it is under, and what each must be.
    guards: Vec<(String, bool)>,
}

/// The imports in `value`, which is itself under `condition`.
pub(in crate::model) fn imports_in(value: &Value, condition: Option<&str>) -> Vec<Import> {
    let mut guards = condition.map(|name| (name.to_owned(), true)).into_iter().collect();
    let mut imports = Vec::new();
    collect_imports(value, &mut guards, &mut imports);
    imports
}

fn collect_imports(value: &Value, guards: &mut Vec<(String, bool)>, imports: &mut Vec<Import>) {
    if let Some(("Fn::ImportValue", name)) = call(value) {
        imports.push(Import { name: name.clone(), guards: guards.clone() });
    } else if let Some(("Fn::If", Value::Array(arguments))) = call(value)
        && let [Value::String(condition), then, otherwise] = arguments.as_slice()
    {
        for (branch, wanted) in [(then, true), (otherwise, false)] {
            guards.push((condition.clone(), wanted));
            collect_imports(branch, guards, imports);
            guards.pop();
        }
    } else if let Value::Array(items) = value {
        items.iter().for_each(|item| collect_imports(item, guards, imports));
    } else if let Value::Object(map) = value {
        map.values().for_each(|member| collect_imports(member, guards, imports));
    }
}

impl Template {
    /// The text of `value`, unless it needs a resource or something else that is not known.
    pub fn evaluate(&self, value: &Value, scope: &Scope<'_>) -> Option<String> {
        Evaluator::new(self, scope).text(value)
    }

    /// Whether `condition` is true, if that is known.
    pub fn holds(&self, condition: &str, scope: &Scope<'_>) -> Option<bool> {
        Evaluator::new(self, scope).condition(condition)
    }

    /// Like [`Template::holds`]; having no condition counts as true.
    pub(in crate::model) fn exists(&self, condition: Option<&str>, scope: &Scope) -> Option<bool> {
        condition.map_or(Some(true), |condition| self.holds(condition, scope))
    }

    /// The names that this template may export, as far as they can be told.
    pub fn exports(&self, scope: &Scope<'_>) -> BTreeSet<String> {
        let named = self.outputs.values().filter_map(|output| {
            let name = output.export.as_ref()?;
            (self.exists(output.condition.as_deref(), scope) != Some(false)).then_some(name)
        });
        named.filter_map(|name| self.evaluate(name, scope)).collect()
    }

    /// The names that this template may import, as far as they can be told.
    pub fn imports(&self, scope: &Scope<'_>) -> BTreeSet<String> {
        self.import_names(&self.imports, scope)
    }

    pub(in crate::model) fn import_names(
        &self,
        imports: &[Import],
        scope: &Scope<'_>,
    ) -> BTreeSet<String> {
        let may_pass = |(name, wanted): &(String, bool)| self.holds(name, scope) != Some(!wanted);
        let used = imports.iter().filter(|import| import.guards.iter().all(may_pass));
        used.filter_map(|import| self.evaluate(&import.name, scope)).collect()
    }
}

/// A part of the text of `Fn::Sub`.
pub(super) enum Piece<'a> {
    Text(&'a str),
    /// What stands between `${` and `}`.
    Variable(&'a str),
}

pub(super) fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(escaped) = after.strip_prefix('!') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            text = escaped;
        } else if let Some((name, rest)) = after.split_once('}') {
            pieces.extend([Piece::Text(before), Piece::Variable(name.trim())]);
            text = rest;
        } else {
            break;
        }
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// The text of an `Fn::Sub`, and its own variables.
pub(super) fn sub_arguments(argument: &Value) -> Option<(&str, Option<&Value>)> {
    match argument {
        Value::Array(items) => Some((items.first()?.as_str()?, items.get(1))),
        text => Some((text.as_str()?, None)),
    }
}

enum Known {
    Text(String),
    /// An item that is not known does not spoil the others.
    List(Vec<Option<String>>),
    Truth(bool),
}

struct Evaluator<'a> {
    template: &'a Template,
    scope: &'a Scope<'a>,
    work: usize,
    depth: usize,
}

impl<'a> Evaluator<'a> {
    fn new(template: &'a Template, scope: &'a Scope<'a>) -> Self {
        Self { template, scope, work: 0, depth: 0 }
    }

    fn text(&mut self, value: &Value) -> Option<String> {
        match self.value(value)? {
            Known::Text(text) => Some(text),
            Known::Truth(truth) => Some(truth.to_string()),
            Known::List(_) => None,
        }
    }

    fn list(&mut self, value: &Value) -> Option<Vec<Option<String>>> {
        if let Known::List(items) = self.value(value)? { Some(items) } else { None }
    }

    fn truth(&mut self, value: &Value) -> Option<bool> {
        self.text(value)?.parse().ok()
    }

    fn condition(&mut self, name: &str) -> Option<bool> {
        self.truth(self.template.conditions.get(name)?)
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.work = self.work.saturating_add(work);
        (self.work <= MAX_WORK && self.depth < MAX_DEPTH).then_some(())
    }

    fn value(&mut self, value: &Value) -> Option<Known> {
        self.spend(CALL_WORK)?;
        self.depth += 1;
        let known = match value {
            Value::String(text) => self.spend(text.len()).map(|()| Known::Text(text.clone())),
            Value::Array(items) => Some(Known::List(items.iter().map(|i| self.text(i)).collect())),
            other => call(other).and_then(|(function, argument)| self.call(function, argument)),
        };
        self.depth -= 1;
        known
    }

    fn call(&mut self, function: &str, argument: &Value) -> Option<Known> {
        let arguments = argument.as_array().map(Vec::as_slice).unwrap_or_default();
        match (function, arguments) {
            ("Ref", _) => self.reference(argument.as_str()?),
            ("Fn::Sub", _) => self.substitute(argument).map(Known::Text),
            ("Fn::Join", [separator, items]) => {
                let separator = self.text(separator)?;
                let items: Vec<String> = self.list(items)?.into_iter().collect::<Option<_>>()?;
                self.spend(separator.len() * items.len())?;
                Some(Known::Text(items.join(&separator)))
            }
            ("Fn::Split", [separator, text]) => {
                let (separator, text) = (self.text(separator)?, self.text(text)?);
                Some(Known::List(text.split(&separator).map(|item| Some(item.into())).collect()))
            }
            ("Fn::Select", [index, items]) => {
                let index: usize = self.text(index)?.parse().ok()?;
                self.list(items)?.into_iter().nth(index)?.map(Known::Text)
            }
            ("Fn::FindInMap", [map, first, second, options @ ..]) => {
                let (map, first, second) = (self.text(map)?, self.text(first)?, self.text(second)?);
                let found = self.template.mappings.get(map)?.get(first).and_then(|m| m.get(second));
                self.value(found.or_else(|| options.first()?.get("DefaultValue"))?)
            }
            ("Fn::If", [condition, then, otherwise]) => {
                let holds = self.condition(condition.as_str()?)?;
                self.value(if holds { then } else { otherwise })
            }
            ("Condition", _) => self.condition(argument.as_str()?).map(Known::Truth),
            ("Fn::Equals", [left, right]) => {
                let (left, right) = (self.text(left)?, self.text(right)?);
                // Whether `Yes` equals `true` depends on quotes, which canonical values have lost.
                let spells = |word: &str, truth: &str| boolean_word(word) == Some(truth);
                let is_clear = !spells(&left, &right) && !spells(&right, &left);
                is_clear.then_some(Known::Truth(left == right))
            }
            ("Fn::Not", [inner]) => Some(Known::Truth(!self.truth(inner)?)),
            ("Fn::And", _) => self.decided_by(false, arguments),
            ("Fn::Or", _) => self.decided_by(true, arguments),
            _ => None,
        }
    }

    /// `decisive` if any operand is, even where others are not known.
    fn decided_by(&mut self, decisive: bool, operands: &[Value]) -> Option<Known> {
        let truths: Vec<_> = operands.iter().map(|operand| self.truth(operand)).collect();
        if truths.contains(&Some(decisive)) {
            return Some(Known::Truth(decisive));
        }
        (!truths.contains(&None)).then_some(Known::Truth(!decisive))
    }

    fn substitute(&mut self, argument: &Value) -> Option<String> {
        let (text, variables) = sub_arguments(argument)?;
        self.spend(text.len())?;
        let mut written = String::new();
        for piece in pieces(text) {
            match piece {
                Piece::Text(text) => written.push_str(text),
                Piece::Variable(name) => match variables.and_then(|own| own.get(name)) {
                    Some(value) => written.push_str(&self.text(value)?),
                    None => match self.reference(name)? {
                        Known::Text(text) => written.push_str(&text),
                        _ => return None,
                    },
                },
            }
        }
        Some(written)
    }

    fn reference(&mut self, name: &str) -> Option<Known> {
        let region = Some(self.scope.region).filter(|region| !region.is_empty());
        let declared = self.template.parameters.get(name);
        let text = match name {
            "AWS::StackName" => self.scope.stack?,
            "AWS::AccountId" => self.scope.account?,
            "AWS::Region" => region?,
            "AWS::Partition" => partition(region?).0,
            "AWS::URLSuffix" => partition(region?).1,
            _ if declared?.is_ssm() => return None,
            _ => self.scope.parameters.get(name).unwrap_or(&declared?.default).as_deref()?,
        };
        self.spend(text.len())?;
        if text.contains("{{resolve:") {
            None
        } else if declared.is_some_and(|parameter| parameter.is_list()) {
            Some(Known::List(text.split(',').map(|item| Some(item.trim().into())).collect()))
        } else {
            Some(Known::Text(text.to_owned()))
        }
    }
}

/// The partition of `region`, and the domain of its endpoints.
pub(crate) fn partition(region: &str) -> (&'static str, &'static str) {
    [
        ("cn-", "aws-cn", "amazonaws.com.cn"),
        ("us-gov-", "aws-us-gov", "amazonaws.com"),
        ("eusc-", "aws-eusc", "amazonaws.eu"),
    ]
    .into_iter()
    .find(|(prefix, ..)| region.starts_with(prefix))
    .map_or(("aws", "amazonaws.com"), |(_, partition, domain)| (partition, domain))
}
