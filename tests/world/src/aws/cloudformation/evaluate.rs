//! Works out a template's intrinsic functions as far as they are known before an apply.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::template::{Template, at, text};

/// What AWS shows for a value that only the apply will tell.
pub(super) const UNKNOWN: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";

/// Starts and ends the value of an import that no stack exports.
const NO_EXPORT: [&str; 2] = ["{{no export:", "}}"];

/// A template with the values of its parameters.
#[derive(Clone, Default)]
pub(super) struct Version {
    pub template: Template,
    pub parameters: BTreeMap<String, String>,
}

/// What a stack's templates can refer to.
#[derive(Default)]
pub(super) struct Surroundings {
    pub stack_id: String,
    /// Physical ids by logical id.
    pub physical: BTreeMap<String, String>,
    pub exports: BTreeMap<String, String>,
    /// A nested stack may import what a sibling has yet to export; any other may not.
    pub is_root: bool,
}

/// The first export that the evaluated `value` imports in vain.
pub(super) fn missing_export(value: &Value) -> Option<String> {
    let [start, end] = NO_EXPORT;
    Some(value.to_string().split_once(start)?.1.split_once(end)?.0.to_owned())
}

pub(super) struct Evaluator<'a> {
    version: &'a Version,
    around: &'a Surroundings,
    replaced: BTreeSet<String>,
    conditions: BTreeSet<&'a str>,
}

impl<'a> Evaluator<'a> {
    /// References to the resources in `replaced` are unknown.
    pub(super) fn new(
        version: &'a Version,
        around: &'a Surroundings,
        replaced: BTreeSet<String>,
    ) -> Self {
        let mut evaluator = Self { version, around, replaced, conditions: BTreeSet::new() };
        // Conditions use each other in any order. Each round settles one more level, and a cycle cannot hang.
        for _ in version.template.section("Conditions") {
            let conditions = version.template.section("Conditions");
            let holding = conditions
                .filter(|(_, test)| evaluator.holds(test))
                .map(|(name, _)| name.as_str())
                .collect();
            if holding == evaluator.conditions {
                break;
            }
            evaluator.conditions = holding;
        }
        evaluator
    }

    /// The resources or outputs whose conditions hold, evaluated.
    pub(super) fn section(&self, name: &str) -> BTreeMap<&'a str, Value> {
        let active = |entry: &Value| {
            at(entry, "Condition").as_str().is_none_or(|name| self.conditions.contains(name))
        };
        let entries = self.version.template.section(name).filter(|(_, entry)| active(entry));
        entries.map(|(name, entry)| (name.as_str(), self.value(entry))).collect()
    }

    fn holds(&self, test: &Value) -> bool {
        let Some((name, argument)) = function(test) else { return test == "true" };
        match (name, argument.as_array().map_or(&[][..], Vec::as_slice)) {
            ("Condition", _) => {
                argument.as_str().is_some_and(|name| self.conditions.contains(name))
            }
            ("Fn::Equals", [left, right]) => self.value(left) == self.value(right),
            ("Fn::Not", [test]) => !self.holds(test),
            ("Fn::And", tests) => tests.iter().all(|test| self.holds(test)),
            ("Fn::Or", tests) => tests.iter().any(|test| self.holds(test)),
            _ => self.value(test) == "true",
        }
    }

    /// Null stands for `AWS::NoValue`, and is left out of lists and objects.
    fn value(&self, value: &Value) -> Value {
        match (function(value), value) {
            (Some((name, argument)), _) if name != "Condition" => {
                let argument = self.value(argument);
                // A function that is not worked out here still compares by its arguments.
                self.apply(name, &argument, at(value, name))
                    .unwrap_or_else(|| Value::Object(Map::from_iter([(name.to_owned(), argument)])))
            }
            (_, Value::Array(items)) => {
                items.iter().map(|item| self.value(item)).filter(|item| !item.is_null()).collect()
            }
            (_, Value::Object(members)) => {
                let members = members.iter().map(|(key, item)| (key.clone(), self.value(item)));
                members.filter(|(_, item)| !item.is_null()).collect()
            }
            _ => value.clone(),
        }
    }

    fn apply(&self, name: &str, argument: &Value, written: &Value) -> Option<Value> {
        let value = match (name, argument.as_array().map_or(&[][..], Vec::as_slice)) {
            ("Ref", _) => self.reference(argument.as_str()?),
            ("Fn::GetAtt", _) => attribute_named(argument)
                .map(|(name, attribute)| self.attribute(name, attribute))?
                .into(),
            ("Fn::If", [Value::String(condition), ..]) => {
                self.value(written.get(if self.conditions.contains(condition.as_str()) {
                    1
                } else {
                    2
                })?)
            }
            ("Fn::Sub", [Value::String(pattern), variables]) => {
                self.substitute(pattern, variables).into()
            }
            ("Fn::Sub", _) => self.substitute(argument.as_str()?, &Value::Null).into(),
            ("Fn::Join", [Value::String(separator), Value::Array(parts)]) => {
                parts.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(separator).into()
            }
            ("Fn::Split", [Value::String(separator), Value::String(whole)]) if whole != UNKNOWN => {
                whole.split(separator.as_str()).collect()
            }
            ("Fn::Select", [Value::String(index), Value::Array(items)]) => {
                items.get(index.parse::<usize>().ok()?)?.clone()
            }
            ("Fn::Join" | "Fn::Split" | "Fn::Select", [_, whole]) if whole == UNKNOWN => {
                UNKNOWN.into()
            }
            (
                "Fn::FindInMap",
                [Value::String(map), Value::String(first), Value::String(second), ..],
            ) => self.version.template.entry("Mappings", map).get(first)?.get(second)?.clone(),
            ("Fn::ImportValue", _) => {
                let name = argument.as_str()?;
                match self.around.exports.get(name) {
                    Some(value) => value.as_str().into(),
                    None if self.around.is_root => NO_EXPORT.join(name).into(),
                    None => UNKNOWN.into(),
                }
            }
            ("Fn::GetAZs", _) => {
                ["a", "b", "c"].iter().map(|zone| format!("{}{zone}", self.id_part(3))).collect()
            }
            _ => return None,
        };
        Some(if value.as_str().is_some_and(|text| text.contains(UNKNOWN)) {
            UNKNOWN.into()
        } else {
            value
        })
    }

    fn id_part(&self, index: usize) -> &str {
        self.around.stack_id.split([':', '/']).nth(index).unwrap_or_default()
    }

    fn physical(&self, name: &str) -> Option<&str> {
        self.around.physical.get(name).filter(|_| !self.replaced.contains(name)).map(String::as_str)
    }

    fn reference(&self, name: &str) -> Value {
        if let Some(value) = self.version.parameters.get(name) {
            let is_list =
                self.version.template.parameter_type(name).contains("List") && value != UNKNOWN;
            return if is_list {
                value.split(',').map(str::trim).collect()
            } else {
                value.as_str().into()
            };
        }
        match name {
            "AWS::NoValue" => Value::Null,
            "AWS::NotificationARNs" => Value::Array(Vec::new()),
            "AWS::Partition" => self.id_part(1).into(),
            "AWS::Region" => self.id_part(3).into(),
            "AWS::AccountId" => self.id_part(4).into(),
            "AWS::StackName" => self.id_part(6).into(),
            "AWS::StackId" => self.around.stack_id.as_str().into(),
            "AWS::URLSuffix" => "amazonaws.com".into(),
            _ => self.physical(name).unwrap_or(UNKNOWN).into(),
        }
    }

    /// The emulator does not tell attributes, so those beyond ARNs get a stable stand-in.
    fn attribute(&self, name: &str, attribute: &str) -> String {
        let Some(id) = self.physical(name) else { return UNKNOWN.to_owned() };
        let (region, account) = (self.id_part(3), self.id_part(4));
        let last = id.rsplit(['/', ':']).next().unwrap_or(id);
        match (text(self.version.template.entry("Resources", name), "Type"), attribute) {
            ("AWS::SQS::Queue", "Arn") => format!("arn:aws:sqs:{region}:{account}:{last}"),
            ("AWS::S3::Bucket", "Arn") => format!("arn:aws:s3:::{id}"),
            ("AWS::DynamoDB::Table", "Arn") => {
                format!("arn:aws:dynamodb:{region}:{account}:table/{id}")
            }
            ("AWS::IAM::Role", "Arn") => format!("arn:aws:iam::{account}:role/{id}"),
            ("AWS::Lambda::Function", "Arn") => {
                format!("arn:aws:lambda:{region}:{account}:function:{id}")
            }
            ("AWS::Logs::LogGroup", "Arn") => {
                format!("arn:aws:logs:{region}:{account}:log-group:{id}:*")
            }
            (_, "QueueName" | "TopicName") => last.to_owned(),
            (_, "QueueUrl" | "TopicArn") => id.to_owned(),
            _ => format!("{id}.{attribute}"),
        }
    }

    fn substitute(&self, pattern: &str, variables: &Value) -> String {
        let mut pieces = pattern.split("${");
        let mut result = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once('}').unwrap_or((piece, ""));
            let value = match (name.strip_prefix('!'), variables.get(name), name.split_once('.')) {
                (Some(literal), ..) => format!("${{{literal}}}").into(),
                (_, Some(value), _) => value.clone(),
                (.., Some((name, attribute))) => self.attribute(name, attribute).into(),
                _ => self.reference(name),
            };
            result.extend([&plain(&value), rest]);
        }
        result
    }
}

/// A string as it is, and anything else as JSON.
pub(super) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn function(value: &Value) -> Option<(&str, &Value)> {
    let (name, argument) = value.as_object().filter(|members| members.len() == 1)?.iter().next()?;
    (name == "Ref" || name == "Condition" || name.starts_with("Fn::")).then_some((name, argument))
}

fn attribute_named(argument: &Value) -> Option<(&str, &str)> {
    match argument {
        Value::String(dotted) => dotted.split_once('.'),
        _ => argument.get(0)?.as_str().zip(argument.get(1)?.as_str()),
    }
}

/// The parameters and resources that a value names, each with the attribute that it reads.
pub(super) fn references(value: &Value) -> BTreeSet<(&str, Option<&str>)> {
    match (function(value), value) {
        (Some(("Ref", Value::String(name))), _) => BTreeSet::from([(name.as_str(), None)]),
        (Some(("Fn::GetAtt", argument)), _) => attribute_named(argument)
            .map(|(name, attribute)| (name, Some(attribute)))
            .into_iter()
            .collect(),
        (Some(("Fn::Sub", argument)), _) => {
            let pattern = argument.get(0).unwrap_or(argument).as_str().unwrap_or_default();
            let names = pattern.split("${").skip(1).filter_map(|piece| piece.split('}').next());
            let named = names.map(|name| {
                name.split_once('.').map_or((name, None), |(name, rest)| (name, Some(rest)))
            });
            named.chain(references(argument)).collect()
        }
        (_, Value::Array(items)) => items.iter().flat_map(references).collect(),
        (_, Value::Object(members)) => members.values().flat_map(references).collect(),
        _ => BTreeSet::new(),
    }
}
