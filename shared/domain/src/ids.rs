//! Names of the things that stackhook talks about.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// Wraps the text as it is.
            pub fn new(text: impl Into<Arc<str>>) -> Self {
                Self(text.into())
            }

            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// The name of a Git object (commit, tree or blob), in hexadecimal.
    Sha
}

impl Sha {
    /// The first seven digits, as people write it.
    pub fn short(&self) -> &str {
        self.0.get(..7).unwrap_or(&self.0)
    }
}

text_id! {
    /// A repository's path on its forge, such as `platform/infra`.
    Repo
}

impl Repo {
    /// The repository at `path`. Forges ignore letter case, so this does too.
    pub fn at(path: &str) -> Self {
        Self::new(path.trim_matches('/').to_lowercase())
    }
}

text_id! {
    /// Where an instance physically lives: `account/region/engine/name`.
    ///
    /// Locks and ownership are keyed on it, so two spellings of one stack cannot collide.
    Identity
}

impl Identity {
    /// Joins the parts. Only `name` may contain a slash.
    pub fn of(account: &str, region: &str, engine: &str, name: &str) -> Self {
        Self::new(format!("{account}/{region}/{engine}/{name}"))
    }

    /// The AWS account.
    pub fn account(&self) -> &str {
        self.part(0)
    }

    /// The AWS region.
    pub fn region(&self) -> &str {
        self.part(1)
    }

    /// The engine's key in the config, such as `cloudformation`.
    pub fn engine(&self) -> &str {
        self.part(2)
    }

    /// The name that the engine knows it by.
    pub fn name(&self) -> &str {
        self.part(3)
    }

    fn part(&self, index: usize) -> &str {
        self.0.splitn(4, '/').nth(index).unwrap_or_default()
    }
}

text_id! {
    /// One stack on one target: `network@prod`.
    InstanceId
}

impl InstanceId {
    /// The target that exists when the config names none.
    pub const DEFAULT_TARGET: &str = "default";

    /// Joins the parts. A target's name never contains `@`.
    pub fn of(stack: &str, target: &str) -> Self {
        Self::new(format!("{stack}@{target}"))
    }

    /// The stack's name, such as `tenant/acme`.
    pub fn stack(&self) -> &str {
        self.0.rsplit_once('@').map_or(&self.0, |(stack, _)| stack)
    }

    /// The target's name.
    pub fn target(&self) -> &str {
        self.0.rsplit_once('@').map_or(Self::DEFAULT_TARGET, |(_, target)| target)
    }

    /// The name for people: the default target goes without saying.
    pub fn label(&self) -> &str {
        if self.target() == Self::DEFAULT_TARGET { self.stack() } else { &self.0 }
    }
}

/// Where people comment: a merge request, or an issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thread {
    /// A merge or pull request, by the number that people see.
    Request(u64),
    /// An issue, by the number that people see.
    Issue(u64),
}
