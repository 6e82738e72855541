//! What a stack keeps of a deployment by the SAM CLI, so that adopting it changes nothing.
//!
//! That tool marks every resource, and uploads to a bucket of its own under each file's MD5.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use md5::{Digest as _, Md5};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stackhook_domain::tree::File;
use stackhook_domain::yaml::{self, Node};

use super::Content;
use super::sites::{Form, Site, Step};
use crate::model::template::canonical;

const MARK: &str = "SamResourceId";

/// What is kept. It is stored, so its layout is a promise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Inheritance {
    /// The resources that have their logical id in their `Metadata`.
    pub(super) marked: BTreeSet<String>,
    /// By the place in the template that points at them.
    pub(super) uploads: BTreeMap<String, Upload>,
}

/// An object that the other tool uploaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Upload {
    /// What stackhook calls the same content. Once that changes, the object is let go.
    pub(super) name: String,
    pub(super) bucket: String,
    pub(super) key: String,
}

/// A place in the root template that points at files of the repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Opening {
    pub(super) place: String,
    /// Where the other tool puts its pointer.
    way: Vec<Step>,
    form: Form,
    name: String,
    content: Arc<Content>,
}

/// An object of the live stack, which may have the content of an [`Opening`].
pub(crate) struct Claim<'a> {
    opening: &'a Opening,
    bucket: String,
    key: String,
}

impl Opening {
    pub(super) fn new(site: &Site, name: String, content: Arc<Content>) -> Self {
        let way = match (site.address.as_slice(), &site.owner) {
            // SAM copies a global path into each resource.
            ([Step::Key(first), .., last], Some(owner)) if &**first == "Globals" => {
                let resource =
                    ["Resources", &*owner.key, "Properties"].map(|key| Step::Key(key.into()));
                resource.into_iter().chain([last.clone()]).collect()
            }
            (address, _) => address.to_vec(),
        };
        let steps = site.address.iter().map(|step| match step {
            Step::Key(key) => key.to_string(),
            Step::Index(index) => index.to_string(),
        });
        Self { place: steps.collect::<Vec<_>>().join("."), way, form: site.form, name, content }
    }

    fn claim(&self, live: &Value) -> Option<Claim<'_>> {
        let pointer = self.way.iter().try_fold(live, |value, step| match step {
            Step::Key(key) => value.get(&**key),
            Step::Index(index) => value.get(*index),
        })?;
        let (bucket, key) = match self.form {
            Form::Uri => pointer.as_str()?.strip_prefix("s3://")?.split_once('/')?,
            Form::Fields(bucket, key) => {
                (pointer.get(bucket)?.as_str()?, pointer.get(key)?.as_str()?)
            }
            Form::Url => return None,
        };
        let claim = Claim { opening: self, bucket: bucket.to_owned(), key: key.to_owned() };
        let is_digest = claim.digest().len() == 32 && hex::decode(claim.digest()).is_ok();
        is_digest.then_some(claim)
    }
}

impl Claim<'_> {
    /// The files whose content [`Inheritance::examine`] needs.
    pub(crate) fn files(&self) -> Vec<(String, File)> {
        match &*self.opening.content {
            Content::File(file) => vec![(String::new(), file.clone())],
            Content::Zip(members) => members.clone(),
            Content::Text(_) => Vec::new(),
        }
    }

    fn digest(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }
}

impl Inheritance {
    /// The marks of the template `live`, and its objects that may stand for `openings`.
    pub(crate) fn of<'a>(live: &str, openings: &'a [Opening]) -> (Self, Vec<Claim<'a>>) {
        let Ok((root, _)) = yaml::parse_tolerant("the live template", live.as_bytes()) else {
            return Default::default();
        };
        let resources = root.get("Resources").and_then(Node::as_map).unwrap_or_default();
        let marked = resources.iter().filter(|pair| {
            pair.value.get("Metadata").and_then(|it| it.get(MARK)?.as_str()) == Some(&*pair.key)
        });
        let marked = marked.map(|pair| pair.key.to_string()).collect();
        let live = canonical(&root);
        let claims = openings.iter().filter_map(|opening| opening.claim(&live));
        (Self { marked, uploads: BTreeMap::new() }, claims.collect())
    }

    /// Keeps the object of `claim` if it is named after `contents`, which are those of its files.
    pub(crate) fn examine(&mut self, claim: Claim<'_>, contents: &[Arc<[u8]>]) {
        let md5 = |content: &Arc<[u8]>| hex::encode(Md5::digest(content));
        let digest = match (&*claim.opening.content, contents) {
            (Content::Zip(members), _) => {
                let each = members.iter().zip(contents);
                let whole = each.fold(Md5::new(), |whole, ((name, _), content)| {
                    whole.chain_update(name).chain_update(md5(content))
                });
                hex::encode(whole.finalize())
            }
            (_, [only]) => md5(only),
            _ => return,
        };
        if digest == claim.digest() {
            let Claim { opening, bucket, key } = claim;
            let upload = Upload { name: opening.name.clone(), bucket, key };
            self.uploads.insert(opening.place.clone(), upload);
        }
    }

    /// Whether nothing is kept.
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The resources of the template `root` that keep their mark, each with where that goes.
    pub(super) fn marks(&self, root: &Node) -> Vec<(String, Vec<Step>)> {
        let has_room = |name: &&String| {
            let resource = root.get("Resources").and_then(|resources| resources.get(name));
            resource.is_some_and(|resource| {
                let metadata = resource.get("Metadata");
                metadata.is_none_or(|it| {
                    it.tag.is_none() && it.pairs().is_ok() && it.get(MARK).is_none()
                })
            })
        };
        let address = |name: &String| {
            let way =
                ["Resources", name.as_str(), "Metadata", MARK].map(|key| Step::Key(key.into()));
            (name.clone(), way.to_vec())
        };
        self.marked.iter().filter(has_room).map(address).collect()
    }
}
