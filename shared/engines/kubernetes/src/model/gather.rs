//! Sets files aside for the job, and notes what their `${{ … }}` mean.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;
use stackhook_domain::expr::Expr;
use stackhook_domain::model::{Checked, Entry, Expander, FileRef, Files, FolderRef, Found, path};
use stackhook_domain::problem::{Location, Problem};
use stackhook_domain::reference::Reference;
use stackhook_domain::yaml::{self, Node, Value};

use crate::UNKNOWN;
use crate::document::{Substitutions, Template, to_json};

const OPEN: &str = "${{";

/// What goes into the spec besides the source.
#[derive(Default)]
pub(super) struct Gathered {
    pub(super) substitutions: BTreeMap<String, Substitutions>,
    pub(super) links: BTreeMap<String, String>,
    pub(super) warnings: Vec<Problem>,
}

/// One YAML document.
pub(super) struct Document {
    pub(super) node: Node,
    /// With a stand-in for each value that only the job looks up.
    pub(super) json: Json,
}

/// A parsed file, as the cache keeps it.
struct Stream {
    documents: Vec<Node>,
    repeats: Vec<Problem>,
}

/// Paths are as they were written, because that is where the tools will look.
pub(super) struct Gatherer<'a, 'f> {
    expander: &'a dyn Expander,
    files: &'a mut Files<'f>,
    gathered: Gathered,
    /// `Some` once anything has failed, or is not loaded yet.
    errors: Option<Vec<Problem>>,
}

impl<'a, 'f> Gatherer<'a, 'f> {
    pub(super) fn new(entry: &Entry<'a>, files: &'a mut Files<'f>) -> Self {
        Self { expander: entry.expander, files, gathered: Gathered::default(), errors: None }
    }

    /// The value of `result`, or else notes why there is none, so that reading can go on.
    pub(super) fn take<T>(&mut self, result: Result<T, impl Into<Vec<Problem>>>) -> Option<T> {
        result.map_err(|found| self.errors.get_or_insert_default().extend(found.into())).ok()
    }

    pub(super) fn warn(&mut self, warning: Problem) {
        self.gathered.warnings.push(warning);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.errors.is_some()
    }

    pub(super) fn finish<T>(mut self, result: Checked<T>) -> Checked<(T, Gathered)> {
        match (self.take(result), self.errors) {
            (Some(value), None) => Ok((value, self.gathered)),
            (_, errors) => Err(errors.unwrap_or_default()),
        }
    }

    /// What `relative` names from `folder`, and its path from the root.
    pub(super) fn find(
        &mut self,
        folder: &str,
        relative: &str,
        at: &Location,
    ) -> Checked<(String, Found<'f>)> {
        let found = self.files.find(folder, relative, at)?;
        Ok((path::join(folder, relative).unwrap_or_default(), found))
    }

    /// Like [`Gatherer::find`], where only a file will do.
    pub(super) fn file(
        &mut self,
        folder: &str,
        relative: &str,
        at: &Location,
    ) -> Checked<(String, FileRef)> {
        let file = self.files.file(folder, relative, at)?;
        Ok((path::join(folder, relative).unwrap_or_default(), file))
    }

    /// Every file below `folder`, by its path from there.
    pub(super) fn list(
        &mut self,
        folder: &FolderRef<'f>,
        at: &Location,
    ) -> Checked<BTreeMap<String, FileRef>> {
        self.files.list(folder, at)
    }

    /// Has the job find `file` at `written`, as it is.
    pub(super) fn keep(&mut self, written: &str, file: &FileRef) {
        self.files.keep(file);
        if written != file.path {
            self.gathered.links.insert(written.to_owned(), file.path.clone());
        }
    }

    /// The documents of `file`, in which `${{` means nothing.
    pub(super) fn parse(&mut self, file: &FileRef, at: &Location) -> Checked<Vec<Node>> {
        Ok(self.stream(file, at)?.documents.clone())
    }

    /// Keeps a YAML file in which `${{ … }}` works, and gives its documents.
    pub(super) fn read(
        &mut self,
        written: &str,
        file: &FileRef,
        at: &Location,
    ) -> Checked<Vec<Document>> {
        self.keep(written, file);
        let stream = self.stream(file, at)?;
        self.gathered.warnings.extend(stream.repeats.iter().cloned());
        let mut found = Substitutions::new();
        if !self.expand_each(&stream.documents, &mut found) {
            return Err(Vec::new());
        }
        let stand_in =
            |expr: &Expr| expr.render(|_: &Reference| Ok::<_, ()>(UNKNOWN)).unwrap_or_default();
        let fill = |text: &str| Some(found.get(text)?.fill(&stand_in));
        let document =
            |node: &Node| Ok(Document { node: node.clone(), json: to_json(node, &fill)? });
        let documents = stream.documents.iter().map(document).collect();
        if !found.is_empty() {
            self.gathered.substitutions.insert(written.to_owned(), found);
        }
        documents
    }

    fn stream(&mut self, file: &FileRef, at: &Location) -> Checked<Arc<Stream>> {
        self.files.parsed(file, at, |bytes| {
            let (documents, repeats) = yaml::parse_stream(&file.path, bytes)?;
            Ok(Stream { documents, repeats })
        })
    }

    /// It goes on after a fault, so that all are reported at once.
    fn expand_each(&mut self, nodes: &[Node], found: &mut Substitutions) -> bool {
        nodes.iter().filter(|node| !self.expand(node, found)).count() == 0
    }

    /// Whether all references in `node` could be read.
    fn expand(&mut self, node: &Node, found: &mut Substitutions) -> bool {
        match &node.value {
            Value::Scalar { text, .. } if text.contains(OPEN) => {
                let expanded = self.expander.expand(node, self.files);
                let template = self.take(expanded).map(|node| Template::of(&node));
                template.map(|template| found.insert(text.to_string(), template)).is_some()
            }
            Value::Null | Value::Scalar { .. } => true,
            Value::List(items) => self.expand_each(items, found),
            Value::Map(pairs) => pairs.iter().fold(true, |ok, pair| {
                if pair.key.contains(OPEN) {
                    self.take(Err::<(), _>(pair.location.error("a key cannot have references")));
                }
                self.expand(&pair.value, found) && ok
            }),
        }
    }
}

impl Document {
    /// The place of the value at `path`, or of the nearest one that is written out.
    pub(super) fn locate(&self, path: &str) -> &Location {
        let mut node = &self.node;
        for step in path.split('.') {
            let item = || node.as_list()?.get(step.parse::<usize>().ok()?);
            match node.get(step).or_else(item) {
                Some(inner) => node = inner,
                None => break,
            }
        }
        &node.location
    }
}
