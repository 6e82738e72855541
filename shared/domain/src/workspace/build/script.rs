//! What an engine was told of its entry, stored so that it can be told again with no config.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::config::fingerprint;
use crate::digest::{Digest, Hasher};
use crate::expr::Expr;
use crate::model::{Checked, Cluster, Entry, Expander, Files, Site};
use crate::problem::Location;
use crate::reference::Reference;
use crate::yaml::{Node, Pair, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Script {
    block: Document,
    pub(super) suffix: String,
    pub(super) site: Site,
    /// What each document with references was expanded to.
    expanded: BTreeMap<Digest, Document>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Document {
    file: String,
    root: Stored,
}

/// A node's line, column, tag and content.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stored(u32, u32, Option<String>, Content);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Null,
    Plain(Expr),
    Quoted(Expr),
    List(Vec<Stored>),
    Map(Vec<(String, Stored)>),
}

impl Script {
    pub(super) fn of(entry: &Entry<'_>) -> Self {
        let (suffix, site) = (entry.suffix.to_owned(), entry.site.clone());
        Self { block: Document::of(entry.block), suffix, site, expanded: BTreeMap::new() }
    }

    pub(super) fn block(&self) -> Node<Expr> {
        self.block.node()
    }

    pub(super) fn references(&self) -> BTreeSet<Reference> {
        let documents = self.expanded.values().chain([&self.block]);
        documents.flat_map(|document| document.root.references()).cloned().collect()
    }

    /// The secrets that a plan job may get: all but those that are only for applies.
    pub(super) fn exposed(&self) -> BTreeSet<Reference> {
        let members =
            if let Content::Map(members) = &self.block.root.3 { &members[..] } else { &[] };
        let for_plans = members.iter().filter(|(key, _)| key != "apply_env").map(|(_, node)| node);
        let nodes = for_plans.chain(self.expanded.values().map(|document| &document.root));
        let mut site = self.site.clone();
        if let Some(Cluster::Server { token, plan_token: Some(_), .. }) = &mut site.cluster {
            *token = Expr::default();
        }
        let references = nodes.flat_map(Stored::references).chain(site.references());
        references.filter(|reference| reference.is_secret()).cloned().collect()
    }
}

fn key(node: &Node) -> Digest {
    Hasher::new("document 1").field(node.location.file()).field(fingerprint::of(node)).finish()
}

/// The first scalar that has something to expand.
fn first_reference(node: &Node) -> Option<&Node> {
    match &node.value {
        Value::Null => None,
        Value::Scalar { text, .. } => text.contains("${{").then_some(node),
        Value::List(items) => items.iter().find_map(first_reference),
        Value::Map(pairs) => pairs.iter().find_map(|pair| first_reference(&pair.value)),
    }
}

impl Expander for Script {
    fn expand(&self, node: &Node, _: &mut Files<'_>) -> Checked<Node<Expr>> {
        let Some(reference) = first_reference(node) else {
            let root = Stored::of(node, &|text| Expr::literal(&**text));
            return Ok(root.node(&node.location));
        };
        self.expanded.get(&key(node)).map(Document::node).ok_or_else(|| {
            let problem = reference.error("a file that is read after the build cannot have `${{`");
            problem.with_help("Put the reference in the stack's entry.").into()
        })
    }
}

/// Expands as `inner` does, and notes the results.
pub(super) struct Recorder<'a> {
    pub(super) inner: &'a dyn Expander,
    pub(super) script: RefCell<Script>,
}

impl Expander for Recorder<'_> {
    fn expand(&self, node: &Node, files: &mut Files<'_>) -> Checked<Node<Expr>> {
        let expanded = self.inner.expand(node, files)?;
        if first_reference(node).is_some() {
            self.script.borrow_mut().expanded.insert(key(node), Document::of(&expanded));
        }
        Ok(expanded)
    }
}

impl Document {
    fn of(node: &Node<Expr>) -> Self {
        Self { file: node.location.file().to_owned(), root: Stored::of(node, &Expr::clone) }
    }

    fn node(&self) -> Node<Expr> {
        self.root.node(&Location::start_of(&self.file, ""))
    }
}

impl Stored {
    fn of<T>(node: &Node<T>, expr: &impl Fn(&T) -> Expr) -> Self {
        let member = |pair: &Pair<T>| (pair.key.to_string(), Self::of(&pair.value, expr));
        let content = match &node.value {
            Value::Null => Content::Null,
            Value::Scalar { text, plain: true } => Content::Plain(expr(text)),
            Value::Scalar { text, plain: false } => Content::Quoted(expr(text)),
            Value::List(items) => {
                Content::List(items.iter().map(|it| Self::of(it, expr)).collect())
            }
            Value::Map(pairs) => Content::Map(pairs.iter().map(member).collect()),
        };
        let tag = node.tag.as_deref().map(str::to_owned);
        Self(node.location.line, node.location.column, tag, content)
    }

    /// `file` is any place in the node's file.
    fn node(&self, file: &Location) -> Node<Expr> {
        let Self(line, column, tag, content) = self;
        let member = |(key, value): &(String, Self)| {
            let value = value.node(file);
            Pair { key: key.as_str().into(), location: value.location.clone(), value }
        };
        let value = match content {
            Content::Null => Value::Null,
            Content::Plain(text) => Value::Scalar { text: text.clone(), plain: true },
            Content::Quoted(text) => Value::Scalar { text: text.clone(), plain: false },
            Content::List(items) => Value::List(items.iter().map(|item| item.node(file)).collect()),
            Content::Map(members) => Value::Map(members.iter().map(member).collect()),
        };
        let location = file.at(*line as usize, *column as usize);
        Node { location, tag: tag.as_deref().map(Into::into), value }
    }

    fn references(&self) -> Vec<&Reference> {
        match &self.3 {
            Content::Null => Vec::new(),
            Content::Plain(text) | Content::Quoted(text) => text.references().collect(),
            Content::List(items) => items.iter().flat_map(Self::references).collect(),
            Content::Map(members) => members.iter().flat_map(|(_, it)| it.references()).collect(),
        }
    }
}
