//! What one apply leaves for later operations to know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stackhook_aws::Versions;
use stackhook_domain::digest::Digest;
use stackhook_driver::ports::engine::Opaque;

use crate::model::Inheritance;

const VERSION: u32 = 1;

/// What CloudFormation cannot tell about the last successful apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memo {
    version: u32,
    /// The outside values and secrets that it used.
    pub(crate) outside: Versions,
    /// The stamp of each `NoEcho` parameter that it set.
    pub(crate) no_echo: BTreeMap<String, Digest>,
    /// The stack policy that it set.
    pub(crate) policy: Option<Digest>,
    /// The stack's time of update afterwards.
    pub(crate) updated: Option<i64>,
    /// The stack's service role afterwards: empty for none, and `None` if it was not noted.
    #[serde(default)]
    pub(crate) role: Option<String>,
    /// What the stack still has from the tool that deployed it before.
    #[serde(default, skip_serializing_if = "Inheritance::is_empty")]
    pub(crate) inherited: Inheritance,
}

impl Memo {
    pub(crate) fn new(
        outside: Versions,
        no_echo: BTreeMap<String, Digest>,
        policy: Option<&str>,
    ) -> Self {
        let policy = policy.map(Digest::of);
        let inherited = Inheritance::default();
        Self { version: VERSION, outside, no_echo, policy, updated: None, role: None, inherited }
    }

    /// One that cannot be read counts as none, which only makes plans more cautious.
    pub(crate) fn read(stored: &Opaque) -> Option<Self> {
        Self::deserialize(stored).ok().filter(|memo| memo.version == VERSION)
    }
}
