//! Turns a template and its local files into what CloudFormation can read.

mod archive;
mod inheritance;
mod packer;
pub(super) mod rewrite;
pub(super) mod sites;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use stackhook_domain::model::{Cache, Files};
use stackhook_domain::problem::{Location, quoted};
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};

pub(crate) use self::archive::{check_file, zip};
pub(crate) use self::inheritance::{Inheritance, Opening};
use self::packer::Packer;
use super::bundle::Gatherer;
use super::checks::{self, Given, Stack};
use super::findings::{Findings, cause};
use super::template::{Template, partition};
use super::{Spec, TemplateSource};

/// Where artifacts go.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination<'a> {
    /// The bucket's name.
    pub(crate) bucket: &'a str,
    /// What every key starts with.
    pub(crate) prefix: &'a str,
    /// The bucket's region.
    pub(crate) region: &'a str,
    /// Keys that exist under another prefix. The same content is pointed at there, so that a plan
    /// does not show what is deployed as changed.
    pub(crate) reuse: &'a BTreeSet<String>,
    /// What stays as the tool before stackhook deployed it.
    pub(crate) inheritance: &'a Inheritance,
}

impl Destination<'_> {
    /// The `https://` address of the object at `key`.
    pub(crate) fn url(&self, key: &str) -> String {
        let (_, domain) = partition(self.region);
        format!("https://s3.{}.{domain}/{}/{key}", self.region, self.bucket)
    }
}

/// A template that is ready to send, once its artifacts are uploaded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Package {
    /// The author's own text, unless it had local paths or YAML aliases.
    pub(crate) body: String,
    /// What `body` declares.
    pub(crate) template: Template,
    /// The local nested templates by their logical ids, such as `Network/Subnets`.
    pub(crate) nested: BTreeMap<String, Template>,
    /// What to upload, in any order.
    pub(crate) artifacts: Vec<Artifact>,
    /// The address of `body`, which is then an artifact, if it is too large for a request.
    pub(crate) url: Option<String>,
    /// Whether there is Lambda code, whose bucket must be in the stack's region.
    pub(crate) has_code: bool,
    /// Where `body` points at files of the repository.
    pub(crate) openings: Vec<Opening>,
    /// The part of [`Destination::inheritance`] that still applies.
    pub(crate) inherited: Inheritance,
}

/// An object to upload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Artifact {
    /// Follows from the content, so an object that exists need not be made again.
    pub(crate) key: String,
    /// What it holds.
    pub(crate) content: Content,
}

/// What an artifact is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// A template.
    Text(String),
    /// A file of the repository, which must pass [`check_file`].
    File(File),
    /// The members to [`zip`].
    Zip(Vec<(String, File)>),
}

/// Packages a template of the repository.
///
/// `files` are those that were kept for the instance. `documents` has the content of those in
/// [`Spec::documents`].
pub(crate) fn package(
    spec: &Spec,
    files: &BTreeMap<String, File>,
    documents: &BTreeMap<String, Arc<[u8]>>,
    to: &Destination<'_>,
) -> Result<Package, String> {
    let TemplateSource::File { path } = &spec.template else {
        return Err("the template is not in the repository".to_owned());
    };
    let tree = Tree::from_files(files.iter().map(|(path, file)| (path, file.clone())));
    let cache = Cache::default();
    for (path, content) in documents {
        if let Some(file) = files.get(path) {
            cache.insert(file.hash.clone(), content.clone());
        }
    }
    let mut files = Files::new(&tree, &cache);
    let mut gatherer = Gatherer::new(&mut files, &spec.template_vars);
    let bundle = gatherer.bundle("", path, &Location::start_of(path, "")).map_err(cause)?;
    Packer::pack(&bundle, to)
}

/// Packages a template that was `fetched`, after the checks that could not be made offline.
pub(crate) fn package_remote(
    spec: &Spec,
    fetched: &[u8],
    to: &Destination<'_>,
) -> Result<Package, String> {
    let TemplateSource::Remote { url, sha256 } = &spec.template else {
        return Err("the template is not a remote one".to_owned());
    };
    // A query can hold a signature, and is no part of the name.
    let address = url.split(['?', '#']).next().unwrap_or(url);
    let actual = hex::encode(Sha256::digest(fetched));
    if let Some(wanted) = sha256.as_ref().filter(|wanted| **wanted != actual) {
        return Err(format!(
            "the template at {} has the SHA-256 {actual}, but `template_sha256` is {wanted}. \
             If it was meant to change, review it and update `template_sha256`.",
            quoted(address)
        ));
    }

    let name = address.rsplit('/').find(|part| !part.trim_matches('.').is_empty()).unwrap_or(url);
    let file = File { mode: Mode::Plain, hash: blob_hash(fetched) };
    let cache = Cache::default();
    cache.insert(file.hash.clone(), fetched.into());
    let tree = Tree::from_files([(name, file)]);
    let mut files = Files::new(&tree, &cache);
    let at = Location::start_of(name, "");
    let bundle = Gatherer::new(&mut files, &spec.template_vars).alone(name, &at).map_err(cause)?;

    let declared = |name: &String| bundle.document.place_of("Parameters", name).clone();
    let given = |(name, value): (&String, &_)| {
        (name.clone(), Given { value: Clone::clone(value), at: declared(name) })
    };
    let stack = Stack {
        name: None,
        account: None,
        region: "",
        at: &at,
        parameters: &spec.parameters.iter().map(given).collect(),
        kept: &spec.keep_parameters.iter().map(|name| (name.clone(), declared(name))).collect(),
        capabilities: &spec.capabilities,
    };
    let mut findings = Findings::default();
    checks::check(&bundle, &stack, &mut findings);
    findings.finish().map_err(cause)?;
    Packer::pack(&bundle, to)
}
