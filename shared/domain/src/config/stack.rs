//! One entry under `stacks`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::duration::duration;
use super::rollout::{self, WrittenWave};
use super::{fingerprint, placement, review, selector, targets, verify};
use crate::digest::{Digest, Hasher};
use crate::expr::Expr;
use crate::fleet::Terms;
use crate::model::{Checked, path};
use crate::problem::{Location, Problem, Problems, is_invisible, listed, quoted};
use crate::shape::{Kind, Shape, key};
use crate::workspace::build::BUILD;
use crate::yaml::{Node, Pair};

pub(super) const STACK: Shape = Shape::new(
    "a stack",
    &[
        key(
            "targets",
            selector::KIND,
            "Where it goes: `all`, names, or a label selector. Required with several targets.",
        ),
        key("for_each", Kind::TEXTS, "Globs. Each file or folder that matches gives a stack."),
        key("region", targets::REGION, "Overrides the target's region.").expanded(),
        key("depends_on", Kind::TEXTS, "The stacks to apply first: names or globs.").expanded(),
        key("watch", Kind::TEXTS, "More files, folders or globs whose change makes it due.")
            .expanded(),
        key("build", Kind::Shape(&BUILD), "Commands that make files before the engine reads them.")
            .expanded(),
        key(
            "wait_for",
            Kind::Shape(&WAIT_FOR),
            "Commit statuses that must be green before an apply.",
        )
        .expanded(),
        key("verify", Kind::Shape(&verify::VERIFY), "What must stay healthy after an apply.")
            .expanded(),
        key("review_env", Kind::Shape(&review::REVIEW_ENV), "A copy of it for each request."),
        key(
            "rollout",
            Kind::List(&Kind::Shape(&rollout::WAVE)),
            "The waves in which its instances take a change.",
        ),
        key(
            "placement",
            Kind::Shape(&placement::PLACEMENT),
            "Sends it to only some of its targets, by their free capacity.",
        ),
    ],
);

const WAIT_FOR: Shape = Shape::new(
    "`wait_for`",
    &[
        key("checks", Kind::TEXTS, "The names of the statuses.").required(),
        key("timeout", Kind::DURATION, "How long to wait for them. Default: `30m`."),
    ],
);

const LONGEST_NAME: usize = 200;
const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 60);

/// An entry as written. Its values are read once per instance, after expansion.
pub(crate) struct Stack {
    pub(crate) name: String,
    pub(crate) location: Location,
    pub(crate) node: Node,
    /// `None` if it does not have exactly one, which has been reported.
    pub(crate) engine: Option<&'static str>,
    /// Empty if it has no `rollout`.
    pub(crate) rollout: Vec<WrittenWave>,
    pub(crate) placement: Option<Terms>,
    /// Stands for the exact text of its file, and so for its locations too.
    pub(crate) origin: Digest,
    /// Stands for its meaning.
    pub(crate) fingerprint: Digest,
}

impl Stack {
    pub(super) fn read(
        pair: &Pair,
        origin: Digest,
        engines: &[&'static str],
        problems: &mut Problems,
    ) -> Self {
        let (name, node): (String, _) = (pair.key.nfc().collect(), &pair.value);
        if let Some(fault) = name_fault(&name) {
            problems
                .add(pair.location.error(format!("the stack's name {} {fault}", quoted(&name))));
        }
        let unknown = node.unknown_keys(STACK.place, &[engines, &STACK.names()].concat());
        let present: Vec<_> =
            engines.iter().copied().filter(|key| node.get(key).is_some()).collect();
        let engine = if let [engine] = present[..] { Some(engine) } else { None };
        if problems.take(node.pairs()).is_some() && engine.is_none() && unknown.is_empty() {
            let message = format!("the stack {} needs exactly one engine", quoted(&name));
            let help = format!("Give it one of the keys {}.", listed(engines.iter().copied()));
            problems.add(pair.location.error(message).with_help(help));
        }
        problems.add(unknown);
        let rollout = node.get("rollout").and_then(|node| problems.take(rollout::read(node)));

        let meaning = Hasher::new("entry 1").field(path::parent(pair.location.file()));
        let fingerprint = meaning.field(fingerprint::of(node)).finish();
        Self {
            name,
            location: pair.location.clone(),
            node: node.clone(),
            engine,
            rollout: rollout.unwrap_or_default(),
            placement: node.get("placement").and_then(|node| problems.take(placement::read(node))),
            origin,
            fingerprint,
        }
    }

    /// The folder that its paths are relative to.
    pub(crate) fn folder(&self) -> &str {
        path::parent(self.location.file())
    }
}

/// Why `name` could not be told apart in references, globs and commands.
fn name_fault(name: &str) -> Option<&'static str> {
    if name.split('/').any(|part| part.is_empty() || part.trim() != part) {
        Some("has an empty part, or a space at the end of one")
    } else if name.contains(['@', '*', '?', '[', ']', '{', '}']) {
        Some("has one of `@*?[]{}`, which choose targets and stacks")
    } else if name.contains(is_invisible) {
        Some("has an invisible character")
    } else if name.len() > LONGEST_NAME {
        Some("is longer than 200 bytes")
    } else {
        None
    }
}

/// The commit statuses that must be green before an instance is applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitFor {
    /// Their names.
    pub checks: Vec<String>,
    /// How long to wait for them before failing.
    pub timeout: Duration,
}

impl WaitFor {
    pub(crate) fn read(node: &Node<Expr>) -> Checked<Self> {
        node.pairs()?;
        let mut problems = Problems::default();
        problems.add(WAIT_FOR.unknown_keys(node));
        let items = node.get("checks").map_or(Ok(&[][..]), Node::items)?;
        if items.is_empty() && !problems.failed {
            let problem = node.error("`wait_for` names no check");
            problems.add(problem.with_help("Write `wait_for: { checks: [NAME] }`."));
        }
        let checks = items.iter().filter_map(|item| problems.take(check_name(item))).collect();
        let timeout = node.get("timeout").and_then(|timeout| problems.take(duration(timeout, 1)));
        problems.or(Self { checks, timeout: timeout.unwrap_or(DEFAULT_WAIT) })
    }
}

fn check_name(node: &Node<Expr>) -> Result<String, Problem> {
    match node.text()?.trim() {
        "" => Err(node.error("a check's name is empty")),
        own if own.starts_with("stackhook/") => Err(node.error(format!(
            "{} is stackhook's own status, so the wait would never end",
            quoted(own)
        ))),
        name => Ok(name.to_owned()),
    }
}
