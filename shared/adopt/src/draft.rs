//! The stacks that were found, before they are text.

use std::collections::{BTreeMap, BTreeSet};

use stackhook_domain::problem::{Location, Problem, Severity, quoted};
use stackhook_domain::yaml::Node;

use crate::datum::{Datum, Members, Piece};

/// Leaves room for a number within every engine's limit on names.
const LONGEST_NAME: usize = 80;

/// How far a stack can be trusted to be the one that is deployed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// All that decides what it deploys, and where, was carried over.
    Ready,
    /// A person has to complete or confirm something, so a merge alone does not apply it.
    Manual,
    /// It cannot work as it is, and is written as a comment.
    SetAside,
}

/// Where a stack goes. Each distinct place becomes a target.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) account: Option<String>,
    /// Stands for an account that the repository does not name.
    pub(crate) profile: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) branch: Option<String>,
    /// Stands for a Kubernetes cluster, which no repository names.
    pub(crate) cluster: Option<String>,
}

pub(crate) struct Stack {
    pub(crate) name: String,
    /// What it was made from.
    pub(crate) origin: Location,
    pub(crate) engine: &'static str,
    pub(crate) block: Members,
    pub(crate) place: Place,
    pub(crate) depends_on: BTreeSet<String>,
    pub(crate) watch: Vec<String>,
    pub(crate) needs_approval: bool,
    pub(crate) standing: Standing,
    pub(crate) notes: Vec<Problem>,
}

#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) stacks: Vec<Stack>,
    /// What concerns no single stack.
    pub(crate) notes: Vec<Problem>,
    /// New files, by path.
    pub(crate) files: BTreeMap<String, String>,
    /// The files and folders that a source has dealt with, so that later ones pass them over.
    pub(crate) claimed: BTreeSet<String>,
    pub(crate) atlantis_comments: bool,
    pub(crate) automerge: bool,
    /// The names that are taken, as engines would spell them.
    names: BTreeSet<String>,
}

/// Something at `at` that was not carried over, and what to do about it.
pub(crate) fn gap(at: &Location, message: impl Into<String>, help: impl Into<String>) -> Problem {
    at.warning(message).with_help(help)
}

/// A gap for each key of `node` that is not `known`. `tool` is whose setting it is.
pub(crate) fn unread(node: &Node, tool: &str, known: &[&str]) -> Vec<Problem> {
    let pairs = node.as_map().unwrap_or_default().iter();
    pairs
        .filter(|pair| !known.contains(&&*pair.key))
        .map(|pair| {
            let message = format!("{tool}'s {} has no counterpart", quoted(&pair.key));
            gap(&pair.location, message, "Check that you can do without it.")
        })
        .collect()
}

fn as_note(problem: Problem) -> Problem {
    Problem { severity: Severity::Warning, ..problem }
}

impl Draft {
    /// A stack with no keys yet, named as much like `wanted` as is allowed and free.
    pub(crate) fn begin(&mut self, wanted: &str, engine: &'static str, origin: &Location) -> Stack {
        let is_allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let parts = wanted.split('/').filter(|part| !matches!(*part, "" | "."));
        let parts: Vec<_> = parts.map(|part| part.replace(|c| !is_allowed(c), "-")).collect();
        let mut base = if parts.is_empty() { "stack".to_owned() } else { parts.join("/") };
        base.truncate(base.floor_char_boundary(LONGEST_NAME));
        let base = base.trim_end_matches('/');
        let numbered = (2..).map(|number: usize| format!("{base}-{number}"));
        let spelled = |name: &String| name.to_lowercase().replace(['/', '_', '.'], "-");
        let mut names = std::iter::once(base.to_owned()).chain(numbered);
        Stack {
            name: names.find(|name| self.names.insert(spelled(name))).unwrap_or_default(),
            origin: origin.clone(),
            engine,
            block: Members::new(),
            place: Place::default(),
            depends_on: BTreeSet::new(),
            watch: Vec::new(),
            needs_approval: false,
            standing: Standing::Ready,
            notes: Vec::new(),
        }
    }

    pub(crate) fn note(&mut self, problem: Problem) {
        self.notes.push(as_note(problem));
    }

    /// The value of `result`, or `None` with its problem noted.
    pub(crate) fn take<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.note(problem)).ok()
    }
}

impl Stack {
    /// Sets a key of the engine's block, unless `value` is empty.
    pub(crate) fn set(&mut self, key: &str, value: impl Into<Datum>) {
        let value = value.into();
        self.block.retain(|(earlier, _)| earlier != key);
        if !value.is_empty() {
            self.block.push((key.to_owned(), value));
        }
    }

    /// Tells of something that does not change what is deployed.
    pub(crate) fn note(&mut self, problem: Problem) {
        self.notes.push(as_note(problem));
    }

    /// Tells of something that a person must look at before an apply.
    pub(crate) fn doubt(&mut self, problem: Problem) {
        self.standing = self.standing.max(Standing::Manual);
        self.note(problem);
    }

    /// Tells why it cannot work.
    pub(crate) fn set_aside(&mut self, problem: Problem) {
        self.standing = Standing::SetAside;
        self.note(problem);
    }

    /// The value of `result`, without which it cannot work.
    pub(crate) fn need<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.set_aside(problem)).ok()
    }

    pub(crate) fn is_active(&self) -> bool {
        self.standing != Standing::SetAside
    }

    /// The stacks that it names.
    pub(crate) fn upstreams(&self) -> BTreeSet<&str> {
        let pieces = self.block.iter().flat_map(|(_, value)| value.late_pieces());
        let used = pieces.filter_map(|piece| match piece {
            Piece::Output { stack, .. } => Some(stack),
            _ => None,
        });
        used.chain(&self.depends_on).map(String::as_str).collect()
    }

    /// A fault in a target would stop every stack, so it stays with this one.
    pub(crate) fn set_region(&mut self, region: &str, at: &Location) {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase());
        match region.split('-').collect::<Vec<_>>().as_slice() {
            [words @ .., number]
                if words.len() > 1
                    && words.iter().all(|word| is_word(word))
                    && !number.is_empty()
                    && number.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                self.place.region = Some(region.to_owned());
            }
            _ => {
                let message = format!("{} is not an AWS region", quoted(region));
                self.set_aside(gap(at, message, "Give the stack's target its `region`."));
            }
        }
    }

    /// Takes the account from the ARN of a role that deploys the stack.
    pub(crate) fn set_account_of(&mut self, arn: &str) {
        let is_account = |id: &&str| id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_digit());
        if let Some(account) = arn.split(':').nth(4).filter(is_account) {
            self.place.account = Some(account.to_owned());
        }
    }

    /// Call it last: a profile matters only if no role has told the account.
    pub(crate) fn set_profile(&mut self, profile: &str, at: &Location) {
        if self.place.account.is_some() || profile == "default" {
            return;
        }
        self.place.profile = Some(profile.to_owned());
        let message =
            format!("the repository does not say which account the profile {} is", quoted(profile));
        self.doubt(gap(at, message, "Set the target's `account`, unless stackhook runs there."));
    }
}
