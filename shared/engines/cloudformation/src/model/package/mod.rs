//! Turns a template and its local files into what CloudFormation can read.

mod archive;
mod inheritance;
pub(super) mod rewrite;
pub(super) mod sites;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::model::{Cache, Files};
use stackhook_domain::problem::{Location, quoted};
use stackhook_domain::tree::{File, Mode, Tree, blob_hash};
use stackhook_domain::yaml::Value;

pub use self::archive::{check_file, zip};
pub use self::inheritance::{Claim, Inheritance, Opening};
use self::sites::{Form, Kind, Site};
use super::bundle::{Bundle, Gatherer, Part};
use super::checks::{self, Given, Stack};
use super::findings::{Findings, cause};
use super::template::{Template, partition};
use super::{MAX_INLINE_BYTES, MAX_TEMPLATE_BYTES, Spec, TemplateSource};

/// Where artifacts go.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    /// The bucket's name.
    pub bucket: &'a str,
    /// What every key starts with.
    pub prefix: &'a str,
    /// The bucket's region.
    pub region: &'a str,
    /// Keys that exist under another prefix. The same content is pointed at there, so that a plan
    /// does not show what is deployed as changed.
    pub reuse: &'a BTreeSet<String>,
    /// What stays as the tool before stackhook deployed it.
    pub inheritance: &'a Inheritance,
}

impl Destination<'_> {
    /// The `https://` address of the object at `key`.
    pub fn url(&self, key: &str) -> String {
        let (_, domain) = partition(self.region);
        format!("https://s3.{}.{domain}/{}/{key}", self.region, self.bucket)
    }
}

/// A template that is ready to send, once its artifacts are uploaded.
#[derive(Clone, Debug, PartialEq)]
pub struct Package {
    /// The author's own text, unless it had local paths or YAML aliases.
    pub body: String,
    /// What `body` declares.
    pub template: Template,
    /// The local nested templates by their logical ids, such as `Network/Subnets`.
    pub nested: BTreeMap<String, Template>,
    /// What to upload, in any order.
    pub artifacts: Vec<Artifact>,
    /// The address of `body`, which is then an artifact, if it is too large for a request.
    pub url: Option<String>,
    /// Whether there is Lambda code, whose bucket must be in the stack's region.
    pub has_code: bool,
    /// Where `body` points at files of the repository.
    pub openings: Vec<Opening>,
    /// The part of [`Destination::inheritance`] that still applies.
    pub inherited: Inheritance,
}

/// An object to upload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Artifact {
    /// Follows from the content, so an object that exists need not be made again.
    pub key: String,
    /// What it holds.
    pub content: Content,
}

/// What an artifact is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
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
pub fn package(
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
pub fn package_remote(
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

struct Packer<'a> {
    to: &'a Destination<'a>,
    /// The keys in [`Destination::reuse`], by their last part.
    existing: BTreeMap<&'a str, &'a String>,
    artifacts: BTreeMap<String, Content>,
    /// The text of each template, by its path.
    bodies: BTreeMap<String, String>,
    has_code: bool,
    /// The path of the outermost template. No other inherits anything.
    root: String,
    openings: Vec<Opening>,
    /// The content of each opening, by its name.
    shared: BTreeMap<String, Arc<Content>>,
    inherited: Inheritance,
}

impl<'a> Packer<'a> {
    fn pack(bundle: &Bundle, to: &'a Destination<'a>) -> Result<Package, String> {
        let named = to.reuse.iter().filter_map(|key| Some((key.rsplit('/').next()?, key)));
        let (artifacts, bodies, has_code, openings, shared, inherited) = Default::default();
        let (existing, root) = (named.collect(), bundle.path.clone());
        let mut packer =
            Self { to, existing, artifacts, bodies, has_code, root, openings, shared, inherited };
        let body = packer.body(bundle)?;
        let url = (body.len() > MAX_INLINE_BYTES).then(|| to.url(&packer.store_text(&body)));
        let mut nested = BTreeMap::new();
        packer.read_nested(bundle, "", &mut nested)?;
        let artifacts = packer.artifacts.into_iter();
        Ok(Package {
            template: Template::read(&bundle.path, body.as_bytes())?,
            artifacts: artifacts.map(|(key, content)| Artifact { key, content }).collect(),
            has_code: packer.has_code,
            openings: packer.openings,
            inherited: packer.inherited,
            body,
            nested,
            url,
        })
    }

    fn body(&mut self, bundle: &Bundle) -> Result<String, String> {
        if let Some(body) = self.bodies.get(&bundle.path) {
            return Ok(body.clone());
        }
        let mut replacements = Vec::new();
        let is_root = bundle.path == self.root;
        for (site, part) in bundle.parts() {
            let (name, content) = self.artifact(part)?;
            // CloudFormation reads a snippet or a template with the caller's rights.
            let can_inherit = is_root && !matches!(site.kind, Kind::Snippet | Kind::Template);
            let inherited = can_inherit.then(|| self.inherit(site, &name, &content)).flatten();
            let pointer = inherited.unwrap_or_else(|| {
                self.has_code |= site.kind == Kind::Code;
                let key = self.store(name, content);
                self.pointer(site, self.to.bucket, &key)
            });
            replacements.push((site.address.as_slice(), pointer));
        }
        let marks = if is_root { self.to.inheritance.marks(&bundle.document.root) } else { vec![] };
        for (name, address) in &marks {
            self.inherited.marked.insert(name.clone());
            replacements.push((address.as_slice(), rewrite::text(name)));
        }
        let body = if replacements.is_empty() && !bundle.document.has_aliases {
            bundle.document.text.clone()
        } else {
            rewrite::rewrite(&bundle.document, replacements)
        };
        if body.len() > MAX_TEMPLATE_BYTES {
            return Err(format!(
                "{} has {} bytes once it is packaged, over the limit of 1 MB. Split the stack.",
                quoted(&bundle.path),
                body.len()
            ));
        }
        self.bodies.insert(bundle.path.clone(), body.clone());
        Ok(body)
    }

    fn read_nested(
        &mut self,
        bundle: &Bundle,
        prefix: &str,
        nested: &mut BTreeMap<String, Template>,
    ) -> Result<(), String> {
        for (owner, child) in bundle.children() {
            let id = format!("{prefix}{}", owner.key);
            self.read_nested(child, &format!("{id}/"), nested)?;
            nested.insert(id, Template::read(&child.path, self.body(child)?.as_bytes())?);
        }
        Ok(())
    }

    /// What `part` is uploaded as, and the name that follows from that.
    fn artifact(&mut self, part: &Part) -> Result<(String, Content), String> {
        Ok(match part {
            Part::Nested(child) => text_artifact(self.body(child)?),
            Part::File { path, file, .. } => {
                let digest = Hasher::new("file artifact 1").field(file.hash.as_str()).finish();
                (format!("{digest}{}", extension(path)), Content::File(file.clone()))
            }
            Part::Zip { members, .. } => {
                let hasher = members.iter().fold(Hasher::new("zip 1"), |hasher, (name, member)| {
                    let runs = u8::from(member.file.mode == Mode::Executable);
                    hasher.field(name).field([runs]).field(member.file.hash.as_str())
                });
                let listed = members.iter().map(|(name, found)| (name.clone(), found.file.clone()));
                (format!("{}.zip", hasher.finish()), Content::Zip(listed.collect()))
            }
        })
    }

    /// The pointer to another tool's upload of the content called `name`, if `site` has one.
    fn inherit(&mut self, site: &Site, name: &str, content: &Content) -> Option<Value> {
        // Functions often share a large folder, which is listed once.
        let content = self.shared.entry(name.to_owned()).or_insert_with(|| content.clone().into());
        let opening = Opening::new(site, name.to_owned(), content.clone());
        let place = opening.place.clone();
        self.openings.push(opening);
        let upload = self.to.inheritance.uploads.get(&place).filter(|it| it.name == name)?;
        self.inherited.uploads.insert(place, upload.clone());
        Some(self.pointer(site, &upload.bucket, &upload.key))
    }

    fn store_text(&mut self, body: &str) -> String {
        let (name, content) = text_artifact(body.to_owned());
        self.store(name, content)
    }

    /// The key of the content called `name`.
    fn store(&mut self, name: String, content: Content) -> String {
        if let Some(key) = self.existing.get(name.as_str()) {
            return (*key).clone();
        }
        let key = format!("{}{name}", self.to.prefix);
        self.artifacts.entry(key.clone()).or_insert(content);
        key
    }

    fn pointer(&self, site: &Site, bucket: &str, key: &str) -> Value {
        match site.form {
            Form::Uri => rewrite::text(&format!("s3://{bucket}/{key}")),
            Form::Url => rewrite::text(&self.to.url(key)),
            Form::Fields(bucket_field, key_field) => Value::Map(
                [(bucket_field, bucket), (key_field, key)]
                    .map(|(name, text)| rewrite::pair(name.into(), rewrite::text(text), &site.at))
                    .into(),
            ),
        }
    }
}

fn text_artifact(body: String) -> (String, Content) {
    (format!("{}.template", Digest::of(&body)), Content::Text(body))
}

/// The ending of `path` with its dot, where that is safe in an address. Some services go by it.
fn extension(path: &str) -> String {
    let is_plain = |ending: &&str| {
        (1..=10).contains(&ending.len()) && ending.chars().all(|c| c.is_ascii_alphanumeric())
    };
    let ending = path.rsplit_once('.').map(|(_, ending)| ending).filter(is_plain);
    ending.map(|ending| format!(".{ending}")).unwrap_or_default()
}
