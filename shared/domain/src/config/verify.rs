//! A stack's `verify`: what must stay healthy after an apply.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::duration::duration;
use crate::expr::{Expr, Part};
use crate::model::Checked;
use crate::problem::{Problem, Problems, quoted};
use crate::reference::Reference;
use crate::shape::{Kind, Shape, key};
use crate::yaml::Node;

const ON_FAILURE: [(&str, bool); 2] = [("fail", false), ("rollback", true)];

pub(super) const VERIFY: Shape = Shape::new(
    "`verify`",
    &[
        key("alarms", Kind::TEXTS, "CloudWatch alarms that must stay quiet."),
        key("url", Kind::Text, "An address that must answer with a 2xx status."),
        key("for", Kind::DURATION, "How long to watch. Default: `5m`."),
        key(
            "on_failure",
            Kind::Choice(&ON_FAILURE),
            "Whether a failure also brings back the last good deployment.",
        ),
    ],
);

pub(super) const DEFAULT_WATCH: Duration = Duration::from_secs(5 * 60);
/// As many as CloudWatch describes in one call.
pub(crate) const MAX_ALARMS: usize = 100;

/// What is watched after an apply, before it counts as a success.
///
/// Its references are the driver's, and may name the instance's own outputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verify {
    /// CloudWatch alarms in the instance's account and region, which must stay quiet.
    pub alarms: Vec<Expr>,
    /// An address that must answer with a 2xx status.
    pub url: Option<Expr>,
    /// How long to watch.
    pub period: Duration,
    /// Whether a failure brings back the deployment before it.
    pub roll_back: bool,
}

impl Verify {
    pub(crate) fn read(node: &Node<Expr>) -> Checked<Self> {
        node.pairs()?;
        let mut problems = Problems::default();
        problems.add(VERIFY.unknown_keys(node));
        let alarms = node.get("alarms").map_or(Ok(&[][..]), Node::items)?;
        if alarms.len() > MAX_ALARMS {
            problems.add(node.error("`verify` names more alarms than the limit of 100"));
        } else if alarms.is_empty() && node.get("url").is_none() && !problems.failed {
            let problem = node.error("`verify` watches nothing");
            problems.add(problem.with_help("Give it `alarms`, a `url`, or both."));
        }
        let verify = Self {
            alarms: alarms.iter().filter_map(|alarm| problems.take(supplied(alarm))).collect(),
            url: node.get("url").and_then(|node| problems.take(url(node))),
            period: (node.get("for").and_then(|node| problems.take(duration(node, 1))))
                .unwrap_or(DEFAULT_WATCH),
            roll_back: (node.get("on_failure"))
                .and_then(|node| problems.take(node.choice(&ON_FAILURE)))
                .unwrap_or_default(),
        };
        problems.or(verify)
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.alarms.iter().chain(&self.url).flat_map(Expr::references)
    }
}

/// A web address, as far as that can be told before its references are known.
pub(super) fn url(node: &Node<Expr>) -> Result<Expr, Problem> {
    let url = supplied(node)?;
    match url.parts().first() {
        Some(Part::Reference(_)) => Ok(url),
        Some(Part::Text(text)) if text.starts_with("https://") || text.starts_with("http://") => {
            Ok(url)
        }
        _ => Err(node.error("a `url` must start with `https://` or `http://`")),
    }
}

/// Text whose references need no call to a target.
fn supplied(node: &Node<Expr>) -> Result<Expr, Problem> {
    let text = node.scalar()?;
    let is_supplied = |reference: &&Reference| {
        matches!(
            reference,
            Reference::Output { .. } | Reference::CommitSha | Reference::RequestNumber
        )
    };
    match text.references().find(|reference| !is_supplied(reference)) {
        Some(other) => Err(node
            .error(format!("{} cannot be used here", quoted(&other.to_string())))
            .with_help("Use an output of this stack, or of another one in the config.")),
        None if text.parts().is_empty() => Err(node.error("this value is empty")),
        None => Ok(text.clone()),
    }
}
