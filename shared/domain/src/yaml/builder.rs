//! Assembles a tree from the events of either syntax, within the limits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{MAX_DEPTH, MAX_EXPANDED_BYTES, Node, Pair, Value};
use crate::problem::{Location, Problem, quoted};

/// What a node counts toward [`MAX_EXPANDED_BYTES`], besides its text.
const NODE_BYTES: usize = 2;

/// The two kinds of node that hold others.
#[derive(Clone, Copy)]
pub(super) enum Collection {
    List,
    Map,
}

/// A finished node, measured as if its aliases were written out.
#[derive(Clone)]
struct Measured {
    node: Node,
    bytes: usize,
    depth: usize,
}

/// A list or map whose end has not come yet.
struct Open {
    kind: Collection,
    location: Location,
    tag: Option<Arc<str>>,
    anchor: usize,
    children: Vec<Node>,
    bytes_before: usize,
    depth: usize,
}

/// Anchors are numbered from 1; 0 means that a node has none.
pub(super) struct Builder {
    open: Vec<Open>,
    anchors: BTreeMap<usize, Measured>,
    bytes: usize,
    root: Node,
    warnings: Vec<Problem>,
}

impl Builder {
    pub(super) fn new(start: &Location) -> Self {
        let root = Node { location: start.clone(), tag: None, value: Value::Null };
        Self { open: Vec::new(), anchors: BTreeMap::new(), bytes: 0, root, warnings: Vec::new() }
    }

    /// Whether the next node is a map's key.
    pub(super) fn wants_key(&self) -> bool {
        self.open.last().is_some_and(|open| {
            matches!(open.kind, Collection::Map) && open.children.len().is_multiple_of(2)
        })
    }

    pub(super) fn leaf(&mut self, node: Node, anchor: usize) -> Result<(), Problem> {
        let bytes = NODE_BYTES + node.as_str().map_or(0, str::len);
        self.bytes += bytes;
        self.place(Measured { node, bytes, depth: 0 }, anchor)
    }

    pub(super) fn alias(&mut self, anchor: usize, at: &Location) -> Result<(), Problem> {
        let Some(measured) = self.anchors.get(&anchor).cloned() else {
            return Err(at.error("this alias is inside the value that it names"));
        };
        self.bytes += measured.bytes;
        if self.bytes > MAX_EXPANDED_BYTES {
            return Err(at.error("aliases expand this file past the limit of 10 MB"));
        }
        self.check_depth(measured.depth, at)?;
        self.place(measured, 0)
    }

    pub(super) fn begin(
        &mut self,
        kind: Collection,
        location: Location,
        tag: Option<Arc<str>>,
        anchor: usize,
    ) -> Result<(), Problem> {
        self.check_depth(1, &location)?;
        let (children, bytes_before) = (Vec::new(), self.bytes);
        self.open.push(Open { kind, location, tag, anchor, children, bytes_before, depth: 0 });
        self.bytes += NODE_BYTES;
        Ok(())
    }

    pub(super) fn end(&mut self) -> Result<(), Problem> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let value = match open.kind {
            Collection::List => Value::List(open.children.into()),
            Collection::Map => Value::Map(merged(self.pairs(open.children)?)?.into()),
        };
        let node = Node { location: open.location, tag: open.tag, value };
        let bytes = self.bytes - open.bytes_before;
        self.place(Measured { node, bytes, depth: open.depth + 1 }, open.anchor)
    }

    pub(super) fn warn(&mut self, warning: Option<Problem>) {
        self.warnings.extend(warning);
    }

    /// The root, and the warnings, such as one for each repeated key.
    pub(super) fn finish(self) -> (Node, Vec<Problem>) {
        (self.root, self.warnings)
    }

    fn check_depth(&self, added: usize, at: &Location) -> Result<(), Problem> {
        if self.open.len() + added > MAX_DEPTH {
            return Err(too_deep(at));
        }
        Ok(())
    }

    fn place(&mut self, measured: Measured, anchor: usize) -> Result<(), Problem> {
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        let Measured { node, depth, .. } = measured;
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(depth);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None if self.root.is_null() => self.root = node,
            None => {
                let problem = node.error("a second YAML document starts here");
                return Err(problem.with_help("Remove the `---` above: a file holds one document."));
            }
        }
        Ok(())
    }

    fn pairs(&mut self, children: Vec<Node>) -> Result<Vec<Pair>, Problem> {
        let mut pairs: Vec<Pair> = Vec::with_capacity(children.len() / 2);
        let mut positions = BTreeMap::new();
        let mut children = children.into_iter();
        while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
            let Some(text) = key.as_scalar().cloned() else {
                return Err(key.expected("a key").with_help("Put quotes around text with `{{`."));
            };
            // The scanner places an absent value at whatever follows, often on a later line.
            if value.is_null() {
                value.location = key.location.clone();
            }
            let pair = Pair { key: text.clone(), location: key.location, value };
            let position = *positions.entry(text).or_insert(pairs.len());
            match pairs.get_mut(position) {
                Some(first) if &*pair.key != MERGE_KEY => {
                    let (key, line) = (quoted(&pair.key), first.location.line);
                    let repeat = pair.location.warning(format!("the key {key} is repeated"));
                    self.warnings.push(repeat.with_help(format!("It is also on line {line}.")));
                    *first = pair;
                }
                _ => pairs.push(pair),
            }
        }
        Ok(pairs)
    }
}

pub(super) fn too_deep(at: &Location) -> Problem {
    at.error(format!("lists and maps nest deeper than the limit of {MAX_DEPTH}"))
}

const MERGE_KEY: &str = "<<";

/// Replaces `<<` by the members that it brings. A map's own keys win, then earlier merges.
fn merged(pairs: Vec<Pair>) -> Result<Vec<Pair>, Problem> {
    if pairs.iter().all(|pair| &*pair.key != MERGE_KEY) {
        return Ok(pairs);
    }
    let mut taken: BTreeSet<Arc<str>> = pairs.iter().map(|pair| pair.key.clone()).collect();
    let mut result = Vec::new();
    for pair in pairs {
        if &*pair.key != MERGE_KEY {
            result.push(pair);
            continue;
        }
        for source in pair.value.as_list().unwrap_or(std::slice::from_ref(&pair.value)) {
            let members = source.as_map().ok_or_else(|| source.expected("a map to merge"))?;
            result.extend(members.iter().filter(|pair| taken.insert(pair.key.clone())).cloned());
        }
    }
    Ok(result)
}
