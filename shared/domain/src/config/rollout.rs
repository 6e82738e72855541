//! A stack's `rollout`: the waves in which its instances take a change.

use std::time::Duration;

use super::duration::duration;
use super::selector::{self, selector};
use super::verify::{DEFAULT_WATCH, Verify};
use crate::expr::Expr;
use crate::ids::InstanceId;
use crate::model::Checked;
use crate::problem::{Problem, Problems, quoted};
use crate::reference::Reference;
use crate::rules::Selector;
use crate::shape::{Kind, Shape, key};
use crate::workspace::MAX_INSTANCES;
use crate::yaml::Node;

pub(super) const WAVE: Shape = Shape::new(
    "a wave",
    &[
        key("targets", selector::KIND, "It takes the instances on these targets."),
        key("count", Kind::Number(1, MAX_INSTANCES as i64), "It takes this many instances."),
        key("percent", Kind::Number(1, 100), "It takes this share of all instances, rounded up."),
        key("pause", Kind::DURATION, "How long the next wave waits."),
        key("confirm", Kind::Boolean, "Whether the next wave waits for `stackhook apply`."),
        key("alarms", Kind::TEXTS, "CloudWatch alarms that must stay quiet before the next wave.")
            .expanded(),
    ],
)
.one_of(&["targets", "count", "percent"]);

const MAX_WAVES: usize = 50;

/// A wave as written. Its `alarms` are read once per instance, after expansion.
pub(crate) struct WrittenWave {
    pub(crate) size: Size,
    /// `None` also if it has alarms: the pause is then spent watching them.
    pub(crate) pause: Option<Duration>,
    pub(crate) confirm: bool,
    pub(crate) node: Node,
}

/// Which of the instances that earlier waves have left it takes.
pub(crate) enum Size {
    /// With the node of its `targets`.
    Chosen(Selector, Node),
    Count(usize),
    /// Of all the instances, rounded up.
    Percent(usize),
}

pub(super) fn read(node: &Node) -> Checked<Vec<WrittenWave>> {
    let items = node.as_list().unwrap_or_default();
    if !(1..=MAX_WAVES).contains(&items.len()) {
        let problem = node.error(format!("`rollout` must be a list of 1 to {MAX_WAVES} waves"));
        return Err(problem.with_help("Write it like `[{ count: 1, pause: 10m }]`.").into());
    }
    let mut problems = Problems::default();
    let waves = items.iter().filter_map(|item| problems.take(wave(item))).collect();
    problems.or(waves)
}

fn wave(node: &Node) -> Checked<WrittenWave> {
    node.pairs()?;
    let unknown = WAVE.unknown_keys(node);
    if !unknown.is_empty() {
        return Err(unknown);
    }
    let size = match (node.get("targets"), node.get("count"), node.get("percent")) {
        (Some(targets), None, None) => Size::Chosen(selector(targets)?, targets.clone()),
        (None, Some(count), None) => Size::Count(up_to(count, MAX_INSTANCES)?),
        (None, None, Some(percent)) => Size::Percent(up_to(percent, 100)?),
        _ => {
            let problem =
                node.error("a wave needs exactly one of `targets`, `count` and `percent`");
            return Err(problem.with_help("What no wave takes goes last.").into());
        }
    };
    let pause = node.get("pause").map(|pause| duration(pause, 1)).transpose()?;
    Ok(WrittenWave {
        size,
        pause: pause.filter(|_| node.get("alarms").is_none()),
        confirm: node.get("confirm").map_or(Ok(false), Node::boolean)?,
        node: node.clone(),
    })
}

pub(super) fn up_to(node: &Node, most: usize) -> Result<usize, Problem> {
    let number = Some(node.number()? as usize).filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| node.error(format!("expected a number from 1 to {most}")))
}

/// For each wave, what is watched after the apply of `own` if that is in it.
pub(crate) fn watches(node: &Node<Expr>, own: &InstanceId) -> Checked<Vec<Option<Verify>>> {
    let watch = |wave: &Node<Expr>| -> Result<Option<Verify>, Problem> {
        let Some(list) = wave.get("alarms") else { return Ok(None) };
        let alarms = list.items()?.iter().map(|item| alarm(item, own));
        let alarms: Vec<_> = alarms.collect::<Result<_, _>>()?;
        if alarms.is_empty() {
            return Err(list.error("`alarms` names no alarm"));
        }
        let period = wave.get("pause").map_or(Ok(DEFAULT_WATCH), |pause| duration(pause, 1))?;
        Ok(Some(Verify { alarms, url: None, period, roll_back: false }))
    };
    Ok(node.as_list().unwrap_or_default().iter().map(watch).collect::<Result<Vec<_>, _>>()?)
}

/// Another stack's output would count in the digest.
fn alarm(node: &Node<Expr>, own: &InstanceId) -> Result<Expr, Problem> {
    let text = node.scalar()?;
    let is_own =
        |it: &&Reference| matches!(it, Reference::Output { instance, .. } if instance == own);
    match text.references().find(|reference| !is_own(reference)) {
        Some(other) => Err(node
            .error(format!("{} cannot name a wave's alarm", quoted(&other.to_string())))
            .with_help("Use an output of this stack, or what is known from Git alone.")),
        None if text.parts().is_empty() => Err(node.error("this value is empty")),
        None => Ok(text.clone()),
    }
}
