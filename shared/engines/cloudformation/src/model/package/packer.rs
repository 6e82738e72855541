//! Names what a template uploads, and points the template at it.

use std::collections::BTreeMap;
use std::sync::Arc;

use stackhook_domain::digest::{Digest, Hasher};
use stackhook_domain::problem::quoted;
use stackhook_domain::tree::Mode;
use stackhook_domain::yaml::Value;

use super::sites::{Form, Kind, Site};
use super::{Artifact, Content, Destination, Inheritance, Opening, Package, rewrite};
use crate::model::bundle::{Bundle, Part};
use crate::model::template::Template;
use crate::model::{MAX_INLINE_BYTES, MAX_TEMPLATE_BYTES};

pub(super) struct Packer<'a> {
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
    pub(super) fn pack(bundle: &Bundle, to: &'a Destination<'a>) -> Result<Package, String> {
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
