//! Sceptre's resolvers, as values and references.

use std::collections::BTreeMap;

use stackhook_domain::problem::{Problem, quoted};
use stackhook_domain::yaml::{MAX_FILE_BYTES, Node, Value};

use super::cascade::Config;
use super::python;
use crate::Given;
use crate::datum::{Datum, Piece};
use crate::draft::gap;
use crate::repository::{Repository, extension};
use crate::sources::inside;

/// How many `!stack_attr` one value may pass through. They can refer to each other.
const MOST_LOOKUPS: usize = 16;

const BY_HAND: &str = "Write its value, or a `${{ … }}` reference.";

pub(super) struct Resolvers<'a> {
    pub(super) repository: &'a Repository<'a>,
    /// The project's folder, where Sceptre is run.
    pub(super) project: &'a str,
    pub(super) given: &'a Given,
    pub(super) config: &'a Config,
    /// The name of each stack, by its path from `config`.
    pub(super) names: &'a BTreeMap<String, String>,
}

impl Resolvers<'_> {
    pub(super) fn resolve(&self, node: &Node) -> Result<Datum, Problem> {
        self.within(node, &mut { MOST_LOOKUPS })
    }

    /// The name of the stack at `path`, which `node` names.
    pub(super) fn stack(&self, path: &str, node: &Node) -> Result<String, Problem> {
        let found = self.names.get(&inside("", &path.replace('\\', "/"), &node.location)?);
        let unknown =
            || gap(&node.location, format!("there is no stack {}", quoted(path)), BY_HAND);
        found.cloned().ok_or_else(unknown)
    }

    fn within(&self, node: &Node, lookups: &mut usize) -> Result<Datum, Problem> {
        // A resolver that gives nothing is left out of what holds it.
        let is_kept = |node: &Node, value: &Datum| node.tag.is_none() || *value != Datum::Null;
        let argument = match &node.value {
            Value::List(items) => {
                let mut values = Vec::new();
                for item in items.iter() {
                    values.extend(Some(self.within(item, lookups)?).filter(|it| is_kept(item, it)));
                }
                Datum::List(values)
            }
            Value::Map(pairs) => {
                let mut members = Vec::new();
                for pair in pairs.iter() {
                    let value = Some(self.within(&pair.value, lookups)?);
                    let value = value.filter(|it| is_kept(&pair.value, it));
                    members.extend(value.map(|value| (pair.key.to_string(), value)));
                }
                Datum::Map(members)
            }
            _ => python::datum(node),
        };
        let Some(tag) = node.tag.as_deref() else { return Ok(argument) };
        let text = node.as_str().unwrap_or_default();
        let found = match tag {
            "!no_value" => Some(Datum::Null),
            "!stack_output" => match text.split_once("::") {
                Some((path, key)) => {
                    let output =
                        Piece::Output { stack: self.stack(path, node)?, key: key.to_owned() };
                    Some(Datum::Late(vec![output]))
                }
                None => None,
            },
            "!stack_output_external" => Some(self.external(text, node)?),
            "!environment_variable" => {
                let message = format!("the environment variable {} is not known", quoted(text));
                let unknown = || gap(&node.location, message, "Give it with `--env NAME=VALUE`.");
                Some(self.given.environment.get(text).ok_or_else(unknown)?.as_str().into())
            }
            "!file" | "!file_contents" if !text.contains("://") => {
                Some(self.file(tag, text, node)?)
            }
            "!stack_attr" if *lookups > 0 => {
                *lookups -= 1;
                self.attribute(text).map(|found| self.within(found, lookups)).transpose()?
            }
            "!join" | "!split" | "!select" | "!sub" => compute(tag, &argument),
            "!ssm" => {
                let message = "`!ssm` does not say whether its value is a secret";
                let help = "Write `${{ ssm.PATH }}`, or `${{ secrets.ssm.PATH }}` if it is one.";
                return Err(gap(&node.location, message, help));
            }
            "!rcmd" => {
                return Err(gap(&node.location, "`!rcmd` is a command, and is not run", BY_HAND));
            }
            _ => None,
        };
        found.ok_or_else(|| {
            gap(&node.location, format!("no reference stands for this {}", quoted(tag)), BY_HAND)
        })
    }

    /// `NAME::KEY`, perhaps followed by `PROFILE::REGION::ROLE`.
    fn external(&self, text: &str, node: &Node) -> Result<Datum, Problem> {
        let mut words = text.split_whitespace();
        let output = words.next().and_then(|word| word.split_once("::"));
        let mut elsewhere =
            words.next().unwrap_or_default().split("::").zip(["profile", "region", "sceptre_role"]);
        let is_own = |(value, key): (&str, &str)| {
            value.is_empty() || self.config.get(key).and_then(Node::as_str) == Some(value)
        };
        match output {
            Some((stack, key)) if elsewhere.all(is_own) => {
                Ok(Datum::reference(format!("external.{stack}.outputs.{key}")))
            }
            _ => {
                let message =
                    "an external output can come only from the stack's own account and region";
                Err(gap(&node.location, message, BY_HAND))
            }
        }
    }

    fn file(&self, tag: &str, relative: &str, node: &Node) -> Result<Datum, Problem> {
        let file = inside(self.project, relative, &node.location)?;
        self.repository.bytes(&file, &node.location)?;
        if tag == "!file" && ["json", "yaml", "yml"].contains(&extension(&file)) {
            return Ok(python::datum(&self.repository.yaml(&file)?));
        }
        Ok(Datum::reference(format!("file.{file}")))
    }

    fn attribute(&self, dotted: &str) -> Option<&Node> {
        let mut steps = dotted.split('.');
        let first = self.config.get(steps.next()?)?;
        steps.try_fold(first, |node, step| {
            let inner = node.get(step).or_else(|| node.as_list()?.get(step.parse::<usize>().ok()?));
            inner.filter(|_| node.tag.is_none())
        })
    }
}

/// The resolvers that only work on their argument. `None` if that needs a value from AWS.
fn compute(tag: &str, argument: &Datum) -> Option<Datum> {
    let Datum::List(arguments) = argument else { return None };
    match (tag, arguments.as_slice()) {
        ("!join", [Datum::Text(between), Datum::List(items)]) => {
            if between.len().saturating_mul(items.len()) > MAX_FILE_BYTES {
                return None;
            }
            let items = items.iter().map(python::printed).collect::<Option<Vec<_>>>()?;
            Datum::joined(items.join(&Piece::Text(between.clone())))
        }
        ("!split", [Datum::Text(between), Datum::Text(text)]) if !between.is_empty() => {
            Some(Datum::list(text.split(between.as_str())))
        }
        ("!select", [Datum::Number(index), Datum::List(items)]) => {
            let index = index.parse::<isize>().ok()?;
            items.get(if index < 0 { items.len() } else { 0 }.checked_add_signed(index)?).cloned()
        }
        ("!select", [Datum::Text(key), Datum::Map(members)]) => {
            members.iter().find(|(name, _)| name == key).map(|(_, value)| value.clone())
        }
        ("!sub", [Datum::Text(pattern), Datum::Map(members)]) => substituted(pattern, members),
        _ => None,
    }
}

/// Python's `format`, with plain names.
fn substituted(pattern: &str, members: &[(String, Datum)]) -> Option<Datum> {
    let (mut pieces, mut rest, mut bytes) = (Vec::new(), pattern, 0);
    while let Some(at) = rest.find(['{', '}']) {
        let (before, from) = rest.split_at_checked(at)?;
        pieces.push(Piece::Text(before.to_owned()));
        if let Some(after) = from.strip_prefix("{{").or_else(|| from.strip_prefix("}}")) {
            pieces.push(Piece::Text(from.get(..1)?.to_owned()));
            rest = after;
            continue;
        }
        let (name, after) = from.strip_prefix('{')?.split_once('}')?;
        let value = python::printed(&members.iter().find(|(key, _)| key == name)?.1)?;
        bytes += value
            .iter()
            .map(|it| if let Piece::Text(text) = it { text.len() } else { 64 })
            .sum::<usize>();
        if bytes > MAX_FILE_BYTES {
            return None;
        }
        pieces.extend(value);
        rest = after;
    }
    pieces.push(Piece::Text(rest.to_owned()));
    Datum::joined(pieces)
}
