//! Tests that give the resolver files, as the driver and the CLI do, with a small engine.

mod builds;
mod digests;
mod finding;
mod fleets;
mod instances;
mod merging;
mod properties;
mod refusals;
mod reviews;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value as Json, json};

use super::*;
use crate::expr::Expr;
use crate::model::{self, Checked, Files, Found, Inspection, Model};
use crate::tree::blob_hash;
use crate::yaml::{Node, Value};

/// An engine whose spec is its block. It expands the document at `file`, and keeps `code`.
struct Kit {
    inspections: Arc<AtomicUsize>,
}

impl Model for Kit {
    fn key(&self) -> &'static str {
        "kit"
    }

    fn runs_as_job(&self) -> bool {
        true
    }

    fn gauge(&self, entry: &model::Entry<'_>) -> Option<Checked<Inspection>> {
        Some(Ok(Inspection { spec: json!(entry.site), ..Inspection::default() }))
    }

    fn inspect(&self, entry: &model::Entry<'_>, files: &mut Files<'_>) -> Checked<Inspection> {
        self.inspections.fetch_add(1, Ordering::Relaxed);
        let block = entry.block;
        let mut spec = to_json(block);
        if let Some(path) = block.get("file") {
            let file = files.file(entry.folder, path.text()?, &path.location)?;
            let document = files.yaml(&file, &path.location)?;
            spec["file"] = to_json(&entry.expander.expand(&document, files)?);
        }
        if let Some(path) = block.get("code")
            && let Found::Folder(folder) = files.find(entry.folder, path.text()?, &path.location)?
        {
            files.list(&folder, &path.location)?.values().for_each(|file| files.keep(file));
        }
        let names = |key| {
            let items = block.get(key)?.items().unwrap();
            Some(items.iter().map(|item| item.text().unwrap().to_owned()).collect())
        };
        Ok(Inspection {
            name: block.get("name").map_or(Ok(entry.id.stack()), Node::text)?.to_owned()
                + entry.suffix,
            spec,
            outputs: names("outputs"),
            exports: names("exports").unwrap_or_default(),
            imports: names("imports").unwrap_or_default(),
            ..Inspection::default()
        })
    }
}

fn to_json(node: &Node<Expr>) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Scalar { text, .. } => json!(text),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(pairs) => pairs.iter().map(|pair| (&*pair.key, to_json(&pair.value))).collect(),
    }
}

/// Blobs as a forge has them, and a cache that starts empty.
struct Bench {
    models: Vec<Box<dyn Model>>,
    inspections: Arc<AtomicUsize>,
    cache: Cache,
    blobs: BTreeMap<Sha, Arc<[u8]>>,
    rounds: usize,
}

impl Bench {
    fn new() -> Self {
        let inspections = Arc::<AtomicUsize>::default();
        let models: Vec<Box<dyn Model>> = vec![Box::new(Kit { inspections: inspections.clone() })];
        Self { models, inspections, cache: Cache::default(), blobs: BTreeMap::new(), rounds: 0 }
    }

    /// A content of `-> TARGET` makes a link, `#!…` a program, and `submodule` a submodule.
    fn tree(&mut self, files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Tree {
        Tree::from_files(files.iter().map(|(path, content)| {
            let content = content.as_ref();
            let (mode, content) = match content.strip_prefix("-> ") {
                Some(target) => (Mode::Symlink, target),
                None if content == "submodule" => (Mode::Submodule, content),
                None if content.starts_with("#!") => (Mode::Executable, content),
                None => (Mode::Plain, content),
            };
            let hash = blob_hash(content.as_bytes());
            self.blobs.insert(hash.clone(), content.as_bytes().into());
            (path, File { mode, hash })
        }))
    }

    fn run(
        &mut self,
        attempt: impl Fn(&Resolver<'_>) -> Result<Workspace, Unresolved>,
    ) -> Result<Workspace, Unresolved> {
        let home = Home { account: "111111111111".into(), region: "eu-west-1".into() };
        loop {
            self.rounds += 1;
            let result =
                attempt(&Resolver { models: &self.models, home: &home, cache: &self.cache });
            let Err(Unresolved::Missing(blobs)) = result else { return result };
            for (_, hash) in blobs {
                assert!(self.cache.get(&hash).is_none(), "a loaded blob is asked for");
                self.cache.insert(hash.clone(), self.blobs[&hash].clone());
            }
        }
    }

    fn resolve(
        &mut self,
        files: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<Workspace, Unresolved> {
        let tree = self.tree(files);
        self.run(|resolver| resolver.resolve(&tree))
    }
}

type Listing = Vec<(String, String)>;

/// A repository with `config`, after its `version` line, and `others`.
fn repository(config: &str, others: &[(&str, &str)]) -> Listing {
    let others = others.iter().map(|(path, content)| ((*path).to_owned(), (*content).to_owned()));
    [(CONFIG_FILE.to_owned(), format!("version: 1\n{config}"))].into_iter().chain(others).collect()
}

#[track_caller]
fn valid(config: &str, others: &[(&str, &str)]) -> Workspace {
    Bench::new().resolve(&repository(config, others)).unwrap()
}

#[track_caller]
fn problems(result: Result<Workspace, Unresolved>) -> String {
    match result {
        Err(Unresolved::Invalid(problems)) => lines(&problems),
        other => panic!("expected problems, got {other:?}"),
    }
}

fn lines(problems: &[Problem]) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n")
}

fn labels(workspace: &Workspace) -> Vec<&str> {
    workspace.instances().iter().map(|instance| instance.id.label()).collect()
}

#[track_caller]
fn instance<'a>(workspace: &'a Workspace, label: &str) -> &'a Instance {
    workspace.instances().iter().find(|instance| instance.id.label() == label).unwrap()
}

fn upstreams<'a>(workspace: &'a Workspace, label: &str) -> Vec<&'a str> {
    instance(workspace, label).upstreams.iter().map(InstanceId::label).collect()
}
