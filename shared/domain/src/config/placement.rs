//! A stack's `placement`.

use crate::fleet::Terms;
use crate::model::Checked;
use crate::problem::Problem;
use crate::shape::{Kind, Shape, key};
use crate::workspace::MAX_INSTANCES;
use crate::yaml::Node;

pub(super) const PLACEMENT: Shape = Shape::new(
    "`placement`",
    &[
        key(
            "count",
            Kind::Number(1, MAX_INSTANCES as i64),
            "How many of its targets get the stack.",
        )
        .required(),
        key(
            "prefer",
            Kind::Shape(&PREFER),
            "What the targets are ranked by. Default: both, equally.",
        ),
    ],
);

const PREFER: Shape = Shape::new(
    "`prefer`",
    &[
        key("cpu", WEIGHT, "The weight of free CPU. A negative one prefers full clusters."),
        key("memory", WEIGHT, "The weight of free memory. A negative one prefers full clusters."),
    ],
);

const WEIGHT: Kind = Kind::Number(-HEAVIEST as i64, HEAVIEST as i64);
const HEAVIEST: i8 = 10;

pub(super) fn read(node: &Node) -> Checked<Terms> {
    node.pairs()?;
    let prefer = node.get("prefer");
    let mut unknown = PLACEMENT.unknown_keys(node);
    unknown.extend(prefer.into_iter().flat_map(|it| PREFER.unknown_keys(it)));
    if !unknown.is_empty() {
        return Err(unknown);
    }
    let written = node.get("count").ok_or_else(|| {
        node.error("`placement` has no `count`").with_help("Write `placement: { count: 1 }`.")
    })?;
    let count = super::rollout::up_to(written, MAX_INSTANCES)?;
    let Some(prefer) = prefer else { return Ok(Terms { count, cpu: 1, memory: 1 }) };
    prefer.pairs()?;
    let weight_of = |key| prefer.get(key).map_or(Ok(0), weight);
    match (weight_of("cpu")?, weight_of("memory")?) {
        (0, 0) => Err(prefer
            .error("`prefer` gives no weight")
            .with_help("Write it like `{ cpu: 10, memory: 5 }`, or leave it out.")
            .into()),
        (cpu, memory) => Ok(Terms { count, cpu, memory }),
    }
}

fn weight(node: &Node) -> Result<i8, Problem> {
    let weight = node.text()?.parse().ok().filter(|it| (-HEAVIEST..=HEAVIEST).contains(it));
    weight.ok_or_else(|| node.error(format!("expected a weight from -{HEAVIEST} to {HEAVIEST}")))
}
