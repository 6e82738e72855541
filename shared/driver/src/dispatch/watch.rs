//! Which open requests care about a change to their base branch.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::Digest;
use stackhook_domain::ids::Identity;
use stackhook_domain::message::Message;
use stackhook_domain::workspace::Input;

use super::context::Context;
use crate::error::Result;
use crate::names;
use crate::record::Snapshot;

/// A request that touches more than this cares about every change.
const MAX_TOPICS: usize = 200;

/// Instances and inputs, by digest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Topics {
    all: bool,
    some: BTreeSet<Digest>,
}

/// An open request's interest in its base branch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Watch {
    pub branch: String,
    pub topics: Topics,
}

impl Topics {
    pub(super) fn everything() -> Self {
        Self { all: true, some: BTreeSet::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.all && self.some.is_empty()
    }

    pub(super) fn add_instance(&mut self, identity: &Identity) {
        self.add(identity.as_str());
    }

    pub(super) fn add_outputs_of(&mut self, identity: &Identity) {
        self.add(&format!("outputs of {identity}"));
    }

    pub(super) fn add_input(&mut self, input: &Input) {
        self.add(&input.to_string());
    }

    fn add(&mut self, topic: &str) {
        if !self.all {
            self.some.insert(Digest::of(topic));
        }
        if self.some.len() > MAX_TOPICS {
            *self = Self::everything();
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.all |= other.all;
        self.some.extend(other.some);
    }

    fn meets(&self, other: &Self) -> bool {
        !self.is_empty()
            && !other.is_empty()
            && (self.all || other.all || !self.some.is_disjoint(&other.some))
    }
}

/// Has the requests that care about `changed` on `branch` look again.
pub(super) async fn refresh(cx: &Context<'_>, branch: &str, changed: &Topics) -> Result<()> {
    let mut hints = Vec::new();
    for (key, item) in cx.platform.table.list(&names::watches(cx.repo())).await? {
        let number = key.name.parse().ok();
        let watch = Snapshot::<Watch>::of(key, Some(item))?.value;
        if let Some(number) =
            number.filter(|_| watch.branch == branch && watch.topics.meets(changed))
        {
            hints.push(Message::Request { repo: cx.repo().clone(), number, head: None });
        }
    }
    cx.platform.hint(hints).await
}
