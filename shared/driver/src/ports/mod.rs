//! All that the driver knows of the world.

pub mod channel;
pub mod clock;
pub mod engine;
pub mod forge;
pub mod monitor;
pub mod store;

use std::ops::Range;
use std::sync::Arc;

/// What `content` has of `range`.
fn within(content: &[u8], range: Range<usize>) -> Arc<[u8]> {
    content.get(range.start..range.end.min(content.len())).unwrap_or_default().into()
}
