//! Why a step could not go on.

use crate::ports::forge::ForgeError;
use crate::ports::store::StoreError;

/// A step stopped early. Its record keeps a due time, so the work is tried again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The table, the bucket or a queue failed.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
    /// The forge failed.
    #[error("the forge failed: {0}")]
    Forge(#[from] ForgeError),
    /// Something stored cannot be read. It is left as it is.
    #[error("{name} cannot be read: {cause}")]
    Unreadable {
        /// The item or object.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// Another worker has taken over the record.
    #[error("another worker has taken over {0}")]
    LeaseLost(String),
    /// Others kept changing an item.
    #[error("{0} kept changing while it was written")]
    Contended(String),
    /// The function was about to be killed.
    #[error("the step ran out of time")]
    OutOfTime,
    /// The message is for another function.
    #[error("this function does not handle the message {0}")]
    Misrouted(String),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
