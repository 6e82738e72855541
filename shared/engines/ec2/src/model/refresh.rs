//! Reads `ec2.instance_refresh`.

use std::ops::RangeInclusive;

use stackhook_domain::expr::Expr;
use stackhook_domain::model::duration;
use stackhook_domain::problem::{Problem, Problems, quoted};
use stackhook_domain::yaml::Node;

use super::fields::{Fields, name, public, word};
use super::keys::INSTANCE_REFRESH;
use super::spec::{Pace, Refresh, is_numbered};

pub(super) const PROTECTED: [(&str, &str); 3] =
    [("wait", "Wait"), ("ignore", "Ignore"), ("replace", "Refresh")];
pub(super) const STANDBY: [(&str, &str); 3] =
    [("wait", "Wait"), ("ignore", "Ignore"), ("replace", "Terminate")];
const MAX_NAME_CHARS: usize = 255;
const MAX_DAYS: u64 = 2;

pub(super) fn read(block: &Node<Expr>, problems: &mut Problems) -> Option<Refresh<Expr>> {
    let mut fields =
        Fields::of(block, INSTANCE_REFRESH.place, &INSTANCE_REFRESH.names(), problems)?;
    let named = |node: &Node<Expr>| name(node, MAX_NAME_CHARS);
    let group = fields.required("group", named);
    let template = fields.required("launch_template", named);
    let version = fields.required("version", version);
    let alarms = fields.optional("alarms", |node| node.items()?.iter().map(named).collect());
    let pace = Pace {
        min_healthy: fields.optional("min_healthy", |node| percentage(node, 0..=100)),
        max_healthy: fields.optional("max_healthy", |node| percentage(node, 100..=200)),
        warmup: fields.optional("warmup", seconds),
        checkpoints: fields.optional("checkpoints", checkpoints).unwrap_or_default(),
        checkpoint_delay: fields.optional("checkpoint_delay", seconds),
        bake: fields.optional("bake", seconds),
        protected: fields.optional("protected_instances", |node| word(node, &PROTECTED)),
        standby: fields.optional("standby_instances", |node| word(node, &STANDBY)),
        rollback: fields.optional("rollback", Node::boolean).unwrap_or(true),
    };
    for (key, needed) in [("max_healthy", "min_healthy"), ("checkpoint_delay", "checkpoints")] {
        if let (Some(node), None) = (fields.node(key), fields.node(needed)) {
            fields.problems.add(node.error(format!("`{key}` needs `{needed}` beside it")));
        }
    }
    if pace.max_healthy.zip(pace.min_healthy).is_some_and(|(most, least)| most - least > 100) {
        problems.add(block.error("`max_healthy` can be at most 100 above `min_healthy`"));
    }
    let alarms = alarms.unwrap_or_default();
    Some(Refresh { group: group?, template: template?, version: version?, alarms, pace })
}

fn version(node: &Node<Expr>) -> Result<Expr, Problem> {
    let value = public(node)?;
    match value.as_literal().filter(|text| !is_numbered(text)) {
        Some(text) => {
            Err(node.error(format!("{} is not a version's number", quoted(text))).with_help(
                "Give a number, or an output with the template's `LatestVersionNumber`. \
             `$Latest` and `$Default` change outside Git, and cannot be rolled back.",
            ))
        }
        None => Ok(value),
    }
}

fn percentage(node: &Node<Expr>, allowed: RangeInclusive<i32>) -> Result<i32, Problem> {
    let text = node.text()?;
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|number| allowed.contains(number)).ok_or_else(|| {
        let (least, most) = allowed.into_inner();
        node.error(format!("{} is not a percentage from {least} to {most}", quoted(text)))
    })
}

fn seconds(node: &Node<Expr>) -> Result<i32, Problem> {
    if matches!(node.text()?, "0" | "0s") {
        return Ok(0);
    }
    Ok(i32::try_from(duration(node, MAX_DAYS)?.as_secs()).unwrap_or(i32::MAX))
}

fn checkpoints(node: &Node<Expr>) -> Result<Vec<i32>, Problem> {
    let steps = node.items()?.iter().map(|item| percentage(item, 1..=100));
    let steps = steps.collect::<Result<Vec<_>, _>>()?;
    if steps.is_sorted_by(|a, b| a < b) && steps.last() == Some(&100) {
        return Ok(steps);
    }
    let problem = node.error("`checkpoints` must rise, and end at 100");
    Err(problem.with_help("Otherwise some instances stay as they are. Write it like `[20, 100]`."))
}
