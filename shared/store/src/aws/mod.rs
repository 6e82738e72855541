//! DynamoDB, S3 and SQS.

mod calls;
mod gathering;
mod item;
mod objects;
mod queue;
mod table;
mod write;

pub use objects::S3Objects;
pub use queue::SqsQueue;
pub use table::DynamoTable;
