//! What stackhook needs to know of one source file, in either syntax.

use std::collections::BTreeMap;

use hcl_edit::Span;
use hcl_edit::expr::Expression;
use hcl_edit::structure::Body;
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::yaml::{self, Node};

/// The declarations of a file, or of a module's files together.
#[derive(Clone, Debug, Default)]
pub(super) struct Outline {
    pub(super) variables: BTreeMap<String, Variable>,
    /// Each with whether it is sensitive.
    pub(super) outputs: BTreeMap<String, bool>,
    /// The `source` of each module call that writes it out.
    calls: BTreeMap<String, (String, Location)>,
    /// Resources and module calls by address, each with its type.
    pub(super) declared: BTreeMap<String, String>,
    pub(super) backend: Option<Backend>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Variable {
    pub(super) sensitive: bool,
    /// Whether its type is a collection or an object.
    pub(super) structured: bool,
}

/// A `backend` block, or a `cloud` block.
#[derive(Clone, Debug)]
pub(super) struct Backend {
    pub(super) kind: String,
    /// Its attributes, with those of `workspaces`. `None` is one that is computed.
    pub(super) attributes: Attributes,
    pub(super) location: Location,
}

type Attributes = BTreeMap<String, Option<String>>;

/// A block, as both syntaxes have it.
struct Block {
    /// Its type, and then its labels.
    names: Vec<String>,
    attributes: Attributes,
    location: Location,
}

impl Outline {
    /// Reads the file at `path`.
    pub(super) fn read(path: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let mut blocks = Vec::new();
        if path.ends_with(".json") {
            from_json(&yaml::parse_tolerant(path, bytes)?.0, Vec::new(), &mut blocks);
        } else {
            let text = yaml::decode(path, bytes)?;
            let start = Location::start_of(path, text.as_str());
            let body = hcl_edit::parser::parse_body(&text).map_err(|error| {
                let at = error.location();
                start.at(at.line(), at.column()).error(error.message())
            })?;
            let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
            let locate = |offset| start.at(line_ends.partition_point(|end| *end < offset) + 1, 1);
            from_hcl(&body, &locate, &mut blocks);
        }
        let mut outline = Self::default();
        blocks.into_iter().for_each(|block| outline.add(block));
        Ok(outline)
    }

    /// Adds a later file of the module. An override can repeat a block and leave attributes out.
    pub(super) fn merge(&mut self, later: &Self) {
        for (name, variable) in &later.variables {
            let known = self.variables.entry(name.clone()).or_default();
            known.sensitive |= variable.sensitive;
            known.structured |= variable.structured;
        }
        for (name, sensitive) in &later.outputs {
            *self.outputs.entry(name.clone()).or_default() |= sensitive;
        }
        self.calls.extend(later.calls.clone());
        self.declared.extend(later.declared.clone());
        self.backend = later.backend.clone().or(self.backend.take());
    }

    /// The calls of modules in the repository, each with its path from the caller's folder.
    pub(super) fn local_calls(&self) -> impl Iterator<Item = (String, &Location)> {
        let calls = self.calls.values().map(|(source, at)| (source.replace('\\', "/"), at));
        calls.filter(|(source, _)| source.starts_with("./") || source.starts_with("../"))
    }

    fn add(&mut self, Block { names, attributes, location }: Block) {
        let text = |key: &str| attributes.get(key).and_then(Option::as_deref);
        let sensitive = text("sensitive") == Some("true");
        match names.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["variable", name] => {
                let kinds = ["list", "map", "object", "set", "tuple"];
                let kind = text("type").unwrap_or_default();
                let structured = kinds.iter().any(|start| kind.starts_with(start));
                self.variables.insert((*name).to_owned(), Variable { sensitive, structured });
            }
            ["output", name] => _ = self.outputs.insert((*name).to_owned(), sensitive),
            ["resource", kind, name] => {
                self.declared.insert(format!("{kind}.{name}"), (*kind).to_owned());
            }
            ["module", name] => {
                self.declared.insert(format!("module.{name}"), "module".to_owned());
                if let Some(source) = text("source") {
                    self.calls.insert((*name).to_owned(), (source.to_owned(), location));
                }
            }
            ["backend", kind] | [kind @ "cloud"] => {
                self.backend = Some(Backend { kind: (*kind).to_owned(), attributes, location });
            }
            _ => {}
        }
    }
}

fn from_hcl(body: &Body, locate: &dyn Fn(usize) -> Location, blocks: &mut Vec<Block>) {
    for block in body.blocks() {
        if block.has_ident("terraform") {
            from_hcl(&block.body, locate, blocks);
            continue;
        }
        let labels = block.labels.iter().map(|label| label.as_str());
        let nested = block.body.get_blocks("workspaces").flat_map(|inner| inner.body.attributes());
        let attributes = block.body.attributes().chain(nested).map(|attribute| {
            let key = attribute.key.as_str();
            let text = match &attribute.value {
                Expression::FuncCall(call) if key == "type" => Some(call.name.name.as_str().into()),
                Expression::Variable(name) if key == "type" => Some(name.as_str().into()),
                Expression::Bool(value) => Some(value.value().to_string()),
                other => other.as_str().map(str::to_owned),
            };
            (key.to_owned(), text)
        });
        blocks.push(Block {
            names: [block.ident.as_str()].into_iter().chain(labels).map(str::to_owned).collect(),
            attributes: attributes.collect(),
            location: locate(block.span().map_or(0, |span| span.start)),
        });
    }
}

/// In JSON a block's type and labels are nested keys, and any level may be a list.
fn from_json(node: &Node, names: Vec<String>, blocks: &mut Vec<Block>) {
    if let Some(items) = node.as_list() {
        return items.iter().for_each(|item| from_json(item, names.clone(), blocks));
    }
    let pairs = node.as_map().unwrap_or_default();
    let depth = match names.first().map(String::as_str) {
        None | Some("cloud") => 1,
        Some("backend" | "module" | "output" | "variable") => 2,
        Some("resource") => 3,
        Some("terraform") => return from_json(node, Vec::new(), blocks),
        Some(_) => return,
    };
    if names.len() < depth {
        for pair in pairs.iter().filter(|pair| &*pair.key != "//") {
            from_json(&pair.value, [names.clone(), vec![pair.key.to_string()]].concat(), blocks);
        }
        return;
    }
    let nested = node.get("workspaces").and_then(Node::as_map).unwrap_or_default();
    let attributes = pairs.iter().chain(nested).map(|pair| {
        let text = pair.value.as_str().filter(|text| !text.contains("${"));
        (pair.key.to_string(), text.map(str::to_owned))
    });
    blocks.push(Block { names, attributes: attributes.collect(), location: node.location.clone() });
}
