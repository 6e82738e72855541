//! The source digest.
//!
//! It is stored with every applied instance, so its recipe must not change between releases. It
//! is made from what the user wrote, never from what an engine makes of that.

use std::collections::{BTreeMap, BTreeSet};

use super::add_file;
use crate::config::fingerprint;
use crate::digest::{Digest, Hasher};
use crate::expr::{Expr, Part};
use crate::ids::{Identity, InstanceId};
use crate::reference::Reference;
use crate::tree::File;
use crate::yaml::Node;

/// What an instance is made from.
pub(super) struct Ingredients<'a> {
    pub(super) identity: &'a Identity,
    /// The engine's block, expanded.
    pub(super) block: &'a Node<Expr>,
    pub(super) files: &'a BTreeMap<String, File>,
    /// The values that references in those files looked up.
    pub(super) values: &'a BTreeMap<String, Node>,
    /// The instances whose outputs those files use.
    pub(super) upstreams: BTreeSet<InstanceId>,
}

/// A source digest that lacks only the identities of the upstreams, which stand in for their
/// names so that renaming a stack changes no digest.
pub(super) struct Unfinished {
    own: Digest,
    upstreams: Vec<InstanceId>,
}

impl Unfinished {
    pub(super) fn of(ingredients: Ingredients<'_>) -> Self {
        let Ingredients { identity, block, files, values, upstreams: in_files } = ingredients;
        let mut upstreams = Vec::new();
        let mut scalar = |hasher: Hasher, expr: &Expr| {
            let part = |hasher: Hasher, part: &Part| match part {
                Part::Text(text) => hasher.field("literal").field(text),
                Part::Reference(Reference::Output { instance, key }) => {
                    upstreams.push(instance.clone());
                    hasher.field("output").field(key)
                }
                Part::Reference(other) => hasher.field("reference").field(other.to_string()),
            };
            expr.parts().iter().fold(hasher, part).field("end")
        };
        let mut hasher = Hasher::new("own source 1").field(identity.as_str());
        // The identity already has the name, and writing out the default is how a stack is renamed.
        let repeats_name = block.get("name").and_then(Node::as_str) == Some(identity.name());
        hasher = fingerprint::add(hasher, block, repeats_name.then_some("name"), &mut scalar);
        for (path, file) in files {
            hasher = add_file(hasher.field("file").field(path), file);
        }
        for (reference, value) in values {
            hasher = hasher.field("value").field(reference).field(fingerprint::of(value));
        }
        upstreams.extend(in_files);
        Self { own: hasher.finish(), upstreams }
    }

    /// `None` if an upstream has no identity.
    pub(super) fn finish<'a>(
        &self,
        identity_of: impl Fn(&InstanceId) -> Option<&'a Identity>,
    ) -> Option<Digest> {
        let add = |hasher: Hasher, id| Some(hasher.field(identity_of(id)?.as_str()));
        self.upstreams
            .iter()
            .try_fold(Hasher::new("source 1").field(self.own), add)
            .map(Hasher::finish)
    }
}
