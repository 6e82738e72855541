//! Digests of what a node means, whatever its comments, layout and order of keys.
//!
//! Source digests are built on these. A change here makes every deployed instance due.

use std::sync::Arc;

use crate::digest::{Digest, Hasher};
use crate::yaml::{Literal, Node, Pair, Value};

/// The digest of a node as written.
pub(crate) fn of(node: &Node) -> Digest {
    let mut text = |hasher: Hasher, text: &Arc<str>| hasher.field(text.as_bytes());
    add(Hasher::new("node 1"), node, None, &mut text).finish()
}

/// Adds `node`, leaving the text of scalars to `scalar`, which sees them in a stable order.
/// `left_out` is a key of `node` itself that does not count.
pub(crate) fn add<T: Literal>(
    hasher: Hasher,
    node: &Node<T>,
    left_out: Option<&str>,
    scalar: &mut impl FnMut(Hasher, &T) -> Hasher,
) -> Hasher {
    let hasher = node.tag.iter().fold(hasher, |hasher, tag| hasher.field("tag").field(&**tag));
    match &node.value {
        Value::Null => hasher.field("null"),
        Value::Scalar { text, plain } => {
            let typed = *plain && text.literal().is_some_and(may_be_typed);
            scalar(hasher.field(if typed { "typed" } else { "text" }), text)
        }
        Value::List(items) => items
            .iter()
            .fold(hasher.field("list"), |all, item| add(all, item, None, scalar))
            .field("end"),
        Value::Map(pairs) => {
            let mut sorted: Vec<_> =
                pairs.iter().filter(|pair| Some(&*pair.key) != left_out).collect();
            sorted.sort_by_key(|pair| &pair.key);
            let member = |all: Hasher, pair: &Pair<T>| {
                add(all.field("key").field(&*pair.key), &pair.value, None, scalar)
            };
            sorted.into_iter().fold(hasher.field("map"), member).field("end")
        }
    }
}

/// Whether quotes could matter to an engine: without them, this is a number or a boolean.
fn may_be_typed(text: &str) -> bool {
    let boolean = ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
    boolean || text.parse::<f64>().is_ok()
}
