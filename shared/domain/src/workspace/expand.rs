//! Gives meaning to the `${{ … }}` of one instance.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::slots::{Slot, Slots};
use crate::config::targets::Targets;
use crate::expr::{Expr, Part};
use crate::ids::InstanceId;
use crate::model::{Checked, Expander, Files, path};
use crate::problem::{Location, Problem, Problems, is_invisible, quoted};
use crate::reference::Reference;
use crate::yaml::{self, MAX_EXPANDED_BYTES, Node, Pair, Value};

const OPEN: &str = "${{";
const CLOSE: &str = "}}";

/// Stands for the target of a stack that is placed on one, wherever that is.
pub(super) const ANYWHERE: &str = "*";

/// How deep references may stand in the names of others.
const MAX_NESTING: usize = 4;

/// A use of another instance, which may not exist.
#[derive(Clone)]
pub(super) struct Use {
    pub(super) instance: InstanceId,
    /// `None` is its physical name.
    pub(super) output: Option<String>,
    pub(super) at: Location,
}

/// What expanding has looked at.
#[derive(Default)]
pub(super) struct Trail {
    pub(super) uses: Vec<Use>,
    /// The physical names that were asked for; `None` where one is not known yet.
    pub(super) names: BTreeMap<InstanceId, Option<String>>,
    /// The instances that were named with [`ANYWHERE`].
    pub(super) anywhere: BTreeSet<InstanceId>,
    /// The values looked up, by reference.
    pub(super) values: BTreeMap<String, Node>,
    bytes: usize,
}

/// What the references of one instance can see.
pub(super) struct Scope<'a> {
    pub(super) slot: &'a Slot<'a>,
    pub(super) slots: &'a Slots<'a>,
    pub(super) targets: &'a Targets,
    pub(super) account: &'a str,
    pub(super) region: &'a str,
    pub(super) name_of: &'a dyn Fn(&InstanceId) -> Option<String>,
    pub(super) trail: &'a RefCell<Trail>,
}

enum Meaning {
    Known(Node),
    Later(Reference),
}

impl Expander for Scope<'_> {
    fn expand(&self, node: &Node, files: &mut Files<'_>) -> Checked<Node<Expr>> {
        rebuild(node, &mut |text, plain, at| {
            if !text.contains(OPEN) {
                return Ok(Value::Scalar { text: Expr::literal(text), plain });
            }
            let whole = text.strip_prefix(OPEN).and_then(split_reference);
            let Some((inside, "")) = whole else {
                return Ok(Value::Scalar {
                    text: self.interpolate(text, 0, at, files)?,
                    plain: false,
                });
            };
            match self.look_up(inside, 0, at, files)? {
                Meaning::Later(reference) => {
                    Ok(Value::Scalar { text: reference.into(), plain: false })
                }
                Meaning::Known(value) => Ok(self.verbatim(&value, at)?.value),
            }
        })
    }
}

impl Scope<'_> {
    /// The instance that `NAME`, `NAME@TARGET` or `NAME@*` means here.
    pub(super) fn instance(&self, name: &str) -> InstanceId {
        let name: String = name.nfc().collect();
        let own = self.slot.id.target();
        // A discovered target may vanish, so nothing on another may rest on it.
        let is_written =
            |target: &str| self.targets.declared.get(target).is_some_and(|it| it.origin.is_none());
        match name.rsplit_once('@') {
            Some((stack, ANYWHERE))
                if let Some(sole) = self.slots.sole_instance(stack, self.slot) =>
            {
                self.trail.borrow_mut().anywhere.insert(sole.clone());
                sole
            }
            Some((_, target)) if target == own || is_written(target) => InstanceId::new(name),
            _ => InstanceId::of(&name, own),
        }
    }

    /// A looked-up value, whose own text is never expanded.
    fn verbatim(&self, value: &Node, at: &Location) -> Checked<Node<Expr>> {
        let mut bytes = 0;
        let copy = rebuild(value, &mut |text, plain, _| {
            bytes += text.len() + 1;
            Ok(Value::Scalar { text: Expr::literal(text), plain })
        });
        let mut trail = self.trail.borrow_mut();
        trail.bytes += bytes;
        if trail.bytes > MAX_EXPANDED_BYTES {
            return Err(too_large(at).into());
        }
        copy
    }

    fn interpolate(
        &self,
        text: &str,
        depth: usize,
        at: &Location,
        files: &mut Files<'_>,
    ) -> Checked<Expr> {
        let (mut expr, mut rest) = (Expr::default(), text);
        let mut problems = Problems::default();
        while let Some((before, after)) = rest.split_once(OPEN) {
            if let Some(before) = before.strip_suffix('$') {
                expr.push(Part::Text(format!("{before}{OPEN}")));
                rest = after;
                continue;
            }
            expr.push(Part::Text(before.to_owned()));
            let Some((inside, after)) = split_reference(after) else {
                let help = "Close it with `}}`, or write `$${{` for the characters themselves.";
                return Err(at.error("a `${{` is not closed").with_help(help).into());
            };
            rest = after;
            let part = self.look_up(inside, depth, at, files).and_then(|meaning| match meaning {
                Meaning::Later(reference) => Ok(Part::Reference(reference)),
                Meaning::Known(value) => {
                    Ok(Part::Text(as_text(&self.verbatim(&value, at)?, inside, at)?))
                }
            });
            problems.take(part).into_iter().for_each(|part| expr.push(part));
        }
        expr.push(Part::Text(rest.to_owned()));
        problems.or(expr)
    }

    fn look_up(
        &self,
        inside: &str,
        depth: usize,
        at: &Location,
        files: &mut Files<'_>,
    ) -> Checked<Meaning> {
        if self.trail.borrow().bytes > MAX_EXPANDED_BYTES {
            return Err(Vec::new());
        }
        if depth >= MAX_NESTING {
            return Err(at.error(format!("references nest more than {MAX_NESTING} deep")).into());
        }
        let inside = inside.trim();
        let nested = inside.contains(OPEN).then(|| self.interpolate(inside, depth + 1, at, files));
        let nested = nested.transpose()?;
        let Some(text) = nested.as_ref().map_or(Some(inside), Expr::as_literal) else {
            let problem = at.error("a reference's name must be known before anything is deployed");
            return Err(problem
                .with_help(
                    "Only `each.*`, `target.*`, `file.*` and `stacks.NAME.name` can stand in one.",
                )
                .into());
        };
        let meaning = self.interpret(&Lookup { text, at }, files)?;
        if let Meaning::Known(value) = &meaning {
            let mut trail = self.trail.borrow_mut();
            trail.values.entry(text.to_owned()).or_insert_with(|| value.clone());
        }
        Ok(meaning)
    }

    fn interpret(&self, lookup: &Lookup<'_>, files: &mut Files<'_>) -> Checked<Meaning> {
        let (root, rest) = lookup.text.split_once('.').unwrap_or((lookup.text, ""));
        let later = match (root, rest) {
            ("each", _) => return Ok(lookup.known(self.each(rest, lookup)?)),
            ("target", _) => return Ok(self.target(rest, lookup)?),
            ("stacks", _) => return self.stack(rest, lookup),
            ("file", relative) if !relative.is_empty() => {
                let file = files.file(path::parent(lookup.at.file()), relative, lookup.at)?;
                return Ok(lookup.known(&yaml::decode(&file.path, &files.read(&file, lookup.at)?)?));
            }
            ("commit", "sha") => Reference::CommitSha,
            ("request", "number") => Reference::RequestNumber,
            ("commit", _) => return Err(lookup.malformed("`commit.sha`").into()),
            ("request", _) => return Err(lookup.malformed("`request.number`").into()),
            ("file", _) => return Err(lookup.malformed("`file.PATH`").into()),
            ("external", _) => match rest.split_once(".outputs.") {
                Some((stack, key)) if is_name(stack) && is_name(key) => {
                    Reference::External { stack: stack.to_owned(), key: key.to_owned() }
                }
                _ => return Err(lookup.malformed("`external.STACK.outputs.KEY`").into()),
            },
            ("ssm", path) if is_name(path) => Reference::Parameter(path.to_owned()),
            ("ssm", _) => return Err(lookup.malformed("`ssm.PATH`").into()),
            ("secrets", _) => secret(rest).ok_or_else(|| {
                lookup.malformed("`secrets.ssm.PATH` or `secrets.secretsmanager.NAME`, with `#KEY` for a JSON field")
            })?,
            _ => {
                let roots = ["each", "target", "stacks", "external", "ssm", "secrets", "file", "commit", "request"];
                return Err(lookup.unknown().suggesting(root, roots).into());
            }
        };
        Ok(Meaning::Later(later))
    }

    fn each(&self, field: &str, lookup: &Lookup<'_>) -> Result<&str, Problem> {
        match (&self.slot.each, field) {
            (Some(each), "key") => Ok(&each.key),
            (Some(each), "path") => Ok(&each.path),
            (Some(_), _) => Err(lookup.malformed("`each.key` or `each.path`")),
            (None, _) => {
                Err(lookup.unknown().with_help("Only a stack with `for_each` has `each`."))
            }
        }
    }

    fn target(&self, field: &str, lookup: &Lookup<'_>) -> Result<Meaning, Problem> {
        let (name, target) = (self.slot.id.target(), self.slot.target);
        let lacks = |what: &str, key: &str| {
            lookup.at.error(format!("the target `{name}` has no {what} {}", quoted(key)))
        };
        let text = match field.split_once('.').unwrap_or((field, "")) {
            ("name", "") => name,
            ("account", "") => self.account,
            ("region", "") => self.region,
            ("branch", "") => target.branch.as_deref().ok_or_else(|| lacks("key", "branch"))?,
            ("labels", key) => target.labels.get(key).ok_or_else(|| {
                lacks("label", key).suggesting(key, target.labels.keys().map(String::as_str))
            })?,
            ("vars", path) => {
                let mut node = target.vars.as_ref().ok_or_else(|| lacks("var", path))?;
                let mut rest = path;
                while !rest.is_empty() {
                    let split = rest.split_once('.').filter(|_| node.get(rest).is_none());
                    let (key, deeper) = split.unwrap_or((rest, ""));
                    let keys = node.as_map().unwrap_or_default().iter().map(|pair| &*pair.key);
                    node = node.get(key).ok_or_else(|| lacks("var", path).suggesting(key, keys))?;
                    rest = deeper;
                }
                return Ok(Meaning::Known(node.clone()));
            }
            (other, _) => {
                let fields = ["name", "account", "region", "branch", "labels", "vars"];
                return Err(lookup.unknown().suggesting(other, fields));
            }
        };
        Ok(lookup.known(text))
    }

    fn stack(&self, rest: &str, lookup: &Lookup<'_>) -> Checked<Meaning> {
        let (name, output) = match (rest.rsplit_once(".outputs."), rest.strip_suffix(".name")) {
            (Some((name, key)), _) if is_name(key) => (name, Some(key.to_owned())),
            (None, Some(name)) => (name, None),
            _ => {
                return Err(lookup
                    .malformed("`stacks.NAME.outputs.KEY` or `stacks.NAME.name`")
                    .into());
            }
        };
        let instance = self.instance(name);
        let mut trail = self.trail.borrow_mut();
        trail.uses.push(Use {
            instance: instance.clone(),
            output: output.clone(),
            at: lookup.at.clone(),
        });
        if let Some(key) = output {
            return Ok(Meaning::Later(Reference::Output { instance, key }));
        }
        let physical = (self.name_of)(&instance);
        trail.names.insert(instance, physical.clone());
        physical.map(|name| lookup.known(&name)).ok_or_else(Vec::new)
    }
}

/// One reference, with any inner ones replaced.
struct Lookup<'a> {
    text: &'a str,
    at: &'a Location,
}

impl Lookup<'_> {
    fn known(&self, text: &str) -> Meaning {
        let value = Value::Scalar { text: text.into(), plain: false };
        Meaning::Known(Node { location: self.at.clone(), tag: None, value })
    }

    fn unknown(&self) -> Problem {
        self.at.error(format!("unknown reference {}", quoted(self.text)))
    }

    fn malformed(&self, forms: &str) -> Problem {
        self.unknown().with_help(format!("Write {forms}."))
    }
}

fn too_large(at: &Location) -> Problem {
    at.error("references expand this stack past the limit of 10 MB")
}

/// What stands before the `}}` that closes a reference, and what follows it.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    let (mut open, mut from) = (1, 0);
    while open > 0 {
        let length = text.get(from..)?.find(CLOSE)?;
        open += text.get(from..from + length)?.matches(OPEN).count();
        open -= 1;
        from += length + CLOSE.len();
    }
    Some((text.get(..from - CLOSE.len())?, text.get(from..)?))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains([' ', '#']) && !text.contains(is_invisible)
}

fn secret(rest: &str) -> Option<Reference> {
    let (store, rest) = rest.split_once('.')?;
    let (name, field) = match rest.split_once('#') {
        Some((_, "")) => return None,
        Some((name, field)) => (name.to_owned(), Some(field.to_owned())),
        None => (rest.to_owned(), None),
    };
    match store {
        _ if !is_name(&name) => None,
        "ssm" => Some(Reference::SecretParameter { path: name, field }),
        "secretsmanager" => Some(Reference::Secret { name, field }),
        _ => None,
    }
}

/// A value inside a longer text. A list is joined with commas.
fn as_text(value: &Node<Expr>, reference: &str, at: &Location) -> Result<String, Problem> {
    let items = value.items().ok().filter(|_| !value.is_null());
    let texts = items.and_then(|items| items.iter().map(Node::as_str).collect::<Option<Vec<_>>>());
    texts.map(|texts| texts.join(",")).ok_or_else(|| {
        at.error(format!("{} cannot be part of a text", quoted(reference.trim())))
            .with_help("Only a single value, or a list of them, can.")
    })
}

type Scalars<'f> = dyn FnMut(&str, bool, &Location) -> Checked<Value<Expr>> + 'f;

/// A copy of `node` in which `scalar` has replaced each scalar.
fn rebuild(node: &Node, scalar: &mut Scalars<'_>) -> Checked<Node<Expr>> {
    let mut problems = Problems::default();
    let value = match &node.value {
        Value::Null => Value::Null,
        Value::Scalar { text, plain } => scalar(text, *plain, &node.location)?,
        Value::List(items) => Value::List(
            items.iter().filter_map(|item| problems.take(rebuild(item, scalar))).collect(),
        ),
        Value::Map(pairs) => {
            let member = |Pair { key, location, value }: &Pair| {
                if key.contains(OPEN) {
                    problems.add(location.error("a key cannot have references"));
                }
                let value = problems.take(rebuild(value, scalar))?;
                Some(Pair { key: Arc::clone(key), location: location.clone(), value })
            };
            Value::Map(pairs.iter().filter_map(member).collect())
        }
    };
    problems.or(Node { location: node.location.clone(), tag: node.tag.clone(), value })
}
