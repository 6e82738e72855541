//! A stack's `review_env`, and the targets that take such copies.

use std::time::Duration;

use super::duration::duration;
use super::targets::Targets;
use super::verify::url;
use crate::expr::Expr;
use crate::model::Checked;
use crate::problem::{Problem, Problems, quoted};
use crate::shape::{Kind, Shape, key};
use crate::yaml::Node;

pub(super) const REVIEW_ENV: Shape = Shape::new(
    "`review_env`",
    &[
        key("target", Kind::Text, "Where copies go. It needs `review_envs: true`.").required(),
        key("url", Kind::Text, "Shown once a copy is live.").expanded(),
        key("ttl", Kind::DURATION, "How long a copy lives after the last push. Default: `7d`.")
            .expanded(),
    ],
);

const DEFAULT_TTL: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const LONGEST_TTL_DAYS: u64 = 90;
const DEFAULT_LIMIT: u32 = 20;

/// What makes an instance a request's own copy of its stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReviewEnv {
    /// Where people find it. Its references are the driver's, and may name its own outputs.
    pub url: Option<Expr>,
    /// How long it lives after the request's last push.
    pub ttl: Duration,
}

impl ReviewEnv {
    pub(crate) fn read(node: &Node<Expr>) -> Checked<Self> {
        let mut problems = Problems::default();
        let url = node.get("url").and_then(|node| problems.take(url(node)));
        let ttl = node.get("ttl").and_then(|ttl| problems.take(duration(ttl, LONGEST_TTL_DAYS)));
        problems.or(Self { url, ttl: ttl.unwrap_or(DEFAULT_TTL) })
    }
}

/// The target that the `review_env` at `node` names.
pub(crate) fn target<'n>(node: &'n Node, targets: &Targets) -> Checked<&'n str> {
    node.pairs()?;
    let unknown = REVIEW_ENV.unknown_keys(node);
    if !unknown.is_empty() {
        return Err(unknown);
    }
    let named = node.get("target").ok_or_else(|| {
        node.error("`review_env` names no target")
            .with_help("Write `review_env: { target: NAME }`.")
    })?;
    let name = named.text()?;
    match targets.declared.get(name) {
        None => Err(targets.unknown(name, named).into()),
        Some(target) if target.review_envs.is_none() => Err(named
            .error(format!("the target {} takes no review environments", quoted(name)))
            .with_help("Give it `review_envs: true`. Unreviewed code is then deployed to it.")
            .into()),
        Some(_) => Ok(name),
    }
}

/// How many requests may have copies on the target at `node`; `None` if it takes none.
pub(super) fn limit(node: &Node) -> Result<Option<u32>, Problem> {
    let takes = node.get("review_envs").map_or(Ok(false), Node::boolean)?;
    match node.get("max_review_envs") {
        None => Ok(takes.then_some(DEFAULT_LIMIT)),
        Some(limit) if takes => limit.number().map(Some),
        Some(limit) => Err(limit.error("`max_review_envs` needs `review_envs: true`")),
    }
}
