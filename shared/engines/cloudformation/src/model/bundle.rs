//! A template with the local files that it names, nested templates in turn.
//!
//! Both halves gather it with this code: one from the commit, the other from the files that were
//! kept. A file is kept under the path that it was asked by, so the second never meets a link.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use stackhook_domain::model::{Checked, FileRef, Files, Found, path};
use stackhook_domain::problem::{Location, Problem, quoted};
use stackhook_domain::tree::File;
use stackhook_domain::yaml::{self, Pair};

use super::document::Document;
use super::findings::Findings;
use super::jinja::{self, Include, Included, Rendering};
use super::package::sites::{Kind, Site};
use super::sandbox::MAX_INCLUDES;
use super::template::{Import, canonical, imports_in};

const MAX_NESTING: usize = 16;

/// CloudFormation changes at most this many resources in one tree of nested stacks.
const MAX_NESTED_STACKS: usize = 2500;

/// A template and what its local paths lead to.
#[derive(Debug)]
pub(super) struct Bundle {
    pub(super) path: String,
    pub(super) document: Arc<Document>,
    /// One for each of the document's sites.
    parts: Vec<Part>,
    /// How many stacks are nested in it, at any depth.
    stacks: usize,
}

/// What a local path leads to.
#[derive(Clone, Debug)]
pub(super) enum Part {
    Nested(Arc<Bundle>),
    File {
        path: String,
        file: File,
        /// Those of a snippet, which count as the template's own.
        imports: Arc<Vec<Import>>,
    },
    Zip {
        path: String,
        members: Arc<BTreeMap<String, FileRef>>,
    },
}

impl Bundle {
    pub(super) fn parts(&self) -> impl Iterator<Item = (&Site, &Part)> {
        self.document.sites.iter().zip(&self.parts)
    }

    /// The local nested templates, each with the resource that deploys it.
    pub(super) fn children(&self) -> impl Iterator<Item = (&Pair, &Self)> {
        self.parts().filter_map(|(site, part)| match part {
            Part::Nested(child) => Some((site.owner.as_ref()?, &**child)),
            _ => None,
        })
    }
}

/// Gathers the files of one instance.
pub(super) struct Gatherer<'f, 'a> {
    files: &'f mut Files<'a>,
    vars: &'f Map<String, Value>,
    /// The kept files whose content was needed.
    pub(super) documents: BTreeSet<String>,
    /// Every template that was gathered, by path.
    pub(super) bundles: BTreeMap<String, Checked<Arc<Bundle>>>,
    folders: BTreeMap<String, Checked<Part>>,
    /// The templates that are being gathered, outermost first.
    open: Vec<String>,
}

impl<'f, 'a> Gatherer<'f, 'a> {
    pub(super) fn new(files: &'f mut Files<'a>, vars: &'f Map<String, Value>) -> Self {
        let (documents, bundles, folders, open) = Default::default();
        Self { files, vars, documents, bundles, folders, open }
    }

    /// The template that `relative` names from `folder`.
    pub(super) fn bundle(
        &mut self,
        folder: &str,
        relative: &str,
        at: &Location,
    ) -> Checked<Arc<Bundle>> {
        let file = self.files.file(folder, relative, at)?;
        let path = path::join(folder, relative).unwrap_or_default();
        if let Some(known) = self.bundles.get(&path) {
            return known.clone();
        }
        if self.open.contains(&path) {
            let circle = self.open.iter().skip_while(|open| **open != path).chain([&path]);
            let circle = circle.map(|path| quoted(path)).collect::<Vec<_>>().join(" -> ");
            return Err(at.error(format!("templates nest in a circle: {circle}")).into());
        }
        if self.open.len() == MAX_NESTING {
            let message = format!("templates nest deeper than the limit of {MAX_NESTING}");
            return Err(at.error(message).into());
        }
        self.open.push(path.clone());
        let bundle = self.gather(&path, &file, at).map(Arc::new);
        self.open.pop();
        self.bundles.insert(path, bundle.clone());
        bundle
    }

    /// The template at `path`, which has no repository around it.
    pub(super) fn alone(&mut self, path: &str, at: &Location) -> Checked<Bundle> {
        let file = self.files.file("", path, at)?;
        let document = self.document(path, &file, at)?;
        let refuse = |site: &Site| {
            let message = format!("a remote template names the local path {}", quoted(&site.path));
            site.at.error(message).with_help("Publish it packaged, or move it into the repository.")
        };
        match document.sites.first() {
            Some(site) => Err(refuse(site).into()),
            None => Ok(Bundle { path: path.to_owned(), document, parts: Vec::new(), stacks: 0 }),
        }
    }

    fn gather(&mut self, path: &str, file: &FileRef, at: &Location) -> Checked<Bundle> {
        let document = self.document(path, file, at)?;
        let mut findings = Findings::default();
        let parts: Vec<Part> = (document.sites.iter())
            .filter_map(|site| findings.take(self.part(path::parent(path), site)))
            .collect();
        findings.finish()?;
        let mut bundle = Bundle { path: path.to_owned(), document, parts, stacks: 0 };
        bundle.stacks = bundle.children().map(|(_, child)| child.stacks + 1).sum();
        if bundle.stacks > MAX_NESTED_STACKS {
            let name = quoted(path);
            let message = format!("{name} nests more stacks than the limit of {MAX_NESTED_STACKS}");
            return Err(at.error(message).into());
        }
        Ok(bundle)
    }

    fn document(&mut self, path: &str, file: &FileRef, at: &Location) -> Checked<Arc<Document>> {
        self.keep_document(path, file);
        if !jinja::applies_to(path) {
            return self.files.parsed(file, at, |bytes| Document::read(&file.path, bytes));
        }
        self.files.read(file, at)?;
        let mut included = Included::new();
        while included.len() <= MAX_INCLUDES {
            // The cache goes by path and content, so the path must tell the other inputs apart.
            let inputs = jinja::fingerprint(self.vars, &included);
            let variant = FileRef { path: format!("{}#{inputs}", file.path), ..file.clone() };
            let render = |bytes: &[u8]| jinja::render(path, bytes, self.vars, &included);
            match &*self.files.parsed(&variant, at, render)? {
                Rendering::Done(document) => return Ok(document.clone()),
                Rendering::Needs(name) => {
                    let found = self.jinja_include(path::parent(path), name, at)?;
                    included.insert(name.clone(), found);
                }
            }
        }
        let name = quoted(path);
        let message = format!("{name} includes more files than the limit of {MAX_INCLUDES}");
        Err(at.error(message).into())
    }

    /// A file that cannot be had is an error only if the template insists on it.
    fn jinja_include(&mut self, folder: &str, name: &str, at: &Location) -> Checked<Include> {
        let file = match self.files.file(folder, name, at) {
            Ok(file) => file,
            Err(problems) => return problems.into_iter().next().map(Err).ok_or_else(Vec::new),
        };
        self.keep_document(&path::join(folder, name).unwrap_or_default(), &file);
        let content = self.files.read(&file, at)?;
        Ok(Ok((file.file, content)))
    }

    fn part(&mut self, folder: &str, site: &Site) -> Checked<Part> {
        let Site { path: relative, at, kind, .. } = site;
        let path = path::join(folder, relative).unwrap_or_default();
        let found = match kind {
            Kind::Template => return self.bundle(folder, relative, at).map(Part::Nested),
            Kind::File | Kind::Snippet => Found::File(self.files.file(folder, relative, at)?),
            Kind::Code | Kind::Archive => {
                self.files.find(folder, relative, at).map_err(mention_builds)?
            }
        };
        let file = match found {
            Found::File(file) => file,
            Found::Folder(found) => {
                if let Some(known) = self.folders.get(&path) {
                    return known.clone();
                }
                let part = self.files.list(&found, at).map(|members| {
                    members
                        .iter()
                        .for_each(|(name, file)| self.keep(&path::child(&path, name), file));
                    Part::Zip { path: path.clone(), members: Arc::new(members) }
                });
                self.folders.insert(path, part.clone());
                return part;
            }
        };
        self.keep(&path, &file);
        if *kind == Kind::Code && !is_archive(&path) {
            let members = Arc::new([(path::file_name(&path).to_owned(), file)].into());
            return Ok(Part::Zip { path, members });
        }
        let mut imports = Arc::default();
        if *kind == Kind::Snippet {
            self.keep_document(&path, &file);
            imports = self.files.parsed(&file, at, |bytes| {
                let (root, _) = yaml::parse_tolerant(&file.path, bytes)?;
                Ok(imports_in(&canonical(&root), None))
            })?;
        }
        Ok(Part::File { path, file: file.file, imports })
    }

    fn keep(&mut self, asked: &str, found: &FileRef) {
        self.files.keep(&FileRef { path: asked.to_owned(), file: found.file.clone() });
    }

    fn keep_document(&mut self, asked: &str, found: &FileRef) {
        self.keep(asked, found);
        self.documents.insert(asked.to_owned());
    }
}

fn is_archive(path: &str) -> bool {
    let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
    ["zip", "jar", "war"].iter().any(|archive| ending.eq_ignore_ascii_case(archive))
}

/// Code that is absent is most often what a build would make.
fn mention_builds(mut problems: Vec<Problem>) -> Vec<Problem> {
    for problem in problems.iter_mut().filter(|p| p.message.ends_with("is not in the repository")) {
        let help = problem.help.get_or_insert_default();
        help.push_str(" If it needs a build first, commit the result or upload it from CI.");
    }
    problems
}
