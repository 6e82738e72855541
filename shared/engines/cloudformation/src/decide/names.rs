//! The names and tokens of an operation. All derive from its token, so a repeated step finds
//! what an earlier attempt made.

use serde::{Deserialize, Serialize};
use stackhook_domain::digest::{Digest, Hasher};

/// What the stacks start with that exist only to be planned. The plan role may delete no others.
pub(crate) const SCRATCH_PREFIX: &str = "stackhook-scratch-";

/// The stack on which a change set is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Place {
    #[default]
    Real,
    Scratch,
}

pub(crate) struct ChangeSetName {
    pub(crate) stack: String,
    pub(crate) name: String,
}

/// The names of one round. An operation starts a new round whenever its change set is void.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub(crate) token: &'a str,
    pub(crate) stack: &'a str,
    pub(crate) round: u32,
}

impl Names<'_> {
    pub(crate) fn change_set(self, place: Place) -> ChangeSetName {
        let name = format!("stackhook-{}-{}", self.token, self.round);
        let stack = match place {
            Place::Real => self.stack.to_owned(),
            // Short, since templates build names of limited length from the stack's.
            Place::Scratch => format!("{SCRATCH_PREFIX}{}", short(Digest::of(&name))),
        };
        ChangeSetName { stack, name }
    }

    /// The token for doing `what` to the stack `id`. A stack made again gets a new one.
    pub(crate) fn request(self, what: &str, id: &str) -> String {
        let stack = short(Hasher::new("stack id").field(id).finish());
        format!("stackhook-{}-{}-{what}-{stack}", self.token, self.round)
    }
}

fn short(digest: Digest) -> String {
    digest.to_string().chars().take(12).collect()
}
